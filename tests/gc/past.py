"""A store with a past, and `gc` on it."""

import os
import time
from pathlib import Path

import pytest
from airflow.utils.session import create_session
from sqlalchemy import update

from airflow_provider_barca.compat.xcom_rows import row_of
from airflow_provider_barca.store.artifact import as_whole
from airflow_provider_barca.store.batch import Batch
from tests.cli.running import in_a_pipe
from tests.local_airflow import day
from tests.stores import label, open_catalog, open_store, record_format1


class Past:
    """Results of runs long over, stored without running them. They borrow an attempt that the database knows."""

    def __init__(self, attempt):
        self.attempt, self.store = attempt, open_store()

    def _run(self, number):
        return {"run_id": f"run{number}", "run_after": day(number), "attempt": self.attempt}

    def label(self, number, dataset="sales.clean", **labelled):
        return label(dataset, **self._run(number) | labelled)

    def save(self, number, value=None, **labelled):
        return self.store.save([number] if value is None else value, self.label(number, **labelled))

    def commit(self, artifact):
        open_catalog(artifact.dataset).commit(artifact)
        return artifact

    def result(self, number, *value, **labelled):
        return self.commit(self.save(number, *value, **labelled))

    def whole(self, number, parts, **labelled):
        """A mapped result: one artifact that lists its parts."""
        listing = self.store.save_row(row_of(Batch(parts), lambda part: part), self.label(number, **labelled))
        return self.commit(self.store.compact(as_whole(listing, parts)))

    def format1(self, number, **labelled):
        return record_format1(open_catalog("sales.clean"), [number], **self._run(number) | labelled)

    def hit(self, number, earlier):
        anew = self.label(number, earlier.dataset, partition=earlier.partition)
        return self.commit(earlier.relabelled(anew, cached_from=earlier.producer))

    def exists(self, artifact):
        return self.store.objects.stat(artifact.key) is not None

    def age(self, days=2):
        """Only a folder's times can be set."""
        for path in Path(self.store.objects.locate("")).rglob("*"):
            os.utime(path, (time.time() - days * 86400,) * 2)


def collect(*options, older_than="0s"):
    """The paths of the artifacts that `gc` removes."""
    report = in_a_pipe("gc", "--older-than", older_than, *(options or ["--yes"]))
    return {each["path"] for each in report["artifacts"]}


def set_state(model, state, /, **where):
    with create_session() as session:
        session.execute(update(model).filter_by(**where).values(state=state))


local_only = pytest.mark.parametrize("store_url", ["local"], indirect=True)
