"""Guesses which fields of a file's records hold the text."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from sparkseq.errors import ConfigError, DataError, suggest
from sparkseq.formats.csv.dialect import fold

# Words of field names, the most telling first.
_INPUTS = (
    "encoder source src prompt instruction question input query dialogue dialog article document context"
)
_OUTPUTS = "decoder target tgt completion response output answer summary highlights abstract reference ref"
_DOCUMENTS = ("text", "content", "body")
_ITEMS_FOLLOWED = 3
_DEEPEST = 4


@dataclass(frozen=True)
class Field:
    name: str
    texts: list[str]  # of the records that have it
    is_list: bool = False  # of strings

    @property
    def characters(self) -> int:
        return sum(map(len, self.texts))

    @property
    def is_prose(self) -> bool:
        """Not an id, a number, a date, an address or a label."""
        wordy = sum(bool(re.search(r"[^\W\d]\S*\s+\S*[^\W\d]|[^\0-\u07ff]{2}", text)) for text in self.texts)
        return wordy > len(self.texts) / 4 and len(set(self.texts)) > len(self.texts) / 20


def json_fields(records: Iterable[Any]) -> list[Field]:
    values = defaultdict(list)
    for record in records:
        for path, value in _leaves(record, "", 0):
            values[path].append(value)
    return [
        Field(
            path,
            [" ".join(value) if isinstance(value, list) else str(value) for value in found],
            is_list=all(isinstance(value, list) for value in found),
        )
        for path, found in values.items()
    ]


def _leaves(value: Any, path: str, depth: int) -> Iterator[tuple[str, Any]]:
    if value is None or value == [] or depth > _DEEPEST:
        return
    if isinstance(value, dict):
        for key, item in value.items():
            is_step = re.fullmatch(r"[^.\[\]]+", key)
            if is_step or not (path or isinstance(item, dict | list)):
                yield from _leaves(item, f"{path}.{key}" if path else key, depth + 1)
    elif not isinstance(value, list) or (path and all(isinstance(item, str) for item in value)):
        if path:
            yield path, value
    elif not path or isinstance(value[0], dict):
        for index, item in enumerate(value[:_ITEMS_FOLLOWED]):
            yield from _leaves(item, f"{path}[{index}]", depth + 1)


def choose_fields(fields: Sequence[Field], asked: Sequence[str], file: str) -> list[Field]:
    """One field, or the input and the output of a pair."""
    if asked:
        return [_by_name(fields, name, file) for name in asked]
    most = max((len(field.texts) for field in fields), default=0)
    usual = [field for field in fields if len(field.texts) > most / 2]
    worded = [field for field in usual if any(re.search(r"[^\W\d]", text) for text in field.texts)]
    prose = [field for field in usual if field.is_prose] or worded
    if not prose:
        names = ", ".join(repr(field.name) for field in fields[:20]) or "none"
        raise DataError(f"no field of {file} looks like text. There are: {names}. Choose with --field NAME.")
    # An answer may well be one word or a number, which is no prose.
    output = _best_named(prose, _OUTPUTS) or _best_named(
        [f for f in usual if " " not in fold(f.name)], _OUTPUTS
    )
    others = [field for field in prose if field is not output]
    given = _best_named(others, _INPUTS)
    documents = [field for field in others if fold(field.name) in _DOCUMENTS]
    if documents and not given and not output:
        return documents[:1]
    longest = sorted((field for field in others if field is not given), key=lambda field: -field.characters)
    if not given and not output:
        return [field for field in prose if field in longest[:2]]
    pair = [given or next(iter(documents + longest), None), output or next(iter(longest), None)]
    return [field for field in pair if field]


def _best_named(fields: Sequence[Field], names: str) -> Field | None:
    for name in names.split():
        found = [
            field for field in fields if {name, f"{name}s"} & set(re.findall("[a-z]+", field.name.lower()))
        ]
        if found:
            return max(found, key=lambda field: (fold(field.name) == name, field.characters))
    return None


def _by_name(fields: Sequence[Field], name: str, file: str) -> Field:
    found = [field for field in fields if field.name == name]
    found = found or [field for field in fields if fold(field.name) == fold(name)]
    if not found:
        raise ConfigError(f"{file} has no field {name!r}. {suggest(name, [f.name for f in fields[:50]])}")
    return found[0]
