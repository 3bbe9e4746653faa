"""JSON records. Each field is given as a string: text as it is, and anything else as JSON."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, BinaryIO

import pyarrow as pa

from sparkseq.errors import suggest
from sparkseq.formats.base import ALL_FIELDS, Block, Parser, UnreadableError
from sparkseq.formats.batches import Fault, Record, in_batches
from sparkseq.formats.decoding import Decoded, is_plain_utf8
from sparkseq.formats.fields import steps_of
from sparkseq.formats.json_shape import Shape, WrittenFloat
from sparkseq.formats.json_values import read_values, starts_as_lines

MAX_FIELDS = 1000
TOO_MANY_FIELDS = f"the records have over {MAX_FIELDS:,} different fields. Choose some in `columns`."

_ABSENT = object()
_to_json = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), check_circular=False).encode


class _BadRecordError(Exception):
    """Carries a Fault's problem and detail."""


@dataclass(frozen=True, kw_only=True)
class JsonParser(Parser):
    """With `columns` it gives those, and without, one map of all the fields.

    `Block.facts` is each column's Shape, in order of first appearance.
    """

    columns: tuple[tuple[str, str], ...] | None = None  # each column's name, and its field
    optional: tuple[str, ...] = ()  # the `columns` that may be missing or null
    required: tuple[str, ...] = ()  # without `columns`: the fields that may not

    @property
    def schema(self) -> pa.Schema:
        if self.columns is None:
            return pa.schema([ALL_FIELDS])
        return pa.schema([(name, pa.string()) for name, _ in self.columns])

    def can_split(self, name: str, head: bytes) -> bool:
        return is_plain_utf8(head, self.encoding) and starts_as_lines(head)

    def parse(self, stream: BinaryIO, block: Block) -> Iterator[pa.RecordBatch]:
        records = self._records(Decoded(stream, block, self.encoding), block)
        yield from in_batches(self.schema, _numbering_faults(records))

    def _records(self, source: Decoded, block: Block) -> Iterator[Record]:
        block.facts = shapes = {name: Shape() for name, _ in self.columns or ()}
        paths = [(name, path, steps_of(path)) for name, path in self.columns or ()]
        for line, text, record in read_values(source, block, self.max_line_bytes):
            if type(record) is Fault:
                yield line, len(record.raw), record
                continue
            try:
                values = self._named(record, paths) if paths else self._all(record)
                staged: list[Any] = [_as_text(name, value) for name, value in values.items()]
                if not paths:
                    staged = [list(zip([_as_text(name, name) for name in values], staged, strict=True))]
            except _BadRecordError as error:
                problem, detail = error.args
                yield line, len(text), Fault(problem, _printable(detail), source.original(text.encode()))
                continue
            for name, value in values.items():
                if name not in shapes:
                    if len(shapes) == MAX_FIELDS:
                        raise UnreadableError(TOO_MANY_FIELDS)
                    shapes[name] = Shape()
                shapes[name].observe(value, line)
            yield line, len(text), staged

    def _named(self, record: Any, paths: Sequence[tuple[str, str, Sequence[str | int]]]) -> dict[str, Any]:
        if type(record) not in (dict, list):
            raise _not_an_object(record)
        values = {}
        for name, path, steps in paths:
            value = record[path] if type(record) is dict and path in record else _follow(record, steps)[0]
            if value is _ABSENT or value is None or value != value:  # pandas writes NaN for a missing value
                if name not in self.optional:
                    found = _describe_absence(record, steps) if value is _ABSENT else f"is {_to_json(value)}."
                    remedy = f"If that is expected, set `optional: [{name}]`."
                    raise _BadRecordError("missing_field", f"field {path!r} {found} {remedy}")
                value = None
            values[name] = value
        return values

    def _all(self, record: Any) -> dict[str, Any]:
        if type(record) is not dict:
            raise _not_an_object(record)
        values = {name: value if value == value else None for name, value in record.items()}
        for name in self.required:
            if values.get(name) is None:
                found = f"is {_to_json(record[name])}" if name in record else "is missing"
                raise _BadRecordError("missing_field", f"field {name!r} {found}, so the record has no text.")
        return values


def _numbering_faults(records: Iterator[Record]) -> Iterator[Record]:
    """A line number alone does not find an item of an array that is all on one line."""
    previous = 0
    for number, (line, size, values) in enumerate(records, 1):
        if line == previous and type(values) is Fault:
            values = values._replace(detail=f"in record {number:,} of the file, {values.detail}")
        previous = line
        yield line, size, values


def _follow(value: Any, steps: Sequence[str | int]) -> tuple[Any, Any, str | int]:
    """The value at the end or _ABSENT, then the last value reached and the step taken from it."""
    for step in steps:
        parent = value
        if isinstance(step, str):
            value = parent.get(step, _ABSENT) if type(parent) is dict else _ABSENT
        else:
            value = parent[step] if type(parent) is list and -len(parent) <= step < len(parent) else _ABSENT
        if value is _ABSENT:
            break
    return value, parent, step


def _describe_absence(record: Any, steps: Sequence[str | int]) -> str:
    _, parent, step = _follow(record, steps)
    if type(parent) is dict and isinstance(step, str) and parent:
        return f"is missing. {suggest(step, [key[:40] for key in list(parent)[:30]])}"
    return f"is missing: there is no {[step] if isinstance(step, int) else repr(step)} in {_glimpse(parent)}."


def _not_an_object(record: Any) -> _BadRecordError:
    remedy = ' Give a list\'s items by index, as in `columns: {text: "[0]"}`.' if type(record) is list else ""
    return _BadRecordError("not_an_object", f"the record is {_glimpse(record)}, not a JSON object.{remedy}")


def _glimpse(value: Any) -> str:
    text = _to_json(value)
    return text if len(text) <= 40 else text[:40] + "…"


def _printable(detail: str) -> str:
    return detail.encode(errors="backslashreplace").decode()


def _as_text(name: str, value: Any) -> bytes | None:
    if value is None:
        return None
    text = value if type(value) is str else value.text if type(value) is WrittenFloat else _to_json(value)
    try:
        return text.encode()
    except UnicodeEncodeError as error:
        detail = (
            f"field {name!r} holds {text[error.start]}, half of a surrogate pair, which is no character. "
            "The text was probably cut in the middle of an emoji. Remove that escape."
        )
        raise _BadRecordError("lone_surrogate", detail) from None
