"""What `init` tells the user, in the config's comments and as warnings."""

from __future__ import annotations

import json
import logging
import re
import textwrap
from collections.abc import Iterable
from typing import Any


def doubt(note: str) -> str:
    """A note about something that `init` cannot tell. It is also a warning, as comments are easy to miss."""
    logging.getLogger("sparkseq").warning("%s", note)
    return note


def comments(notes: Iterable[str]) -> list[str]:
    return [
        f"# {line}"
        for note in notes
        for line in textwrap.wrap(_printable(note), 100, break_long_words=False, break_on_hyphens=False)
    ]


def named(names: Iterable[str], most: int = 8) -> str:
    """The first of some names from the user's data, in quotes."""
    names = list(names)
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(json.dumps(name[:120], ensure_ascii=False) for name in names[:most]) + more


def as_yaml(value: Any) -> str:
    """On one line, and safe in a terminal. Keys are our own words."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key}: {as_yaml(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(as_yaml, value)) + "]"
    return _printable(json.dumps(value, ensure_ascii=False).replace("${", "$${"))


def indented(lines: Iterable[str], spaces: int) -> list[str]:
    return [" " * spaces + line for line in lines]


def _printable(text: str) -> str:
    return re.sub(
        "[^ -~]", lambda found: found[0] if found[0].isprintable() else f"\\U{ord(found[0]):08x}", text
    )
