"""JSON and Parquet files to conversations, with the records' other fields beside them."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa

from sparkseq.arrays.conversations import CONVERSATION, LABELS, MESSAGES, REPLIES, TOOLS, as_json_values
from sparkseq.formats.base import ALL_FIELDS, DETAIL, LINE, PROBLEM, RAW, Block, Parser, UnreadableError
from sparkseq.formats.batches import Fault, in_batches, to_batch
from sparkseq.formats.chat.messages import BadRecordError, half_a_character, json_text, shown
from sparkseq.formats.chat.records import (
    CHAT_FIELDS,
    FIELDS,
    describe_fields,
    detect_format,
    is_preference,
    read_conversation,
)
from sparkseq.formats.decoding import Decoded, is_plain_utf8
from sparkseq.formats.json.nested import NestedRecords, wrapped_list
from sparkseq.formats.json.parser import MAX_FIELDS, TOO_MANY_FIELDS
from sparkseq.formats.json.paths import pick, to_json
from sparkseq.formats.json.shape import Shape, WrittenFloat
from sparkseq.formats.json.values import read_runs, starts_as_lines
from sparkseq.formats.parquet import Columns, ParquetParser, first_schema

_SURROGATE_ESCAPE = re.compile(r"\\u[dD][89a-fA-F]")


@dataclass(frozen=True, kw_only=True)
class ChatParser(Parser):
    roles: Mapping[str, str]
    format: str | None = None
    columns: Columns | None = None
    # Whether the source holds preferences. None takes both kinds, to find that out from its first records.
    preferences: bool | None = None

    @property
    def own_fields(self) -> list[tuple[str, pa.DataType]]:
        replies = REPLIES if self.preferences is not False else ()
        return [(MESSAGES, CONVERSATION), (TOOLS, pa.string()), *((name, CONVERSATION) for name in replies)]

    def _read(self, record: Any, block: Block) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """The values of `own_fields`, and the fields that ride along."""
        if type(record) is not dict:
            raise BadRecordError("not_an_object", f"the record is {shown(record)}, not a JSON object.")
        format, others = self.format, record
        if self.columns:
            self._warn_of_lost_label(record, block)
            others = {name: pick([record], path)[0] for name, path in self.columns}
            named = detect_format(others)
            unread = {path for _, path in self.columns}.union(REPLIES if named else ())
            usual = {key: value for key, value in record.items() if key in CHAT_FIELDS and key not in unread}
            format, record = format or named, usual | others
        format = format or detect_format(record)
        if format is None:
            path = wrapped_list(json.loads(json_text(record)))
            if path and detect_format(pick([record], f"{path}[0]")[0] or {}):
                raise BadRecordError(
                    "missing_field", f"the records are inside {path!r}. Set `records: {path}`."
                )
            raise BadRecordError(
                "missing_field",
                "there is no conversation: no list in `messages` or `conversations`, no `instruction` with "
                f"an `output`, and no `prompt` with a `completion`. {describe_fields(record)}",
            )
        conversation = read_conversation(record, format, self.roles)
        if self.preferences is not None and is_preference(record) != self.preferences:
            has = "lacks `chosen` and `rejected`" if self.preferences else "has `chosen` and `rejected`"
            raise BadRecordError(
                "mixed_kinds",
                f"the record {has}, unlike the source's first. Keep preferences in files of their own.",
            )
        taken = FIELDS[format]
        others = {key: value for key, value in others.items() if key not in taken}
        return conversation[:2] if self.preferences is False else conversation, others

    def _warn_of_lost_label(self, record: dict[str, Any], block: Block) -> None:
        for name in LABELS:
            if record.get(name) is False and all(path != name for _, path in self.columns or ()):
                warning = (
                    f"some records have `{name}: false`, which marks a bad answer, but `columns` leaves that "
                    f"field out. Name it there, and keep the good ones with `where: {name}`."
                )
                if warning not in block.warnings:
                    block.warnings.append(warning)


@dataclass(frozen=True, kw_only=True)
class JsonChatParser(ChatParser):
    """The other fields come in one map, and `Block.facts` is each one's Shape, as with JsonParser."""

    records: str | None = None  # where the records are inside each of the file's own

    @property
    def unit(self) -> str:
        return "record" if self.records else "line"

    @property
    def schema(self) -> pa.Schema:
        return pa.schema([*self.own_fields, ALL_FIELDS])

    def can_split(self, name: str, head: bytes) -> bool:
        return not self.records and is_plain_utf8(head, self.encoding) and starts_as_lines(head)

    def parse(self, stream: BinaryIO, block: Block) -> Iterator[pa.RecordBatch]:
        block.facts = {}
        return in_batches(self.schema, self._records(Decoded(stream, block, self.encoding), block))

    def _records(self, source: Decoded, block: Block) -> Iterator[Any]:
        last_line = 0
        fields = [path for _, path in self.columns or ()]
        nested = NestedRecords(self.records, fields, source, block) if self.records else None
        runs = nested.runs(self.max_line_bytes) if nested else read_runs(source, block, self.max_line_bytes)
        values = (value for run in runs for value in zip(*run, strict=True))
        for number, (line, text, record) in enumerate(values, 1):
            row = record
            if type(record) is not Fault:
                try:
                    if "\\u" in text and _SURROGATE_ESCAPE.search(text):
                        _check_characters(record)
                    own, others = self._read(record, block)
                    row = (*own, _observed(others, line, block.facts) if others else [])
                except BadRecordError as error:
                    raw = source.original(text.encode(errors="backslashreplace"))
                    row = Fault(error.problem, error.detail, raw)
            if type(row) is Fault and nested:
                row = row._replace(detail=nested.place(line) + row.detail)
            elif type(row) is Fault and line == last_line:  # as in an array that is all on one line
                row = row._replace(detail=f"in record {number:,} of the file, {row.detail}")
            last_line = line
            yield line, len(text), row


