"""Follows a field's path through parsed JSON, and says where it leads nowhere."""

from __future__ import annotations

import json
from collections.abc import Sequence
from typing import Any

from sparkseq.errors import suggest
from sparkseq.formats.fields import steps_of

to_json = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), check_circular=False).encode


def pick(records: list[Any], path: str) -> list[Any]:
    steps = steps_of(path)
    return [r[path] if type(r) is dict and path in r else _follow(r, steps)[0] for r in records]


def _follow(value: Any, steps: Sequence[str | int]) -> tuple[Any, tuple[Any, str | int] | None]:
    """The value at the end; or None, with the last value reached and the step that it lacks."""
    for step in steps:
        if isinstance(step, str):
            is_there = type(value) is dict and step in value
        else:
            is_there = type(value) is list and -len(value) <= step < len(value)
        if not is_there:
            return None, (value, step)
        value = value[step]
    return value, None


def describe_absence(record: Any, path: str) -> str:
    value, dead_end = _follow(record, [path] if type(record) is dict and path in record else steps_of(path))
    if dead_end is None:
        return f"field {path!r} is {to_json(value)}."
    parent, step = dead_end
    if type(parent) is dict and isinstance(step, str) and parent:
        return f"field {path!r} is missing. {suggest(step, [key[:40] for key in list(parent)[:30]])}"
    shown = [step] if isinstance(step, int) else repr(step)
    return f"field {path!r} is missing: there is no {shown} in {glimpse(parent)}."


def glimpse(value: Any) -> str:
    text = to_json(value)
    return text if len(text) <= 40 else text[:40] + "…"
