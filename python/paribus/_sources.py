"""Whatever the user gives as `data`, as the library's file name or Arrow stream."""

import ctypes
import os
from collections.abc import Callable, Mapping
from ctypes import c_char_p, c_void_p
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from . import _parquet
from ._arrow import Export
from ._columns import NamedMatrix, columns_of, is_pandas, is_sparse
from ._library import FilePath, encode


class ArrowStream(Protocol):
    def __arrow_c_stream__(self) -> object: ...


class AnnData(Protocol):
    @property
    def obs(self) -> Any: ...
    @property
    def var_names(self) -> Any: ...


Data = FilePath | Mapping[str, Any] | ArrowStream | AnnData | NDArray[np.void]

IN_MEMORY = b"the data frame"

_capsule_pointer = ctypes.PYFUNCTYPE(c_void_p, ctypes.py_object, c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


@dataclass(frozen=True)
class Source:
    name: bytes
    stream: c_void_p | None = None
    owner: object = None  # of the stream's memory

    def arguments(self, function: str) -> tuple[Any, ...]:
        """The function for this kind of source, and its first arguments."""
        return (
            (f"{function}_arrow", self.stream, self.name) if self.stream else (function, self.name)
        )


def _is_anndata(data: Any) -> bool:
    return all(hasattr(type(data), attribute) for attribute in ("obs", "var_names", "X"))


def _from_anndata(data: Any) -> list[tuple[str, Any]]:
    """As its file is read: the columns of `obs`, and the block X, named by `var`."""
    if data.isbacked:
        raise TypeError("this AnnData is backed by a file; give that file's path, or .to_memory()")
    names = list(data.var_names)
    matrix = data.X
    columns = [(str(name), value) for name, value in data.obs.items()]
    if matrix is None:
        return columns
    if names != [*map(str, range(len(names)))]:
        matrix = NamedMatrix(matrix, names) if is_sparse(matrix) else data.to_df()
    return [*columns, ("X", matrix)]


def _named_values(data: Any) -> list[tuple[str, Any]] | None:
    if _is_anndata(data):
        return _from_anndata(data)
    if isinstance(data, Mapping) or is_pandas(data, "DataFrame"):
        return [(str(name), value) for name, value in data.items()]
    if isinstance(data, np.ndarray) and data.dtype.names:
        return [(name, data[name]) for name in data.dtype.names]
    return None


def column_names(data: Any) -> set[str]:
    """Empty where they are not known without reading."""
    if _is_anndata(data):
        return {*map(str, data.obs.columns), *map(str, data.var_names)}
    if isinstance(data, Mapping):
        return set(map(str, data))
    for holder, attribute in (("schema", "names"), ("dtype", "names")):
        names = getattr(getattr(data, holder, None), attribute, None)
        if isinstance(names, list | tuple):
            return set(names)
    return set(map(str, getattr(data, "columns", ())))


def _from_stream(name: bytes, data: ArrowStream) -> Source:
    capsule = data.__arrow_c_stream__()
    return Source(name, c_void_p(_capsule_pointer(capsule, b"arrow_array_stream")), capsule)


def source_of(data: Any, wanted: Callable[[str], bool] = lambda name: True) -> Source:
    if isinstance(data, str | os.PathLike):
        path = os.path.expanduser(data)
        format = _parquet.format_of(path)
        if format is None:
            return Source(encode(path))
        return _from_stream(encode(path), _parquet.open_stream(path, format, wanted))
    named = _named_values(data)
    if named is not None:
        export = Export([each for pair in named for each in columns_of(*pair, wanted)])
        return Source(IN_MEMORY, export.address, export)
    if hasattr(data, "__arrow_c_stream__"):
        return _from_stream(IN_MEMORY, data)
    raise TypeError(
        f"data cannot be a {type(data).__name__}; give a path, a dict of arrays, or a data frame "
        "or table that offers an Arrow stream (collect a lazy one first)"
    )
