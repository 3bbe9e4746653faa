"""What the engine logs, on stderr: a spinner on a terminal, and plain lines elsewhere."""

from __future__ import annotations

import logging
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING

from sparkseq.cli.output import one_line, say

if TYPE_CHECKING:
    from rich.progress import Progress


@contextmanager
def progress(*, verbose: bool = False) -> Iterator[None]:
    """Also sends to stderr whatever else is printed meanwhile, so that stdout holds only the result."""
    logger = logging.getLogger("sparkseq")
    level, propagate = logger.level, logger.propagate
    handler = _Spinner() if sys.stderr.isatty() else _Lines()
    with ExitStack() as stack:
        stack.enter_context(redirect_stdout(sys.stderr))
        stack.callback(handler.close)
        stack.callback(logger.removeHandler, handler)
        stack.callback(logger.setLevel, level)
        stack.callback(setattr, logger, "propagate", propagate)
        if not verbose:
            # Py4J logs a stack trace to the root logger for each call that Ctrl-C cuts off.
            stack.callback(logging.root.removeFilter, _is_not_from_py4j)
            logging.root.addFilter(_is_not_from_py4j)
        logger.addHandler(handler)
        logger.setLevel(logging.DEBUG if verbose else logging.INFO)  # the first lets Spark's log through
        logger.propagate = False
        yield


def _is_not_from_py4j(record: logging.LogRecord) -> bool:
    return "py4j" not in Path(record.pathname).parts


class _Lines(logging.Handler):
    def __init__(self) -> None:
        super().__init__(logging.INFO)
        self._start = time.monotonic()

    def emit(self, record: logging.LogRecord) -> None:
        if record.levelno >= logging.WARNING:
            say(f"warning: {record.getMessage()}", sys.stderr)
        else:
            self.begin(one_line(record.getMessage()))

    def begin(self, stage: str) -> None:
        say(f"[{time.monotonic() - self._start:5.1f} s] {stage}", sys.stderr)


class _Spinner(_Lines):
    """Draws nothing before the first stage, and leaves nothing behind."""

    _display: Progress | None = None

    def begin(self, stage: str) -> None:
        from rich.console import Console
        from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

        if self._display is None:
            console = Console(stderr=True)
            if not console.is_interactive:
                return super().begin(stage)
            columns = SpinnerColumn(), TimeElapsedColumn(), TextColumn("{task.description}", markup=False)
            self._display = Progress(*columns, console=console, transient=True, refresh_per_second=4)
            self._display.add_task(stage)
            self._display.start()
        self._display.update(self._display.task_ids[0], description=stage, refresh=True)

    def close(self) -> None:
        if self._display is not None:
            self._display.stop()
            self._display = None
        super().close()
