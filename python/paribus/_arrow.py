"""Columns as a stream of Arrow's C interface with one batch, which needs no Arrow library."""

import ctypes
import struct
from collections.abc import Sequence
from ctypes import CFUNCTYPE, POINTER, c_char_p, c_int, c_int64, c_void_p
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._columns import Column
from ._errors import BadInput
from ._library import encode

# Keys of a field's metadata that the library reads.
BLOCK, SPACING, PROBLEM = "paribus:block", "paribus:spacing", "paribus:problem"
SPARSE, MEMBERS = "paribus:sparse", "paribus:columns"

_FORMATS = dict(zip("i1 u1 i2 u2 i4 u4 i8 u8 f2 f4 f8".split(), "cCsSiIlLefg", strict=True))

_Parts = [(name, c_void_p) for name in ("children", "dictionary", "release", "private_data")]


class _Schema(ctypes.Structure):
    _fields_ = [
        *[(name, c_char_p) for name in ("format", "name", "metadata")],
        *[(name, c_int64) for name in ("flags", "n_children")],
        *_Parts,
    ]


class _Array(ctypes.Structure):
    _fields_ = [
        *[
            (name, c_int64)
            for name in ("length", "null_count", "offset", "n_buffers", "n_children")
        ],
        ("buffers", c_void_p),
        *_Parts,
    ]


class _Stream(ctypes.Structure):
    _fields_ = [
        (name, c_void_p)
        for name in ("get_schema", "get_next", "get_last_error", "release", "private_data")
    ]


_Node = tuple[_Schema, _Array]


def _metadata(pairs: dict[str, str | None]) -> bytes:
    texts = [encode(text) for key, value in pairs.items() if value for text in (key, value)]
    sized = (struct.pack("=i", len(text)) + text for text in texts)
    return struct.pack("=i", len(texts) // 2) + b"".join(sized)


def _format(values: NDArray[Any]) -> str:
    return _FORMATS[f"{values.dtype.kind}{values.itemsize}"]


def _row_count(columns: Sequence[Column]) -> int:
    lengths = {
        held.shape[0]: each.block or each.name
        for each in columns
        for held in (each.values, each.sparse)
        if held is not None
    }
    if len(lengths) > 1:
        listed = ", ".join(f"'{name}' has {rows}" for rows, name in lengths.items())
        raise BadInput(f"the columns differ in length: {listed}; give each a row for every patient")
    return next(iter(lengths), 1)  # with nothing loaded, the library still names what is missing


class Export:
    """Owns all the memory that `address` leads to, so releasing any part only marks it."""

    def __init__(self, columns: Sequence[Column]) -> None:
        self._held: list[object] = []
        self._release = {kind: self._releaser(kind) for kind in (_Schema, _Array, _Stream)}
        self._rows = _row_count(columns)
        root = self._parent(
            [self._column(each) if each.sparse is None else self._sparse(each) for each in columns]
        )
        stream = _Stream(
            get_schema=self._giver(_Schema, [root[0]]),
            get_next=self._giver(_Array, [root[1]]),
            get_last_error=self._function(CFUNCTYPE(c_void_p, c_void_p)(lambda _: None)),
            release=self._release[_Stream],
        )
        self.address = c_void_p(self._address(stream))

    def _address(self, value: Any) -> int:
        self._held.append(value)
        return int(value.ctypes.data) if isinstance(value, np.ndarray) else ctypes.addressof(value)

    def _pointers(self, addresses: Sequence[int]) -> int:
        return self._address(np.array(addresses, np.uintp))

    def _function(self, function: Any) -> int | None:
        self._held.append(function)
        return ctypes.cast(function, c_void_p).value

    def _releaser(self, kind: Any) -> int | None:
        def release(own: Any) -> None:
            own.contents.release = None

        return self._function(CFUNCTYPE(None, POINTER(kind))(release))

    def _giver(self, kind: Any, items: list[Any]) -> int | None:
        def give(_: object, out: Any) -> int:
            out[0] = items.pop() if items else kind()
            return 0

        self._held.extend(items)
        return self._function(CFUNCTYPE(c_int, c_void_p, POINTER(kind))(give))

    def _node(self, format: str, length: int, buffers: Sequence[NDArray[Any] | None]) -> _Node:
        addresses = [0 if buffer is None else self._address(buffer) for buffer in buffers]
        array = _Array(length, -1, 0, len(buffers), 0, self._pointers(addresses))
        array.release = self._release[_Array]
        return _Schema(format.encode(), release=self._release[_Schema]), array

    def _parent(self, children: Sequence[_Node]) -> _Node:
        node = self._node("+s", self._rows, [None])
        for side, part in enumerate(node):
            part.n_children = len(children)
            part.children = self._pointers([self._address(child[side]) for child in children])
        return node

    def _vector(self, array: NDArray[Any]) -> _Node:
        kind = np.float64 if array.itemsize > 8 else array.dtype.newbyteorder("=")
        array = np.ascontiguousarray(array, kind)
        format = "C" if array.dtype == bool else _format(array)
        return self._node(format, len(array), [None, array])

    def _sparse(self, column: Column) -> _Node:
        matrix = column.sparse
        node = self._parent([*map(self._vector, (matrix.indptr, matrix.indices, matrix.data))])
        node[0].name = encode(column.name)
        layout = f"{matrix.shape[1]} {matrix.format} {matrix.dtype}"
        node[0].metadata = _metadata({SPARSE: layout, MEMBERS: "\n".join(column.members)})
        return node

    def _categories(self, categories: NDArray[Any] | Sequence[bytes]) -> _Node:
        if isinstance(categories, np.ndarray):
            return self._vector(categories)
        offsets = np.cumsum([0, *map(len, categories)], dtype=np.int64)
        text = np.frombuffer(b"".join(categories), np.uint8)
        return self._node("U", len(categories), [None, offsets, text])

    def _column(self, column: Column) -> _Node:
        values, missing = column.values, column.missing
        spacing = None
        if values is None:
            node = self._node("n", self._rows, [])
        else:
            valid = None
            if missing is not None and missing.any():
                valid = np.packbits(~missing, bitorder="little")
            if column.categories is not None:
                values = np.ascontiguousarray(values)
            spacing = str(values.strides[0])
            node = self._node(_format(values), self._rows, [valid, values])
        if column.categories is not None:
            for part, dictionary in zip(node, self._categories(column.categories), strict=True):
                part.dictionary = self._address(dictionary)
        node[0].name = encode(column.name)
        node[0].metadata = _metadata(
            {BLOCK: column.block, SPACING: spacing, PROBLEM: column.problem}
        )
        return node
