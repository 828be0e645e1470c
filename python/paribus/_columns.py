"""NumPy, SciPy and pandas values as columns that the library can read in place."""

import decimal
import itertools
import numbers
import sys
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

UNUSED = "was not loaded, since no option names it"
_PIECE_ROWS = 1 << 16


@dataclass(frozen=True)
class Column:
    name: str
    values: NDArray[Any] | None = None  # numbers in this machine's byte order, at any stride
    missing: NDArray[np.bool_] | None = None
    categories: NDArray[Any] | Sequence[bytes] | None = None  # `values` are indices into them
    block: str | None = None
    sparse: Any = None  # a whole block, as SciPy's CSR or CSC
    members: Sequence[str] = ()  # its columns' names
    problem: str | None = None  # continues "column 'name' ...", and counts only if it is used


def is_pandas(value: object, kind: str) -> bool:
    pandas = sys.modules.get("pandas")
    return pandas is not None and isinstance(value, getattr(pandas, kind))


# ---- Text and objects ----


def _is_missing(value: object) -> bool:
    if value is None or type(value).__name__ in ("NAType", "NaTType", "MaskedConstant"):
        return True
    return isinstance(value, float | np.floating | decimal.Decimal) and bool(value != value)


def _encoded(value: object) -> bytes:
    return value if isinstance(value, bytes) else str(value).encode(errors="surrogatepass")


def _exact_numbers(values: list[Any]) -> NDArray[Any]:
    """64-bit identifiers stay integers, since doubles would merge them."""
    if values and all(isinstance(value, numbers.Integral) for value in values):
        for kind in (np.int64, np.uint64):
            if np.iinfo(kind).min <= min(values) and max(values) <= np.iinfo(kind).max:
                return np.array(values, kind)
    return np.array(values, np.float64)


def _from_distinct(name: str, codes: NDArray[Any], distinct: list[Any]) -> Column:
    """`codes` index the objects `distinct`, or are -1 where a value is missing."""
    absent = np.array([*map(_is_missing, distinct), True])
    present = list(itertools.compress(distinct, ~absent))
    kinds = set(map(type, present))
    if kinds and all(issubclass(kind, str | bytes) for kind in kinds):
        return Column(name, codes, absent[codes], [_encoded(value) for value in distinct])
    if all(issubclass(kind, numbers.Real | decimal.Decimal | np.bool_) for kind in kinds):
        exact = _exact_numbers(present)
        values = np.zeros(len(absent), exact.dtype)
        values[~absent] = exact
        return Column(name, values[codes], absent[codes])
    listed = ", ".join(sorted(kind.__name__ for kind in kinds))
    return Column(name, problem=f"holds objects ({listed}); make it all numbers or all text")


def _from_objects(name: str, array: NDArray[Any]) -> Column:
    index: defaultdict[Any, int] = defaultdict(itertools.count().__next__)
    codes = np.empty(len(array), np.int32)
    try:
        for start in range(0, len(array), _PIECE_ROWS):
            piece = array[start : start + _PIECE_ROWS].tolist()
            codes[start : start + _PIECE_ROWS] = list(map(index.__getitem__, piece))
    except TypeError:
        return Column(name, problem="holds lists or the like; give each its own column")
    return _from_distinct(name, codes, list(index))


# ---- Vectors ----


def _from_vector(name: str, array: NDArray[Any]) -> Column:
    kind = array.dtype.kind
    if kind in "OSUT":
        return _from_objects(name, array)  # a masked cell comes as None
    if kind not in "biufmM":
        return Column(name, problem=f"has the type {array.dtype}; make it numbers or text")
    missing = np.ma.getmaskarray(array) if np.ma.isMaskedArray(array) else None
    values = np.asarray(array, np.float64 if array.itemsize > 8 else array.dtype.newbyteorder("="))
    if kind in "mM":
        missing = np.isnat(values) if missing is None else missing | np.isnat(values)
        values = values.view(np.int64)
    return Column(name, values.view(np.uint8) if kind == "b" else values, missing)


def _from_categorical(name: str, categorical: Any) -> Column:
    codes, categories = categorical.codes, categorical.categories
    values = np.asarray(categories)
    if values.dtype.kind in "iuf":
        return Column(name, codes, codes < 0, np.ascontiguousarray(values))
    return Column(name, codes, codes < 0, [_encoded(value) for value in categories])


