from airflow.models.asset import AssetDagRunQueue, AssetEvent
from airflow.models.dagrun import DagRun
from airflow.utils.session import create_session
from sqlalchemy import delete, select

from airflow_provider_barca import BarcaDataset, barca_task
from tests.cli.running import in_a_pipe


def test_what_is_queued_consumed_or_replayed_was_not_missed(local):
    with local.dag() as producer:
        barca_task(task_id="make", partition_on="n")(lambda n: n).expand(n=[0, 1, 2, 3])
    with local.dag(schedule=[dataset := BarcaDataset(f"{producer.dag_id}.make")]) as dag:
        barca_task(task_id="use")(lambda n: n)(dataset)
    run_id = local.run(dag, started_by=local.run(producer).events[:1]).run_id
    with create_session() as session:
        events = session.scalars(select(AssetEvent).filter_by(source_dag_id=producer.dag_id))
        _, consumed, queued, _ = sorted(events, key=lambda event: event.extra["map_index"])
        run = session.scalar(select(DagRun).filter_by(dag_id=dag.dag_id, run_id=run_id))
        run.consumed_asset_events.append(consumed)
        session.execute(delete(AssetDagRunQueue).filter_by(target_dag_id=dag.dag_id))
        session.add(AssetDagRunQueue(target_dag_id=dag.dag_id, asset_id=queued.asset_id, asset_event_id=queued.id))

    assert [run["subject"] for run in in_a_pipe("replay", dataset.name, "--missed", "--dry-run")["runs"]] == ["n=3"]
