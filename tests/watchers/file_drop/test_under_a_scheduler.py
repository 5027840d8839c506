import json
from pathlib import Path

from airflow_provider_barca import get
from airflow_provider_barca.watchers.ledger import Ledger, LedgerEntry
from tests.stores import open_store


def test_a_drop_on_s3_outlasts_a_fault_and_its_run_can_be_cleared(cluster, s3_server):
    connection, s3, store = s3_server.connection(), s3_server.client(), cluster.home / "barca"
    fields = {**connection, "connection_id": "uploads", "extra": json.dumps(connection["extra"])}
    cluster.api("POST", "/connections", json=fields)
    cluster.add_dags(Path(__file__).parents[2] / "dags/s3_drop.py", "s3_drop")
    ledger = Ledger(open_store(str(store)).objects, "drop:uploads")
    cluster.wait(lambda: list(ledger.entries()), "the missing bucket to be noted")
    ledger.append([LedgerEntry("a rival", passed_over="It takes the watcher's next page, which stops that watcher.")])
    s3.create_bucket(Bucket="uploads")
    s3.put_object(Bucket="uploads", Key="in/north.csv", Body=b"amount\n1\n2\n")

    (run,) = cluster.wait_for_runs("s3_drop")
    cluster.api("POST", f"/dags/s3_drop/dagRuns/{run['dag_run_id']}/clear", json={"dry_run": False})
    cluster.wait_for_runs("s3_drop")
    assert [(task["state"], task["try_number"]) for task in cluster.tasks("s3_drop")] == [("success", 2)]
    assert get("s3_drop.total", partition={"store": "north"}, store=store) == 3
