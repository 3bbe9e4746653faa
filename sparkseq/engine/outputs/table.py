"""Writes a catalog table, or one partition of it."""

from __future__ import annotations

import functools
import operator
from collections.abc import Mapping
from typing import Any

from sparkseq.columns import BRANCH, POSITION, TRAIN
from sparkseq.engine.execute.frame import Frame
from sparkseq.engine.execute.run import Run
from sparkseq.engine.outputs import existing_table, gates
from sparkseq.engine.outputs.caching import keeping_stages
from sparkseq.engine.outputs.results import finished
from sparkseq.engine.outputs.summary import outcome
from sparkseq.engine.outputs.table_values import changed_values
from sparkseq.engine.spark.sql import DataFrame, F, SparkSession, column, quoted, quoted_table, row_hash
from sparkseq.engine.walk import Walk
from sparkseq.errors import ConfigError, DataError
from sparkseq.plan.output import Output
from sparkseq.plan.tree import Tree


def write_table(run: Run, tree: Tree, output: Output) -> dict[str, Any]:
    """Returns the summary."""
    name, mode, partition, target = _target(output)
    old = _rows_there(run.cluster.spark, name, partition)
    if mode in ("error", "ignore") and old is not None and not (partition and old.isEmpty()):
        if mode == "ignore":
            nothing: dict[str, Any] = {"splits": {}, "vocabs": {}, "ledger": [], **run.record.warned}
            return {"table": name, **outcome(nothing, False)}
        remedy = "overwrite, which replaces only these rows" if partition else "overwrite or append"
        raise ConfigError(f"{target} exists. Set mode to {remedy}, or name another table.")
    walk = Walk(run, tree)
    with keeping_stages(run, tree, walk.identities() if output.cache else [], output):
        return _write(run, tree, output, *finished(run, tree, walk), old)


def _write(
    run: Run, tree: Tree, output: Output, frame: Frame, counts: dict[str, Any], old: DataFrame | None
) -> dict[str, Any]:
    spark, (name, mode, partition, target) = run.cluster.spark, _target(output)
    if old is not None and (partition or mode == "append"):
        for warning in changed_values(name, old.drop(*partition), frame.df):
            run.record.warn(*warning)
    is_compared = mode == "overwrite" and output.expect and output.expect.max_change is not None
    replaced = old.count() if old is not None and is_compared else None
    if missed := gates.misses(output.expect, tree, counts, replaced):
        raise gates.failure(f"the run for {target}", missed, "Nothing was written.")
    order = [F.col(POSITION), F.col(BRANCH)]
    if output.shuffle:
        order.insert(0, F.when(frame.split == TRAIN, row_hash(f"order/{output.seed}")))
    rows = frame.df.orderBy(*order).select(*map(column, frame.schema.columns))
    with run.record.working(f"writing {target}"):
        if partition:
            _replace_partition(spark, name, partition, _without_keys(rows, partition), is_new=old is None)
        elif old is not None and mode == "overwrite":
            existing_table.overwrite(spark, name, rows)
        elif old is not None:
            existing_table.append(spark, name, rows)
        else:
            rows.write.saveAsTable(name, mode=mode)
    return {"table": name, **outcome({**counts, "reused": run.stages.reused}, True)}


def _target(output: Output) -> tuple[str, str, dict[str, str], str]:
    """The table's name, the mode, the partition, and what messages call them."""
    name, mode = output.table or "", output.mode or ("overwrite" if output.overwrite else "error")
    partition = {key: str(value) for key, value in (output.partition or {}).items()}
    return name, mode, partition, f"table {name}" + "".join(f", {k}={v}" for k, v in partition.items())


def _rows_there(spark: SparkSession, name: str, partition: Mapping[str, str]) -> DataFrame | None:
    """The table's rows in this partition, or None if there is no table."""
    if not spark.catalog.tableExists(name):
        return None
    keys = [each.name for each in spark.catalog.listColumns(name) if each.isPartition] if partition else []
    if set(map(str.lower, keys)) != set(map(str.lower, partition)):
        raise ConfigError(
            f"'partition' names {', '.join(partition)}, but table {name} is partitioned by "
            f"{', '.join(keys) or 'nothing'}. Name the same columns, or another table."
        )
    matches = (column(key) == value for key, value in partition.items())
    return spark.table(name).where(functools.reduce(operator.and_, matches, F.lit(True)))


def _without_keys(rows: DataFrame, partition: Mapping[str, str]) -> DataFrame:
    for key, value in partition.items():
        if key.lower() in map(str.lower, rows.columns):
            others = rows.where(~column(key).cast("string").eqNullSafe(value))
            if found := others.select(column(key)).limit(1).collect():
                raise DataError(
                    f"'partition' gives {key} the value {value!r}, but a row has {found[0][0]!r:.80} there. "
                    "Keep only that partition's rows with where, or leave the column out with select."
                )
            rows = rows.drop(column(key))
    return rows


def _replace_partition(
    spark: SparkSession, name: str, partition: Mapping[str, str], rows: DataFrame, *, is_new: bool
) -> None:
    if is_new:
        shape = rows.limit(0).withColumns({key: F.lit(value) for key, value in partition.items()})
        shape.write.partitionBy(*partition).saveAsTable(name, mode="ignore")
    keys = set(map(str.lower, partition))
    stored = [each for each in spark.table(name).columns if each.lower() not in keys]
    existing_table.check_columns(name, stored, rows)
    # Only SQL says this for every table format without a setting of the session. `Output` has checked
    # that no value holds a quote.
    which = ", ".join(f"{quoted(key)} = '{value}'" for key, value in partition.items())
    with existing_table.as_view(spark, rows.select(*map(column, stored))) as view:
        spark.sql(f"INSERT OVERWRITE TABLE {quoted_table(name)} PARTITION ({which}) SELECT * FROM {view}")
