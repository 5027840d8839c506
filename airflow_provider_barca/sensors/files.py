"""Sensors for files and for Hive partitions, in a local folder or on S3."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import timedelta
from functools import cached_property
from itertools import islice
from typing import TYPE_CHECKING, Any, ClassVar

from airflow_provider_barca.compat.stores import open_store
from airflow_provider_barca.compat.task_states import AirflowTaskStates
from airflow_provider_barca.errors import BarcaError, NotReady
from airflow_provider_barca.ingest import check_read_options
from airflow_provider_barca.listing.levels import escape
from airflow_provider_barca.listing.listing import Listing
from airflow_provider_barca.listing.timing import DEFAULT_SETTLE, seconds
from airflow_provider_barca.listing.waits import Wait, some
from airflow_provider_barca.sensors.base import BarcaSensor
from airflow_provider_barca.sensors.partition_values import describe_partition, partition_values
from airflow_provider_barca.sinks.read_back import with_key_types
from airflow_provider_barca.sinks.records import SinkRecords
from airflow_provider_barca.storage.schemes import scheme_of
from airflow_provider_barca.store.batch import Batch
from airflow_provider_barca.store.delivery import Delivery
from airflow_provider_barca.triggers.files import BarcaFileTrigger, BarcaPartitionTrigger, ListingTrigger

if TYPE_CHECKING:
    import jinja2
    from airflow.sdk import Context


class _ListingSensor(BarcaSensor):
    trigger_class: ClassVar[type[ListingTrigger]]

    def __init__(
        self,
        *,
        path: str | os.PathLike[str],
        marker: str | None = None,
        settle: timedelta | float = DEFAULT_SETTLE,
        read_options: Mapping[str, Any] | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.path = path
        self.marker = marker
        self.settle = seconds("settle", settle, may_be_zero=True)
        check_read_options(read_options)
        self.read_options = dict(read_options or {})
        self._check_templated()

    def awaited(self) -> dict[str, Any]:
        """Give the arguments of the wait, which the sensor and its trigger each build."""
        return {"path": str(self.path), "marker": self.marker, "settle": self.settle}

    def check(self, context: Context, hint: str | None = None) -> Batch:
        wait = self._wait
        if missing := wait.check(self._listing, hint):
            raise NotReady(missing)
        self.log.info("Found %s", some(wait.complete) or "the marker, and no files")
        if passed_over := [*wait.incomplete, *wait.unmarked]:
            self.log.warning("Left out, because not yet complete: %s", some(passed_over))
        return Batch(
            Delivery(wait.pattern.root, key, file.size, file.version, wait.partition_of(key), self.read_options)
            for key, file in sorted(wait.complete.items())
        )

    def make_trigger(self, **timing: Any) -> ListingTrigger:
        return self.trigger_class(**timing, **self.awaited())

    def default_interval(self) -> float:
        return scheme_of(str(self.path)).poke_interval

    def describe_instead(self) -> str:
        objects = self._listing.objects
        with suppress(BarcaError):
            files = [file.key for file in islice(objects.scan("", recursive=False), 1000)]
            if names := files + [f"{name}/" for name in objects.folders("")]:
                return f"{objects.locate('')} holds {some(names, shown=10)}."
            return f"{objects.locate('')} is empty or does not exist."
        return ""

    def render_template(
        self, content: Any, context: Context, jinja_env: jinja2.Environment | None = None, seen_oids: Any = None
    ) -> Any:
        if content is not self.path:
            return super().render_template(content, context, jinja_env, seen_oids)
        if isinstance(content, (str, os.PathLike)) and id(content) not in (seen_oids or ()):
            as_text = self.dag.get_template_env(force_sandboxed=True).overlay(finalize=self._in_path)
            return as_text.from_string(str(content)).render(context)
        return self._in_path(super().render_template(content, context, jinja_env, seen_oids))

    def _in_path(self, value: object) -> str:
        if ".." in (text := str(value)).split("/"):
            raise BarcaError(f"The value {text!r} would lead a sensor's path out of its folder. Give it without `..`.")
        return text

    @cached_property
    def _wait(self) -> Wait:
        return self.trigger_class.make_wait(**self.awaited())

    @cached_property
    def _listing(self) -> Listing:
        return Listing(self._wait.pattern.root)


class BarcaFileSensor(_ListingSensor):
    """
    Waits until complete files match `path`, and returns them for a `@barca_task` to read.

    :param path: A local or `s3://conn_id@bucket/...` glob. What a template puts into it is plain text.
    :param min_files: How many complete files there must be.
    :param marker: The name of a file, such as `_SUCCESS`, that must be beside them.
    :param settle: For how many seconds a local file must have stood still.
    :param read_options: How to read a CSV file that is ambiguous.
    """

    template_fields: Sequence[str] = ("path", "marker")
    trigger_class = BarcaFileTrigger

    def __init__(self, *, min_files: int = 1, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        if type(min_files) is not int or min_files < 1:
            raise BarcaError(f"min_files={min_files!r} of {self.task_id} must be a whole number, 1 or more.")
        self.min_files = min_files

    def awaited(self) -> dict[str, Any]:
        return super().awaited() | {"min_files": self.min_files}

    def describe(self) -> str:
        return str(self.path) if self.min_files == 1 else f"{self.min_files} files at {self.path}"

    def _in_path(self, value: object) -> str:
        return escape(super()._in_path(value))


class BarcaPartitionSensor(_ListingSensor):
    """
    Waits until Hive partitions under `path` are complete, and returns their files for a `@barca_task` to read.

    :param path: The dataset's folder, local or `s3://conn_id@bucket/...`.
    :param partition: A value or a list of values for each dimension. Every combination is awaited.
    :param marker: The file that ends a partition's write. With None, its files must have stood still for `settle`.
    """

    template_fields: Sequence[str] = ("path", "partition", "marker")
    trigger_class = BarcaPartitionTrigger

    def __init__(self, *, partition: Mapping[str, Any], marker: str | None = "_SUCCESS", **kwargs: Any) -> None:
        super().__init__(marker=marker, **kwargs)
        if not partition:
            raise BarcaError(f"partition= of {self.task_id} is empty. Name a dimension, or use BarcaFileSensor.")
        self.partition = partition
        self._check_templated()

    def check(self, context: Context, hint: str | None = None) -> Batch:
        found = Batch(sorted(super().check(context, hint), key=_part_order))
        try:
            store = open_store()
        except BarcaError:
            return found  # With no store, no sink has written here.
        return Batch(with_key_types(found, SinkRecords(store, AirflowTaskStates())))

    def awaited(self) -> dict[str, Any]:
        return super().awaited() | {"partition": partition_values(self.partition)}

    def describe(self) -> str:
        return f"{describe_partition(partition_values(self.partition))} in {self.path}"


def _part_order(file: Delivery) -> tuple[str, int, str]:
    """Give a sort key that puts `part-2` before `part-10`, so that rows keep their order."""
    folder, _, name = file.key.rpartition("/")
    return folder, len(name), name
