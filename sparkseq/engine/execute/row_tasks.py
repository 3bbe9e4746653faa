"""Runs a frame's rows through its kernels into files, and brings the counts to the ledger."""

from __future__ import annotations

import contextlib
import functools
import itertools
import pickle
from collections.abc import Callable, Generator, Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, Protocol

import numpy as np
import pyarrow as pa

from sparkseq.arrays.ragged import take_rows
from sparkseq.arrays.sizes import even_batches
from sparkseq.engine.execute.drop_log import DropRules
from sparkseq.engine.execute.frame import Frame
from sparkseq.engine.execute.ledger import Counts
from sparkseq.engine.execute.record import RunRecord
from sparkseq.engine.execute.run import Run
from sparkseq.engine.execute.scratch import conform
from sparkseq.engine.execute.sharding import PlannedShard, ShardPlan
from sparkseq.engine.execute.shuffle import Shuffle
from sparkseq.engine.execute.tasks import Batches, TaskFiles, Work, run_tasks
from sparkseq.engine.spark.failures import placed
from sparkseq.errors import ConfigError, DataError, SparkseqError
from sparkseq.kernels.base import Kernel, Tally
from sparkseq.storage.location import Location

_PERMUTE_BYTES = 32 << 20


class Writer(Protocol):
    def write(self, batch: pa.RecordBatch) -> None: ...

    def close(self) -> Any: ...


# Called for each shard, or each task where there are no shards, at its first row.
OpenWriter = Callable[[TaskFiles, PlannedShard], Writer]
Kernels = tuple[tuple[int, Kernel], ...]  # with their steps


def store_rows(
    run: Run, frame: Frame, open_writer: OpenWriter, folder: Location, *, prefix: str | None = None
) -> list[Any]:
    """Returns what the `close` of each task's writer gave, in order."""
    return [each for _, each in absorb(run, run_rows(run, frame, None, open_writer, folder, prefix=prefix))]


def run_rows(
    run: Run,
    frame: Frame,
    plan: ShardPlan | None,
    open_writer: OpenWriter,
    folder: Location,
    *,
    prefix: str | None = None,
) -> Iterator[TaskResult]:
    """The Spark job. It leaves no trace in the run's record. Bad data raises after the last result."""
    df, fed = frame.feed.tasks(run.cluster.spark) if frame.feed else (frame.df, iter)
    counts = run.record.ledger.blank_counts(drop_rules(run))
    # Rows are shuffled when they are smallest: as ids, say, but not yet padded.
    early = tuple(itertools.takewhile(lambda each: not plan or each[1].goes_before_shuffle, frame.kernels))
    rows = _Rows(fed, frame.kernel_input, early)
    work: Work = functools.partial(_write_as_read, rows, counts, open_writer)
    if plan:
        shuffle = Shuffle(plan, replace(frame, kernels=early).arrow)
        df = shuffle.blocks(df, functools.partial(_rows_to_shuffle, rows, counts, shuffle.schema))
        work = _ShardWork(shuffle, frame.kernels[len(early) :], counts, open_writer)
    failures: list[_Failure] = []
    for result in itertools.chain.from_iterable(run_tasks(run.cluster, df, work, folder, prefix=prefix)):
        if result.failure:
            failures = [min([*failures, result.failure], key=lambda failure: failure.order)]
        elif not failures:
            yield result
    if failures:
        raise failures[0].explain(run.record)


def absorb(run: Run, results: Iterable[TaskResult]) -> list[tuple[PlannedShard, Any]]:
    """Returns what each writer's `close` gave, by split and then in row order."""
    written: list[tuple[PlannedShard, Any]] = []
    absorb_each(run, results, lambda *pair: written.append(pair))
    return sorted(written, key=lambda pair: (pair[0].split or "", pair[0].index))


def absorb_each(run: Run, results: Iterable[TaskResult], take: Callable[[PlannedShard, Any], None]) -> None:
    """Keeps none of the results."""

    def counts() -> Iterator[Counts]:
        for result in results:
            for shard, summary in result.written:
                take(shard, summary)
            yield result.counts

    for warning in run.record.ledger.absorb(counts()):
        run.record.warn(*warning)


def drop_rules(run: Run) -> DropRules | None:
    detail = run.settings.dropped_detail
    return DropRules(detail, run.record.ledger.group_counter(), run.record.concealers) if detail else None


