"""Which modules are libraries, known by their version, and which are the project's. Nothing is imported to find out."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Iterable
from importlib.util import find_spec
from pathlib import Path

from airflow_provider_barca.cache.values import digest

_NEVER_THE_PROJECT = {"airflow", "airflow_provider_barca"}


class Libraries:
    """
    A library is part of Python, or lies beside the `.dist-info` folder of a distribution that lists it.

    `importlib.metadata.packages_distributions` answers much the same, but takes longer than a whole task.
    """

    def __init__(self, project: str) -> None:
        """The package `project` is the project's even when it is installed."""
        self._providers: dict[str, list[str] | None] = {project: None}
        self._listings: dict[str, dict[str, str]] = {}

    def is_library(self, module: str) -> bool:
        package = module.partition(".")[0]
        if package not in self._providers:
            self._providers[package] = self._find_providers(package)
        return self._providers[package] is not None

    def versions(self, modules: Iterable[str]) -> dict[str, str]:
        """The version of each distribution that provides one of `modules`, and of those that they require."""
        pending = [
            info
            for module in modules
            if self.is_library(module)
            for info in self._providers[module.split(".")[0]] or ()
        ]
        versions = {}
        while pending:
            info = pending.pop()
            name = _distribution_name(os.path.basename(info))
            if name not in versions:
                versions[name] = _version(info)
                # Airflow's own requirements are left out: they are half of all that is installed.
                if not name.startswith(("apache_airflow", "airflow_provider_barca")):
                    pending += self._requirements(info)
        return versions

    def _find_providers(self, package: str) -> list[str] | None:
        """The `.dist-info` folders of a library, which are none for Python's own. None for the project."""
        if package in _NEVER_THE_PROJECT:
            return self._installed("apache_airflow_task_sdk" if package == "airflow" else package)
        if package in sys.builtin_module_names:
            return []
        spec = getattr(sys.modules[package], "__spec__", None) if package in sys.modules else find_spec(package)
        if spec is None:
            return None
        if spec.origin == "frozen":
            return []
        places = list(spec.submodule_search_locations or filter(None, [spec.origin]))
        if package in sys.stdlib_module_names and _is_standard(places):
            return []
        providers = [self._owners(place) for place in places]
        return [info for owners in providers for info in owners] if providers and all(providers) else None

    def _owners(self, place: str) -> list[str]:
        folder, name = os.path.split(place)
        listing = self._listing(folder)
        if name in listing:
            return [listing[name]]
        entry = re.compile(rb"\n%s[/,]" % re.escape(os.fsencode(name)))
        return [info for info in listing.values() if entry.search(b"\n" + _read(info, "RECORD"))]

    def _listing(self, folder: str) -> dict[str, str]:
        if folder not in self._listings:
            names = os.listdir(folder) if os.path.isdir(folder) else []
            self._listings[folder] = {
                _distribution_name(name): f"{folder}/{name}" for name in names if name.endswith(".dist-info")
            }
        return self._listings[folder]

    def _installed(self, name: str) -> list[str]:
        return next(([listing[name]] for listing in map(self._listing, sys.path) if name in listing), [])

    def _requirements(self, info: str) -> list[str]:
        names = [
            re.split(r"[^\w.-]", line.removeprefix("Requires-Dist: "))[0]
            for line in _read(info, "METADATA").decode(errors="replace").splitlines()
            if line.startswith("Requires-Dist: ") and "extra" not in line.partition(";")[2]
        ]
        return [found for name in names for found in self._installed(_normalize(name))]


def _is_standard(places: list[str]) -> bool:
    folders = {os.path.dirname(place) for place in places}
    return all(folder == os.path.dirname(os.__file__) or folder.endswith("lib-dynload") for folder in folders)


def _version(info: str) -> str:
    version = os.path.basename(info).removesuffix(".dist-info").partition("-")[2]
    if not os.path.exists(f"{info}/direct_url.json"):
        return version
    # What is installed from a folder, a wheel or git is often rebuilt under one version. RECORD has each file's hash.
    hashes = re.findall(rb"^(?!\.\./|.*\.dist-info/|.*\.(?:pth|pyc),).*", _read(info, "RECORD"), re.MULTILINE)
    return f"{version} {digest(b' '.join(sorted(hashes)))}"


def _distribution_name(folder: str) -> str:
    return _normalize(folder.partition("-")[0])


def _normalize(name: str) -> str:
    return name.replace("-", "_").replace(".", "_").lower()


def _read(info: str, name: str) -> bytes:
    path = Path(info, name)
    return path.read_bytes() if path.exists() else b""
