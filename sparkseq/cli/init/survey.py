"""Reads the start of a corpus with the parser that a run will use."""

from __future__ import annotations

import json
import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, cast

import pyarrow as pa

from sparkseq.cli.init.files import Corpus, Side
from sparkseq.cli.init.groups import doubt_wholes
from sparkseq.cli.init.notes import doubt, named
from sparkseq.cli.init.reading import BETWEEN_PARTS, GIVEN_SPLIT, READ_BYTES, Part, Reading, opened
from sparkseq.columns import SPLIT_WORDS, TRAIN
from sparkseq.engine.read.listing import InputFile, read_together
from sparkseq.errors import DataError
from sparkseq.formats.base import ALL_FIELDS, DETAIL, LINE, PROBLEM, Block, Parser
from sparkseq.ops.sources._files import FileSource
from sparkseq.pipeline import OPS

SAMPLE_BYTES = 2 << 20  # of each column

_MOST_BAD = 0.1
_FEWEST_GROUPS = 50  # to split by
_SPLITS = {"": TRAIN} | {word: split for split, words in SPLIT_WORDS.items() for word in words}
_log = logging.getLogger("sparkseq")


@dataclass(frozen=True)
class Survey:
    reading: Reading
    samples: list[list[str]]  # of each text column: distinct training texts, spread over what was read
    conversations: pa.Table | None  # a sample of those, in place of texts
    rows: int
    text_bytes: int
    is_whole: bool  # otherwise the two counts are estimates
    has_held_out: bool


@dataclass
class _Seen:
    batches: list[pa.RecordBatch] = field(default_factory=list)  # of the good records
    rows: int = 0
    text_bytes: int = 0
    stored_bytes: int = 0
    bad_rows: int = 0
    first_fault: str = ""
    has_empty_file: bool = False
    is_whole: bool = True


def survey(corpus: Corpus, reading: Reading) -> Survey:
    """Adds to the corpus's notes."""
    sides = corpus.training_sides
    _log.info("reading %s", ", ".join(side.files[0].name for side in sides))
    read = {split: [_read(side, reading) for side in part] for split, part in corpus.parts.items()}
    for split, part in read.items():
        _warn_if_unequal(corpus.parts[split], part)
    options = dict(reading.options)
    if faults := [seen.first_fault for part in read.values() for seen in part if seen.bad_rows]:
        _log.warning("%s The config sets such records aside (on_error: quarantine).", faults[0])
        options["on_error"] = "quarantine"
    if any(seen.has_empty_file for part in read.values() for seen in part):
        options["allow_empty"] = True
    reading, training = replace(reading, options=options), next(iter(read.values()))
    for side, seen in zip(sides, training, strict=True):
        if seen.rows == seen.bad_rows:
            raise DataError(seen.first_fault or f"{side.files[0].name} holds no text.")
    tables = [pa.Table.from_batches(seen.batches) for seen in training]
    is_whole, has_held_out = all(seen.is_whole for seen in training), None not in corpus.parts
    if not is_whole and "columns" in options:
        corpus.notes.append("Only the start was read. A field that later records alone have is not read.")
    if reading.has_split:
        reading, tables[0], in_field = _training_rows(reading, tables[0], is_whole, corpus.notes)
        has_held_out = has_held_out or in_field
    if reading.shared and not has_held_out:
        reading = _grouped(reading, _values(tables[0], reading.shared), corpus.notes)
    elif reading.wholes and not has_held_out:
        doubt_wholes(reading.wholes, corpus.notes)
    samples = [_texts(table, parts) for table in tables for parts in reading.texts.values()]
    if not all(samples):
        raise DataError(f"{sides[-1 if samples[0] else 0].files[0].name} holds no text.")
    scales = [_scale(side, seen) for side, seen in zip(sides, training, strict=True)]
    return Survey(
        reading,
        samples,
        conversations=_spread(tables[0], SAMPLE_BYTES) if reading.is_chat else None,
        rows=round(training[0].rows * scales[0]),
        text_bytes=round(sum(seen.text_bytes * scale for seen, scale in zip(training, scales, strict=True))),
        is_whole=is_whole,
        has_held_out=has_held_out,
    )


def _grouped(reading: Reading, values: list[Any], notes: list[str]) -> Reading:
    """Keeps `shared` if records do share it, and there are enough groups to split by."""
    found = [value for value in values if value]
    if (distinct := len(set(found))) in (1, len(found)):
        return replace(reading, shared=None)
    if distinct + len(values) - len(found) < _FEWEST_GROUPS:
        note = (
            f"Records share {named([str(reading.options['columns'][reading.shared])])}, but it has too few "
            f"values to split by, so held-out records share it with train. To avoid that, give split "
            f"by: [{reading.shared}]."
        )
        notes.append(doubt(note))
        return replace(reading, shared=None)
    return replace(reading, may_lack_shared=len(found) < len(values))


def _parser(side: Side, reading: Reading) -> Parser:
    records: dict[str, Any] = {"records": side.records} if side.records else {}
    source = cast("type[FileSource]", OPS[reading.op])
    return source(path=("-",), **reading.options | records).parser(side.files)


