"""A drop's history is kept by each file's path under the drop's fixed folder, so that the folder can move."""

from __future__ import annotations

from airflow_provider_barca.listing.patterns import Pattern
from airflow_provider_barca.storage.schemes import open_object_store
from airflow_provider_barca.watchers.ledger import LedgerEntry


class Keys:
    def __init__(self, pattern: Pattern) -> None:
        self._pattern = pattern
        self._folder = open_object_store(pattern.root).locate("")

    def of(self, entry: LedgerEntry) -> str:
        """Give the key that an entry's file has now. If only the pattern was edited, the file is where it was."""
        file = (entry.payload or {}).get("file", {})
        if file.get("root") != self._pattern.root and entry.subject.startswith(self._folder):
            key = entry.subject.removeprefix(self._folder)
            if not file or self._pattern.match(key) is not None:
                return key
        return file.get("key", entry.subject)


def printable(text: str) -> str:
    return text.encode(errors="backslashreplace").decode()
