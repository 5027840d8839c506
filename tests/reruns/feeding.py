"""A Dataset of lists whose events start a Dag, apart or in one batch, and small steps to run on them."""

import polars as pl
from airflow.sdk.definitions.timetables.assets import AssetTriggeredTimetable

from airflow_provider_barca import BarcaDataset, barca_task
from airflow_provider_barca.datasets.lookup import find_results

FIRST, SECOND = "2024-01-01", "2024-01-02"


class Feed:
    """A Dataset with a list for each day."""

    def __init__(self, local):
        self.local = local
        with local.dag("feed") as self._dag:
            barca_task(task_id="days", partition_on="ds")(lambda dag_run=None: dag_run.conf["items"])()
        self.days = BarcaDataset(f"{self._dag.dag_id}.days")

    def event(self, ds, items):
        (event,) = self.local.run(self._dag, conf={"partition": {"ds": ds}, "items": items}).succeeded().events
        return event

    def consumer(self):
        return self.local.dag(schedule=AssetTriggeredTimetable(self.days, batch_asset_events=True))

    def listed(self):
        return barca_task(task_id="listed")(lambda items: items)(self.days)

    def run(self, dag, first, second, *, batched=True):
        events = [self.event(FIRST, first), self.event(SECOND, second)]
        for started_by in [events] if batched else [[event] for event in events]:
            outcome = self.local.run(dag, started_by=started_by)
        return outcome


def parts(dag, task_id, dimension="ds"):
    """The values of each standing result's parts."""
    results = find_results(f"{dag.dag_id}.{task_id}")
    return {each.partition.get(dimension): [part.load() for part in each.read_parts()] for each in results}


def add(items):
    return sum(items)


def double(n):
    return 2 * n


def odd(n):
    return n if n % 2 else None


def from_conf(dag_run=None):
    return dag_run.conf["barca_items"]  # Any other key would say that the run is for some items only.


def visits(site):
    return pl.DataFrame({"visits": [len(site)]})


def sites_in(export):
    return sorted(path.parent.name for path in export.rglob("*.parquet"))
