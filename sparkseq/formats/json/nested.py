"""Records that lie in lists inside a file's own records, such as those at `data[].paragraphs[].qas[]`."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from sparkseq.formats.base import Block, UnreadableError
from sparkseq.formats.batches import Fault
from sparkseq.formats.decoding import Decoded
from sparkseq.formats.fields import TEXT_COLUMNS
from sparkseq.formats.json.paths import describe_absence, glimpse, pick, to_json
from sparkseq.formats.json.values import PlacedValue, RecordRun, in_runs, read_values

OUTWARD = "../"  # before a field of the object that holds the record's list


def levels_of(records: str) -> list[str]:
    """The field that holds each list, from the outermost. An empty one is for a list right inside a list."""
    return [level.removeprefix(".") for level in records.removesuffix("[]").split("[]")]


def split_outward(field: str) -> tuple[int, str]:
    """How many lists a field of `columns` goes out of, and the field that it names there."""
    inner = re.sub(r"^(\.\./)+", "", field)
    return (len(field) - len(inner)) // len(OUTWARD), inner


def wrapped_list(record: Any) -> str | None:
    """The path of the list of objects that makes up most of a record without a text of its own."""
    if type(record) is not dict or any(type(record.get(name)) is str for name in TEXT_COLUMNS):
        return None
    sizes = {key: len(to_json(value)) for key, value in record.items()}
    for key, value in record.items():
        if 2 * sizes[key] > sum(sizes.values()):
            if type(value) is list and value and all(type(item) is dict for item in value):
                return key
            return (inner := wrapped_list(value)) and f"{key}.{inner}"
    return None


class _Found(NamedTuple):
    value: Any  # or a Fault
    path: str  # as in `data[3].qas[0]`
    enclosing: tuple[Any, ...]  # the holder of each list around it, from the outermost


class NestedRecords:
    """Numbers a block's records from 1, as many share a line. Each gets the outer fields that are wanted."""

    def __init__(self, records: str, fields: Sequence[str], source: Decoded, block: Block) -> None:
        self._levels, self._source, self._block = levels_of(records), source, block
        self._outer = {field: split_outward(field) for field in fields if field.startswith(OUTWARD)}
        self._found: dict[int, tuple[int, _Found]] = {}  # those of the current run, with their lines

    def runs(self, max_bytes: int) -> Iterator[RecordRun]:
        try:
            for run in in_runs(self._numbered(max_bytes)):
                yield run
                self._found.clear()
        except UnreadableError as error:  # its line would be taken for a record's number
            raise UnreadableError(f"on line {error.line:,}, {error}" if error.line else str(error)) from None

    def place(self, number: int) -> str:
        """Where a record of the current run is, as the start of a sentence."""
        line, found = self._found[number]
        inside = f", at {found.path}" if found.path else ""
        return f"in the JSON that starts on line {line:,}{inside}, "

    def describe_absence(self, number: int, field: str) -> str:
        _, (record, _, enclosing) = self._found[number]
        outward, inner = split_outward(field)
        scopes = [record, *reversed(enclosing)]
        for steps, scope in enumerate(scopes):
            if steps != outward and pick([scope], inner) != [None]:
                return f"field {field!r} is missing. Did you mean {OUTWARD * steps + inner!r}?"
        return describe_absence(scopes[outward], inner)

    def _numbered(self, max_bytes: int) -> Iterator[PlacedValue]:
        block, numbers = self._block, itertools.count(1)
        by_line = Block(block.name, warnings=block.warnings, skipped=block.skipped)
        for line, _, wrapper in read_values(self._source, by_line, max_bytes):
            for found in self._inside(_Found(wrapper, "", ())):
                block.lines = next(numbers)
                self._found[block.lines] = line, found
                record = found.value
                if type(record) is dict and self._outer:
                    record = record | {
                        field: pick([found.enclosing[-outward]], inner)[0]
                        for field, (outward, inner) in self._outer.items()
                    }
                yield block.lines, "" if type(record) is Fault else to_json(record), record

    def _inside(self, holder: _Found) -> Iterator[_Found]:
        value, path, enclosing = holder
        if type(value) is Fault or len(enclosing) == len(self._levels):
            yield holder
            return
        field = self._levels[len(enclosing)]
        items = pick([value], field)[0] if field else value
        if type(items) is not list:
            lacks = items is None and field
            what = describe_absence(value, field) if lacks else f"{glimpse(items)} is not a list."
            raw = self._source.original(to_json(value).encode(errors="backslashreplace"))
            yield holder._replace(value=Fault("missing_field", f"{what} Check `records`.", raw))
            return
        if not items:
            self._block.skipped["empty_list"] += 1
        path = ".".join(filter(None, [path, field]))
        for index, item in enumerate(items):
            yield from self._inside(_Found(item, f"{path}[{index}]", (*enclosing, value)))