def placed_in(folder: Location, tally: Tally) -> Tally:
    """Turns the names of a stage's files of dropped rows into URIs."""
    for file in [*tally.files, *(each["values"] for each in tally.files if "values" in each)]:
        file["path"] = (folder / file["path"]).uri
    return tally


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
class TaskResult:
    counts: Counts
    written: list[tuple[PlannedShard, Any]] = field(default_factory=list)
    failure: _Failure | None = None

    @contextlib.contextmanager
    def noting_failure(self) -> Iterator[None]:
        try:
            yield
        except _Failure as failure:
            self.failure = failure
        except SparkseqError as error:
            self.failure = _Failure.of(error, None)
        self.counts.finish()

    def write(
        self, rows: Batches, open_writer: OpenWriter, files: TaskFiles, shard: PlannedShard
    ) -> Iterator:
        writer = None
        for batch in filter(len, rows):
            writer = writer or open_writer(files, shard)
            writer.write(batch)
            yield
        if writer:
            self.written.append((shard, writer.close()))


@dataclass(frozen=True)
class _Rows:
    """A task's live rows, after these kernels."""

    fed: Callable[[Batches], Batches]
    schema: pa.Schema
    kernels: Kernels

    def __call__(self, batches: Batches, counts: Counts) -> Batches:
        return _transform(self._live(batches, counts), self.kernels, counts)

    def _live(self, batches: Batches, counts: Counts) -> Batches:
        try:
            for batch in filter(len, map(counts.take_marks, self.fed(batches))):
                yield conform(batch, self.schema)
        except SparkseqError as error:  # no fault of the kernel that asked for the rows
            raise _Failure.of(error, None) from None


def _write_as_read(
    rows: _Rows, blank: Counts, open_writer: OpenWriter, batches: Batches, files: TaskFiles
) -> Generator[None, None, list[TaskResult]]:
    result, shard = TaskResult(blank.fresh()), PlannedShard(None, files.task, shuffled=False)
    with result.noting_failure():
        yield from result.write(rows(batches, result.counts), open_writer, files, shard)
    result.counts.store_dropped(files, "0")
    return [result]


def _rows_to_shuffle(
    rows: _Rows, blank: Counts, schema: pa.Schema, batches: Batches, notes: list[bytes]
) -> Batches:
    result = TaskResult(blank.fresh())
    with result.noting_failure():
        yield from (conform(batch, schema) for batch in rows(batches, result.counts))
    notes.append(pickle.dumps(result))  # with its dropped rows, which a shard's task stores


@dataclass(frozen=True)
class _ShardWork:
    shuffle: Shuffle
    kernels: Kernels
    blank: Counts
    open_writer: OpenWriter

    def __call__(self, batches: Batches, files: TaskFiles) -> Generator[None, None, list[TaskResult]]:
        notes: list[bytes] = []
        result, shards = TaskResult(self.blank.fresh()), self.shuffle.by_shard(batches, notes)
        with result.noting_failure():
            for shard, rows in shards:
                finished = self._finished(rows, shard, result.counts)
                yield from result.write(finished, self.open_writer, files, shard)
        results = [result, *map(pickle.loads, notes)]
        for number, each in enumerate(results):
            each.counts.store_dropped(files, str(number))
        return results

    def _finished(self, rows: Batches, shard: PlannedShard, counts: Counts) -> Batches:
        batches = _transform(rows, self.kernels, counts)
        if not (shard.shuffled and any(kernel.regroups for _, kernel in self.kernels)):
            yield from batches
            return
        # RandomState, because numpy promises never to change its sequence.
        random = np.random.RandomState([(self.shuffle.plan.seed or 0) & 0xFFFFFFFF, shard.index])
        for pool in even_batches(batches, _PERMUTE_BYTES):
            yield take_rows(pool, random.permutation(len(pool)))


def _transform(rows: Batches, kernels: Kernels, counts: Counts) -> Batches:
    batches = even_batches(rows)
    for step, kernel in kernels:
        batches = _run_kernel(step, kernel, batches, counts)
        if kernel.leaves_mark:
            batches = map(counts.take_marks, batches)
    return batches


def _run_kernel(step: int, kernel: Kernel, rows: Batches, counts: Counts) -> Batches:
    try:
        if (first := next(rows, None)) is not None:  # without rows, a kernel need not load its model
            yield from filter(len, kernel.run(itertools.chain([first], rows), counts.tally(step)))
    except SparkseqError as error:
        raise _Failure.of(error, step) from None
