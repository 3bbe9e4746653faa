"""A plan's rows as a DataFrame, a table, or batches on the driver."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from sparkseq.columns import BRANCH, POSITION, TRAIN
from sparkseq.engine.execute import staging
from sparkseq.engine.execute.frame import Extent, Frame
from sparkseq.engine.execute.run import Run
from sparkseq.engine.execute.sharding import ShardPlan
from sparkseq.engine.outputs.summary import outcome
from sparkseq.engine.spark.sql import DataFrame, F, column, row_hash
from sparkseq.engine.walk import Walk
from sparkseq.errors import ConfigError
from sparkseq.kernels.sequences.masks import CheckMasksKernel
from sparkseq.plan.output import Output
from sparkseq.plan.tree import Tree
from sparkseq.report import review


def to_dataframe(run: Run, tree: Tree) -> DataFrame:
    frame = _finished(run, tree)
    return frame.df.orderBy(POSITION, BRANCH).select(*map(column, frame.schema.columns))


def write_table(run: Run, tree: Tree, output: Output) -> dict[str, Any]:
    """Returns the summary."""
    name, mode = output.table or "", output.mode or ("overwrite" if output.overwrite else "error")
    if mode in ("error", "ignore") and run.cluster.spark.catalog.tableExists(name):
        if mode == "ignore":
            return {
                "table": name,
                **outcome({"splits": {}, "vocabs": {}, "ledger": [], **run.record.warned}, False),
            }
        raise ConfigError(f"table {name} exists. Set mode to overwrite or append, or name another table.")
    frame = _finished(run, tree)
    order = [F.col(POSITION), F.col(BRANCH)]
    if output.shuffle:
        order.insert(0, F.when(frame.split == TRAIN, row_hash(f"order/{output.seed}")))
    with run.record.working(f"writing table {name}"):
        frame.df.orderBy(*order).select(*map(column, frame.schema.columns)).write.saveAsTable(name, mode=mode)
    counts = {
        "splits": _count_splits(frame),
        "vocabs": {vocab_name: vocab.entry() for vocab_name, vocab in frame.vocabs.items()},
        "ledger": run.record.ledger_json(with_text=False),
        **run.record.warned,
    }
    for warning in review({**counts, "pipeline": tree.to_config()}, tree.op_classes):
        run.record.warn(*warning)
    return {"table": name, **outcome(counts, True)}


def _count_splits(frame: Frame) -> dict[str, dict[str, Any]]:
    rows = {split: frame.extents.get(split, Extent()).rows for split in frame.schema.splits or [TRAIN]}
    examples = dict(rows)
    segments = next((c.segments_column for c in frame.schema.tokens.values() if c.packed), None)
    if segments and segments in frame.schema.columns:
        counted = frame.df.groupBy(frame.split.alias("name")).agg(F.sum(F.size(column(segments))))
        examples |= dict(counted.collect())
    return {split: {"rows": rows[split], "examples": examples[split], "tokens": {}} for split in rows}


def in_source_order(run: Run, tree: Tree) -> tuple[Frame, Callable[[], Iterator[pa.RecordBatch]]]:
    """Computes the rows once. Each call of the function reads them again, a few MB at a time."""
    frame = _compiled(run, tree)
    if staging.needs_order(frame):
        frame = staging.stage(run, frame, "the packed rows")
    folder, stored = staging.store(run, frame, ShardPlan(frame.total), "the result")
    if not run.settings.preview_rows:
        run.record.close_ledger(sum(part.rows for _, part in stored))

    def batches() -> Iterator[pa.RecordBatch]:
        for name in (name for _, part in stored for name in part.names):
            with (folder / name).open() as source:
                file = pq.ParquetFile(source, pre_buffer=False)
                for group in range(file.num_row_groups):
                    yield from file.read_row_group(group, use_threads=False).to_batches(1024)

    return frame, batches


def _compiled(run: Run, tree: Tree) -> Frame:
    """With the check of the loss masks that a dataset gets from its shard writer."""
    frame = Walk(run, tree).compile()
    masked = tuple(each for each in frame.schema.tokens.values() if each.loss)
    if not masked or frame.schema.history.isdisjoint(("compute", "then")):
        return frame
    check = (run.record.ledger.entries[-1].number, CheckMasksKernel(masked))
    return replace(frame, kernels=(*frame.kernels, check), staged=False)


def _finished(run: Run, tree: Tree) -> Frame:
    frame = staging.stage(run, _compiled(run, tree), "the result")
    run.record.close_ledger(frame.total.rows)
    return frame
