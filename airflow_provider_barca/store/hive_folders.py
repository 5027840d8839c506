"""The folders of a Hive dataset, such as `ds=2025-01-31/store=north/`, and the values that they stand for."""

from __future__ import annotations

from urllib.parse import quote

from airflow_provider_barca.errors import BarcaError

NULL = "__HIVE_DEFAULT_PARTITION__"
MAX_PARTITIONS = 10_000
_MAX_NAME_BYTES = 255


def level(name: str, text: str | None) -> str:
    if name.startswith(("_", ".")):
        raise BarcaError(f"Readers pass over a folder whose name starts as {name!r} does. Rename that key.")
    if text == NULL:
        raise BarcaError(f"The key {name!r} holds the text {NULL}, which would read back as null. Replace it.")
    folder = f"{quote(name, safe='')}={NULL if text is None else quote(text, safe='')}"
    if len(folder) > _MAX_NAME_BYTES:
        raise BarcaError(
            f"The key {name!r} holds {text!r:.60}..., which makes a folder name of over {_MAX_NAME_BYTES} bytes. "
            "Partition by something shorter."
        )
    return folder + "/"
