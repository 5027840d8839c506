"""What a page shows: one artifact, the others that came with it, and its Dataset's history."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from itertools import islice

from airflow_provider_barca.catalog.catalog import Catalog
from airflow_provider_barca.catalog.entries import Entry
from airflow_provider_barca.catalog.history import Version, newest_versions
from airflow_provider_barca.compat.stores import open_catalog, open_store
from airflow_provider_barca.errors import BarcaError
from airflow_provider_barca.store.integrity import check_size
from airflow_provider_barca.store.partitions import make_partition, partition_id
from airflow_provider_barca.store.preview import first_text, has_rows
from airflow_provider_barca.ui.profile import Profile, remembered_profile
from airflow_provider_barca.ui.pushed import Item, pushed_by, with_members

SHOWN_VERSIONS = 20
_SEARCHED_RESULTS = 200
_SHOWN_JSON_BYTES = 4000

MayRead = Callable[[str], bool]
"""Whether the user may read a Dag's XComs."""


class Forbidden(Exception):
    pass


@dataclass
class Page:
    items: list[Item] = field(default_factory=list)
    """A task's XComs, or the parts of a result."""
    position: int = 0
    profile: Profile | None = None
    text: str | None = None
    notice: str | None = None
    versions: list[Version] = field(default_factory=list)
    link: dict[str, str] | None = None
    """The query that leads to this page, where that is not the request's own."""


def task_page(dag_id: str, run_id: str, task_id: str, map_index: int | None, position: int, may_read: MayRead) -> Page:
    if not may_read(dag_id):
        raise Forbidden
    items = pushed_by(dag_id, run_id, task_id, map_index, open_store())
    # A task may pass on what another Dag made.
    if not (items := [item for item in items if may_read(item.artifact.producer.dag_id)]):
        return Page(notice="This task instance has stored no artifact. Small values of plain tasks are under XCom.")
    page = _showing(items, position)
    if dataset := items[page.position].artifact.dataset:
        page.versions = _history(open_catalog(dataset), may_read)
    return page


def dataset_page(
    name: str, may_read: MayRead, version: str = "", partition: Mapping[str, str] | None = None, position: int = 0
) -> Page:
    catalog = open_catalog(name)
    if not (versions := _history(catalog, may_read)):
        if catalog.newest():
            raise Forbidden
        return Page(notice="This asset has no artifact. A @barca_task stores one each time it succeeds.")
    if partition:
        result = catalog.standing(make_partition(partition))
        link = {f"p.{dimension}": value for dimension, value in partition.items()}
    else:
        result = next((each.result for each in versions if version in ("", version_id(each))), None)
        link = {"version": version}
    if result and may_read(result.producer.dag_id):
        parts = [Item(f"map index {part.producer.map_index}", part) for part in result.read_parts()]
        items = with_members(Item("", parts[0].artifact)) if len(parts) == 1 else parts
        page = (
            _showing(items, position) if items else Page(notice="This result is empty: its step mapped over nothing.")
        )
    else:
        wanted = f"for {partition_id(partition)}" if partition else "of that version among the newest"
        page = Page(notice=f"There is no result {wanted} that you may read.")
    page.versions = versions
    page.link = {"name": name, **link}
    return page


def version_id(version: Version) -> str:
    return Entry.of(version.result).name


def _history(catalog: Catalog, may_read: MayRead) -> list[Version]:
    """List the versions that the user may read, and compare schemas only among those. Dags may share a Dataset."""
    results = islice(catalog.results(expected=SHOWN_VERSIONS + 1), _SEARCHED_RESULTS)
    return newest_versions((result for result in results if may_read(result.producer.dag_id)), SHOWN_VERSIONS)


def _showing(items: list[Item], position: int) -> Page:
    page = Page(items, min(position, len(items) - 1))
    item = items[page.position]
    try:
        check_size(artifact := item.artifact)
        if not item.is_vouched_for:
            page.notice = "The store's catalog does not have this reference, so its content is not shown."
        elif has_rows(artifact):
            page.profile = remembered_profile(artifact)
        elif artifact.format == "json":
            page.text = first_text(artifact, _SHOWN_JSON_BYTES)
        elif artifact.format == "pickle":
            page.notice = "This is a pickle. Loading one can run code, so it is only described here."
    except BarcaError as error:
        page.notice = str(error)
    return page
