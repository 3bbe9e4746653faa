"""Stores rows in the scratch folder, so that they are computed and counted exactly once."""

from __future__ import annotations

import contextlib
import functools
import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparkseq.arrays.ragged import is_well_formed
from sparkseq.arrays.rows import RowError, with_columns, with_field
from sparkseq.arrays.sizes import row_bytes
from sparkseq.columns import BRANCH, KEY, POSITION, SPLIT, SPLIT_NAME, SPLIT_NAME_RULE, TRAIN, is_hidden
from sparkseq.dataset.format.totals import ShardCounts
from sparkseq.engine.execute.feed import StoredRows
from sparkseq.engine.execute.frame import Extent, Frame, Part, add_extents
from sparkseq.engine.execute.row_tasks import TaskResult, absorb, drop_rules, placed_in, run_rows
from sparkseq.engine.execute.run import Run
from sparkseq.engine.execute.scratch import FILE_BYTES, TASK, ScratchFile, ScratchWriter
from sparkseq.engine.execute.sharding import PlannedShard, RoutePlan, ShardPlan
from sparkseq.engine.execute.tasks import TaskFiles
from sparkseq.engine.spark.sql import Column, DataFrame, F, lookup
from sparkseq.engine.spark.types import spark_schema
from sparkseq.errors import DataError
from sparkseq.kernels.base import Kernel, Tally, in_splits
from sparkseq.storage.location import Location
from sparkseq.storage.spark_bytes import literal

_BLANK_AS_TRAIN = f"coalesce(nullif(part, ''), '{TRAIN}')"
_MOST_SPLITS = 100


@dataclass
class Stored:
    """What one task or shard left in the scratch folder."""

    rows: int = 0
    extents: dict[str, Extent] = field(default_factory=dict)
    files: list[ScratchFile] = field(default_factory=list)
    edge_keys: tuple[str, str] | None = None  # the first and the last KEY, of numbered rows
    keys_tie: bool = False
    not_utf8: set[str] = field(default_factory=set)  # the columns of numbered rows that hold such text
    counts: dict[str, dict[str, Any]] = field(default_factory=dict)  # a `ShardCounts.summary` for each split

    def note_keys(self, keys: pa.Array) -> None:
        first, last = keys[0].as_py(), keys[-1].as_py()
        follows_its_twin = self.edge_keys is not None and self.edge_keys[1] == first
        self.keys_tie |= follows_its_twin or bool(pc.any(pc.equal(keys[1:], keys[:-1])).as_py())
        self.edge_keys = (self.edge_keys[0] if self.edge_keys else first, last)


def stage(run: Run, frame: Frame, name: str, plan: ShardPlan | None = None) -> Frame:
    """Kernels that need order get their rows by `plan`, or else as the output's shards will."""
    if frame.staged:
        return frame
    return stage_anew(run, frame, name, plan)[0]


def stage_anew(
    run: Run, frame: Frame, name: str, plan: ShardPlan | None = None, counted: dict[str, dict] | None = None
) -> tuple[Frame, list[Stored]]:
    """As `stage`, but also of rows that are staged already, and with what each task left."""
    plan = plan or (shard_plan(run, frame) if needs_order(frame) else None)
    folder, stored = store(run, frame, plan, name, counted=counted)
    extents = add_extents(part.extents for _, part in stored)
    staged = replace(frame, df=read(run, folder, frame.arrow, bool(stored)), kernels=(), extents=extents)
    if stored and run.cluster.reaches(folder):
        files = [file for _, part in stored for file in part.files]
        staged = staged.with_feed(StoredRows(folder, files, frame.arrow, FILE_BYTES))
    staged = replace(staged, staged=True, gapless=staged.total.rows == staged.span)
    return staged, [part for _, part in stored]


