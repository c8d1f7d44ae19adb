"""The way to the native part: requests as JSON, waits that can be interrupted, and errors."""

import base64
import datetime
import inspect
import json
import os
import re
import warnings
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from . import _native, errors
from ._progress import Progress
from ._text import line, printable

Json = dict[str, Any]
StrPath = str | os.PathLike[str]
#: SQL or JavaScript as text, a WebAssembly module as bytes, or the path of a file with any of them.
Logic = str | bytes | os.PathLike[str]

_TICK_MS = 100
# Far above what a node takes, so that the refusal can state the real limit.
_MAX_LOGIC_BYTES = 64 << 20
_CLASSES = {
    kind.code: kind
    for kind in vars(errors).values()
    if isinstance(kind, type) and issubclass(kind, errors.Error)
}
# How each of an error's hints is followed from Python. The others are for a steward or a shell.
_ARGUMENTS = {
    "input": "inputs={...}",
    "columns": "columns=[...]",
    "epsilon": "epsilon=...",
    "bounds": "bounds={...}",
    "review": "review=True",
    "wait": "wait=True",
    "site": "dataset(..., site=...)",
    "all": "dataset(..., all_sites=True)",
    "allow_partial": "dataset(..., allow_partial=True)",
    "bootstrap": "connect(bootstrap=...)",
    "peer": "connect(peer=...)",
    "home": "connect(home=...)",
}
# An analyst with only this package has no command line.
_COMMANDS = [
    (re.compile(r"`liop (discover|describe)`"), r"`\1()`"),
    (re.compile(r"`liop id` prints one"), "`connect().peer_id` is one"),
    (re.compile(r"`liop id`"), "`connect().peer_id`"),
    (re.compile(r"`liop trust ([^\s`]+)`"), r'`trust("\1", remove=PEERID)`'),
    (re.compile(r"liop trust (\S+) (\w+)"), r'trust("\1", add="\2")'),
]


class Reply(NamedTuple):
    report: Json
    receipt: _native.Signed | None
    #: The warnings that were logged on the way.
    logged: list[str]


class Session:
    """An agent in the native part."""

    def __init__(self, settings: Json, *, progress: bool) -> None:
        try:
            self._native = _native.Session(dumps(settings))
        except _native.Failure as failure:
            raise exception(failure) from None
        self._progress = progress
        self._process = os.getpid()
        self.peer_id = self._native.peer_id()
        self.home = self._native.home()

    def ask(self, request: Json, doing: str) -> Reply:
        if os.getpid() != self._process:
            raise errors.UsageError("a connection does not outlive a fork; call connect() again")
        call = self._native.start(dumps(request))
        progress = Progress(doing, is_wanted=self._progress)
        logged = []
        try:
            while True:
                texts = call.wait(_TICK_MS)
                for is_of_a_wait, text in call.log():
                    if is_of_a_wait:
                        progress.tell(text)
                    else:
                        logged.append(text)
                if texts is not None:
                    return Reply(_DECODER.raw_decode(texts[0])[0], texts[1], logged)
                progress.tick()
        except _native.Failure as failure:
            raise exception(failure) from None
        except BaseException:
            call.cancel()
            raise
        finally:
            progress.clear()


def dumps(value: object) -> str:
    try:
        text = _ENCODER.encode(value)
        text.encode()
    except (TypeError, ValueError) as cause:
        raise errors.UsageError(f"an argument cannot be sent: {cause}") from None
    return text


def exception(failure: _native.Failure) -> errors.Error:
    told = json.loads(failure.args[0])
    message = told["message"]
    for command, call in _COMMANDS:
        message = command.sub(call, message)
    hints = [hint["parameter"] for hint in told.get("hints", [])]
    arguments = dict.fromkeys(_ARGUMENTS[hint] for hint in hints if hint in _ARGUMENTS)
    if arguments:
        message += f"\nFrom Python, use {' or '.join(arguments)}"
    # Later lines are indented, so that a peer's text cannot pass for a line of a traceback.
    error = _CLASSES.get(told["code"], errors.Error)(printable(message).replace("\n", "\n  "))
    error.id = told.get("id")
    return error


def warn(text: str, kind: type[errors.LiopWarning]) -> None:
    """Warns at the caller's own line, each time: the same words may be of another result."""
    frame = inspect.currentframe()
    while frame and frame.f_back and frame.f_globals.get("__package__") == __package__:
        frame = frame.f_back
    if frame is None:
        warnings.warn(line(text), kind, stacklevel=2)
        return
    module = frame.f_globals.get("__name__", "__main__")
    warnings.warn_explicit(line(text), kind, frame.f_code.co_filename, frame.f_lineno, module)


def written(logic: Logic) -> Json:
    if isinstance(logic, str):
        return {"text": logic}
    if isinstance(logic, bytes):
        return {"file": {"name": "", "base64": base64.b64encode(logic).decode()}}
    name = path(logic)
    try:
        with open(name, "rb") as file:
            content = file.read(_MAX_LOGIC_BYTES + 1)
    except OSError as cause:
        raise errors.LocalError(f"cannot read {name}: {cause.strerror}") from None
    return {"file": {"name": name, "base64": base64.b64encode(content).decode()}}


def path(given: StrPath) -> str:
    return os.path.expanduser(given)


def listed(names: str | Iterable[str] | None) -> list[str]:
    """One name or several. R passes a vector of one as a string."""
    if names is None:
        return []
    return [names] if isinstance(names, str) else list(names)


def _plain(value: object) -> object:
    """What JSON takes in place of a date, a mapping, or an array or a number of NumPy's."""
    if isinstance(value, datetime.datetime):
        is_a_day = value.tzinfo is None and value.time() == datetime.time()
        return value.date().isoformat() if is_a_day else value.isoformat()
    if isinstance(value, datetime.date):
        return value.isoformat()
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, range):
        return list(value)
    if hasattr(value, "tolist"):
        return value.tolist()
    raise TypeError(f"{type(value).__name__} is no number, text, date, list or mapping")


_ENCODER = json.JSONEncoder(allow_nan=False, ensure_ascii=False, default=_plain)
_DECODER = json.JSONDecoder()
