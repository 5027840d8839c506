"""`FileDrop`, as a Dag file sees it."""

from __future__ import annotations

import datetime as dt
import os
from collections.abc import Collection, Mapping
from typing import Any, Literal

from airflow.sdk import Asset
from airflow.sdk.exceptions import AirflowSkipException

from airflow_provider_barca.assets.watched import WatchedAsset, checked_name
from airflow_provider_barca.catalog.directory import DROP_PREFIX
from airflow_provider_barca.datasets.context import StepContext, check_dimension_names
from airflow_provider_barca.datasets.inputs import Input, Taken
from airflow_provider_barca.errors import BarcaError
from airflow_provider_barca.ingest import check_read_options
from airflow_provider_barca.listing.patterns import Pattern
from airflow_provider_barca.listing.timing import DEFAULT_SETTLE, seconds
from airflow_provider_barca.listing.watch import check_marker
from airflow_provider_barca.storage.schemes import scheme_of
from airflow_provider_barca.triggers.watchers import BarcaDropTrigger
from airflow_provider_barca.utils.option_types import check_type
from airflow_provider_barca.watchers.claims import newest_of_each_subject
from airflow_provider_barca.watchers.file_drop.taking import Taking


class FileDrop(WatchedAsset, Input):
    """
    Starts one run of each Dag that is scheduled on it for each new or changed file. Pass it to a step to get the file.

    :param path: a local or `s3://conn_id@bucket/...` glob. A `{name}` matches like `*`, and becomes a dimension.
    :param name: its Asset is `drop:<name>`. Its history is kept under that name.
    :param poke_interval: how often to look; by default 1 s for a folder and 5 s for S3.
    :param settle: how long a file must stand still; by default 2 s in a folder, and not at all on S3.
    :param marker: the name of a file, such as "_SUCCESS", that must be in the same folder.
    :param existing: whether the files that are there when it first looks start runs too.
    :param read_options: what a file cannot say for itself, such as {"day_first": True}.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        *,
        name: str,
        poke_interval: dt.timedelta | float | None = None,
        settle: dt.timedelta | float | None = None,
        marker: str | None = None,
        existing: Literal["process", "ignore"] = "process",
        read_options: Mapping[str, Any] | None = None,
    ) -> None:
        check_type(str | os.PathLike, "a path", path=path)
        if "{{" in (path := os.fspath(path)):
            raise BarcaError(
                f"A FileDrop takes no template: no run exists yet. In {path}, write {{ds}} to match any day."
            )
        check_dimension_names(Pattern.parse(path).dimensions)
        if not path.endswith("/") and os.path.isdir(os.path.expanduser(path)):
            raise BarcaError(f"{path} is a folder, and a FileDrop watches files. For all that are in it, add /*.")
        check_marker(marker)
        check_read_options(read_options)
        scheme = scheme_of(path)
        default_settle = DEFAULT_SETTLE if scheme.lists_unfinished_files else 0
        super().__init__(
            DROP_PREFIX + checked_name(name),
            BarcaDropTrigger,
            path=path,
            poke_interval=seconds("poke_interval", scheme.poke_interval if poke_interval is None else poke_interval),
            settle=seconds("settle", default_settle if settle is None else settle, may_be_zero=True),
            marker=marker,
            existing=existing,
            read_options=dict(read_options or {}),
        )

    @property
    def asset(self) -> Asset:
        return self

    @property
    def is_per_file(self) -> bool:
        return Pattern.parse(self.definition["path"]).is_per_file

    def take(self, run: StepContext) -> Taken:
        taking = Taking(self.name, self.definition, run)
        if events := [event for event in newest_of_each_subject(run) if event.asset == self.name]:
            return taking.announced(events)
        if self.name in run.awaited and not run.is_test:
            return taking.of_whole_day()
        started_by = {event.asset for event in run.events}
        if started_by and self.name not in started_by and self.name in run.scheduled_on:
            raise AirflowSkipException(f"{' and '.join(sorted(started_by))} started this run, not {self.name}.")
        return taking.newest()

    def dimensions_asked(self, run: StepContext) -> Collection[str]:
        return Pattern.parse(self.definition["path"]).dimensions

    def __repr__(self) -> str:
        return f"FileDrop({self.definition['path']!r}, name={self.name.removeprefix(DROP_PREFIX)!r})"
