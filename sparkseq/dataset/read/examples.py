"""Stored rows as the examples that they were made of: without padding, unpacked, and with chunks joined."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from sparkseq.arrays.ragged import enumerate_items, is_list, lengths_of, list_array, offsets_of
from sparkseq.arrays.sequence_column import SequenceColumn, sequence_columns
from sparkseq.arrays.sizes import bounded, row_bytes
from sparkseq.arrays.token_rows import TokenRows
from sparkseq.columns import BRANCH, CHUNK_START, CHUNKS, DOCUMENT, HIDDEN_PREFIX, ORIGINS, POSITION
from sparkseq.dataset.read.shard_reader import ShardReader
from sparkseq.errors import DataError
from sparkseq.kernels.sequences.branches import extend_branches

_LENGTH = HIDDEN_PREFIX + "length"
Columns = dict[str, pa.Array]


@dataclass(frozen=True)
class Form:
    """How one dataset stores the columns that are wanted of it."""

    names: tuple[str, ...]  # as the examples have them
    shaped: tuple[SequenceColumn, ...]  # those of them whose packing or padding is undone
    packed: SequenceColumn | None  # one that says how many examples a row holds
    tokens: Mapping[str, SequenceColumn]  # as the examples have them

    @classmethod
    def of(cls, columns: Mapping[str, Mapping[str, Any]], wanted: Sequence[str] | None = None) -> Form:
        sequences = sequence_columns(columns)
        packed = next((column for column in sequences if column.packed), None)
        chosen = [column for column in sequences if wanted is None or column.name in wanted]
        companions = {name for column in sequences for name in column.companions}
        plain = [name for name in columns if name not in companions and (wanted is None or name in wanted)]
        known = {column.name for column in chosen if column.vocab or column.padded}
        # The manifest does not say which of the user's own lists were padded along with the ids.
        stays_padded = not packed and any("list<" in columns[name]["type"] for name in set(plain) - known)
        shaped = [column for column in chosen if column.packed or (column.padded and not stays_padded)]
        undone: dict[str, Any] = {"packed_length": None, "packed_total": False, "padded": None}
        tokens = {
            column.name: replace(column, unk_id=None, **(undone if column in shaped else {}))
            for column in chosen
            if "eos" in columns[column.name]
        }
        kept = {*plain, *(name for column in tokens.values() for name in column.companions)}
        return cls(tuple(name for name in columns if name in kept), tuple(shaped), packed, tokens)

    @property
    def stored_names(self) -> list[str]:
        companions = (name for column in self.shaped for name in column.companions)
        return list(dict.fromkeys([*self.names, *companions, *filter(None, [self._segments])]))

    @property
    def _segments(self) -> str | None:
        return self.packed.segments_column if self.packed else None

    def type_of(self, name: str, stored: pa.DataType) -> pa.DataType:
        is_flat = any(name in (column.name, *column.per_token) for column in self.shaped)
        return stored.value_type if self.packed and is_list(stored) and not is_flat else stored


def examples(form: Form, shards: Iterable[tuple[ShardReader, int]], *, origins: bool) -> Iterator[Columns]:
    """Takes shards with the position of their first row. Only chunks within these shards are joined."""
    chunks: list[pa.RecordBatch] = []
    for reader, position in shards:
        index, start = reader.index([*ORIGINS * origins, *CHUNKS * bool(form.packed)]), 0
        for batch in reader.scan(form.stored_names):
            hidden = {name: values[start : start + len(batch)] for name, values in index.items()}
            columns, start = _examples(form, batch, hidden, position + start), start + len(batch)
            if DOCUMENT in columns and (is_cut := columns[DOCUMENT].to_numpy() != 0).any():
                chunks.append(pa.RecordBatch.from_pydict(columns).filter(pa.array(is_cut)))
                columns = {name: values.filter(pa.array(~is_cut)) for name, values in columns.items()}
            yield columns
    if chunks:
        yield from _documents(form, pa.Table.from_batches(chunks))


def join_chunks(
    documents: np.ndarray, starts: np.ndarray, lengths: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The chunks in reading order, and the edges of the documents in that order.

    Where a later step repeated rows, each copy is a document. Where one dropped a chunk, a new one begins.
    """
    order = np.lexsort((starts, documents))
    is_new = (np.diff(documents[order], prepend=0) != 0) | (np.diff(starts[order], prepend=0) != 0)
    places = np.arange(len(order))
    copies = places - np.maximum.accumulate(places * is_new)
    order = order[np.lexsort((starts[order], copies, documents[order]))]
    documents, starts, ends = documents[order], starts[order], (starts + lengths)[order]
    goes_on = (documents[1:] == documents[:-1]) & (starts[1:] == ends[:-1])
    return order, np.flatnonzero(np.concatenate([[True], ~goes_on, [True]]))


