"""
One task of `benchmarks.handoff`, in a process of its own: read a table, write it, and print the seconds taken.

The clock starts where a worker's fork would: with Airflow and the XCom backend imported, and no table library.
"""

import ast
import sys
import time

from benchmarks import peers


def main(library, folder, row=None):
    import airflow.sdk.serde  # noqa: F401

    import airflow_provider_barca.xcom  # noqa: F401
    from benchmarks.ours import Handoff

    ours = Handoff(f"{folder}/store")
    start = time.perf_counter()
    if row is None:
        peers.plain_write(library, peers.plain_read(library, f"{folder}/plain"), f"{folder}/plain-{time.time_ns()}")
    else:
        ours.write(ours.read(ast.literal_eval(row), peers.table_class(library)))
    print(time.perf_counter() - start)


if __name__ == "__main__":
    main(*sys.argv[1:])
