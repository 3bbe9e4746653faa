"""Several examples to a row."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple

import numpy as np
import pyarrow as pa

from sparkseq.arrays.ragged import Ragged, enumerate_items, list_array, offsets_of
from sparkseq.arrays.rows import RowError, with_columns, with_field
from sparkseq.arrays.sequence_column import SequenceColumn
from sparkseq.arrays.sizes import bounded, even_batches, joined, row_bytes
from sparkseq.arrays.token_rows import TokenRows
from sparkseq.columns import BRANCH, CHUNK_START, CHUNKS, DOCUMENT, ORIGINS, SPLIT, TRAIN, is_hidden
from sparkseq.kernels.base import Kernel, Tally, in_splits
from sparkseq.kernels.filter import drop_for_reasons
from sparkseq.kernels.sequences import bins
from sparkseq.kernels.sequences.branches import extend_branches, row_seeds, scramble
from sparkseq.kernels.sequences.truncate import Cut, TruncateKernel

POOL_BYTES = 32 << 20  # examples can share a row only within a pool


class _Segments(NamedTuple):
    """What goes into rows: whole examples, or consecutive parts of them."""

    sources: np.ndarray  # rows of the pool
    starts: np.ndarray  # within the source
    tokens: list[TokenRows]
    documents: np.ndarray | None = None  # for each row of a pool that is cut into chunks


@dataclass(frozen=True)
class PackKernel(Kernel):
    needs_order: ClassVar[bool] = True
    regroups: ClassVar[bool] = True

    cuts: Mapping[SequenceColumn, Cut]  # each column's length, and how to truncate it
    strategy: str = "best_fit"
    overflow: str = "drop"
    pool_bytes: int = POOL_BYTES
    total: int | None = None  # bounds the columns together, and is also each cut's length

    def schema(self, incoming: pa.Schema) -> pa.Schema:
        schema = incoming
        for field in incoming:
            if self._becomes_list(field.name):
                schema = with_field(schema, field.name, pa.list_(field.type))
        for column in self.cuts:
            schema = with_field(schema, column.segments_column, pa.list_(pa.int32()))
        for name in CHUNKS if self.overflow == "chunk" else ():
            schema = with_field(schema, name, pa.list_(pa.int64()))
        return schema

    def run(self, batches: Iterator[pa.RecordBatch], tally: Tally) -> Iterator[pa.RecordBatch]:
        if self.strategy == "concat":
            return self._concatenate(batches, tally)
        if self.overflow == "truncate":
            batches = TruncateKernel(self.cuts, self.total if len(self.cuts) > 1 else None).run(
                batches, tally
            )
        pools = even_batches(batches, self.pool_bytes)
        return (batch for pool in pools for batch in self._fit(pool, tally))

    @property
    def _lengths(self) -> list[int]:
        return [self.total] if self.total else [cut.length for cut in self.cuts.values()]

    @property
    def _joined(self) -> set[str]:
        return {name for column in self.cuts for name in (column.name, *column.per_token)}

    def _becomes_list(self, name: str) -> bool:
        is_flat = any(name in (column.name, *column.companions) for column in self.cuts)
        return name in ORIGINS or not (is_hidden(name) or name == SPLIT or is_flat)

    def _fit(self, pool: pa.RecordBatch, tally: Tally) -> Iterator[pa.RecordBatch]:
        segments, is_train = self._segments(pool), in_splits(pool[:1], [TRAIN])[0]
        sizes = [tokens.ids.lengths for tokens in segments.tokens]
        sizes = [np.sum(sizes, axis=0)] if self.total else sizes
        too_long = np.any([size > length for size, length in zip(sizes, self._lengths, strict=True)], axis=0)
        if self.overflow == "fail" and too_long.any():
            raise self._overflow_error(pool, int(too_long.argmax()))
        kept = np.arange(len(too_long))
        if is_train:
            # Only counted here: filtering the pool would copy all its tokens once more.
            no_loss = np.any([tokens.without_loss() for tokens in segments.tokens], axis=0) & ~too_long
            for reason, faulty in (("too_long", too_long), ("no_loss", no_loss)):
                dropped = pool.take(segments.sources[faulty])
                tally.drop(dropped, np.ones(len(dropped), bool), reason)
            tally.added += int(np.count_nonzero(segments.starts[no_loss]))
            kept = kept[~(too_long | no_loss)]
            rows = bins.best_fit([size[kept] for size in sizes], self._lengths)
        else:
            rows = bins.in_order(sizes[0], self._lengths[0]) if len(self.cuts) == 1 else kept
        return self._assemble(pool, segments, kept, rows, tally)

    def _overflow_error(self, pool: pa.RecordBatch, row: int) -> RowError:
        found = {column.name: column.lengths(pool)[row] for column in self.cuts}
        if self.total:
            found = {" + ".join(found): sum(found.values())}
        name, length = next(
            side for side in zip(found, self._lengths, strict=True) if found[side[0]] > side[1]
        )
        return RowError(
            f"column {name!r} has {found[name]:,} tokens, but rows are packed to {length:,}. "
            f"Raise {'total' if self.total else 'length'!r}, or choose another 'overflow'.",
            pool,
            row,
        )

    def _segments(self, pool: pa.RecordBatch) -> _Segments:
        tokens = [TokenRows.of(column, pool) for column in self.cuts]
        if self.overflow != "chunk":
            return _Segments(np.arange(pool.num_rows), np.zeros(pool.num_rows, np.int64), tokens)
        whole, (length,) = tokens[0].ids, self._lengths
        sources, numbers = enumerate_items(np.maximum(-(-whole.lengths // length), 1))
        offsets = np.append(whole.offsets[sources] + numbers * length, len(whole.values))
        chunks = replace(tokens[0], ids=Ragged(whole.values, offsets))
        return _Segments(sources, numbers * length, [chunks], _documents(pool, whole))

    def _concatenate(self, batches: Iterator[pa.RecordBatch], tally: Tally) -> Iterator[pa.RecordBatch]:
        (column,), (length,) = self.cuts, self._lengths
        # A pool's last block waits for the next pool: these rows, less the first one's first tokens.
        carried: list[pa.RecordBatch] = []
        written = 0
        for fresh in itertools.chain(even_batches(batches, self.pool_bytes), [None]):
            if fresh is None and not carried:
                return
            pool = joined(carried if fresh is None else [*carried, fresh])
            whole = TokenRows.of(column, pool)
            edges = whole.ids.offsets - written
            last_tokens = np.maximum(edges[1:] - 1, 0)
            first_blocks = edges[:-1].clip(0, last_tokens) // length
            sources, numbers = enumerate_items(last_tokens // length - first_blocks + 1)
            blocks = first_blocks[sources] + numbers
            begins = np.maximum(edges[sources], blocks * length)
            tokens = Ragged(whole.ids.values, np.append(begins, edges[-1]) + written)
            segments = _Segments(
                sources, begins - edges[sources], [replace(whole, ids=tokens)], _documents(pool, whole.ids)
            )
            if fresh is not None:
                ready = np.searchsorted(blocks, blocks[-1])
                carried, written = [pool[sources[ready] :]], int(segments.starts[ready])
                blocks = blocks[:ready]
            for batch in self._assemble(pool, segments, np.arange(len(blocks)), blocks, tally):
                # Only whole blocks are dropped, so that the others stay full.
                no_loss = TokenRows.of(
                    replace(column, packed_length=length, followers=()), batch
                ).without_loss()
                yield drop_for_reasons(batch, {"no_loss": no_loss}, (TRAIN,), tally)

    def _assemble(
        self, pool: pa.RecordBatch, segments: _Segments, chosen: np.ndarray, rows: np.ndarray, tally: Tally
    ) -> Iterator[pa.RecordBatch]:
        """Puts each chosen segment into the row that `rows` gives it."""
        order, edges = chosen[bins.stable_order(rows)], offsets_of(np.bincount(rows))
        tally.added += int(np.count_nonzero(segments.starts[chosen]))
        tally.merged += len(rows) - (len(edges) - 1)

        sizes = row_bytes(pool, without=self._joined)[segments.sources]
        sizes += sum(tokens.ids.lengths * tokens.ids.values.itemsize for tokens in segments.tokens)
        schema = self.schema(pool.schema)
        for part in bounded(np.diff(offsets_of(sizes[order])[edges])):
            bounds = edges[part.start : part.stop + 1]
            columns = self._columns(pool, segments, order[bounds[0] : bounds[-1]], bounds - bounds[0])
            yield with_columns(pool, schema, columns)

    def _columns(
        self, pool: pa.RecordBatch, segments: _Segments, chosen: np.ndarray, edges: np.ndarray
    ) -> dict[str, pa.Array]:
        """The rows that `edges` cuts the chosen segments into."""
        sources = segments.sources[chosen]
        columns: dict[str, pa.Array] = {}
        for tokens in segments.tokens:
            columns |= tokens.packed(chosen, edges).to_arrow()
        for name in set(pool.schema.names) - self._joined:
            if self._becomes_list(name):
                columns[name] = list_array(pool[name].take(sources), edges)
            else:
                columns[name] = pool[name].take(sources[edges[:-1]])
        if segments.documents is not None:
            starts, (column,) = segments.starts[chosen], self.cuts
            is_cut = segments.tokens[0].ids.lengths[chosen] < column.lengths(pool)[sources]
            columns[BRANCH] = extend_branches(columns[BRANCH], starts[edges[:-1]])
            columns[DOCUMENT] = Ragged(segments.documents[sources] * is_cut, edges).to_arrow()
            columns[CHUNK_START] = Ragged(starts, edges).to_arrow()
        return columns


def _documents(pool: pa.RecordBatch, ids: Ragged) -> np.ndarray:
    """A number for each example, never 0. Its ids count too, as rows of two nodes can have one identity."""
    sums, filled = np.zeros(len(pool), np.int64), ids.lengths > 0
    sums[filled] = np.add.reduceat(ids.values, ids.offsets[:-1][filled], dtype=np.int64)
    return scramble(row_seeds(pool, 0) ^ sums.view(np.uint64)).view(np.int64) | 1
