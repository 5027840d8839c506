"""What the cache costs, and what it saves. Tasks run under a real scheduler, and their times are Airflow's own."""

import statistics
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

from benchmarks import data
from benchmarks.measure import interleaved
from benchmarks.scheduled import deploy, run
from demo.cluster import Cluster

ROUNDS = 7

HELPER = '''
def clean_{n}(rows, least={n}):
    """Keep the rows that are worth a look, and total them by store."""
    totals = {{}}
    for row in rows:
        if row["amount"] is None or row["amount"] < least * RATES["{n}"]:
            continue
        key = (row["store"].strip().lower(), row.get("day"))
        totals[key] = totals.get(key, 0) + math.floor(row["amount"])
    kept = [{{"store": store, "day": day, "amount": amount}} for (store, day), amount in sorted(totals.items())]
    return {callee}(kept)
'''

TIME_FINGERPRINT = """
import sys, time
from airflow_provider_barca.cache.code import Fingerprint
sys.path.insert(0, sys.argv[1])
sys.dont_write_bytecode = True
start = time.perf_counter()
import module_0
imported = time.perf_counter()
parts = Fingerprint(module_0.clean_0).parts()
print(imported - start, time.perf_counter() - imported)
assert sum(label.startswith("function module_") for label in parts) == 200
"""

PLAIN = """
from airflow.sdk import DAG, task

with DAG("plain", max_active_tasks=1):
    for name in ("nothing", "nothing_again"):
        task(lambda: None, task_id=name)()
"""

HITS = """
from __future__ import annotations
import sys
from typing import TYPE_CHECKING
from airflow.sdk import DAG
from airflow_provider_barca import barca_task
if TYPE_CHECKING:
    import polars as pl

def watch(context):
    def note(event, arguments):
        if event == "open" and "/artifacts/" in str(arguments[0]):
            print("SAW an artifact opened")
        if event == "import" and arguments[0] in ("duckdb", "pandas", "polars", "pyarrow"):
            print("SAW a table library imported")
    if context["dag_run"].conf.get("watch"):
        sys.addaudithook(note)

@barca_task(cache=True)
def source(size):
    import numpy, pyarrow
    return pyarrow.table({"x": numpy.random.default_rng(0).integers(0, 2**64, size // 8, dtype="uint64")})

@barca_task(cache=True, pre_execute=watch)
def copy(table: pl.LazyFrame):
    return table

with DAG("hits", max_active_tasks=1):
    for name, size in {"small": 10**3, "large": 10**9}.items():
        copy.override(task_id=name)(source.override(task_id=f"make_{name}")(size))
    barca_task(lambda: None, task_id="uncached")()
"""

SQL_HIT = """
import duckdb
from airflow.sdk import DAG, task
from airflow_provider_barca import barca_task

with DAG("sql", max_active_tasks=1):
    task(lambda: None, task_id="beside_sql")()
    barca_task(lambda: duckdb.sql("select 1"), task_id="sql", cache=True)()
"""

CHAINS = """
from airflow.sdk import DAG, chain, task
from airflow_provider_barca import barca_task

with DAG("plain_chain"):
    chain(*(task(lambda: None, task_id=f"nothing_{number}")() for number in range(10)))

with DAG("chain_of_hits"):
    count = 0
    for number in range(10):
        count = barca_task(lambda count: count + 1, task_id=f"hit_{number}", cache=True)(count)
"""

TPCH = """
from __future__ import annotations
from typing import TYPE_CHECKING
from airflow.sdk import DAG
from airflow_provider_barca import barca_task
if TYPE_CHECKING:
    from duckdb import DuckDBPyRelation as Table

def sql(query):
    import duckdb
    print("RAN")
    return duckdb.sql(query)

step = barca_task(cache=True)

@step
def read(name): return sql(f"from 'FOLDER/{name}.parquet'")
@step
def shipped(lines: Table): return sql("from lines where l_shipdate <= '1998-09-02'")
@step
def revenue(lines: Table):
    return sql("select l_orderkey, sum(l_extendedprice * (1 - l_discount)) revenue from lines group by 1")
@step
def by_customer(revenue: Table, orders: Table):
    return sql("select o_custkey, sum(revenue) revenue from revenue join orders on l_orderkey = o_orderkey group by 1")
@step
def located(customer: Table, nation: Table):
    return sql("select c_custkey, n_name from customer join nation on c_nationkey = n_nationkey")
@step
def by_nation(spent: Table, located: Table):
    return sql("select n_name, sum(revenue) revenue from spent join located on o_custkey = c_custkey group by 1")
@step
def best(nations: Table): return sql("from nations order by revenue desc limit 5")

with DAG("tpch"):
    lines, orders, customer, nation = map(read, ["lineitem", "orders", "customer", "nation"])
    best(by_nation(by_customer(revenue(shipped(lines)), orders), located(customer, nation)))
"""


