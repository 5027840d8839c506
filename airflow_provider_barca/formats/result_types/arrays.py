"""numpy arrays, as `.npy` files that need no pickle."""

from __future__ import annotations

import io
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from airflow_provider_barca.formats.detect import is_instance, type_name
from airflow_provider_barca.formats.faults import InexactError
from airflow_provider_barca.formats.model import Content
from airflow_provider_barca.formats.result_types.base import ResultType
from airflow_provider_barca.formats.source import Source

# `numpy.load` refuses a header of over 10,000 characters, and the shape needs some of them.
_MAX_DTYPE_CHARACTERS = 9000


class NumpyArray(ResultType):
    format = "npy"
    extension = ".npy"
    sink_extensions = (".npy",)

    def claims(self, value: object) -> bool:
        return is_instance(value, "numpy.ndarray")

    def write(self, value: Any, path: Path) -> Content:
        import numpy as np

        if type(value) is not np.ndarray:
            raise InexactError(f"{type_name(value)} is a subclass of numpy.ndarray")
        if not _survives(value.dtype):
            raise InexactError(f"the array has the dtype {value.dtype!r:.100}")
        with path.open("wb") as file:
            # Given the file itself, numpy would report a full disk without saying that it is one.
            np.lib.format.write_array(SimpleNamespace(write=file.write), value, allow_pickle=False)
        return self.content()

    def read(self, source: Source, content: Content) -> Any:
        import numpy as np

        # A remote file has been fetched already, for its digest.
        with source.open() if source.is_local else io.BytesIO(source.read()) as file:
            return np.lib.format.read_array(file, allow_pickle=False)


def _survives(dtype: Any) -> bool:
    """Tell whether a header gives `dtype` back. Equality overlooks metadata and alignment, which a header drops."""
    from numpy.lib.format import descr_to_dtype, dtype_to_descr

    if dtype.hasobject or dtype.isbuiltin == 2 or _has_metadata(dtype):  # 2 marks another package's dtype.
        return False
    try:
        back = descr_to_dtype(description := dtype_to_descr(dtype))
    except (TypeError, ValueError):
        return False
    return back == dtype and repr(back) == repr(dtype) and len(repr(description)) <= _MAX_DTYPE_CHARACTERS


def _has_metadata(dtype: Any) -> bool:
    base = dtype.base
    return bool(dtype.metadata or base.metadata) or any(_has_metadata(base[name]) for name in base.names or ())
