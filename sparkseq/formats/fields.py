"""How `columns` names a nested field: `translation.en` or `answers[0].text`."""

from __future__ import annotations

import re

# A row without one of these is no example, and a number in one is text.
TEXT_COLUMNS = ("text", "encoder", "decoder")

_STEP = r"\[(-?\d+)\]|(?:^|\.)([^.\[\]]+)"


def steps_of(path: str) -> tuple[str | int, ...]:
    """The keys and list indexes to follow. A top-level field spelled just like `path` comes first."""
    if not re.fullmatch(f"(?:{_STEP})+", path):
        return (path,)
    return tuple(key or int(index) for index, key in re.findall(_STEP, path))
