"""
The Airflow Dags that histories are played on. To deploy them, append a call of `build` to a copy of this file.

All that they read or write outside the store is in one folder:

    drop/{store}/{ds}.csv    delivered files, each with one amount
    source/{ds}.json         the outside source: a list of amounts, which may be corrected
    control/                 faults and holds that wait for a task, and those that a task has taken
    out/                     exports
"""

import datetime as dt
import json
import time
from contextlib import suppress
from pathlib import Path

import polars as pl
from airflow.sdk import DAG, get_current_context
from airflow.sdk.definitions.timetables.assets import AssetTriggeredTimetable
from airflow.sdk.exceptions import AirflowFailException

from airflow_provider_barca import BarcaDataset, FileDrop, barca_task, sink, when_complete

STORES = ("north", "south")
REJECTED = -1
"""The amount in a result that its task's `post_execute` rejects. No reader may ever see it."""

_LONGEST_HOLD = 60  # A held task takes a worker's slot, which other histories may need.


class Control:
    """A file `<step>.<number>.<kind>` is taken by the next attempt of that step, which renames it for itself."""

    def __init__(self, folder):
        self.folder = folder

    def after_reading(self, amount):
        """Hold or fail this attempt, if a file says so. Gives the amount to return."""
        ti = get_current_context()["ti"]
        for order in sorted(self.folder.glob(f"{ti.task_id}.*")):
            with suppress(FileNotFoundError):  # Another attempt was quicker.
                taken = order.rename(self._taken(ti, order.suffix))
                break
        else:
            return amount
        if taken.suffix == ".retry":
            raise RuntimeError("An injected fault.")
        if taken.suffix == ".fail":
            raise AirflowFailException("An injected fault.")
        deadline = time.monotonic() + _LONGEST_HOLD
        while taken.suffix == ".hold" and taken.exists() and time.monotonic() < deadline:
            time.sleep(0.1)
        return _rejected(amount) if taken.suffix == ".reject" else amount

    def post_execute(self, context, result):
        if self._taken(context["ti"], ".reject").exists():
            raise AirflowFailException("An injected rejection.")

    def _taken(self, ti, suffix):
        return self.folder / f"taken-{ti.id}{suffix}"


def _rejected(amount):
    if isinstance(amount, dict):
        return dict.fromkeys(amount, REJECTED)
    return [REJECTED] if isinstance(amount, list) else REJECTED


def build(name, folder, today, poke_interval=0.2):
    """The Dags, whose ids and Assets all start with `name`."""
    folder = Path(folder)
    out, control = folder / "out", Control(folder / "control")
    checked = control.after_reading

    def dag(dag_id, schedule, **options):
        retries = {"retries": 1, "retry_delay": dt.timedelta(0)}
        return DAG(f"{name}_{dag_id}", schedule=schedule, default_args=retries, **options)

    def step(**options):
        return barca_task(post_execute=control.post_execute, **options)

    def read_source(ds):
        return json.loads((folder / "source" / f"{ds}.json").read_text())

    files = FileDrop(f"{folder}/drop/{{store}}/{{ds}}.csv", name=f"{name}_files", poke_interval=poke_interval, settle=0)
    cleaned = BarcaDataset(f"{name}_sales.clean")
    whole_days = when_complete(cleaned, per="ds", expect={"store": STORES}, name=f"{name}_whole_days")
    fetched, parts, snapshots = (BarcaDataset(f"{name}_daily.{each}") for each in ("fetch", "part", "snapshot"))

    with dag("sales", [files]) as sales:

        @step()
        @sink(f"{out}/clean/")
        def clean(raw: pl.DataFrame):
            return pl.DataFrame({"amount": [checked(raw["amount"].sum())]})

        clean(files)

    with dag("batches", AssetTriggeredTimetable(assets=cleaned, batch_asset_events=True)) as batches:

        @step()
        @sink(f"{out}/double/")
        def double(rows: pl.DataFrame):
            return pl.DataFrame({"amount": [checked(2 * rows["amount"].sum())]})

        double(cleaned)

    with dag("overviews", [cleaned]) as overviews:

        @step()
        @sink(f"{out}/overview/latest.json")
        def overview(rows: pl.DataFrame):
            return checked({f"{row['ds']}/{row['store']}": row["amount"] for row in rows.to_dicts()})

        overview(cleaned.all())

    with dag("reports", [whole_days]) as reports:

        @step()
        @sink(f"{out}/report/{{{{ ds }}}}.json")
        @sink(f"{out}/report/latest.json")
        def report(rows: pl.DataFrame):
            return checked({row["store"]: row["amount"] for row in rows.to_dicts()})

        report(cleaned)

    with dag("daily", "@daily", start_date=dt.datetime(2024, 1, 1, tzinfo=dt.UTC), catchup=False) as daily:

        @step(partition_on="ds")
        @sink(f"{out}/fetch/{{{{ ds }}}}.json")
        def fetch(ds=None):
            return checked(read_source(ds))

        @step()
        @sink(f"{out}/scale/{{{{ ds }}}}.json")
        @sink(f"{out}/scale/latest.json")
        def scale(amounts):
            return checked(10 * sum(amounts))

        @step(partition_on="ds")
        def window(amounts):
            return checked(sum(amounts))

        @step(partition_on="ds")
        def part(amount):
            return checked(amount)

        @step(partition_on="ds", trigger_rule="none_failed")  # It must run for an empty list too.
        def total(amounts: list[int]):
            return checked(sum(amounts))

        @step()
        def snapshot(ds=None):
            return checked(read_source(min(ds, today)))  # The source knows nothing of the future.

        amounts = fetch()
        scale(amounts)
        amounts >> window(fetched.between(ds=("{{ ds }}", "{{ ds }}")))
        total(part.expand(amount=amounts))
        snapshot()

    with dag("sums", [parts]) as sums:

        @step()
        @sink(f"{out}/add/{{{{ ds }}}}.json")
        def add(amounts: list[int]):
            return checked(sum(amounts))

        add(parts)

    with dag("mirrors", [snapshots]) as mirrors:

        @step()
        @sink(f"{out}/mirror/latest.json")
        def mirror(amounts):
            return checked(amounts)

        mirror(snapshots)

    return [sales, batches, overviews, reports, daily, sums, mirrors]
