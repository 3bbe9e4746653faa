"""The errors that users see. Each says where, what was found and what to do."""

from __future__ import annotations

import difflib
import errno
import importlib
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from types import ModuleType

_CAUSE = re.compile(r"^\s*(?:Caused by: |: )?((?:[\w$]+\.)*\w*(?:Error|Exception)): (\S.*)", re.MULTILINE)
_REASON_CHARS = 600


class SparkseqError(Exception):
    """A failure with a message meant for people. The command line exits with 1."""


class ConfigError(SparkseqError, ValueError):
    """The pipeline or an argument is wrong. The command line exits with 2."""


class DataError(SparkseqError, ValueError):
    """The input, or a stored dataset, is wrong. The command line exits with 3."""


class ExpectationError(DataError):
    """The result misses `output.expect`, so it was not published. The command line exits with 4."""


class ExhaustedError(SparkseqError, RuntimeError):
    """A row or batch was asked for after the last epoch."""


def suggest(word: object, known: Iterable[str]) -> str:
    """The sentence that follows "unknown ...": the nearest known name, or else all of them."""
    names = list(known)
    by_lower = {name.lower(): name for name in names}
    close = difflib.get_close_matches(str(word).lower(), by_lower, n=1)
    if close:
        return f"Did you mean {by_lower[close[0]]!r}?"
    return f"Choose from: {', '.join(names)}." if names else "There are none to choose from."


def short_reason(error: BaseException) -> str:
    """The innermost cause that a Java or Python stack trace names."""
    text = str(error)
    causes = _CAUSE.findall(text)
    from_python = [cause for cause in causes if "." not in cause[0] or cause[0].startswith("pyarrow")]
    if causes and not text.lstrip().startswith("["):
        kind, message = (from_python or causes)[-1]
        return f"{kind.rpartition('.')[2]}: {message}"[:_REASON_CHARS]
    return (text.strip().splitlines() or [type(error).__name__])[0][:_REASON_CHARS]


@contextmanager
def on_full_disk(what: str, remedy: str) -> Iterator[None]:
    """Gives a write that ran out of room a message of our own."""
    try:
        yield
    except OSError as error:
        # Hadoop and object stores give no error number.
        is_full = error.errno == errno.ENOSPC or "No space left" in str(error)
        if is_full:
            cause = "the disk is full"
        elif error.errno == errno.EFBIG:
            cause = "a file would be larger than the file system or the process's limit allows"
        elif re.search(r"quota\b.*exceeded", str(error), re.IGNORECASE):
            cause = "the disk quota is used up"
        else:
            raise
        raise SparkseqError(f"{what}: {cause}. {remedy}") from None


def require(module: str, *, extra: str, purpose: str) -> ModuleType:
    """Imports an optional dependency, or says how to install it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        package = module.partition(".")[0]
        if error.name != package:
            raise
        raise SparkseqError(
            f"{purpose} needs {package}, which is not installed. "
            f"Run: pip install {package} (or install sparkseq with its '{extra}' extra)"
        ) from None
