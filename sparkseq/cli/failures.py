"""An exception as a few lines and an exit code."""

from __future__ import annotations

import re
import sys
import traceback

from sparkseq.cli.output import say
from sparkseq.errors import ConfigError, DataError, ExpectationError, SparkseqError

# What a shell reports for death by SIGINT and by SIGPIPE.
INTERRUPTED = 130
BROKEN_PIPE = 141
_CODES = {ExpectationError: 4, DataError: 3, ConfigError: 2, SparkseqError: 1}

_LINES_SHOWN = 4
_LINE_LENGTH = 400
_STACK = re.compile(
    r"\s+at \S+\(|\s+File \"|\s*\.\.\. \d+ more|Traceback \(|JVM stacktrace|Driver stacktrace"
)
_CAUSE = re.compile(r"(?:Caused by: |: |\s*)((?:[\w$]+\.)*[\w$]*(?:Error|Exception): .*)")


def report_failure(error: BaseException, *, verbose: bool) -> int:
    if verbose:
        say("".join(traceback.format_exception(error)).rstrip(), sys.stderr)
    if _was_interrupted(error):
        say("Interrupted.", sys.stderr)
        return INTERRUPTED
    if isinstance(error, SparkseqError):
        say(str(error), sys.stderr)
        return next(code for kind, code in _CODES.items() if isinstance(error, kind))
    if not verbose:
        say(f"{_without_stacks(error)}\nRun again with --verbose for the whole trace.", sys.stderr)
    return 1


def _was_interrupted(error: BaseException | None) -> bool:
    # Py4J may answer Ctrl-C with an error of its own, about the call that was cut off.
    while error is not None and not isinstance(error, KeyboardInterrupt):
        error = error.__context__
    return error is not None


def _without_stacks(error: BaseException) -> str:
    """The message's opening and, if it holds Java or Python stack traces, the deepest cause in them."""
    lines = [line for line in "".join(traceback.format_exception_only(error)).splitlines() if line.strip()]
    start = next((index for index, line in enumerate(lines) if _STACK.match(line)), len(lines))
    shown = [line.strip() for line in lines[: min(start, _LINES_SHOWN)]]
    causes = [found[1] for line in lines[len(shown) :] if (found := _CAUSE.match(line))]
    if causes and not any(causes[-1] in line[:_LINE_LENGTH] for line in shown):
        shown.append(causes[-1])
    return "\n".join(line if len(line) <= _LINE_LENGTH else f"{line[:_LINE_LENGTH]}…" for line in shown)
