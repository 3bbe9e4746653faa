"""Rows that Python on an executor can read by their numbers, without a join or a pass through the JVM."""

from __future__ import annotations

import functools
import itertools
import math
import posixpath
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from sparkseq.arrays.ragged import offsets_of
from sparkseq.columns import POSITION
from sparkseq.engine.execute.scratch import ScratchFile, conform
from sparkseq.engine.execute.tasks import Batches, map_batches
from sparkseq.engine.spark.sql import DataFrame, SparkSession
from sparkseq.engine.spark.types import spark_schema
from sparkseq.storage.location import Location

Columns = Callable[[pa.RecordBatch], Mapping[str, pa.Array]]

_USUAL_TASKS, _SMALLEST_TASK = 8, 4 << 20


class Feed(ABC):
    """It travels to the executors, so it holds nothing large."""

    schema: pa.Schema
    is_aligned: bool = True  # each row's number is its position
    edges: np.ndarray  # rising numbers, from 0 to that of all rows
    filled: np.ndarray  # the bytes before each
    task_bytes: int  # at most

    @abstractmethod
    def read(self, start: int, stop: int) -> Batches:
        """The rows of these numbers, in order, and in no empty batch."""

    def tasks(self, spark: SparkSession) -> tuple[DataFrame, Callable[[Batches], Batches]]:
        """A DataFrame with a partition for each task, and what turns its batches into the rows."""
        size = min(max(self.filled[-1] // _USUAL_TASKS, _SMALLEST_TASK), self.task_bytes)
        even = np.linspace(0, self.filled[-1], math.ceil(self.filled[-1] / size) + 1)
        cuts = np.unique([0, *np.interp(even, self.filled, self.edges).round().astype(int), self.edges[-1]])
        return spark.range(0, len(cuts) - 1, 1, max(len(cuts) - 1, 1)), functools.partial(self._serve, cuts)

    def to_df(self, spark: SparkSession) -> DataFrame:
        return map_batches(*self.tasks(spark), spark_schema(self.schema))

    def select(self, sources: Mapping[str, str]) -> Feed:
        """Takes {new name: old name}."""
        return Mapped(self, functools.partial(_selected, sources))

    def with_columns(self, compute: Columns) -> Feed:
        """Adds or replaces columns."""
        return Mapped(self, functools.partial(_with_columns, compute))

    def parts_between(self, start: int, stop: int) -> range:
        """The stretches between `edges` that hold these rows."""
        first, last = np.searchsorted(self.edges, [start, stop - 1], "right") - 1
        return range(first, last + 1)

    def _serve(self, cuts: np.ndarray, batches: Batches) -> Batches:
        for batch in batches:
            for task in batch["id"].to_pylist():
                yield from self.read(int(cuts[task]), int(cuts[task + 1]))


class StoredRows(Feed):
    """Scratch files in a folder that executors can open."""

    def __init__(
        self,
        folder: Location,
        files: Sequence[ScratchFile],
        schema: pa.Schema,
        task_bytes: int,
        *,
        is_aligned: bool = False,
    ) -> None:
        self._folder, self._names = folder, pa.array([posixpath.basename(file.name) for file in files])
        self.schema, self.task_bytes, self.is_aligned = schema, task_bytes, is_aligned
        self.edges = offsets_of(np.array([file.rows for file in files], np.int64))
        self.filled = offsets_of(np.array([file.bytes for file in files], np.int64))

    def read(self, start: int, stop: int) -> Batches:
        for number in self.parts_between(start, stop):
            with (self._folder / self._names[number].as_py()).open() as source:
                file, first = pq.ParquetFile(source, pre_buffer=False), int(self.edges[number])
                for group in range(file.num_row_groups):
                    last = first + file.metadata.row_group(group).num_rows
                    if max(start, first) < min(stop, last):
                        rows = file.read_row_group(group, use_threads=False)[
                            max(start - first, 0) : stop - first
                        ]
                        yield from (conform(batch, self.schema) for batch in rows.to_batches() if len(batch))
                    first = last


class Mapped(Feed):
    """`change` keeps the rows, and changes their columns."""

    def __init__(self, feed: Feed, change: Callable[[pa.RecordBatch], pa.RecordBatch]) -> None:
        self._feed, self._change = feed, change
        self.schema = change(pa.RecordBatch.from_pylist([], feed.schema)).schema
        self.edges, self.filled, self.task_bytes = feed.edges, feed.filled, feed.task_bytes
        self.is_aligned = feed.is_aligned

    def read(self, start: int, stop: int) -> Batches:
        return map(self._change, self._feed.read(start, stop))


class Chained(Feed):
    """The rows of each feed after those of the one before. All have the same columns."""

    def __init__(self, feeds: Sequence[Feed], spans: Sequence[int]) -> None:
        """Each takes up so many positions."""
        self._feeds, self.schema, self.task_bytes = feeds, feeds[0].schema, feeds[0].task_bytes
        self._offsets = [0, *itertools.accumulate(spans)][:-1]
        self.is_aligned = all(feed.is_aligned for feed in feeds)
        self.edges = _end_to_end([feed.edges for feed in feeds])
        self.filled = _end_to_end([feed.filled for feed in feeds])

    def read(self, start: int, stop: int) -> Batches:
        numbers = itertools.accumulate((int(feed.edges[-1]) for feed in self._feeds), initial=0)
        for feed, offset, (first, last) in zip(
            self._feeds, self._offsets, itertools.pairwise(numbers), strict=True
        ):
            if max(start, first) < min(stop, last):
                for batch in feed.read(max(start, first) - first, min(stop, last) - first):
                    moved = {name: batch[name] for name in batch.schema.names}
                    moved[POSITION] = pc.add(moved[POSITION], offset)
                    yield conform(pa.RecordBatch.from_pydict(moved), self.schema)


class Zipped(Feed):
    """The columns of two aligned feeds with equally many rows, side by side."""

    def __init__(self, left: Feed, right: Feed) -> None:
        assert left.edges[-1] == right.edges[-1]
        self._left, self._right, self.task_bytes = left, right, left.task_bytes
        self.schema = pa.schema([*left.schema, *right.schema])
        self.edges = np.union1d(left.edges, right.edges)
        self.filled = np.add(*(np.interp(self.edges, side.edges, side.filled) for side in (left, right)))

    def read(self, start: int, stop: int) -> Batches:
        partners, waiting = self._right.read(start, stop), None
        for batch in self._left.read(start, stop):
            while len(batch):
                waiting = waiting if waiting else next(partners)
                rows = min(len(batch), len(waiting))
                columns = [*batch[:rows].columns, *waiting[:rows].columns]
                yield pa.RecordBatch.from_arrays(columns, schema=self.schema)
                batch, waiting = batch[rows:], waiting[rows:]


def _selected(sources: Mapping[str, str], batch: pa.RecordBatch) -> pa.RecordBatch:
    return pa.RecordBatch.from_arrays([batch[old] for old in sources.values()], list(sources))


def _with_columns(compute: Columns, batch: pa.RecordBatch) -> pa.RecordBatch:
    columns = dict(zip(batch.schema.names, batch.columns, strict=True))
    return pa.RecordBatch.from_pydict({**columns, **compute(batch)})


def _end_to_end(totals: Sequence[np.ndarray]) -> np.ndarray:
    return np.concatenate([[0], *map(np.diff, totals)]).cumsum()