def _read(side: Side, reading: Reading) -> _Seen:
    seen, parser = _Seen(), _parser(side, reading)
    seen.has_empty_file = not all(file.size for file in side.files)
    groups = list(read_together(side.files, range(len(side.files))))
    for file in (side.files[number] for group in groups for number in group):
        block, before = Block(file.name), seen.rows
        with opened(file) as stream:
            for batch in parser.parse(stream, block):
                _take(seen, batch, file, parser)
                if seen.text_bytes > READ_BYTES:
                    seen.is_whole = False
                    break
            seen.stored_bytes += file.size if seen.is_whole else stream.tell()
        seen.has_empty_file |= seen.rows == before
        for warning in block.warnings:
            _log.warning("%s: %s", file.name, warning)
        if not seen.is_whole:
            break
    if seen.bad_rows > max(1, seen.rows * _MOST_BAD):
        raise DataError(
            f"{seen.first_fault} {seen.bad_rows:,} of {seen.rows:,} records cannot be read. "
            "If they are of several kinds, give init a file of one kind."
        )
    return seen


def _take(seen: _Seen, batch: pa.RecordBatch, file: InputFile, parser: Parser) -> None:
    values = batch.select(parser.schema.names)
    seen.batches.append(values.filter(batch[PROBLEM].is_null()))
    seen.rows += len(batch)
    seen.text_bytes += values.nbytes
    for fault in batch.filter(batch[PROBLEM].is_valid()).select([LINE, PROBLEM, DETAIL]).to_pylist():
        place = ":" if parser.unit == "line" else f", {parser.unit} "
        message = f"{file.name}{place}{fault[LINE]}: {fault[DETAIL]}"
        # Quarantine would lose just the rows that have accents.
        if fault[PROBLEM] in ("invalid_utf8", "invalid_encoding"):
            raise DataError(f"{message} For init, that is --encoding.")
        seen.bad_rows += 1
        seen.first_fault = seen.first_fault or message


def _training_rows(
    reading: Reading, table: pa.Table, is_whole: bool, notes: list[str]
) -> tuple[Reading, pa.Table, bool]:
    """By the field that holds the split; and whether that may hold out any rows."""
    spelled = [(value or "").strip(" ").lower() for value in _values(table, GIVEN_SPLIT)]
    splits = [_SPLITS.get(value, value) for value in spelled]
    counts, name = Counter(splits), named([str(reading.options["columns"][GIVEN_SPLIT])])
    if is_whole and TRAIN not in counts:
        note = (
            f"By the field {name}, all rows are held-out data ({named(counts)}). The field is not read, so "
            "this config trains on them. If that is not meant, give init the training data too."
        )
        notes.append(doubt(note))
        return _without_split(reading), table, False
    notes.append(f"The field {name} gives each row's split. A row that has none is training data.")
    if unknown := [split for split in counts if split not in SPLIT_WORDS]:
        note = (
            f"The field {name} also holds {named(unknown)}. Each such value becomes a held-out split. "
            "To train on one, add it to the names for 'train' in the step that computes `split`."
        )
        notes.append(doubt(note))
    if TRAIN in counts:
        table = table.filter(pa.array([split == TRAIN for split in splits]))
    return reading, table, not is_whole or len(counts) > 1


def _values(table: pa.Table, column: str) -> list[Any]:
    if column in table.schema.names:
        return table[column].to_pylist()
    return [dict(fields).get(column) for fields in table[ALL_FIELDS.name].to_pylist()]


def _without_split(reading: Reading) -> Reading:
    options = dict(reading.options)
    options["columns"] = {name: path for name, path in options["columns"].items() if name != GIVEN_SPLIT}
    if optional := [name for name in options.pop("optional", ()) if name != GIVEN_SPLIT]:
        options["optional"] = optional
    return replace(reading, options=options)


def _scale(side: Side, seen: _Seen) -> float:
    return 1 if seen.is_whole else sum(file.size for file in side.files) / seen.stored_bytes


def _spread(table: pa.Table, size: int) -> pa.Table:
    return table.take(pa.array(range(0, len(table), 1 + table.nbytes // size)))


def _texts(table: pa.Table, parts: Sequence[Part]) -> list[str]:
    """As the config's steps put them together."""

    def text(part: Part, value: Any) -> str:
        if value is None or part.between_items is None:
            return "" if value is None else str(value)
        if isinstance(value, str):  # the JSON parser gives a list as JSON
            value = json.loads(value) if value.startswith("[") else [value]
        return part.between_items.join(str(item) for item in value if item is not None)

    rows = _spread(table.select([part.column for part in parts]), SAMPLE_BYTES).to_pylist()
    texts = (
        BETWEEN_PARTS.join(filter(None, (text(part, row[part.column]) for part in parts))) for row in rows
    )
    return [text for text in dict.fromkeys(texts) if text.strip()]


def _warn_if_unequal(sides: Sequence[Side], read: Sequence[_Seen]) -> None:
    if all(seen.is_whole for seen in read) and len({seen.rows for seen in read}) > 1:
        counts = [
            f"{side.files[0].name} has {seen.rows:,} lines" for side, seen in zip(sides, read, strict=True)
        ]
        _log.warning(
            "%s. A run will stop at this, and say where they drift apart. If the two are no translations "
            "of each other, give init only one.",
            " but ".join(counts),
        )
