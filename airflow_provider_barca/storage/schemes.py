"""From a location as users write it, a folder or a URL, to the scheme that opens it."""

from __future__ import annotations

import re
from functools import cache
from pkgutil import resolve_name

from airflow_provider_barca.errors import StoreRefusedError
from airflow_provider_barca.storage.object_store import ObjectStore, Scheme

GROUP = "airflow_provider_barca.storage_schemes"

# Written as entry points are, and loaded on first use: a cloud's scheme reads Airflow's connections.
_BUILT_IN = {
    "": "airflow_provider_barca.storage.local:LocalScheme",
    "s3": "airflow_provider_barca.compat.s3_scheme:S3Scheme",
}
_SCHEME = re.compile(r"([A-Za-z][\w+.-]*)://")


def open_object_store(url: str, *, private: bool = True) -> ObjectStore:
    """Open the objects under a folder or URL. See `Scheme.open`."""
    return scheme_of(url).open(url, private=private)


def scheme_of(url: str) -> Scheme:
    return _load(found[1] if (found := _SCHEME.match(url)) else "")


@cache
def _load(name: str) -> Scheme:
    if name in _BUILT_IN:
        return resolve_name(_BUILT_IN[name])()
    from importlib import metadata  # Finding entry points reads a file of every installed package.

    # These messages leave the URL out, because it may hold a secret.
    found = list(metadata.entry_points(group=GROUP, name=name))
    if not found:
        forms = ", or ".join(_load(known).form for known in _BUILT_IN)
        raise StoreRefusedError(
            f"barca cannot use a {name}:// URL. Give {forms}, or install a package that adds the scheme {name!r}."
        )
    try:
        if len(found) > 1:
            raise ValueError("two packages use that name")
        if not isinstance(scheme := found[0].load()(), Scheme):
            raise TypeError("it is not a subclass of Scheme")
    except Exception as error:  # Importing a module may raise anything.
        origin = " and ".join(f"{each.value} in the package {each.dist and each.dist.name}" for each in found)
        raise StoreRefusedError(
            f"The storage scheme {name!r} ({origin}) cannot be loaded: {type(error).__name__}: {error}. "
            "Repair or uninstall that package."
        ) from error
    return scheme