def report(measure, figure, target, is_reached):
    print(f"{measure:<62}{figure:<34}{target}: {'ok' if is_reached else 'MISSED'}", flush=True)


def times(first, second):
    return f"{first * 1000:.0f} ms / {second * 1000:.0f} ms = {first / second:.2f}x"


def fingerprint_against_import(folder):
    for module in range(20):
        is_last = module == 19
        callees = [*(f"clean_{n}" for n in range(1, 10)), "list" if is_last else f"module_{module + 1}.clean_0"]
        imports = "import math" if is_last else f"import math, module_{module + 1}"
        rates = {str(n): n / 7 for n in range(10)}
        helpers = "".join(HELPER.format(n=n, callee=callee) for n, callee in enumerate(callees))
        (folder / f"module_{module}.py").write_text(f"{imports}\nRATES = {rates}\n{helpers}")
    runs = [subprocess.check_output([sys.executable, "-c", TIME_FINGERPRINT, folder]).split() for _ in range(ROUNDS)]
    importing, fingerprinting = (statistics.median(map(float, column)) for column in zip(*runs, strict=True))
    figure = times(fingerprinting, importing)
    report("Fingerprinting 200 functions / importing them from source", figure, "under 1x", fingerprinting < importing)


def hits(cluster):
    dags = {"plain": PLAIN, "hits": HITS, "sql": SQL_HIT}
    for dag_id, source in dags.items():
        deploy(cluster, dag_id, source)
    assert "SAW" in run(cluster, "hits", watch=True).logs["small"], "A miss must be seen to import and to read."
    run(cluster, "sql")
    durations = defaultdict(list)
    for _ in range(ROUNDS):
        for dag_id in dags:
            timed = run(cluster, dag_id)
            assert "Cache miss" not in str(timed.logs)
            for task_id, duration in timed.durations.items():
                durations[task_id.removesuffix("_again")].append(duration)
    took = {task_id: statistics.median(values) for task_id, values in durations.items()}
    seen = run(cluster, "hits", watch=True).logs["large"].count("SAW")

    is_same = took["large"] < 1.1 * took["small"]
    report("A hit with 1 GB in and out / with 1 KB", times(took["large"], took["small"]), "1x, within 10%", is_same)
    report("Artifacts opened and table libraries imported by that hit", str(seen), "none", not seen)
    for measure, hit, plain in [
        ("The tasks' own durations", took["large"], took["nothing"]),
        ("The same for SQL, in a file that imports duckdb at its top", took["sql"], took["beside_sql"]),
    ]:
        report(measure, times(hit, plain), "at most 1.2x", hit <= 1.2 * plain)
    print(f"{'A hit / a @barca_task that does nothing, with no cache':<62}{times(took['large'], took['uncached'])}")


def chains(cluster):
    """What a user waits for: a step from when the one before it ended."""
    deploy(cluster, "chain_of_hits", CHAINS)
    run(cluster, "chain_of_hits")
    took = interleaved(
        {"hit": "chain_of_hits", "plain": "plain_chain"},
        ROUNDS,
        measure=lambda dag_id: run(cluster, dag_id).seconds / 10,
    )
    measure = "A hit / a plain @task that does nothing, scheduling included"
    report(measure, times(took["hit"], took["plain"]), "at most 1.2x", took["hit"] <= 1.2 * took["plain"])


def edited_pipeline(cluster, folder):
    data.tpch(0.1, ["lineitem", "orders", "customer", "nation"], folder)
    source = TPCH.replace("FOLDER", str(folder))
    ran = []
    for text in (source, source.replace("limit 5", "limit 3")):
        deploy(cluster, "tpch", text)
        ran.append([task_id for task_id, log in run(cluster, "tpch").logs.items() if '"RAN"' in log])
    figure = f"{len(ran[1])} of {len(ran[0])}"
    report("TPC-H steps that run again after the last one is edited", figure, "exactly 1", ran[1] == ["best"])


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        fingerprint_against_import(Path(name))
        with Cluster(Path(name, "airflow")) as running:
            chains(running)
            hits(running)
            edited_pipeline(running, Path(name, "tpch"))
