"""Reads the start of a corpus with the parser that a run will use."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import pyarrow as pa

from sparkseq.cli.init.files import Corpus, Side
from sparkseq.cli.init.readers import Reader, choose_reader, opened
from sparkseq.errors import DataError
from sparkseq.formats.base import DETAIL, LINE, PROBLEM, Block
from sparkseq.storage.paths import locate

READ_BYTES = 32 << 20  # of each side
SAMPLE_BYTES = 2 << 20  # of each column

_MOST_BAD = 0.1
_log = logging.getLogger("sparkseq")


@dataclass(frozen=True)
class Survey:
    reader: Reader
    samples: list[list[str]]  # of each text column: distinct texts, spread over what was read
    rows: int
    text_bytes: int
    is_whole: bool  # otherwise the two counts are estimates


@dataclass
class _Seen:
    batches: list[pa.RecordBatch] = field(default_factory=list)
    rows: int = 0
    text_bytes: int = 0
    stored_bytes: int = 0
    bad_rows: int = 0
    first_fault: str = ""
    is_whole: bool = True


def survey(corpus: Corpus, asked: Sequence[str], encoding: str) -> Survey:
    sides = corpus.training_sides
    _log.info("reading %s", ", ".join(side.files[0] for side in sides))
    reader = choose_reader(sides[0].files[0], asked, encoding, is_paired=len(sides) == 2)
    read = {split: [_read(side, reader) for side in part] for split, part in corpus.parts.items()}
    for split, part in read.items():
        _warn_if_unequal(corpus.parts[split], part)
    if faults := [seen.first_fault for part in read.values() for seen in part if seen.bad_rows]:
        _log.warning("%s The config sets such records aside (on_error: quarantine).", faults[0])
        reader = replace(reader, options={**reader.options, "on_error": "quarantine"})
    training = next(iter(read.values()))
    samples = [_sample(seen, name) for seen in training for name in reader.parser.schema.names]
    if not all(samples):
        raise DataError(f"{sides[-1 if samples[0] else 0].files[0]} holds no text.")
    scales = [_scale(side, seen) for side, seen in zip(sides, training, strict=True)]
    return Survey(
        reader,
        samples,
        rows=round(training[0].rows * scales[0]),
        text_bytes=round(sum(seen.text_bytes * scale for seen, scale in zip(training, scales, strict=True))),
        is_whole=all(seen.is_whole for seen in training),
    )


def _read(side: Side, reader: Reader) -> _Seen:
    seen = _Seen()
    for file in side.files:
        block = Block(file)
        with opened(file) as stream:
            for batch in reader.parser.parse(stream, block):
                _take(seen, batch, file, reader)
                if seen.text_bytes > READ_BYTES:
                    seen.is_whole = False
                    break
            seen.stored_bytes += locate(file).info().size if seen.is_whole else stream.tell()
        for warning in block.warnings:
            _log.warning("%s: %s", file, warning)
        if not seen.is_whole:
            break
    if seen.bad_rows > max(1, seen.rows * _MOST_BAD):
        raise DataError(f"{seen.first_fault} {seen.bad_rows:,} of {seen.rows:,} records cannot be read.")
    return seen


def _take(seen: _Seen, batch: pa.RecordBatch, file: str, reader: Reader) -> None:
    texts = batch.select(reader.parser.schema.names)
    seen.batches.append(texts)
    seen.rows += len(batch)
    seen.text_bytes += texts.nbytes
    for fault in batch.filter(batch[PROBLEM].is_valid()).select([LINE, PROBLEM, DETAIL]).to_pylist():
        message = f"{file}:{fault[LINE]}: {fault[DETAIL]}"
        # Quarantine would lose just the rows that have accents.
        if fault[PROBLEM] in ("invalid_utf8", "invalid_encoding"):
            raise DataError(f"{message} For init, that is --encoding.")
        seen.bad_rows += 1
        seen.first_fault = seen.first_fault or message


def _scale(side: Side, seen: _Seen) -> float:
    return 1 if seen.is_whole else sum(locate(file).info().size for file in side.files) / seen.stored_bytes


def _sample(seen: _Seen, name: str) -> list[str]:
    column = pa.chunked_array([batch[name] for batch in seen.batches], pa.string()).drop_null().unique()
    return [text for text in column[:: 1 + column.nbytes // SAMPLE_BYTES].to_pylist() if text.strip()]


def _warn_if_unequal(sides: Sequence[Side], read: Sequence[_Seen]) -> None:
    if all(seen.is_whole for seen in read) and len({seen.rows for seen in read}) > 1:
        counts = [f"{side.files[0]} has {seen.rows:,} lines" for side, seen in zip(sides, read, strict=True)]
        _log.warning("%s. A run will stop at this, and say where they drift apart.", " but ".join(counts))
