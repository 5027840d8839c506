"""A fingerprint in named parts, so that a miss can say which of them changed."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Hashable
from heapq import heappop, heappush
from pathlib import Path

from airflow_provider_barca.cache.values import FingerprintError, digest

_DAG_MODULE_PREFIX = re.compile(r"unusual_prefix_[0-9a-f]{40}_")
"""Airflow names a Dag file's module after a hash of its path."""


class Parts:
    """Parts refer to each other by label and are described one at a time, so no call chain or cycle recurses."""

    def __init__(self, checkout: Path) -> None:
        self.digests: dict[str, str] = {}
        self.texts: list[str] = []
        self._checkout = re.compile(f"(?<=['\"]){re.escape(repr(str(checkout))[1:-1])}(?=[/'\"])")
        self._labels: dict[Hashable, str] = {}
        self._namesakes: Counter[str] = Counter()
        self._pending: list[tuple[str, int, Callable[[str], str]]] = []
        self._described: list[object] = []  # keeps alive the objects whose ids are identities

    def add(self, label: str, identity: Hashable, describe: Callable[[str], str]) -> str:
        """The label of the part with that identity. `describe` is given the label, later, if the part is new."""
        if identity not in self._labels:
            label = _DAG_MODULE_PREFIX.sub("", label).replace(".<locals>", "")
            self._namesakes[label] += 1
            self._labels[identity] = label if self._namesakes[label] == 1 else f"{label} #{self._namesakes[label]}"
            heappush(self._pending, (self._labels[identity], len(self._labels), describe))
        return self._labels[identity]

    def describe_pending(self) -> bool:
        """Describe the new parts, and those that they add. False if there was none."""
        was_any = bool(self._pending)
        while self._pending:
            label, _, describe = heappop(self._pending)
            try:
                text = describe(label)
            except FingerprintError as error:
                raise FingerprintError(f"{label} cannot be fingerprinted: {error}") from error
            except Exception as error:  # the project's own objects run here, and a cache must never fail a step
                raise FingerprintError(f"{label} cannot be fingerprinted: {error!r}") from error
            self._described.append(describe)
            self.texts.append(text)
            self.digests[label] = digest(self._checkout.sub("\0", _DAG_MODULE_PREFIX.sub("", text)))
        return was_any
