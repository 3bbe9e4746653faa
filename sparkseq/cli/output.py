"""Printing. All text passes through here, so that none from a corpus can steer the terminal."""

from __future__ import annotations

import json
import re
import sys
from collections.abc import Iterable, Sequence
from typing import Any, TextIO

from sparkseq.dataset.format.json_ready import json_ready
from sparkseq.terminal import printable


def say(text: str = "", stream: TextIO | None = None) -> None:
    print(printable(text, keep_newlines=True), file=stream or sys.stdout, flush=stream is not None)


def one_line(value: object) -> str:
    """For a user's text inside a line, where a line break could pass for more of our output."""
    return printable(str(value))


def say_json(value: Any) -> None:
    print(_as_json(value, indent=2))


def say_json_items(items: Iterable[Any]) -> None:
    """A list of any length, with an item on each line."""
    before = "[\n"
    for item in items:
        print(before, _as_json(item, indent=None), sep="", end="")
        before = ",\n"
    print("[]" if before == "[\n" else "\n]")


def _as_json(value: Any, indent: int | None) -> str:
    text = json.dumps(json_ready(value), indent=indent, ensure_ascii=not _stdout_is_utf8())
    return re.sub("[^\0-~]", _escaped_if_unprintable, text)


def aligned(rows: Sequence[Sequence[object]], indent: str = "  ") -> list[str]:
    """A table's lines. A column with numbers in it is set to the right."""
    columns = []
    for column in zip(*rows, strict=True):
        cells = [f"{cell:,}" if isinstance(cell, int) else one_line(cell) for cell in column]
        align = str.rjust if any(isinstance(cell, int) for cell in column) else str.ljust
        columns.append([align(cell, max(map(len, cells))) for cell in cells])
    return [(indent + "  ".join(cells)).rstrip() for cells in zip(*columns, strict=True)]


def _stdout_is_utf8() -> bool:
    return (sys.stdout.encoding or "utf8").lower().replace("-", "") == "utf8"


def _escaped_if_unprintable(found: re.Match[str]) -> str:
    return found[0] if found[0].isprintable() else json.dumps(found[0])[1:-1]
