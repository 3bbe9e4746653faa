"""JSON records. Each field is given as a string: text as it is, and anything else as JSON."""

from __future__ import annotations

import functools
import itertools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa

from sparkseq.formats.base import ALL_FIELDS, Block, Parser, UnreadableError
from sparkseq.formats.batches import Fault, as_map, to_batch
from sparkseq.formats.decoding import Decoded, is_plain_utf8
from sparkseq.formats.json.bulk import ColumnRun, parse_in_bulk
from sparkseq.formats.json.nested import NestedRecords, wrapped_list
from sparkseq.formats.json.paths import describe_absence, glimpse, pick, to_json
from sparkseq.formats.json.shape import Shape, WrittenFloat
from sparkseq.formats.json.values import offer_runs, starts_as_lines

MAX_FIELDS = 1000
TOO_MANY_FIELDS = f"the records have over {MAX_FIELDS:,} different fields. Choose some in `columns`."

_SURROGATE = re.compile("[\ud800-\udfff]")

_Problems = dict[int, tuple[str, str]]  # by record: a Fault's problem and detail


@dataclass(frozen=True, kw_only=True)
class JsonParser(Parser):
    """With `columns` it gives those, and without, one map of all the fields that are not null.

    `Block.facts` is each column's Shape, in order of first appearance.
    """

    columns: tuple[tuple[str, str], ...] | None = None  # each column's name, and its field
    optional: tuple[str, ...] = ()  # the `columns` that may be missing or null
    required: tuple[str, ...] = ()  # without `columns`: the fields that may not
    records: str | None = None  # where the records are inside each of the file's own

    @property
    def unit(self) -> str:
        return "record" if self.records else "line"

    @property
    def schema(self) -> pa.Schema:
        if self.columns is None:
            return pa.schema([ALL_FIELDS])
        return pa.schema([(name, pa.string()) for name, _ in self.columns])

    def can_split(self, name: str, head: bytes) -> bool:
        return not self.records and is_plain_utf8(head, self.encoding) and starts_as_lines(head)

    def parse(self, stream: BinaryIO, block: Block) -> Iterator[pa.RecordBatch]:
        source = Decoded(stream, block, self.encoding)
        block.facts = {}
        before = last_line = 0
        fields = [path for _, path in self.columns or ()]
        nested = NestedRecords(self.records, fields, source, block) if self.records else None
        limit, bulk = self.max_line_bytes, functools.partial(parse_in_bulk, self.columns, self.required)
        for run in nested.runs(limit) if nested else offer_runs(source, block, limit, bulk):
            if isinstance(run, ColumnRun):
                yield self._from_columns(run, block)
                before, last_line = before + len(run.lines), run.lines[-1]
                continue
            lines, texts, records = run
            if not before and len(records) == 1 and not nested and (path := wrapped_list(records[0])):
                block.warning_if_alone = (
                    f"the whole file is one record, most of which is the list {path!r}. "
                    f"If its items are the records, set `records: {path}`."
                )
            faults = {row: record for row, record in enumerate(records) if type(record) is Fault}
            while True:  # a column at a time, and once more if that turns up bad records
                good = [row for row in range(len(records)) if row not in faults]
                problems: _Problems = {}
                numbers = [lines[row] for row in good]
                values = self._values([records[row] for row in good], numbers, nested, problems)
                strings = {name: _strings(name, values[name], problems) for name in sorted(values)}
                if not problems:
                    break
                for index, (problem, detail) in problems.items():
                    raw = source.original(texts[good[index]].encode(errors="backslashreplace"))
                    faults[good[index]] = Fault(
                        problem, detail.encode(errors="backslashreplace").decode(), raw
                    )
            _note_shapes(block, values, numbers)
            for row, fault in faults.items():
                if nested:
                    faults[row] = fault._replace(detail=nested.place(lines[row]) + fault.detail)
                # A line number alone does not find an item of an array that is all on one line.
                elif lines[row] == (lines[row - 1] if row else last_line):
                    detail = f"in record {before + row + 1:,} of the file, {fault.detail}"
                    faults[row] = fault._replace(detail=detail)
            yield to_batch(self.schema, self._arrays(strings, good, len(lines)), np.array(lines), faults)
            before, last_line = before + len(lines), lines[-1]

    def _from_columns(self, run: ColumnRun, block: Block) -> pa.RecordBatch:
        telling = {name: each if each.type == pa.int64() else each[:1] for name, each in run.values.items()}
        _note_shapes(block, {name: each.to_pylist() for name, each in telling.items()}, run.lines)
        strings = {name: run.values[name].cast(pa.string()) for name in sorted(run.values)}
        arrays = self._arrays(strings, range(len(run.lines)), len(run.lines))
        return to_batch(self.schema, arrays, np.array(run.lines), {})

    def _values(
        self, records: list[Any], lines: list[int], nested: NestedRecords | None, problems: _Problems
    ) -> dict[str, list[Any]]:
        """Each column's values, with None for what is missing."""
        allowed = (dict,) if self.columns is None else (dict, list)
        if not set(map(type, records)).issubset(allowed):
            problems |= {i: _not_an_object(r) for i, r in enumerate(records) if type(r) not in allowed}
            return {}
        if self.columns is None:
            names = dict.fromkeys(itertools.chain.from_iterable(records))
            if len(names) > MAX_FIELDS:
                raise UnreadableError(TOO_MANY_FIELDS)
            for name in filter(_SURROGATE.search, sorted(names)):
                _find_surrogates(name, [name if name in record else None for record in records], problems)
            values = {name: _without_nan([record.get(name) for record in records]) for name in names}
            needed = [(name, name) for name in self.required]
        else:
            values = {name: _without_nan(pick(records, path)) for name, path in self.columns}
            needed = [(name, path) for name, path in self.columns if name not in self.optional]
        for name, path in needed:
            remedy = f" If that is expected, set `optional: [{name}]`." if self.columns else ""
            for index, value in enumerate(values.get(name) or [None] * len(records)):
                if value is None and index not in problems:
                    absence = (
                        nested.describe_absence(lines[index], path)
                        if nested
                        else _absence(records[index], path)
                    )
                    problems[index] = "missing_field", absence + remedy
        return values

    def _arrays(self, strings: dict[str, pa.Array], good: Sequence[int], count: int) -> list[pa.Array]:
        if len(good) < count:
            places = np.full(count, -1)
            places[good] = np.arange(len(good))
            strings = {name: array.take(pa.array(places, mask=places < 0)) for name, array in strings.items()}
        if self.columns is None:
            return [as_map(list(strings), list(strings.values()), count)]
        return [strings[name] for name, _ in self.columns]


