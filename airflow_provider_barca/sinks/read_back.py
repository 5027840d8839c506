"""The keys of a Hive dataset are text in its folders' names. A sink records their types."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import cache

from airflow_provider_barca.sinks.destination import Destination
from airflow_provider_barca.sinks.records import HiveLayout, SinkRecords, Written
from airflow_provider_barca.store.delivery import Delivery


def with_key_types(deliveries: Sequence[Delivery], records: SinkRecords) -> list[Delivery]:
    """The files that a sensor found under one root, with the types that a sink recorded for their keys."""
    if not deliveries:
        return []
    root = below = Destination(deliveries[0].root).identity("")
    # The sensor's path may already name some levels of the dataset.
    while not (layout := records.read(root, HiveLayout)) and "=" in root.rpartition("/")[2]:
        root = root.rpartition("/")[0]
    if not layout:
        return list(deliveries)
    depth = root.count("/") + 1 + len(layout.dimensions)

    @cache
    def types_in(scope: str) -> str:
        return (records.read(scope, Written) or Written()).key_types

    scopes = ("/".join(f"{below}/{each.key}".split("/")[:depth]) for each in deliveries)
    return [replace(each, key_types=types_in(scope)) for each, scope in zip(deliveries, scopes, strict=True)]
