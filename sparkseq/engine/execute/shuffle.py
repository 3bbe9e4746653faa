"""Takes rows to their shards, in order. Spark moves blocks of Arrow data, and never looks at a row."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparkseq.arrays.ragged import offsets_of, spans, take_rows
from sparkseq.arrays.sizes import even_batches, joined, row_bytes
from sparkseq.columns import BRANCH, POSITION
from sparkseq.engine.execute.scratch import conform
from sparkseq.engine.execute.sharding import PlannedShard, ShardPlan
from sparkseq.engine.execute.tasks import Batches, map_batches, task_number
from sparkseq.engine.spark.sql import DataFrame
from sparkseq.kernels.spark_hashes import spark_hash

# Gives a task's rows. What it adds to the list arrives once, at one of the shards' tasks.
Source = Callable[[Batches, list[bytes]], Batches]

_NOTE = -1  # as a block's rank
_IDS, _NARROW_IDS = pa.list_(pa.int32()), pa.list_(pa.uint16())


class _Block(NamedTuple):
    """Rows in order, or a note."""

    shard: int
    rank: int  # of the first row
    content: bytes | pa.Buffer
    is_narrow: bool = False  # its ids have two bytes each


@dataclass(frozen=True)
class Shuffle:
    plan: ShardPlan
    schema: pa.Schema
    pool_bytes: int = 16 << 20  # what is sorted at a time
    block_bytes: int = 128 << 10  # Spark 3.5 hands Python 10,000 blocks at once, which must stay below 2 GiB
    most_parts: int = 512  # that a pool is dealt into, lest they get small; more shards take another round
    most_tasks: int = 1 << 16  # Spark's driver keeps some KB for each

    def blocks(self, df: DataFrame, source: Source) -> DataFrame:
        """A partition for each shard, or for a few if they are very many, which `by_shard` reads."""
        widths, routes = [1], _one_key_per_partition(min(self.plan.count, self.most_tasks))
        while widths[0] * self.most_parts < self.plan.count:
            widths.insert(0, widths[0] * self.most_parts)
        for width in widths:
            deal = functools.partial(self._deal, source, width, routes)
            dealt = map_batches(
                df, deal, "route bigint, shard bigint, rank bigint, content binary, is_narrow boolean"
            )
            df, source = dealt.repartition(len(routes), "route"), self._rows
        return df.sortWithinPartitions("shard", "rank")

    def by_shard(self, batches: Batches, notes: list[bytes]) -> Iterator[tuple[PlannedShard, Batches]]:
        for number, blocks in itertools.groupby(_blocks_of(batches, notes), lambda block: block.shard):
            yield self.plan.shard(number), self._merged(blocks)

    def _deal(self, source: Source, width: int, routes: np.ndarray, batches: Batches) -> Batches:
        """Sends each row to some task among the `width` that lie around its shard's."""
        notes: list[bytes] = []
        task = task_number()
        for pool in even_batches(source(batches, notes), self.pool_bytes):
            shards, ranks = self.plan.places(pool)
            firsts = shards - shards % width
            shards = firsts + task % np.minimum(width, self.plan.count - firsts)
            order = np.lexsort((ranks, shards))
            pool, shards, ranks = take_rows(self._narrowed(pool), order), shards[order], ranks[order]
            is_narrow = pool.schema != self.schema
            blocks = [
                _Block(shards[start], ranks[start], pool[start:stop].serialize(), is_narrow)
                for start, stop in _cuts(shards, row_bytes(pool), self.block_bytes)
            ]
            yield self._as_batch(blocks, routes)
        if notes:
            yield self._as_batch([_Block(task % self.plan.count, _NOTE, note) for note in notes], routes)

    @functools.cached_property
    def _narrow_schema(self) -> pa.Schema:
        return pa.schema([f.with_type(_NARROW_IDS) if f.type == _IDS else f for f in self.schema])

    def _narrowed(self, rows: pa.RecordBatch) -> pa.RecordBatch:
        """The JVM's work on a block grows with its bytes."""
        try:
            return conform(rows, self._narrow_schema)
        except pa.ArrowInvalid:  # a value that does not fit
            return rows

    def _as_batch(self, blocks: list[_Block], routes: np.ndarray) -> pa.RecordBatch:
        shards, ranks, contents, narrow = zip(*blocks, strict=True)
        numbers = np.array(shards, np.int64)
        columns = [routes[numbers * len(routes) // self.plan.count], numbers, np.array(ranks, np.int64)]
        content = pa.array(list(map(bytes, contents)), pa.binary())  # pyarrow never lets go of a memoryview
        return pa.RecordBatch.from_arrays(
            [*map(pa.array, columns), content, pa.array(narrow)], ["route", *_Block._fields]
        )

    def _rows(self, batches: Batches, notes: list[bytes]) -> Batches:
        return map(self._opened, _blocks_of(batches, notes))

    def _opened(self, block: _Block) -> pa.RecordBatch:
        stored = self._narrow_schema if block.is_narrow else self.schema
        return conform(pa.ipc.read_record_batch(block.content, stored), self.schema)

    def _merged(self, blocks: Iterable[_Block]) -> Batches:
        """Blocks come by their first ranks, so the rows below the next block's can go, whatever follows."""
        held: list[pa.RecordBatch] = []
        room = self.pool_bytes
        for block in blocks:
            if room <= 0:
                rows, ranks = self._sorted(held)
                ready = int(np.searchsorted(ranks, block.rank))
                yield rows[:ready]
                held = [rows[ready:]]
                room = max(self.pool_bytes, held[0].nbytes)  # no row is sorted more than a few times
            held.append(self._opened(block))
            room -= held[-1].nbytes
        yield self._sorted(held)[0]

    def _sorted(self, batches: list[pa.RecordBatch]) -> tuple[pa.RecordBatch, np.ndarray]:
        rows = joined(batches)
        batches.clear()
        _, ranks = self.plan.places(rows)
        order = np.argsort(ranks)
        if not np.diff(ranks[order]).all():  # ties, for which a slower sort is needed
            keys = pa.table({"rank": ranks, POSITION: rows[POSITION], BRANCH: rows[BRANCH]})
            order = pc.sort_indices(keys, [(name, "ascending") for name in keys.column_names]).to_numpy()
        return take_rows(rows, order), ranks[order]


def _cuts(shards: np.ndarray, sizes: np.ndarray, most: int) -> Iterator[tuple[int, int]]:
    filled = offsets_of(sizes)
    edges = [0, *(np.flatnonzero(np.diff(shards)) + 1).tolist(), len(shards)]
    for first, last in itertools.pairwise(edges):
        for start, stop in spans(filled[first : last + 1], most):
            yield first + start, first + stop


def _blocks_of(batches: Batches, notes: list[bytes]) -> Iterator[_Block]:
    for batch in batches:
        for shard, rank, content, is_narrow in zip(*(batch[name] for name in _Block._fields), strict=True):
            if rank.as_py() == _NOTE:
                notes.append(content.as_py())
            else:  # a copy is aligned, and does not keep the whole batch in memory
                yield _Block(shard.as_py(), rank.as_py(), pa.py_buffer(content.as_py()), is_narrow.as_py())


def _one_key_per_partition(count: int) -> np.ndarray:
    """Keys that Spark's hash sends to partitions 0, 1, 2... This only evens out the tasks."""
    keys = np.zeros(count, np.int64)
    tried, missing = 0, np.ones(count, bool)
    while missing.any():
        candidates = np.arange(tried, tried + 4 * count + 64)
        partitions = spark_hash(candidates) % count
        fresh = missing[partitions]
        keys[partitions[fresh]] = candidates[fresh]
        missing[partitions] = False
        tried += len(candidates)
    return keys
