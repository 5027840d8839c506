"""
One whole TPC-H pipeline under a scheduler: with `@barca_task`, and with `@task` on the common-io XCom backend.

    python -m benchmarks.pipeline [scale]

The two Dags differ in one import. They use pandas, the only table library that the common-io backend takes.
"""

import statistics
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

from benchmarks import data
from benchmarks.measure import print_target
from benchmarks.scheduled import STEP_IMPORTS, deploy, run
from demo.cluster import Cluster

ROUNDS = 3

SHIPPING_PRIORITY = """
from airflow.sdk import DAG
{step_import}

@step
def extract(name):
    import pyarrow as pa, pyarrow.parquet as pq
    table = pq.read_table(f"{folder}/{{name}}.parquet")
    kinds = [pa.float64() if pa.types.is_decimal(kind) else kind for kind in table.schema.types]
    return table.cast(pa.schema(zip(table.column_names, kinds))).to_pandas(date_as_object=False)

@step
def shipped(lines):
    lines = lines[lines.l_shipdate > "1995-03-15"]
    return lines.assign(revenue=lines.l_extendedprice * (1 - lines.l_discount))

@step
def ordered(orders, customers):
    building = customers[customers.c_mktsegment == "BUILDING"]
    return orders[orders.o_orderdate < "1995-03-15"].merge(building, left_on="o_custkey", right_on="c_custkey")

@step
def unshipped(lines, orders):
    both = lines.merge(orders, left_on="l_orderkey", right_on="o_orderkey")
    return both.groupby(["l_orderkey", "o_orderdate", "o_shippriority"], as_index=False).revenue.sum()

@step
def best(orders):
    print("BEST", orders.nlargest(10, "revenue").l_orderkey.tolist())

with DAG("tpch"):
    lines, orders, customers = map(extract, ["lineitem", "orders", "customer"])
    best(unshipped(shipped(lines), ordered(orders, customers)))
"""


def main(scale=1):
    with tempfile.TemporaryDirectory() as name, ExitStack() as stack:
        folder = Path(name)
        data.tpch(scale, ["lineitem", "orders", "customer"], folder)
        common_io = {
            "AIRFLOW__CORE__XCOM_BACKEND": "airflow.providers.common.io.xcom.backend.XComObjectStorageBackend",
            "AIRFLOW__COMMON_IO__XCOM_OBJECTSTORAGE_PATH": f"file://{folder}/common-io",
            "AIRFLOW__COMMON_IO__XCOM_OBJECTSTORAGE_THRESHOLD": "0",
        }
        clusters = {"ours": Cluster(folder / "ours"), "plain": Cluster(folder / "plain", common_io)}
        for side, cluster in clusters.items():
            stack.enter_context(cluster)
            deploy(cluster, "tpch", SHIPPING_PRIORITY.format(step_import=STEP_IMPORTS[side], folder=folder))
        rounds = [[run(cluster, "tpch") for cluster in clusters.values()] for _ in range(ROUNDS)]
    answers = {each.logs["best"].partition("BEST")[2].partition("]")[0] for pair in rounds for each in pair}
    assert len(answers) == 1 and "[" in min(answers), answers
    ours, theirs = (statistics.median(each.seconds for each in side) for side in zip(*rounds, strict=True))
    print(f"TPC-H query 3 at scale {scale:g} in seven steps: barca {ours:.1f} s, common-io {theirs:.1f} s")
    print_target("Speed against the common-io backend", theirs / ours, must=2, aim=2)


if __name__ == "__main__":
    main(*map(float, sys.argv[1:]))
