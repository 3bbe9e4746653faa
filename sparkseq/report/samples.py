"""Reads the few examples that the report shows, each cut down to a bounded size."""

from __future__ import annotations

import logging
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from sparkseq.arrays.ragged import is_list
from sparkseq.arrays.rows import EXAMPLE_ITEMS
from sparkseq.arrays.sequence_column import SequenceColumn, sequence_columns
from sparkseq.columns import SPLIT, TRAIN
from sparkseq.dataset.format.sources import describe_sides
from sparkseq.dataset.read.shard_reader import Shard, ShardReader
from sparkseq.dataset.read.store import Store
from sparkseq.dataset.reader import Dataset
from sparkseq.errors import SparkseqError
from sparkseq.figures import percent
from sparkseq.storage.location import Location
from sparkseq.vocab.tokenizer import Tokenizer
from sparkseq.vocab.transcript import Stretch, shortened, stretches
from sparkseq.vocab.vocab import as_tokenizer

log = logging.getLogger("sparkseq")

TRAIN_SAMPLES = 3
OTHER_SAMPLES = 2
MOST_COLUMNS = 12
MOST_CHARACTERS = 500
MOST_PIECES = 100
MOST_ITEMS = 24
MOST_TRANSCRIBED = 20_000
MOST_ORIGINS = 2
MOST_WINDOWS = 100_000
MOST_GROUP_BYTES = 16 << 20


class Piece(NamedTuple):
    text: str
    id: int | None = None
    kind: str = ""  # special, unknown, byte, or none of them


@dataclass
class Value:
    """One column of one example."""

    column: str
    text: str | None = None
    literal: str | None = None  # anything that is not text
    pieces: list[Piece] = field(default_factory=list)
    note: str = ""
    transcript: list[Stretch] = field(default_factory=list)  # in place of `text`, for a conversation


@dataclass
class Example:
    place: str
    origins: list[str]
    values: list[Value]
    match: str | None = None  # where the row is that a dropped one is a near-copy of