def checkpoint(run: Run, frame: Frame, name: str) -> Frame:
    """Stages the rows only for the cache: the later steps and the shards are planned as if it had not."""
    if not frame.kernels or not all(kernel.goes_before_shuffle for _, kernel in frame.kernels):
        return frame
    staged = stage(run, frame, name)
    return replace(frame, df=staged.df, fed=staged.fed, kernels=((frame.kernels[-1][0], _Unchanged()),))


class _Unchanged(Kernel):
    def run(self, batches: Iterator[pa.RecordBatch], tally: Tally) -> Iterator[pa.RecordBatch]:
        return batches


def save(run: Run, df: DataFrame, name: str) -> tuple[DataFrame, int]:
    frame = Frame(df)
    folder, stored = store(run, frame, None, name)
    return read(run, folder, frame.arrow, bool(stored)), sum(part.rows for _, part in stored)


def number(run: Run, frame: Frame, order: Sequence[Column], name: str) -> Frame:
    """Gives the live rows the positions 0, 1, 2... in this order, as one Part. Takes no kernels.

    The schema comes back `ordered` unless two neighbours have the same KEY.
    """
    in_order = frame.with_df(frame.df.repartitionByRange(*order).sortWithinPartitions(*order))
    ranged = in_order.with_columns({POSITION: F.lit(0).cast("bigint"), BRANCH: F.lit("")})
    folder, stored = store(run, ranged, None, f"rows of {name}", numbered=True)
    for column in sorted({column for _, part in stored for column in part.not_utf8 if not is_hidden(column)}):
        run.record.warn(
            "parsing",
            f"column {column!r} of {name} holds bytes that are not UTF-8, which cannot be tokenized or read "
            "back. Give Spark the encoding of the files, or read them with read_text.",
        )
    rows_of = {shard.index: part.rows for shard, part in stored}
    offsets = [0, *itertools.accumulate(rows_of.get(task, 0) for task in range(max(rows_of, default=0) + 1))]
    df = read(run, folder, with_field(ranged.arrow, TASK, pa.int32()), bool(stored))
    extents = add_extents(
        {split: extent.moved(offsets[shard.index]) for split, extent in part.extents.items()}
        for shard, part in stored
    )
    df = df.withColumn(POSITION, F.col(POSITION) + lookup(offsets, F.col(TASK))).drop(TASK)
    parts = (Part(name, offsets[-1], "row"),)
    edges = [part.edge_keys for _, part in stored if part.edge_keys]
    tied = any(part.keys_tie for _, part in stored) or any(a[1] == b[0] for a, b in itertools.pairwise(edges))
    schema = replace(frame.schema, ordered=not tied)
    return replace(frame, df=df, schema=schema, extents=extents, parts=parts, staged=True, gapless=True)


def shard_plan(run: Run, frame: Frame) -> ShardPlan:
    return ShardPlan(frame.extents, seed=run.settings.shuffle_seed, shard_bytes=run.settings.shard_bytes)


def needs_order(frame: Frame) -> bool:
    return any(kernel.needs_order for _, kernel in frame.kernels)


def store(
    run: Run,
    frame: Frame,
    plan: ShardPlan | None,
    name: str,
    *,
    numbered: bool = False,
    counted: dict[str, dict] | None = None,
) -> tuple[Location, list[tuple[PlannedShard, Stored]]]:
    """`counted` describes the columns whose tokens are counted on the way."""
    writer = functools.partial(_Writer, frame.arrow, numbered, counted or {})

    def compute(folder: Location) -> list[TaskResult]:
        with run.record.working(f"staging {name}"):
            return list(run_rows(run, frame, plan, writer, folder))

    conditions: dict[str, Any] = {"counted": list(counted)} if counted else {}
    if plan and not isinstance(plan, RoutePlan):
        conditions["shards"] = [run.settings.shuffle_seed, run.settings.shard_bytes]
    if rules := drop_rules(run):
        conditions |= rules.conditions(frame.df.columns)
    folder, results = run.stages.stage(name, compute, **conditions)
    for tally in (tally for result in results for tally in result.counts.tallies.values()):
        placed_in(folder, tally)
    return folder, absorb(run, results)


