"""Python keywords as the library's options, which it lists itself."""

import difflib
import inspect
import itertools
import os
import re
import textwrap
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any, TypeVar

import numpy as np

from ._errors import BadInput
from ._library import Command, OptionInfo, library

_Function = TypeVar("_Function", bound=Callable[..., Any])

# In a list of covariates: a dot, a function of the formula language, or an interaction.
_TERM = re.compile(r"\.|(I|C|factor|ns|log\w*|exp|sqrt|abs)\(.*\)|[\w.]+( ?[:*] ?[\w.(), ]+)+")

# Names that need no backticks: in a formula, and in a list of columns.
_BARE_TERM = re.compile(r"[^\W\d][\w.]*")
_BARE_COLUMN = re.compile(r"[^,\s]([^,]*[^,\s])?")


def _catalogue() -> dict[str, OptionInfo]:
    listed = itertools.takewhile(bool, map(library.pb_option_at, itertools.count()))
    return {info.contents.name.decode().replace("-", "_"): info.contents for info in listed}


_CATALOGUE = _catalogue()


def _offered(command: Command) -> dict[str, OptionInfo]:
    return {keyword: info for keyword, info in _CATALOGUE.items() if info.commands & command}


def documented(command: Command) -> Callable[[_Function], _Function]:
    """Adds the command's options to a function's docstring."""

    def decorate(function: _Function) -> _Function:
        lines = [inspect.getdoc(function) or "", "", "Options:"]
        for keyword, info in _offered(command).items():
            default = f" (default: {info.fallback.decode()})" if info.fallback else ""
            line = f"    {keyword}: {info.help.decode()}{default}"
            lines.append(textwrap.fill(line, 96, subsequent_indent=" " * 8))
        function.__doc__ = "\n".join(lines)
        return function

    return decorate


def _scalar(value: object) -> str:
    if isinstance(value, bool | np.bool_):
        return "true" if value else "false"
    if isinstance(value, float | np.floating) and float(value).is_integer():
        return str(int(value))
    return os.fsdecode(value) if isinstance(value, bytes | os.PathLike) else str(value)


def _name(name: str, names: Collection[str], bare: re.Pattern[str] = _BARE_COLUMN) -> str:
    """A column's name, in backticks unless it is `bare`."""
    if "`" not in name:
        return name if bare.fullmatch(name) else f"`{name}`"
    if name in names:
        raise BadInput(f"the column {name!r} has a backtick in its name; rename it")
    return name  # the user's own quoting


def _term(item: str, names: Collection[str]) -> str:
    return item if item not in names and _TERM.fullmatch(item) else _name(item, names, _BARE_TERM)


def _item(item: object, names: Collection[str]) -> str:
    if isinstance(item, str) or str(item) in names:
        return str(item)
    raise TypeError("options take the names of columns; put the values themselves in `data`")


def _spell(kind: bytes | None, value: object, names: Collection[str]) -> str:
    if isinstance(value, str | bytes) or not isinstance(value, Iterable):
        text = _scalar(value)
        if kind in (b"FILE", b"FILE.json"):
            return os.path.expanduser(text)
        is_name = kind == b"COLUMN" or (kind == b"COLUMNS" and text in names)
        return _name(text, names) if is_name else text
    if kind in (b"FILE", b"FILE.json"):
        raise TypeError("give a file's path; json.dump writes a spec to one")
    items = [_item(item, names) for item in value]
    if kind == b"TERMS":
        return " + ".join(_term(item, names) for item in items) or "1"
    if kind in (b"COLUMN", b"COLUMNS"):
        return ",".join(_name(item, names) for item in items)
    return ",".join(items)


def spell(command: Command, keywords: Mapping[str, Any], names: Collection[str]) -> dict[str, str]:
    """The options as the program would be given them. `names` are the columns, where known."""
    offered = _offered(command)
    settings = {}
    for keyword, value in keywords.items():
        info = offered.get(keyword.replace("-", "_"))
        if info is None:
            nearest = difflib.get_close_matches(keyword, offered, 1)
            advice = f"did you mean '{nearest[0]}'?" if nearest else "help() lists them"
            raise TypeError(f"{str(command.name).lower()}() has no option '{keyword}'; {advice}")
        if value is not None:
            settings[info.name.decode()] = _spell(info.value, value, names)
    return settings


def mentions(settings: Mapping[str, str]) -> Callable[[str], bool]:
    """A test that every column which the settings use passes, and few others."""
    text = "\n".join(settings.values())
    words = set(re.findall(r"[\w.]+", text))
    if "." in words or "spec" in settings:
        return lambda name: True
    # X12 may be a column of the block X or X1.
    words |= {
        word[:end] for word in words for end in range(len(word.rstrip("0123456789")), len(word))
    }
    return lambda name: name in words if re.fullmatch(r"[\w.]+", name) else name in text