def _examples(form: Form, batch: pa.RecordBatch, hidden: Columns, position: int) -> Columns:
    counts = lengths_of(batch[form.packed.segments_column]) if form.packed else np.ones(len(batch), np.int64)
    rows, numbers = enumerate_items(counts)
    columns = {POSITION: pa.array(rows + position), BRANCH: pa.repeat("", len(rows))}
    if form.packed:
        columns[BRANCH] = extend_branches(columns[BRANCH], numbers)
        columns[_LENGTH] = pa.array(form.packed.example_lengths(batch))
    for column in form.shaped:
        tokens = TokenRows.of(column, batch)
        if column.packed:
            ids = tokens.ids._replace(offsets=offsets_of(tokens.example_lengths), nulls=None)
            tokens = replace(tokens, ids=ids, segments=None)
        columns |= tokens.to_arrow()
    for name, values in {
        **{name: batch[name] for name in form.names if name not in columns},
        **hidden,
    }.items():
        if not is_list(values.type):
            columns[name] = values.take(rows) if form.packed else values
        elif form.packed or name in hidden:  # a row that was packed once and is one example now has its first
            columns[name] = _items(name, values, counts if form.packed else None, rows, numbers)
        else:
            columns[name] = values
    return columns


def _items(
    name: str, lists: pa.Array, counts: np.ndarray | None, rows: np.ndarray, numbers: np.ndarray
) -> pa.Array:
    lengths = lengths_of(lists)
    if counts is not None and ((lengths != counts) & lists.is_valid().to_numpy(zero_copy_only=False)).any():
        raise DataError(
            f"column {name!r} has no item for each example of a packed row, so it cannot be unpacked. "
            "Name the other columns in 'columns'."
        )
    return lists.flatten().take(pa.array(offsets_of(lengths)[rows] + numbers, mask=lengths[rows] == 0))


def _documents(form: Form, chunks: pa.Table) -> Iterator[Columns]:
    """Each takes the place of its first chunk."""
    documents, starts, lengths = (chunks[name].to_numpy() for name in (DOCUMENT, CHUNK_START, _LENGTH))
    order, edges = join_chunks(documents, starts, lengths)
    # The ids, their mask, and the user's own lists that were cut with them.
    per_token = {
        name
        for name in form.names
        if is_list(chunks[name].type)
        and np.array_equal(np.concatenate([lengths_of(each) for each in chunks[name].chunks]), lengths)
    }
    sizes = np.concatenate([row_bytes(batch) for batch in chunks.to_batches()])
    chunks = chunks.combine_chunks()
    for part in bounded(np.diff(offsets_of(sizes[order])[edges])):
        bounds = edges[part.start : part.stop + 1]
        chosen, bounds = order[bounds[0] : bounds[-1]], bounds - bounds[0]
        columns = {}
        for name in chunks.column_names:
            values = chunks[name].take(chosen if name in per_token else chosen[bounds[:-1]]).combine_chunks()
            is_joined = name in per_token
            columns[name] = (
                list_array(values.flatten(), offsets_of(lengths[chosen])[bounds]) if is_joined else values
            )
        yield columns