def read(run: Run, folder: Location, schema: pa.Schema, any_files: bool) -> DataFrame:
    struct = spark_schema(schema)
    if not any_files:
        return run.cluster.spark.range(0).select(
            *(F.lit(None).cast(f.dataType).alias(f.name) for f in struct.fields)
        )
    return run.cluster.spark.read.schema(struct).parquet(literal(folder.uri), recursiveFileLookup=True)


class _Writer:
    def __init__(
        self,
        schema: pa.Schema,
        numbered: bool,
        counted: dict[str, dict],
        files: TaskFiles,
        shard: PlannedShard,
    ) -> None:
        self._counted = counted
        self._counts: dict[str, ShardCounts] = defaultdict(lambda: ShardCounts(counted))
        self._schema = with_field(schema, TASK, pa.int32()) if numbered else schema
        self._task = shard.index if numbered else None
        self._files = ScratchWriter(files, f"{shard.split or 'rows'}-{shard.index:05d}", self._schema)
        self._stored = Stored(files=self._files.written)

    def write(self, batch: pa.RecordBatch) -> None:
        start, self._stored.rows = self._stored.rows, self._stored.rows + len(batch)
        numbers = {}
        if self._task is not None:
            numbers[POSITION] = pa.array(np.arange(start, self._stored.rows, dtype=np.int64))
            numbers[TASK] = pa.array(np.full(len(batch), self._task, np.int32))
            # Spark's strings may hold any bytes.
            self._stored.not_utf8 |= {name for name in batch.schema.names if not is_well_formed(batch[name])}
            if KEY in batch.schema.names:
                self._stored.note_keys(batch[KEY])
        batch = with_columns(batch, self._schema, numbers)
        if POSITION in self._schema.names:
            self._stored.extents = add_extents([self._stored.extents, _extents(batch)])
            if len(self._stored.extents) > _MOST_SPLITS:
                raise RowError(
                    f"column {SPLIT!r} has over {_MOST_SPLITS} values. If it is no split, rename it."
                )
        for split in self._stored.extents if self._counted else ():
            is_own = in_splits(batch, [split])
            # Only a dataset needs the lengths of padded rows to be sound, so only its writer refuses.
            with contextlib.suppress(DataError):
                self._counts[split].add(batch if is_own.all() else batch.filter(pa.array(is_own)))
        self._files.write(batch)

    def close(self) -> Stored:
        self._files.close()
        self._stored.counts = {split: counts.summary() for split, counts in self._counts.items()}
        return self._stored


def _extents(batch: pa.RecordBatch) -> dict[str, Extent]:
    sizes, positions = row_bytes(batch), batch[POSITION].to_numpy()
    names, codes = [TRAIN], np.zeros(len(batch), np.int32)
    if SPLIT in batch.schema.names:
        encoded = pc.dictionary_encode(batch[SPLIT], null_encoding="encode")
        names, codes = encoded.dictionary.to_pylist(), encoded.indices.to_numpy()
    extents = {}
    for code, name in enumerate(names[: _MOST_SPLITS + 1]):
        rows = np.flatnonzero(codes == code)
        if not isinstance(name, str) or not SPLIT_NAME.fullmatch(name):
            problem = f"column {SPLIT!r} holds {name!r:.80}, but a split's name is {SPLIT_NAME_RULE}"
            remedy = "If the column is no split, rename it."
            if not name:
                remedy += f" If that means {TRAIN}, read it as `part`, and compute: {_BLANK_AS_TRAIN}."
                remedy += " If those rows are held out, read them in a node of their own, with assign_split."
            elif isinstance(name, str) and name != name.strip():
                remedy = "Read it as `part`, and compute the split as trim(part)."
            raise RowError(f"{problem}. {remedy}", batch, int(rows[0]))
        at = positions[rows]
        extents[name] = Extent(len(rows), int(sizes[rows].sum()), int(at.min()), int(at.max()))
    return extents
