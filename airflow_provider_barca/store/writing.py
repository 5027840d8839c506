"""From a value to an object in the store. A table is hashed and sent while it is being written."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import copy_context
from pathlib import Path
from typing import Any, NamedTuple

from airflow_provider_barca import formats
from airflow_provider_barca.formats.model import TABLE_FORMATS, Content
from airflow_provider_barca.storage.growing import GrowingFile
from airflow_provider_barca.storage.local import is_full_disk, no_room
from airflow_provider_barca.storage.object_store import ObjectStore
from airflow_provider_barca.store.artifact import Label, folder_of
from airflow_provider_barca.store.integrity import digest_of

_SMALL_BYTES = 1 << 20


class Sent(NamedTuple):
    """The fields of an artifact that describe its object."""

    key: str
    size_bytes: int
    digest: str
    small_json: bytes | None = None


def write_artifact(
    value: Any, label: Label, objects: ObjectStore, serializer: str | None, *, allow_pickle: bool
) -> tuple[Content, Sent]:
    def write(path: Path) -> Content:
        try:
            return formats.write(value, path, serializer=serializer, allow_pickle=allow_pickle)
        except OSError as error:
            if is_full_disk(error):
                raise no_room(f"the result of {label.producer} in {path.parent}", error) from error
            raise

    format = serializer or "parquet"
    with objects.scratch() as path:
        if formats.table_type(value) and format in (*TABLE_FORMATS, "pickle"):
            with GrowingFile(path) as file, _sending(file, objects, new_key(label, format), format) as finish:
                if (content := write(path)).format == format and not file.is_replaced:
                    return content, finish()
        else:
            content = write(path)
        key = new_key(label, content.format, content.details.get("name", ""))
        if (size := path.stat().st_size) <= _SMALL_BYTES:  # not worth two threads
            data = path.read_bytes()
            objects.upload(path, key)
            small_json = data if content.format == "json" else None
            return content, Sent(key, size, digest_of(memoryview(data), content.format), small_json)
        with GrowingFile(path, is_whole=True) as file, _sending(file, objects, key, content.format) as finish:
            return content, finish()


@contextmanager
def _sending(file: GrowingFile, objects: ObjectStore, key: str, format: str) -> Iterator[Callable[[], Sent]]:
    """Gives the function to call once the file is whole. Without that call, no object is made."""

    def finish() -> Sent:
        file.finish()
        upload.result()
        return Sent(key, file.size_past(0), digest.result())

    with ThreadPoolExecutor(2, thread_name_prefix="barca-send") as pool:
        try:
            # Airflow looks up connections through context variables.
            upload = pool.submit(copy_context().run, objects.upload_growing, file, key)
            digest = pool.submit(digest_of, file, format)
            yield finish
        finally:
            file.abandon()


def new_key(label: Label, format: str, file_name: str = "") -> str:
    own = re.search(r"\.[A-Za-z0-9]{1,16}\Z", file_name)
    return f"{folder_of(label)}{os.urandom(16).hex()}{formats.extension_of(format) or (own[0] if own else '')}"
