"""A plan's rows as a DataFrame, or as batches on the driver."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace

import pyarrow as pa
import pyarrow.parquet as pq

from sparkseq.columns import BRANCH, POSITION
from sparkseq.engine.execute import staging
from sparkseq.engine.execute.frame import Frame
from sparkseq.engine.execute.run import Run
from sparkseq.engine.execute.sharding import ShardPlan
from sparkseq.engine.spark.sql import DataFrame, column
from sparkseq.engine.walk import Walk
from sparkseq.kernels.sequences.masks import CheckMasksKernel
from sparkseq.plan.tree import Tree


def to_dataframe(run: Run, tree: Tree) -> DataFrame:
    frame = finished(run, Walk(run, tree))
    return frame.df.orderBy(POSITION, BRANCH).select(*map(column, frame.schema.columns))


def in_source_order(run: Run, tree: Tree) -> tuple[Frame, Callable[[], Iterator[pa.RecordBatch]]]:
    """Computes the rows once. Each call of the function reads them again, a few MB at a time."""
    frame = _compiled(run, Walk(run, tree))
    if staging.needs_order(frame):
        frame = staging.stage(run, frame, "the packed rows")
    folder, stored = staging.store(run, frame, ShardPlan(frame.total), "the result")
    if not run.settings.preview_rows:
        run.record.close_ledger(sum(part.rows for _, part in stored))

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


def finished(run: Run, walk: Walk) -> Frame:
    frame = staging.stage(run, _compiled(run, walk), "the result")
    run.record.close_ledger(frame.total.rows)
    return frame