def _from_series(name: str, series: Any) -> Column:
    kind = series.dtype
    if is_pandas(kind, "CategoricalDtype"):
        return _from_categorical(name, series.array)
    if isinstance(kind, np.dtype):
        return _from_vector(name, series.to_numpy())
    if is_pandas(kind, "DatetimeTZDtype"):
        return _from_vector(name, series.to_numpy(kind.base))
    if hasattr(getattr(kind, "pyarrow_dtype", None), "index_type"):  # an Arrow dictionary
        return _from_series(name, series.astype(object).astype("category"))
    plain: Any = getattr(kind, "numpy_dtype", np.dtype(object))
    if plain.kind in "biuf":
        missing = series.isna().to_numpy()
        filled = series.fillna(plain.type(0).item()) if missing.any() else series
        return replace(_from_vector(name, filled.to_numpy(plain)), missing=missing)
    if plain.kind in "mM":  # held by Arrow
        return _from_vector(name, series.array.__arrow_array__().to_numpy())
    try:
        codes, distinct = series.factorize()
    except (TypeError, NotImplementedError):
        return Column(name, problem=f"has the type {kind}; make it numbers or text")
    return _from_distinct(name, codes, distinct.tolist())


# ---- Vectors and blocks ----


def _from_array(name: str, value: object) -> Iterator[Column]:
    # NumPy would turn a list's numbers into text beside a word, and round its integers beside NaN.
    array = np.array(value, object) if isinstance(value, list | tuple) else np.asanyarray(value)
    if isinstance(array, np.matrix):
        array = np.asarray(array)
    if array.ndim == 1 or array.shape[1:] == (1,):
        yield _from_vector(name, array if array.ndim == 1 else array[:, 0])
    elif array.ndim == 2:
        for index in range(array.shape[1]):
            yield replace(_from_vector(f"{name}{index + 1}", array[:, index]), block=name)
    else:
        yield Column(name, problem=f"is a {type(value).__name__} that is no dense vector or matrix")


def is_sparse(value: object) -> bool:
    scipy = sys.modules.get("scipy.sparse")
    return scipy is not None and bool(scipy.issparse(value))


def _from_sparse(name: str, matrix: Any, members: Iterable[object] = ()) -> Column:
    if matrix.ndim == 1:
        return _from_vector(name, matrix.toarray())
    if matrix.ndim > 2 or matrix.dtype.kind not in "biuf":
        return Column(name, problem="is a sparse array that is no matrix of real numbers")
    matrix = matrix if matrix.format in ("csr", "csc") else matrix.tocsr()
    return Column(name, sparse=matrix, members=[str(each).replace("\n", " ") for each in members])


def _is_sparse_frame(frame: Any) -> bool:
    kinds = set(frame.dtypes)
    is_sparse_kind = (is_pandas(kind, "SparseDtype") and kind.fill_value == 0 for kind in kinds)
    return "scipy.sparse" in sys.modules and bool(kinds) and all(is_sparse_kind)


@dataclass(frozen=True)
class NamedMatrix:
    """A sparse matrix, and the names of its columns."""

    matrix: Any
    members: Iterable[object]


def columns_of(name: str, value: Any, wanted: Callable[[str], bool]) -> Iterator[Column]:
    """The column or the block that `value` is. What is not wanted is not looked at."""
    if isinstance(value, NamedMatrix):
        yield _from_sparse(name, value.matrix, value.members)
    elif is_pandas(value, "DataFrame") and _is_sparse_frame(value):
        yield _from_sparse(name, value.sparse.to_coo(), value.columns)
    elif is_pandas(value, "DataFrame"):
        for member, series in value.items():
            for column in columns_of(str(member), series, lambda own: wanted(own) or wanted(name)):
                yield replace(column, block=name)
    elif not wanted(name):
        yield Column(name, problem=UNUSED)
    elif is_sparse(value):
        yield _from_sparse(name, value)
    elif is_pandas(value, "Series"):
        yield _from_series(name, value)
    elif is_pandas(value, "Index") or hasattr(value, "factorize"):  # one of pandas' arrays
        yield _from_series(name, sys.modules["pandas"].Series(value, copy=False))
    else:
        yield from _from_array(name, value)
