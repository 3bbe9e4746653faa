"""The fields of JSON and Parquet records, and where the records are if a file wraps them."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from sparkseq.cli.init.fields import Field
from sparkseq.cli.init.names import split_of
from sparkseq.columns import SPLIT_WORDS, TRAIN, is_answer
from sparkseq.formats.json.nested import OUTWARD, wrapped_list
from sparkseq.formats.json.paths import pick

_RECORDS_SEEN = 200
_ITEMS_FOLLOWED = 3
_DEEPEST = 4
_STEP = re.compile(r"[^.\[\]]+")


def varied(records: Iterable[Any]) -> list[Any]:
    """The first records, and some of the later ones: those that fill other fields than any before."""
    kept: list[Any] = []
    seen = set()
    for number, record in enumerate(records):
        fields = record if isinstance(record, dict) else {}
        keys = frozenset(key for key, value in fields.items() if value not in (None, "", [], {}))
        if number < _RECORDS_SEEN or (keys not in seen and len(kept) < 2 * _RECORDS_SEEN):
            kept.append(record)
            seen.add(keys)
    return kept


def fields_of(records: Iterable[Any]) -> list[Field]:
    values = defaultdict(list)
    for record in records:
        for path, value in _leaves(record, "", 0):
            values[path].append(value)
    return [_field(path, found) for path, found in values.items()]


def _field(path: str, values: list[Any]) -> Field:
    if any(isinstance(value, _Unusable) for value in values):
        return Field(path, list(map(str, values)), "unusable")
    texts = [" ".join(value) if isinstance(value, list) else str(value) for value in values]
    if all(isinstance(value, list) for value in values):
        return Field(path, texts, "texts")
    return Field(path, texts, "text" if any(isinstance(value, str) for value in values) else "number")


class _Unusable(str):
    """A value that is too deep, or that `columns` cannot name or turn into text. It is only reported."""


def _leaves(value: Any, path: str, depth: int) -> Iterator[tuple[str, Any]]:
    if value is None or value in ([], {}):
        return
    if not isinstance(value, dict | list) or (
        path and all(isinstance(item, str) for item in value) and isinstance(value, list)
    ):
        if path:
            yield path, value
    elif isinstance(value, dict) and depth < _DEEPEST:
        for key, item in value.items():
            inner = f"{path}.{key}" if path else key
            is_step = _STEP.fullmatch(key if path else key.replace(OUTWARD, ""))
            if is_step or not (path or isinstance(item, dict | list)):
                yield from _leaves(item, inner, depth + 1)
            else:
                yield inner, _Unusable(item)
    elif isinstance(value, list) and depth < _DEEPEST and (not path or isinstance(value[0], dict)):
        for index, item in enumerate(value[: _ITEMS_FOLLOWED if path else None]):
            yield from _leaves(item, f"{path}[{index}]", depth + 1)
    else:
        yield path, _Unusable(value)


def lists_by_split(records: Sequence[Any]) -> dict[str, str]:
    """The list that holds each split, in a file such as `{"train": [...], "dev": [...]}`."""
    if len(records) != 1 or not isinstance(records[0], dict):
        return {}
    found = {split_of(key): key for key in reversed(_lists_of_objects(records[0]))}
    return {split: found[split] for split in SPLIT_WORDS if split in found} if TRAIN in found else {}


def unwrap(records: list[Any], start: str | None = None) -> tuple[list[str], list[Any]]:
    """The lists, one inside the other, that hold the real records; and those, with their outer fields."""
    levels: list[str] = []
    while level := (start if start and not levels else _inner_list(records, is_wrapper=not levels)):
        levels.append(level)
        records = varied(_items(records, level))
    return levels, records


def _items(records: list[Any], level: str) -> Iterator[Any]:
    for record, items in zip(records, pick(records, level), strict=True):
        if isinstance(items, list):
            outer = {OUTWARD + key: value for key, value in record.items() if key != level.partition(".")[0]}
            yield from (item | outer if isinstance(item, dict) else item for item in items)


def _inner_list(records: list[Any], *, is_wrapper: bool) -> str | None:
    """A list of objects that holds the answers which the record lacks, or all that a lone record has."""
    objects = [_own(record) for record in records if isinstance(record, dict)]
    if is_wrapper and len(records) == len(objects) == 1 and (wrapped := wrapped_list(objects[0])):
        return wrapped
    if any(is_answer(key) for record in objects for key in record):
        return None
    for record in objects:
        for key in _lists_of_objects(record):
            if any(is_answer(path) for path, _ in _leaves(record[key][0], "", 0)):
                return key
    # Pages of an export, one to a line or file, have no text outside their list.
    wrapped_lists = {wrapped_list(record) for record in objects}
    if len(wrapped_lists) == 1 and (wrapped := wrapped_lists.pop()):
        outside = [field for field in fields_of(objects) if not field.name.startswith(f"{wrapped}[")]
        return None if any(field.is_prose for field in outside) else wrapped
    return None


def _own(record: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in record.items() if not key.startswith(OUTWARD)}


def _lists_of_objects(record: dict[str, Any]) -> list[str]:
    return [
        key
        for key, value in record.items()
        if isinstance(value, list) and value and isinstance(value[0], dict) and _STEP.fullmatch(key)
    ]
