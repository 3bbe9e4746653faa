"""The examples of a column as they were before pack cut them into chunks."""

from __future__ import annotations

import tempfile
from collections.abc import Iterator, Sequence
from typing import IO

import numpy as np

from sparkseq.arrays.ragged import Ragged, offsets_of, ranges
from sparkseq.arrays.sequence_column import SequenceColumn
from sparkseq.arrays.token_rows import TokenRows
from sparkseq.dataset.read.examples import join_chunks
from sparkseq.dataset.read.shard_reader import Shard, ShardReader, scan


def whole_documents(column: SequenceColumn, shards: Sequence[Shard]) -> Iterator[Ragged]:
    """In stored order, each document where its first chunk lies.

    A token is a row of `values`: its id and, if the column has a mask, its loss.
    Chunks wait in a temporary file. Memory holds a few numbers for each of them.
    """
    numbers, documents, starts = _find_chunks(column, shards)
    if not len(numbers):
        yield from _segments(column, shards)
        return
    with tempfile.TemporaryFile() as file:
        spilled = _spill(column, shards, numbers, file)
        order, edges = join_chunks(documents, starts, spilled.lengths)
        # For each chunk, where its document is in `order` if it is the first, and else an empty range.
        firsts, counts = np.zeros((2, len(order)), np.int64)
        firsts[order[edges[:-1]]], counts[order[edges[:-1]]] = edges[:-1], np.diff(edges)
        chunk_lengths = spilled.lengths
        for segments, rows, chunks in _with_chunks(column, shards, numbers):
            parts = order[ranges(firsts[chunks], counts[chunks])]
            sizes = chunk_lengths[parts]
            tokens = spilled.values[ranges(spilled.offsets[parts], sizes)]
            whole = segments.replace(rows, Ragged(tokens, offsets_of(sizes)[offsets_of(counts[chunks])]))
            yield Ragged(whole.values, np.delete(whole.offsets, rows[counts[chunks] == 0]))


def _find_chunks(column: SequenceColumn, shards: Sequence[Shard]) -> np.ndarray:
    """Three rows: each chunk's number among the segments of the split, its document, and its start."""
    found, before = [np.zeros((3, 0), np.int64)], 0
    for shard in shards if column.packed else ():
        if not (stored := ShardReader(shard).chunks()):
            return found[0]
        documents, starts = stored
        cut = np.flatnonzero(documents)
        found.append(np.stack([cut + before, documents[cut], starts[cut]]))
        before += len(documents)
    return np.concatenate(found, axis=1)


def _segments(column: SequenceColumn, shards: Sequence[Shard]) -> Iterator[Ragged]:
    for batch in scan(shards, [column.name, *column.companions]):
        tokens = TokenRows.of(column, batch)
        fields = [tokens.ids.values] if tokens.loss is None else [tokens.ids.values, tokens.loss]
        yield Ragged(np.stack(fields, axis=1), offsets_of(tokens.example_lengths))


def _with_chunks(
    column: SequenceColumn, shards: Sequence[Shard], numbers: np.ndarray
) -> Iterator[tuple[Ragged, np.ndarray, slice]]:
    """Each batch of segments, which of them are chunks, and where those are in `numbers`."""
    before = 0
    for segments in _segments(column, shards):
        after = before + len(segments.lengths)
        chunks = slice(*np.searchsorted(numbers, [before, after]))
        yield segments, numbers[chunks] - before, chunks
        before = after


def _spill(column: SequenceColumn, shards: Sequence[Shard], numbers: np.ndarray, file: IO[bytes]) -> Ragged:
    lengths = np.zeros(len(numbers), np.int64)
    for segments, rows, chunks in _with_chunks(column, shards, numbers):
        lengths[chunks] = segments.lengths[rows]
        tokens = segments.values[ranges(segments.offsets[rows], lengths[chunks])]
        file.write(tokens.tobytes())
    file.flush()
    values = np.memmap(file, tokens.dtype, "r", shape=(int(lengths.sum()), tokens.shape[1]))
    return Ragged(values, offsets_of(lengths))
