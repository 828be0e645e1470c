"""The program's commands as functions."""

import os
from collections.abc import Iterable, Mapping
from ctypes import byref, c_char_p, c_double, c_int64, c_void_p
from typing import Any, TypeVar

from ._errors import Error
from ._job import run
from ._library import Command, FilePath, call, call_for_text, encode_path, library
from ._options import documented, mentions, spell
from ._progress import Progress
from ._results import Diagnosis, Individuals, Result
from ._sources import IN_MEMORY, Data, column_names, source_of

Names = str | Iterable[str]
_Findings = TypeVar("_Findings", Result, Individuals, Diagnosis)

# The keywords that name a result's files, in the order of pb_check_all_outputs.
_WRITERS = {
    "json": "pb_result_write_json",
    "output": "pb_result_write_hdf5",
    "report": "pb_result_write_report",
}


def _deliver(result: Result | Diagnosis, files: Mapping[str, bytes]) -> None:
    """One file that fails costs neither the others nor the result, which may have taken hours."""
    writers = _WRITERS | ({"output": "pb_result_write_cate"} if type(result) is Individuals else {})
    steps = {writers[keyword]: [path] for keyword, path in files.items()}
    steps["pb_result_gate"] = []
    failures = []
    for function, arguments in steps.items():
        try:
            call(function, result._handle, *arguments)
        except Error as failure:
            failures.append(failure)
    if failures:
        failures[0].result = result
        raise failures[0]


def _files(paths: Mapping[str, FilePath | None]) -> dict[str, bytes]:
    return {keyword: encode_path(path) for keyword, path in paths.items() if path is not None}


def _data_in_spec(settings: Mapping[str, str]) -> str:
    name = run(lambda options: library.pb_options_text(options, b"data"), settings, False)
    if name is None or name == IN_MEMORY:
        raise TypeError("give the data, or a spec that names a file of it")
    return os.fsdecode(name)


def _analyse(
    command: Command,
    kind: type[_Findings],
    data: Data | None,
    paths: Mapping[str, FilePath | None],
    keywords: Mapping[str, Any],
    progress: Progress,
    predict: Data | None = None,
) -> _Findings:
    settings = spell(command, keywords, column_names(data))
    files = _files(paths)
    source = source_of(_data_in_spec(settings) if data is None else data, mentions(settings))
    arguments = source.arguments(f"pb_{str(command.name).lower()}")
    if predict is not None:
        others = source_of(predict, mentions(settings))
        settings["predict"] = "`predict`" if others.name == IN_MEMORY else os.fsdecode(others.name)
        arguments = ("pb_cate_arrow", source.stream, source.name, others.stream)
    elif command == Command.CATE:
        arguments = ("pb_cate_arrow", source.stream, source.name, None)

    def work(options: c_void_p) -> _Findings:
        call("pb_check_all_outputs", source.name, options, *map(files.get, _WRITERS))
        handle = c_void_p()
        call(*arguments, options, byref(handle))
        return kind(handle)

    result = run(work, settings, progress, depth=2)
    _deliver(result, files)
    return result


@documented(Command.ESTIMATE)
def estimate(
    data: Data | None = None,
    *,
    treatment: str | None = None,
    outcome: Names | None = None,
    covariates: Names | None = None,
    json: FilePath | None = None,
    output: FilePath | None = None,
    report: FilePath | None = None,
    progress: Progress = True,
    **options: Any,
) -> Result:
    """Estimates a treatment's effects, with a bootstrap that refits every model.

    `data` is a path, a dict of arrays, a data frame or anything that offers an Arrow stream.
    `covariates` is a formula or a list of names. `json`, `output` (HDF5) and `report` (HTML) name
    files for the result. `progress` is False, or a function of a stage's name and its share done.
    """
    keywords = {"treatment": treatment, "outcome": outcome, "covariates": covariates, **options}
    paths = {"json": json, "output": output, "report": report}
    return _analyse(Command.ESTIMATE, Result, data, paths, keywords, progress)


@documented(Command.DIAGNOSE)
def diagnose(
    data: Data | None = None,
    *,
    treatment: str | None = None,
    covariates: Names | None = None,
    json: FilePath | None = None,
    report: FilePath | None = None,
    progress: Progress = True,
    **options: Any,
) -> Diagnosis:
    """Finds balance and overlap without reading an outcome. Arguments are as for `estimate`."""
    keywords = {"treatment": treatment, "covariates": covariates, **options}
    paths = {"json": json, "report": report}
    return _analyse(Command.DIAGNOSE, Diagnosis, data, paths, keywords, progress)


@documented(Command.CATE)
def cate(
    data: Data | None = None,
    *,
    treatment: str | None = None,
    outcome: str | None = None,
    covariates: Names | None = None,
    predict: Data | None = None,
    json: FilePath | None = None,
    output: FilePath | None = None,
    report: FilePath | None = None,
    progress: Progress = True,
    **options: Any,
) -> Individuals:
    """Predicts each row's effect, and tests whether the effects really vary.

    `predict` is a table of any kind that `data` may be, whose rows are predicted in its place.
    `output` names a CSV file for them. The other arguments are as for `estimate`.
    """
    keywords = {"treatment": treatment, "outcome": outcome, "covariates": covariates, **options}
    paths = {"json": json, "output": output, "report": report}
    return _analyse(Command.CATE, Individuals, data, paths, keywords, progress, predict)


def merge(
    parts: Iterable[FilePath],
    *,
    json: FilePath | None = None,
    output: FilePath | None = None,
    report: FilePath | None = None,
) -> Result:
    """Gives the result of one whole run, from the `output` files of all its shards."""
    names = [*map(encode_path, [parts] if isinstance(parts, str | os.PathLike) else parts)]
    files = _files({"json": json, "output": output, "report": report})
    for name in names:
        call("pb_check_all_outputs", name, None, *map(files.get, _WRITERS))
    handle = c_void_p()
    call("pb_merge", (c_char_p * len(names))(*names), c_int64(len(names)), byref(handle))
    result = Result(handle)
    _deliver(result, files)
    return result


@documented(Command.CONVERT)
def convert(data: Data, output: FilePath, *, progress: Progress = True, **options: Any) -> None:
    """Writes any readable table as the HDF5 file that streams fastest."""
    settings = spell(Command.CONVERT, options, ())
    source, path = source_of(data), encode_path(output)
    run(lambda own: call(*source.arguments("pb_convert"), path, own), settings, progress)


@documented(Command.INSPECT)
def inspect(data: Data, **options: Any) -> str:
    """Describes a table's columns, types, levels and missing counts, as `estimate` reads them."""
    settings = spell(Command.INSPECT, options, ())
    source = source_of(data)
    return run(lambda own: call_for_text(*source.arguments("pb_inspect"), own), settings, False)


@documented(Command.SIMULATE)
def simulate(output: FilePath, *, progress: Progress = True, **options: Any) -> float:
    """Writes a cohort as HDF5, and returns its true average treatment effect."""
    settings = spell(Command.SIMULATE, options, ())
    path, effect = encode_path(output), c_double()
    run(lambda own: call("pb_simulate", path, own, byref(effect)), settings, progress)
    return effect.value


def devices() -> str:
    """Lists what `device` can name here, and says why not the rest."""
    return call_for_text("pb_devices")
