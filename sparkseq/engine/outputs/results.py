"""A plan's rows as a DataFrame, or as batches on the driver."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from sparkseq.columns import BRANCH, POSITION, TRAIN
from sparkseq.dataset.format.totals import SplitTotals
from sparkseq.engine.execute import staging
from sparkseq.engine.execute.frame import Extent, Frame, add_extents
from sparkseq.engine.execute.run import Run
from sparkseq.engine.execute.sharding import ShardPlan
from sparkseq.engine.outputs.described import Columns, counted_columns
from sparkseq.engine.spark.sql import DataFrame, column
from sparkseq.engine.walk import Walk
from sparkseq.kernels.sequences.masks import CheckMasksKernel
from sparkseq.plan.tree import Tree
from sparkseq.report import review


def to_dataframe(run: Run, tree: Tree) -> DataFrame:
    frame, _ = finished(run, tree, Walk(run, tree))
    return frame.df.orderBy(POSITION, BRANCH).select(*map(column, frame.schema.columns))


def in_source_order(run: Run, tree: Tree) -> tuple[Frame, Callable[[], Iterator[pa.RecordBatch]]]:
    """Computes the rows once. Each call of the function reads them again, a few MB at a time."""
    frame = _compiled(run, Walk(run, tree))
    if staging.needs_order(frame):
        frame = staging.stage(run, frame, "the packed rows")
    columns = {} if run.settings.preview_rows else counted_columns(frame)
    folder, stored = staging.store(run, frame, ShardPlan(frame.total), "the result", counted=columns)
    if not run.settings.preview_rows:
        counted = replace(frame, extents=add_extents(part.extents for _, part in stored))
        _reviewed(run, tree, counted, columns, [part for _, part in stored])

    def batches() -> Iterator[pa.RecordBatch]:
        for name in (file.name for _, part in stored for file in part.files):
            with (folder / name).open() as source:
                file = pq.ParquetFile(source, pre_buffer=False)
                for group in range(file.num_row_groups):
                    yield from file.read_row_group(group, use_threads=False).to_batches(1024)

    return frame, batches


def _compiled(run: Run, walk: Walk) -> Frame:
    """With the check of the loss masks that a dataset gets from its shard writer."""
    frame = walk.compile()
    masked = tuple(each for each in frame.schema.tokens.values() if each.loss)
    if not masked or frame.schema.history.isdisjoint(("compute", "then")):
        return frame
    check = (run.record.ledger.entries[-1].number, CheckMasksKernel(masked))
    return replace(frame, kernels=(*frame.kernels, check), staged=False)


def finished(run: Run, tree: Tree, walk: Walk) -> tuple[Frame, dict[str, Any]]:
    """The staged rows, and as much of a manifest as they have."""
    frame = _compiled(run, walk)
    parts: list[staging.Stored] = []
    if (columns := counted_columns(frame)) or not frame.staged:
        frame, parts = staging.stage_anew(run, frame, "the result", counted=columns)
    return frame, _reviewed(run, tree, frame, columns, parts)


def _reviewed(
    run: Run, tree: Tree, frame: Frame, columns: Columns, parts: list[staging.Stored]
) -> dict[str, Any]:
    """Closes the ledger, and gives the warnings that a dataset gets from its counts."""
    run.record.close_ledger(frame.total.rows)
    splits, is_packed = {}, any(frame.schema.tokens[name].packed for name in columns)
    for name in dict.fromkeys([*(frame.schema.splits or [TRAIN]), *sorted(frame.extents)]):
        totals, rows = SplitTotals(columns), frame.extents.get(name, Extent()).rows
        for part in parts:
            if name in part.counts:
                totals.add_counts(part.counts[name])
        splits[name] = {**totals.entry(), "rows": rows, **({} if is_packed else {"examples": rows})}
    counts = {
        "splits": splits,
        "vocabs": {name: vocab.entry() for name, vocab in frame.vocabs.items()},
        "ledger": run.record.ledger_json(with_text=False),
        **run.record.warned,
    }
    for warning in review({**counts, "columns": columns, "pipeline": tree.to_config()}, tree.op_classes):
        run.record.warn(*warning)
    return counts