def _note_shapes(block: Block, values: dict[str, list[Any]], lines: Sequence[int]) -> None:
    for name, column in values.items():
        block.facts.setdefault(name, Shape()).observe_column(column, lines)
    if len(block.facts) > MAX_FIELDS:
        raise UnreadableError(TOO_MANY_FIELDS)


def _without_nan(values: list[Any]) -> list[Any]:
    """pandas writes NaN for a missing value. Only that and the infinities are parsed as plain floats."""
    return [v if v == v else None for v in values] if float in set(map(type, values)) else values


def _strings(name: str, values: list[Any], problems: _Problems) -> pa.Array:
    types = set(map(type, values))
    if types == {int}:
        values = list(map(str, values))
    elif not types <= {str, type(None)}:
        values = [
            v if v is None or type(v) is str else v.text if type(v) is WrittenFloat else to_json(v)
            for v in values
        ]
    try:
        return pa.array(values, pa.string())
    except UnicodeEncodeError:
        _find_surrogates(name, values, problems)
        return pa.nulls(len(values), pa.string())


def _find_surrogates(name: str, texts: Sequence[str | None], problems: _Problems) -> None:
    for index, text in enumerate(texts):
        if text and (found := _SURROGATE.search(text)):
            detail = (
                f"field {name!r} holds {found[0]}, half of a surrogate pair, which is no character. "
                "The text was probably cut in the middle of an emoji. Remove that escape."
            )
            problems.setdefault(index, ("lone_surrogate", detail))


def _absence(record: Any, path: str) -> str:
    """Also names `records`, if the field is in the items of a list that the record wraps."""
    inner = wrapped_list(record)
    is_inside = inner and pick([record], f"{inner}[0].{path}") != [None]
    return describe_absence(record, path) + (
        f" To read the items of {inner!r}, set `records: {inner}`." if is_inside else ""
    )


def _not_an_object(record: Any) -> tuple[str, str]:
    remedy = ' Give a list\'s items by index, as in `columns: {text: "[0]"}`.' if type(record) is list else ""
    return "not_an_object", f"the record is {glimpse(record)}, not a JSON object.{remedy}"
