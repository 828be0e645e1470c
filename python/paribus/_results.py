"""What `estimate`, `cate` and `diagnose` return."""

import copy
import html
import itertools
import json
import weakref
from ctypes import byref, c_char_p, c_int64, c_void_p
from functools import cached_property
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from ._library import FilePath, call, call_for_text, encode_path, library

if TYPE_CHECKING:
    import pandas

Record = dict[str, Any]


def _frame(records: list[Record] | Record) -> "pandas.DataFrame":
    import pandas

    return pandas.DataFrame(records)


class Findings:
    """A pb_result, which is freed with this object."""

    def __init__(self, handle: c_void_p) -> None:
        self._handle = handle
        weakref.finalize(self, library.pb_result_free, handle).atexit = False

    def to_dict(self) -> Record:
        """Everything, as in the program's JSON."""
        document: Record = json.loads(call_for_text("pb_result_json", self._handle))
        return document

    @cached_property
    def _document(self) -> Record:
        return self.to_dict()

    @property
    def notes(self) -> list[str]:
        """What a reader of the numbers should know."""
        return list(self._document["notes"])

    @property
    def balance(self) -> list[Record]:
        """One dict for each term and comparison, with `smd_before` and `smd_after`."""
        return [dict(term) for term in self._document["balance"]]

    @property
    def ess(self) -> Record:
        """The effective sizes of `treated` and `control`; None if there are several comparisons."""
        return dict(self._document["ess"])

    @property
    def diagnostics(self) -> list[Record]:
        """The verdict, weights and overlap in each subgroup and set of rows."""
        return list(copy.deepcopy(self._document["diagnostics"]))

    def to_html(self) -> str:
        """The page that `report` writes."""
        return call_for_text("pb_result_html", self._handle)

    def report(self, path: FilePath) -> None:
        """Writes a page of HTML that needs no other file."""
        call("pb_result_write_report", self._handle, encode_path(path))

    def write_json(self, path: FilePath) -> None:
        call("pb_result_write_json", self._handle, encode_path(path))

    def __repr__(self) -> str:
        return call_for_text("pb_result_text", self._handle).rstrip("\n")

    def _repr_html_(self) -> str:
        # In a frame, since the page's styles would otherwise change the notebook's.
        page = html.escape(self.to_html())
        style = "width: 100%; height: 40em; border: 0; resize: vertical"
        return f'<iframe sandbox title="Paribus" style="{style}" srcdoc="{page}"></iframe>'

    def __reduce__(self) -> NoReturn:
        raise TypeError("a result cannot be copied or pickled; use its to_dict() or to_frame()")


class Result(Findings):
    """Effects with their intervals. It prints as the program's table."""

    __module__ = "paribus"

    @property
    def estimates(self) -> list[Record]:
        """One dict for each effect, as in the JSON. An undefined number is None."""
        return [dict(effect) for effect in self._document["estimates"]]

    @property
    def subgroup_differences(self) -> list[Record]:
        """With `by`: each subgroup's effect against the first subgroup's."""
        return [dict(effect) for effect in self._document["subgroup_differences"]]

    @property
    def systematic_error(self) -> list[Record]:
        """With `negative_controls`: the bias of each estimator, scale, arm and subgroup."""
        return list(copy.deepcopy(self._document["systematic_error"]))

    @property
    def curves(self) -> list[Record]:
        """With `time`: one dict for each point of each arm's curve, with `time` and `risk`."""
        return [
            {key: value[k] if isinstance(value, list) else value for key, value in curve.items()}
            for curve in self._document["curves"]
            for k in range(len(curve["time"]))
        ]

    @cached_property
    def replicates(self) -> NDArray[np.float64]:
        """[replicates][estimates], with NaN where one failed."""
        count = c_int64()
        values = library.pb_result_replicates(self._handle, byref(count))
        shape = (count.value, len(self._document["estimates"]))
        return np.ctypeslib.as_array(values, shape).copy() if count.value else np.empty(shape)

    def to_frame(self) -> "pandas.DataFrame":
        """`estimates` as a pandas frame."""
        return _frame(self.estimates)

    def write_hdf5(self, path: FilePath) -> None:
        """Writes the result with every replicate."""
        call("pb_result_write_hdf5", self._handle, encode_path(path))


class Individuals(Result):
    """Each row's predicted effect, beside the doubly robust average and the test of variation."""

    __module__ = "paribus"

    @cached_property
    def rows(self) -> dict[str, NDArray[np.float64]]:
        """`cate` and the other columns of the CSV, in the rows' order, with NaN for a gap."""
        columns = {}
        for index in itertools.count():
            name, count = c_char_p(), c_int64()
            place = c_int64(index), byref(name), byref(count)
            values = library.pb_result_cate_column(self._handle, *place)
            if not name.value:
                break
            columns[name.value.decode()] = np.ctypeslib.as_array(values, (count.value,)).copy()
        return columns

    @property
    def quintiles(self) -> list[Record]:
        """The doubly robust effect in each fifth of the held-out predictions, unless masked."""
        return [dict(each) for each in self._document["cate"]["quintiles"] or []]

    @property
    def variation(self) -> Record:
        """The `slope` of the effect over those fifths, its `se`, and the one-sided `p`."""
        return dict(self._document["cate"]["variation"])

    def to_frame(self) -> "pandas.DataFrame":
        """`rows` as a pandas frame."""
        return _frame(self.rows)

    def write_csv(self, path: FilePath) -> None:
        """Writes `rows`."""
        call("pb_result_write_cate", self._handle, encode_path(path))


class Diagnosis(Findings):
    """Balance and overlap, found without reading an outcome."""

    __module__ = "paribus"

    def to_frame(self) -> "pandas.DataFrame":
        """`balance` as a pandas frame."""
        return _frame(self.balance)
