"""The triggers of the file and partition sensors. All that wait on one folder share its listing."""

from __future__ import annotations

from collections.abc import Callable
from typing import ClassVar

from airflow_provider_barca.listing.partitions import PartitionWait
from airflow_provider_barca.listing.shared import following
from airflow_provider_barca.listing.waits import FileWait, Wait
from airflow_provider_barca.triggers.base import WaitTrigger


class ListingTrigger(WaitTrigger):
    make_wait: ClassVar[Callable[..., Wait]]

    async def wait(self) -> str | None:
        with following(type(self).make_wait(**self.awaited), self.poke_interval) as verdicts:
            while (verdict := await anext(verdicts)).missing:
                self.note(verdict.missing)
        return verdict.fingerprint


class BarcaFileTrigger(ListingTrigger):
    class_path = "airflow_provider_barca.triggers.files.BarcaFileTrigger"

    make_wait = FileWait


class BarcaPartitionTrigger(ListingTrigger):
    class_path = "airflow_provider_barca.triggers.files.BarcaPartitionTrigger"

    make_wait = PartitionWait