class Sampler:
    def __init__(self, manifest: dict[str, Any], root: Location) -> None:
        self._manifest = manifest
        self._store = Store(root, manifest)
        self._dataset = Dataset([self._store])
        self._sequences = {column.name: column for column in sequence_columns(manifest["columns"])}
        self._vocabs: dict[str, Tokenizer] = {}

    def stored(self, split: str) -> list[Example] | str:
        """The first examples of a split that has rows, or else why they cannot be shown."""
        entry = self._manifest["splits"][split]
        # Windows repeat each token many times, and a row can only be read whole.
        heavy = {
            c.windows_column for c in self._sequences.values() if entry["longest"][c.name] > MOST_WINDOWS
        }
        columns = [name for name in self._manifest["columns"] if name not in heavy]
        try:
            shard = ShardReader(Shard(self._store, entry["files"][0]))
            if shard.group_bytes[0] > MOST_GROUP_BYTES:
                return "The first row is too large to show."
            rows = shard.read([0], columns).combine_chunks().to_batches()[0]
            wanted = TRAIN_SAMPLES if split == TRAIN else OTHER_SAMPLES
            return list(islice(self._examples(split, rows), wanted))
        except Exception as error:  # a few samples are not worth failing a finished run
            log.debug("could not read samples of %s", split, exc_info=True)
            return f"No samples could be read ({type(error).__name__}). Check the files with sparkseq verify."

    def dropped(self, example: dict[str, Any]) -> Example:
        """One of the ledger's examples, which a kernel has shortened already."""
        values = []
        shown = dict(example["values"]) if self._manifest["report_examples"] else {}
        shown.pop(SPLIT, None)  # a later step may have given it
        for name, value in islice(shown.items(), MOST_COLUMNS):
            if isinstance(value, str):
                values.append(Value(name, text=value))
                continue
            has_items = isinstance(value, list)
            is_cut = has_items and len(value) == EXAMPLE_ITEMS
            decoded = self._decoded(name, value, is_cut) if has_items else None
            literal = "null" if value is None else _shortened(f"{value} …" if is_cut else str(value))
            values.append(Value(name, text=decoded.text) if decoded else Value(name, literal=literal))
        return Example("", example["origin"], values, example.get("match"))

    def _examples(self, split: str, rows: pa.RecordBatch) -> Iterator[Example]:
        companions = {name for column in self._sequences.values() for name in column.companions}
        names = [name for name in rows.schema.names if name not in companions][:MOST_COLUMNS]
        packed = next((column for column in self._sequences.values() if column.packed), None)
        for number in range(rows.num_rows):
            row, traces = rows.slice(number, 1), self._dataset.trace(split, number)
            segments = len(packed.example_lengths(row)) if packed else 1
            for segment in range(segments):
                own = [traces[segment]] if len(traces) == segments else traces
                origins = [origin for trace in own[:MOST_ORIGINS] for origin in _origins(trace)]
                origins += [f"and {len(own) - MOST_ORIGINS:,} more"] * (len(own) > MOST_ORIGINS)
                place = f"row {number}" + (f", example {segment + 1} of {segments:,}" if segments > 1 else "")
                values = [self._value(name, row, segment, segments if packed else None) for name in names]
                yield Example(place, origins, values)

    def _value(self, name: str, row: pa.RecordBatch, segment: int, segments: int | None) -> Value:
        cell, note = row[name][0], ""
        if cell.is_valid and name in self._sequences:
            return self._sequence(self._sequences[name], row, segment)
        if segments is not None:
            is_windows = any(name == column.windows_column for column in self._sequences.values())
            if cell.is_valid and is_list(cell.type) and len(cell) == segments and not is_windows:
                cell = cell[segment]
            elif segments > 1:
                note = "whole row"
        if cell.is_valid and _is_text(cell.type):
            return Value(name, text=_text(cell), note=note)
        if cell.is_valid and name.endswith("_pieces") and is_list(cell.type):
            pieces = [Piece(str(piece)) for piece in cell.values[:MOST_PIECES].to_pylist()]
            pieces += [Piece("…", kind="special")] * (len(cell) > MOST_PIECES)
            return Value(name, pieces=pieces, note=f"{len(cell):,} pieces")
        return Value(name, literal=_shortened(_literal(cell)), note=note)

    def _sequence(self, column: SequenceColumn, row: pa.RecordBatch, segment: int) -> Value:
        lengths = column.example_lengths(row)
        tokens = column.tokens(row).slice(int(lengths[:segment].sum()), int(lengths[segment]))
        value = self._decoded(column.name, tokens[:MOST_PIECES].to_pylist(), len(tokens) > MOST_PIECES)
        value = value or Value(column.name, literal=_shortened(_listed(tokens)))
        value.note = f"length {len(tokens):,}"
        loss = None
        if column.loss:
            masks = row[column.loss_column].flatten()
            masks = masks.take(column.real(row)) if column.padded else masks
            loss = masks.slice(int(lengths[:segment].sum()), len(tokens)).to_pylist()
            value.note += f", {percent(sum(loss), len(loss))} with loss"
        if (column.role or column.loss) and value.pieces and (vocab := self._vocab_of(column.name)):
            value.transcript = shortened(stretches(vocab, tokens[:MOST_TRANSCRIBED].to_pylist(), loss))
        return value

    def _decoded(self, column: str, ids: list[Any], is_cut: bool) -> Value | None:
        """None unless these are the ids of a vocabulary that can be read."""
        try:
            if (vocab := self._vocab_of(column)) is None:
                return None
            text, pieces = vocab.decode([ids])[0], vocab.pieces(ids)
        except (SparkseqError, OSError):
            return None
        kinds = dict.fromkeys(vocab.byte_ids, "byte") | {vocab.unk_id: "unknown"}
        kinds |= dict.fromkeys((vocab.pad_id, vocab.bos_id, vocab.eos_id), "special")
        marked = [Piece(piece, token, kinds.get(token, "")) for piece, token in zip(pieces, ids, strict=True)]
        marked += [Piece("…", kind="special")] * is_cut
        return Value(column, text=_shortened(text + "…" * is_cut), pieces=marked)

    def _vocab_of(self, column: str) -> Tokenizer | None:
        columns, vocabs = self._manifest["columns"], self._manifest["vocabs"]
        name = columns.get(column, {}).get("vocab")
        # A dropped row may hold ids that a later step, such as span_corrupt, has replaced.
        if column not in columns and column == "text_ids" and len(vocabs) == 1:
            (name,) = vocabs
        if name is not None and name not in self._vocabs:
            self._vocabs[name] = as_tokenizer(self._dataset.vocab(name))
        return self._vocabs.get(name)


def _origins(trace: dict[str, Any]) -> list[str]:
    return [*describe_sides(trace), *([f"key {_shortened(trace['key'])}"] if "key" in trace else [])]


def _is_text(kind: pa.DataType) -> bool:
    return pa.types.is_string(kind) or pa.types.is_large_string(kind)


def _text(cell: pa.Scalar) -> str:
    return _shortened(pc.utf8_slice_codeunits(cell, 0, MOST_CHARACTERS + 1).as_py())


def _literal(cell: pa.Scalar) -> str:
    """As Python would print it, but without converting more of a large value than is shown."""
    if not cell.is_valid:
        return "null"
    if _is_text(cell.type):
        return repr(_text(cell))
    if is_list(cell.type) or pa.types.is_map(cell.type):
        return _listed(cell.values)
    if pa.types.is_struct(cell.type):
        fields = (f"{part.name}: {_literal(cell[index])}" for index, part in enumerate(cell.type))
        return "{" + ", ".join(fields) + "}"
    if pa.types.is_binary(cell.type) or pa.types.is_large_binary(cell.type):
        return repr(cell.as_buffer()[:MOST_CHARACTERS].to_pybytes())
    try:
        return str(cell.as_py())
    except OverflowError:
        return "a time outside the years 1 to 9999"


def _listed(items: pa.Array) -> str:
    shown, size = [], 0
    for item in items[:MOST_ITEMS]:
        shown.append(_literal(item))
        if (size := size + len(shown[-1])) > MOST_CHARACTERS / 2:
            break
    rest = [f"… {len(items) - len(shown):,} more"] if len(items) > len(shown) else []
    return f"[{', '.join(shown + rest)}]"


def _shortened(text: str) -> str:
    return text if len(text) <= MOST_CHARACTERS else text[:MOST_CHARACTERS] + "…"
