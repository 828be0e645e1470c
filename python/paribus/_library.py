"""The C API of paribus.h. ctypes releases the GIL for the length of each call."""

import ctypes
import os
from ctypes import POINTER, byref, c_bool, c_char_p, c_double, c_int64, c_uint, c_void_p
from enum import IntFlag
from pathlib import Path
from typing import Any

from ._errors import BY_STATUS, BadInput, Error

FilePath = str | os.PathLike[str]

# PARIBUS_BUILD names a build folder, for work on the package from a checkout.
_BUILD = os.environ.get("PARIBUS_BUILD")
_HERE = Path(__file__).parent
PROGRAM = Path(_BUILD or _HERE / "bin").absolute() / "paribus"
library = ctypes.CDLL(str(Path(_BUILD or _HERE / "lib").absolute() / "libparibus.so.0"))

_MESSAGE_BYTES = 2048

ProgressFunction = ctypes.CFUNCTYPE(None, c_void_p, c_char_p, c_double)
PollFunction = ctypes.CFUNCTYPE(c_bool, c_void_p)


class Command(IntFlag):
    ESTIMATE = 1 << 0
    INSPECT = 1 << 1
    CONVERT = 1 << 2
    SIMULATE = 1 << 3
    DIAGNOSE = 1 << 4
    CATE = 1 << 6


class OptionInfo(ctypes.Structure):
    _fields_ = [
        ("name", c_char_p),
        ("value", c_char_p),
        ("fallback", c_char_p),
        ("topic", c_char_p),
        ("commands", c_uint),
        ("help", c_char_p),
    ]


# Every other function returns a status or nothing, and is given ctypes objects or bytes.
library.pb_version.restype = c_char_p
library.pb_options_new.restype = c_void_p
library.pb_options_text.restype = c_char_p
library.pb_option_at.restype = POINTER(OptionInfo)
library.pb_option_at.argtypes = [c_int64]
library.pb_result_replicates.restype = POINTER(c_double)
library.pb_result_cate_column.restype = POINTER(c_double)


def version() -> str:
    return str(library.pb_version().decode())


def encode(text: FilePath) -> bytes:
    """Text or a path as C sees it, which would end it at a zero byte."""
    encoded = os.fspath(text).encode(errors="surrogateescape")
    if b"\0" in encoded:
        raise BadInput(f"{text!r} holds a zero byte; take it out")
    return encoded


def encode_path(path: FilePath) -> bytes:
    return encode(os.path.expanduser(path))


def call(function: str, *arguments: Any) -> None:
    """Calls a function whose last parameter is a pb_error, and raises that."""
    message = ctypes.create_string_buffer(_MESSAGE_BYTES)
    status = getattr(library, function)(*arguments, message)
    if status:
        library.pb_text_make_printable(message)
        raise BY_STATUS.get(status, Error)(message.value.decode())


def call_for_text(function: str, *arguments: Any) -> str:
    """The same, for a function that gives text through the parameter before the error."""
    text = c_char_p()
    try:
        call(function, *arguments, byref(text))
        return (text.value or b"").decode(errors="replace")
    finally:
        library.pb_text_free(text)