def _check_characters(record: Any) -> None:
    try:
        to_json(record).encode()
    except UnicodeEncodeError:
        raise half_a_character() from None


def _observed(fields: dict[str, Any], line: int, shapes: dict[str, Shape]) -> list[tuple[str, str]]:
    """The fields as strings: text as it is, and anything else as JSON."""
    pairs = []
    for name, value in fields.items():
        if name not in shapes:
            if len(shapes) == MAX_FIELDS:
                raise UnreadableError(TOO_MANY_FIELDS)
            shapes[name] = Shape()
        if value is not None and value == value:  # pandas writes NaN for a missing value
            shapes[name].observe(value, line)
            kind = type(value)
            pairs.append(
                (name, value if kind is str else value.text if kind is WrittenFloat else to_json(value))
            )
    return pairs


@dataclass(frozen=True, kw_only=True)
class ParquetChatParser(ChatParser):
    """The other fields keep their types."""

    stored: ParquetParser  # gives the fields of the conversation too, and those of `columns` by their paths

    @property
    def unit(self) -> str:
        return "row"

    @cached_property
    def _others(self) -> dict[str, str]:
        """The name of each column that rides along, and its name in `stored`."""
        columns = dict(self.columns or ((name, name) for name in self.stored.schema.names))
        # Every row has the same fields, so their names and types tell the format.
        kinds = {name: self.stored.schema.field(path).type for name, path in columns.items()}
        stand_ins = {name: "[" if kind == pa.string() else [] for name, kind in kinds.items()}
        format = self.format or detect_format(stand_ins)
        taken = FIELDS[format] if format else CHAT_FIELDS
        return {name: path for name, path in columns.items() if name not in taken}

    @property
    def schema(self) -> pa.Schema:
        others = [(name, self.stored.schema.field(path).type) for name, path in self._others.items()]
        return pa.schema([*self.own_fields, *others])

    @property
    def parquet(self) -> ParquetParser:
        return self.stored

    def parse(self, stream: BinaryIO, block: Block) -> Iterator[pa.RecordBatch]:
        wanted = CHAT_FIELDS.union(LABELS, (path for _, path in self.columns or ()))
        names = [name for name in self.stored.schema.names if name in wanted] or self.stored.schema.names
        for batch in self.stored.parse(stream, block):
            notes = zip(*(batch[name].to_pylist() for name in (PROBLEM, DETAIL, RAW)), strict=True)
            faults = {row: Fault(*note) for row, note in enumerate(notes) if note[0]}
            rows: list[tuple[Any, ...]] = []
            for row, values in enumerate(zip(*(as_json_values(batch[name]) for name in names), strict=True)):
                record = dict(zip(names, values, strict=True))
                try:
                    if row not in faults:
                        rows.append(self._read(record, block)[0])
                        continue
                except BadRecordError as error:
                    faults[row] = Fault(error.problem, error.detail, json_text(record).encode())
                rows.append((None,) * len(self.own_fields))
            own = [pa.array([row[at] for row in rows], kind) for at, (_, kind) in enumerate(self.own_fields)]
            places = np.arange(len(rows))
            good = pa.array(places, mask=np.isin(places, list(faults)))
            others = [batch[path].take(good) for path in self._others.values()]
            yield to_batch(self.schema, [*own, *others], batch[LINE].to_numpy(), faults)


def stored_fields(stream: BinaryIO, columns: Columns | None, max_line_bytes: int) -> ParquetParser | None:
    """What reads the needed fields of a source whose first file this is, or None if that is not Parquet."""
    if stream.read(4) != b"PAR1":
        return None
    stream.seek(0)
    fields = None
    if columns:
        usual = [name for name in first_schema(stream, None).names if name in CHAT_FIELDS or name in LABELS]
        fields = tuple((path, path) for path in dict.fromkeys([*usual, *(path for _, path in columns)]))
    return ParquetParser(target=first_schema(stream, fields), columns=fields, max_line_bytes=max_line_bytes)
