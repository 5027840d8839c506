"""Finding Datasets by name."""

from __future__ import annotations

import difflib
from collections.abc import Iterable

from airflow_provider_barca.catalog.entries import entries_of
from airflow_provider_barca.errors import BarcaError
from airflow_provider_barca.store.artifact import Artifact, ArtifactStore
from airflow_provider_barca.store.names import readable, slug

DROP_PREFIX = "drop:"
"""The catalog has the copies of a drop's files under the name of its Asset."""


class Directory:
    """The Datasets under one root of the catalog."""

    def __init__(self, store: ArtifactStore, root: str) -> None:
        self._store = store
        self._root = root

    def names(self) -> list[str]:
        return [name for name in self._names_of(self._folders()) if not name.startswith(DROP_PREFIX)]

    def full_name(self, name: str) -> str:
        """The Dataset that `name` means: itself, or the only one that ends in `.<name>`."""
        if any(self._store.objects.keys(f"{self._root}{slug(name)}/")):
            return name
        ending = readable(f".{name}").lstrip(".")
        alike = self._names_of(folder for folder in self._folders() if _stem(folder).endswith(ending))
        matches = [full for full in alike if full.endswith(f".{name}") and not full.startswith(DROP_PREFIX)]
        if len(matches) > 1:
            raise BarcaError(f"{name!r} could be any of {', '.join(matches)}. Give the Dataset's full name.")
        if not matches:
            raise self.unknown(name)
        return matches[0]

    def unknown(self, name: str) -> BarcaError:
        by_spelling = {
            spelling: folder
            for folder in self._folders()
            for spelling in (_stem(folder).partition(".")[2], _stem(folder))
        }
        close = difflib.get_close_matches(readable(name), by_spelling, n=3, cutoff=0.7)
        others = [other for other in self._names_of({by_spelling[spelling] for spelling in close}) if other != name]
        return BarcaError(
            f"The Dataset {name!r} has no result in the store {self._store.objects.locate('')}. "
            + (f"Did you mean {' or '.join(others)}? If not, run" if others else "Check its name, and run")
            + " the task that produces it."
        )

    def _folders(self) -> list[str]:
        return self._store.objects.folders(self._root)

    def _names_of(self, folders: Iterable[str]) -> list[str]:
        # A folder's name may be shortened, so the Dataset's own comes from one of its records.
        objects = self._store.objects
        keys = []
        for folder in folders:
            records = (key for part in ("history", "pending") for key in objects.keys(f"{self._root}{folder}/{part}/"))
            if key := next((key for key in records if any(entries_of([key]))), None):
                keys.append(key)
        found = zip(keys, objects.get_many(keys), strict=True)
        return sorted(Artifact.parse(record, self._store, objects.locate(key)).dataset or "" for key, record in found)


def _stem(folder: str) -> str:
    return folder.rpartition("-")[0]
