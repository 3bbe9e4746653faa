"""Which rows of each group of a mix come once more than the others. Rows are taken in the order of a draw."""

from __future__ import annotations

import itertools
import json
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from sparkseq.columns import HIDDEN_PREFIX
from sparkseq.engine.spark.sql import Column, DataFrame, F
from sparkseq.engine.step import Step
from sparkseq.ops.combine._shares import likely_range

GROUP = HIDDEN_PREFIX + "mix_group"
RULE = HIDDEN_PREFIX + "mix_rule"

_SLICES = 1 << 14  # of a group's draws, so that only a few of its rows need sorting
_SPARE_ROWS = 100  # are tried for the room that the first row that is too long leaves


class Filling(NamedTuple):
    """The rows whose draw is below `stop` or among `spares`. They leave `room` tokens unused."""

    stop: float = 0.0
    spares: tuple[float, ...] = ()
    room: int = 0


def nth_smallest(
    step: Step, df: DataFrame, draw: Column, ranks: Mapping[str, int], sizes: Mapping[str, int]
) -> dict[str, float]:
    """Each group's draw of that rank, from 1. Only the draws near where it must lie are sorted."""
    ranges = {group: (rank, *likely_range(rank, sizes[group])) for group, rank in ranks.items() if rank}
    if not ranges:
        return {}
    rule = F.col(RULE)
    near = F.sort_array(F.collect_list(F.when(draw.between(rule["low"], rule["high"]), draw)))
    below = F.count(F.when(draw < rule["low"], 1))
    cutoffs = (
        with_rule(step, df, ranges, "rank bigint", "low double", "high double")
        .where(rule.isNotNull())
        .groupBy(GROUP)
        .agg(F.element_at(near, (F.max(rule["rank"]) - below).cast("int")))
    )
    return dict(map(tuple, cutoffs.collect()))


def fillings(
    step: Step, df: DataFrame, draw: Column, tokens: Column, budgets: Mapping[str, int]
) -> dict[str, Filling]:
    """The rows that fill each group's budget and do not pass it. A budget is less than all its tokens."""
    from pyspark.sql import Window

    if not any(budgets.values()):
        return {}

    def running(name: str, order: str) -> Column:
        so_far = Window.partitionBy(GROUP).orderBy(order).rowsBetween(Window.unboundedPreceding, 0)
        return F.sum(name).over(so_far)

    rows = df.select(
        GROUP, draw.alias("draw"), tokens.alias("tokens"), F.floor(draw * _SLICES).alias("slice")
    )
    slices = rows.groupBy(GROUP, "slice").agg(F.sum("tokens").alias("tokens"), F.count("*").alias("rows"))
    wanted = {group: [budget] for group, budget in budgets.items() if budget}
    slices = with_rule(step, slices, wanted, "budget bigint")
    beyond = slices.withColumn("excess", running("tokens", "slice") - F.col(RULE)["budget"]).where(
        "excess > 0"
    )
    edges = (
        beyond.withColumn("ahead", running("rows", "slice") - F.col("rows"))
        .where(F.col("ahead") < _SPARE_ROWS)
        .groupBy(GROUP)
        .agg(
            F.min("slice").alias("low"),
            F.max("slice").alias("high"),
            F.max(F.col("tokens") - F.col("excess")).alias("room"),
        )
    )
    near = rows.join(edges.hint("broadcast"), GROUP, "inner").where("slice between low and high")
    too_long = near.withColumn("room", F.col("room") - running("tokens", "draw")).where("room < 0")
    number = F.row_number().over(Window.partitionBy(GROUP).orderBy("draw"))
    first = too_long.withColumn("number", number).where(F.col("number") <= _SPARE_ROWS)
    found = sorted(map(tuple, first.select(GROUP, "draw", "tokens", "room").collect()))
    return {group: _filled(list(own)) for group, own in itertools.groupby(found, lambda row: row[0])}


def _filled(rows: Sequence[tuple[str, float, int, int]]) -> Filling:
    """`rows` starts with the first that passes the budget."""
    (_, stop, its_tokens, room), spares = rows[0], []
    room += its_tokens
    for _, draw, tokens, _ in rows[1:]:
        if 0 < tokens <= room:
            spares.append(draw)
            room -= tokens
    return Filling(stop, tuple(spares), room)


def with_rule(step: Step, df: DataFrame, rules: Mapping[str, Sequence[Any]], *fields: str) -> DataFrame:
    """Adds the group's values as one struct. The table is one literal, so it needs no Python worker."""
    names = [field.split()[0] for field in fields]
    table = [{GROUP: group, RULE: dict(zip(names, rule, strict=True))} for group, rule in rules.items()]
    kind = f"array<struct<{GROUP} string, {RULE} struct<{', '.join(fields)}>>>"
    rows = step.spark.range(1, numPartitions=1).select(F.inline(F.from_json(F.lit(json.dumps(table)), kind)))
    return df.join(rows.hint("broadcast"), GROUP, "left")
