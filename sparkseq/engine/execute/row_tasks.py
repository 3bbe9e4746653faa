"""Runs a frame's rows through its kernels into files, and brings the counts to the ledger."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Generator, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np
import pyarrow as pa

from sparkseq.arrays.sizes import even_batches
from sparkseq.engine.execute.frame import Frame
from sparkseq.engine.execute.ledger import Counts
from sparkseq.engine.execute.record import RunRecord
from sparkseq.engine.execute.run import Run
from sparkseq.engine.execute.scratch import conform
from sparkseq.engine.execute.sharding import RANK_BITS, SORT_KEY, PlannedShard, ShardPlan
from sparkseq.engine.execute.tasks import TaskFiles, run_tasks
from sparkseq.engine.spark.failures import placed
from sparkseq.errors import ConfigError, DataError, SparkseqError
from sparkseq.kernels.base import Kernel
from sparkseq.storage.location import Location

_PERMUTE_BYTES = 32 << 20


class Writer(Protocol):
    def write(self, batch: pa.RecordBatch) -> None: ...

    def close(self) -> Any: ...


# Called for each shard, or each task where there are no shards, at its first row.
OpenWriter = Callable[[TaskFiles, PlannedShard], Writer]


def store_rows(
    run: Run,
    frame: Frame,
    plan: ShardPlan | None,
    open_writer: OpenWriter,
    folder: Location,
    *,
    prefix: str | None = None,
) -> list[tuple[PlannedShard, Any]]:
    """Returns what each writer's `close` gave, by split and then in row order."""
    work = _RowWork(
        run.record.ledger.blank_counts(),
        frame.kernel_input,
        frame.kernels,
        plan.shards if plan else None,
        (plan and plan.seed) or 0,
        open_writer,
    )
    results = run_tasks(run.cluster, plan.arrange(frame) if plan else frame.df, work, folder, prefix=prefix)
    failures = [result.failure for result in results if result.failure]
    if failures:
        raise min(failures, key=lambda failure: failure.order).explain(run.record)
    for warning in run.record.ledger.absorb(result.counts for result in results):
        run.record.warn(*warning)
    written = [pair for result in results for pair in result.written]
    return sorted(written, key=lambda pair: (pair[0].split or "", pair[0].index))


class _Failure(Exception):
    """Bad data goes back as a note: Spark would retry an exception, and bury it in a Java stack."""

    def __init__(self, step: int | None, kind: type, message: str, example: dict[str, Any] | None) -> None:
        super().__init__(step, kind, message, example)
        self.order = (step or 0, example["order"] if example else [])

    def explain(self, record: RunRecord) -> SparkseqError:
        step, kind, message, example = self.args
        origins = record.describe_origins(example["origins"]) if example else []
        error = kind(f"{' and '.join(origins[:2])}: {message}" if origins else message)
        return error if step is None else placed(error, record.ledger.entries[step].where)

    @staticmethod
    def of(error: SparkseqError, step: int | None) -> _Failure:
        kind = next(kind for kind in (ConfigError, DataError, SparkseqError) if isinstance(error, kind))
        return _Failure(step, kind, str(error), getattr(error, "example", None))


@dataclass
class _Result:
    counts: Counts
    written: list[tuple[PlannedShard, Any]] = field(default_factory=list)
    failure: _Failure | None = None


@dataclass
class _RowWork:
    counts: Counts
    schema: pa.Schema
    kernels: tuple[tuple[int, Kernel], ...]
    shards: list[PlannedShard] | None
    seed: int
    open_writer: OpenWriter

    def __call__(self, batches: Iterator[pa.RecordBatch], files: TaskFiles) -> Generator[None, None, _Result]:
        result = _Result(self.counts.fresh())
        live = map(result.counts.take_marks, batches)
        try:
            for shard, pieces in itertools.groupby(self._by_shard(live, files.task), lambda piece: piece[0]):
                writer = None
                for batch in self._transform((piece[1] for piece in pieces), shard, result.counts):
                    if batch.num_rows:
                        writer = writer or self.open_writer(files, shard)
                        writer.write(batch)
                        yield
                if writer:
                    result.written.append((shard, writer.close()))
        except _Failure as failure:
            result.failure = failure
        except SparkseqError as error:
            result.failure = _Failure.of(error, None)
        return result

    def _by_shard(
        self, batches: Iterable[pa.RecordBatch], task: int
    ) -> Iterator[tuple[PlannedShard, pa.RecordBatch]]:
        for batch in filter(len, batches):
            rows = conform(batch, self.schema)
            if self.shards is None:
                yield PlannedShard(None, task, shuffled=False), rows
                continue
            if batch[SORT_KEY].null_count:
                raise SparkseqError("a row is in a split that no step announced; please report this fault.")
            numbers, starts = np.unique(batch[SORT_KEY].to_numpy() >> RANK_BITS, return_index=True)
            for number, start, stop in zip(numbers, starts, [*starts[1:], len(batch)], strict=True):
                yield self.shards[number], rows.slice(start, stop - start)

    def _transform(
        self, rows: Iterable[pa.RecordBatch], shard: PlannedShard, counts: Counts
    ) -> Iterator[pa.RecordBatch]:
        batches = even_batches(rows)
        for step, kernel in self.kernels:
            batches = _run_kernel(step, kernel, batches, counts)
        if not (shard.shuffled and any(kernel.regroups for _, kernel in self.kernels)):
            yield from batches
            return
        # RandomState, because numpy promises never to change its sequence.
        random = np.random.RandomState([self.seed & 0xFFFFFFFF, shard.index])
        for pool in even_batches(batches, _PERMUTE_BYTES):
            yield pool.take(random.permutation(len(pool)))


def _run_kernel(
    step: int, kernel: Kernel, rows: Iterator[pa.RecordBatch], counts: Counts
) -> Iterator[pa.RecordBatch]:
    try:
        yield from filter(len, kernel.run(rows, counts.tallies[step]))
    except SparkseqError as error:
        raise _Failure.of(error, step) from None
