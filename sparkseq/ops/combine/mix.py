from __future__ import annotations

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

from sparkseq.columns import HIDDEN_PREFIX, SPLIT, TRAIN
from sparkseq.engine.execute.frame import Extent, Frame, union
from sparkseq.engine.spark.sql import Column, DataFrame, F, column, row_hash, unit_hash
from sparkseq.engine.step import ITEM, Step
from sparkseq.errors import ConfigError, DataError, suggest
from sparkseq.ops.combine._shares import apportion, likely_range, temperature_weights
from sparkseq.plan.node import Ref
from sparkseq.plan.op import BuiltinOp
from sparkseq.plan.options import at_least, option
from sparkseq.plan.schema import Schema, stack

MAX_GROUPS = 10_000

_GROUP = HIDDEN_PREFIX + "mix_group"
_RULE = HIDDEN_PREFIX + "mix_rule"


@dataclass(frozen=True, kw_only=True)
class Mix(BuiltinOp):
    """Samples `train` down and up, so that each node, or each value of a column, gets its share of the rows.

    A group that is due 2.3 times its size gives every row twice, and a fixed 30% of them once more.
    Copies count as added, and rows left out as `downsampled`. Held-out rows pass through untouched.
    """

    starts_node: ClassVar[bool] = True  # unless it has only `by`
    stacks_rows: ClassVar[bool] = True
    drops_rows: ClassVar[bool] = True
    multiplies_rows: ClassVar[bool] = True
    drops_on_purpose: ClassVar[bool] = True

    nodes: tuple[Ref, ...] = option("The nodes to mix. With this, `mix` is a node's first step.", ())
    by: str | None = option("Mixes this column's values, at most 10,000, and not the nodes.", None)
    weights: tuple[float, ...] | Mapping[str, float] | None = option(
        "Relative shares of the result's rows: a list with one for each node, or a mapping from each "
        "value of `by`. A weight of 0 leaves a group out.",
        None,
    )
    temperature: float | None = option(
        "Makes each share proportional to size^(1/temperature): 1 changes nothing, and more evens out.", None
    )
    rows: int | None = option("Exactly how many training rows come out. Default: as many as went in.", None)
    seed: int = option("Chooses which rows are left out or repeated.", 0)

    def validate(self) -> None:
        if self.by is None and len(self.nodes) < (1 if self.rows else 2):
            raise ConfigError("there is nothing to mix. Give two or more 'nodes', or a column in 'by'.")
        if any(ref.column is not None for ref in self.nodes):
            raise ConfigError("'nodes' takes whole nodes. To keep one column of a node, use select.")
        if self.by == SPLIT:
            raise ConfigError("mix samples only train, so 'by' cannot be the split")
        at_least(1, rows=self.rows)
        if self.weights is not None and self.temperature is not None:
            raise ConfigError("give either 'weights' or 'temperature', not both")
        if self.weights is None and self.temperature is None and self.rows is None:
            raise ConfigError("give 'weights' or 'temperature'")
        if self.temperature is not None and not 0 < self.temperature < math.inf:
            raise ConfigError(f"option 'temperature' must be finite and above 0, but is {self.temperature}")
        if self.weights is None:
            return
        if self.by is None and (isinstance(self.weights, Mapping) or len(self.weights) != len(self.nodes)):
            raise ConfigError(
                f"'weights' must be a list of {len(self.nodes)} numbers, in the order of 'nodes'"
            )
        if self.by is not None and not isinstance(self.weights, Mapping):
            raise ConfigError(f"'weights' must map each value of {self.by!r} to a number")
        weights = self._given_weights().values()
        if not any(weights) or not all(0 <= weight < math.inf for weight in weights):
            raise ConfigError("each weight must be finite and at least 0, and one must be above 0")

    def begins_node(self) -> bool:
        return bool(self.nodes)

    def check(self, *schemas: Schema) -> Schema:
        schema = stack(schemas)
        schema.require([] if self.by is None else [self.by])
        return schema

    def physical_steps(self) -> tuple[str, ...]:
        return ("stage the rows", "count each group, and find its cut-off by hash", "drop and repeat rows")

    def compile(self, step: Step, *frames: Frame) -> Frame:
        staged = [step.stage(frame) for frame in frames]
        if self.by is None:
            numbered = {str(number): frame for number, frame in enumerate(staged, 1)}
            frame = union([part.with_columns({_GROUP: F.lit(group)}) for group, part in numbered.items()])
            extents = {group: part.extents.get(TRAIN, Extent()) for group, part in numbered.items()}
        else:
            frame = union(staged).with_columns({_GROUP: column(self.by).cast("string")})
            extents = self._count_groups(step, frame)
        sizes = {group: extent.rows for group, extent in extents.items() if extent.rows}
        targets = self._targets(sizes, step.previewing)
        if targets:
            grown = sum((extents[g].scaled(rows / sizes[g]) for g, rows in targets.items()), Extent())
            train = replace(frame.extents[TRAIN], rows=grown.rows, bytes=grown.bytes)
            frame = replace(
                self._resample(step, frame, sizes, targets), extents={**frame.extents, TRAIN: train}
            )
        return frame.with_df(frame.df.drop(_GROUP, _RULE, ITEM))

    def _given_weights(self) -> Mapping[str, float]:
        if isinstance(self.weights, Mapping):
            return self.weights
        return {str(number): weight for number, weight in enumerate(self.weights or (), 1)}

    def _count_groups(self, step: Step, frame: Frame) -> dict[str, Extent]:
        with step.working("count the groups to mix"):
            counted = frame.df.where(frame.split == TRAIN).groupBy(_GROUP).count()
            sizes = dict(map(tuple, counted.limit(MAX_GROUPS + 1).collect()))
        if len(sizes) > MAX_GROUPS:
            raise DataError(f"column {self.by!r} has over {MAX_GROUPS:,} values. Mix by a coarser column.")
        if None in sizes:
            raise DataError(
                f"column {self.by!r} is null in {sizes[None]:,} training rows. "
                "Give them a value with compute, or drop them with where."
            )
        return {
            group: frame.extents[TRAIN].scaled(n / frame.extents[TRAIN].rows) for group, n in sizes.items()
        }

    def _targets(self, sizes: Mapping[str, int], previewing: bool) -> dict[str, int]:
        """How many rows each group is due."""
        given = self._given_weights()
        if given and (unweighted := sorted(sizes.keys() - given.keys())):
            raise DataError(
                f"column {self.by!r} has values without a weight: {unweighted!r:.200}. "
                "Give each one; 0 leaves its rows out."
            )
        for group, weight in given.items():
            if weight and group not in sizes and not previewing:
                if self.by is None:
                    raise DataError(f"node {group} in 'nodes' has a weight, but no training rows")
                hint = suggest(group, sorted(sizes)[:50])
                raise DataError(f"{group!r} has a weight, but no training row has it in {self.by!r}. {hint}")
        if not sizes:
            return {}
        weights = {g: given[g] for g in sizes} if given else temperature_weights(sizes, self.temperature or 1)
        if not any(weights.values()):  # a preview has seen only groups that are left out
            return dict.fromkeys(sizes, 0)
        total = sum(sizes.values())
        rows = self.rows or total
        return apportion(weights, min(rows, total) if previewing else rows)

    def _resample(
        self, step: Step, frame: Frame, sizes: Mapping[str, int], targets: Mapping[str, int]
    ) -> Frame:
        draw = unit_hash(row_hash(f"mix/{self.seed}"))
        ranks = {group: targets[group] % size for group, size in sizes.items()}
        with step.working("choose the rows to mix"):
            cutoffs = _nth_smallest(step, frame.df.where(frame.split == TRAIN), draw, ranks, sizes)
        rules = {group: (targets[group] // size, cutoffs.get(group, -1.0)) for group, size in sizes.items()}
        frame = frame.with_df(_with_rule(step, frame.df, rules, "copies bigint", "cutoff double"))
        rule = F.col(_RULE)
        copies = F.when(
            frame.split == TRAIN, rule["copies"] + (draw <= rule["cutoff"]).cast("int")
        ).otherwise(1)
        frame = step.drop(frame, {"downsampled": copies == 0})
        # This also renumbers rows that stay single, so that a later mix draws afresh.
        return step.expand(frame, F.sequence(F.lit(1), copies))


def _nth_smallest(
    step: Step, df: DataFrame, draw: Column, ranks: Mapping[str, int], sizes: Mapping[str, int]
) -> dict[str, float]:
    """Each group's draw of that rank, from 1. Only the draws near where it must lie are sorted."""
    ranges = {group: (rank, *likely_range(rank, sizes[group])) for group, rank in ranks.items() if rank}
    if not ranges:
        return {}
    rule = F.col(_RULE)
    near = F.sort_array(F.collect_list(F.when(draw.between(rule["low"], rule["high"]), draw)))
    below = F.count(F.when(draw < rule["low"], 1))
    cutoffs = (
        _with_rule(step, df, ranges, "rank bigint", "low double", "high double")
        .where(rule.isNotNull())
        .groupBy(_GROUP)
        .agg(F.element_at(near, (F.max(rule["rank"]) - below).cast("int")))
    )
    return dict(map(tuple, cutoffs.collect()))


def _with_rule(step: Step, df: DataFrame, rules: Mapping[str, Sequence[Any]], *fields: str) -> DataFrame:
    """Adds the group's values as one struct. The table is one literal, so it needs no Python worker."""
    names = [field.split()[0] for field in fields]
    table = [{_GROUP: group, _RULE: dict(zip(names, rule, strict=True))} for group, rule in rules.items()]
    kind = f"array<struct<{_GROUP} string, {_RULE} struct<{', '.join(fields)}>>>"
    rows = step.spark.range(1, numPartitions=1).select(F.inline(F.from_json(F.lit(json.dumps(table)), kind)))
    return df.join(rows.hint("broadcast"), _GROUP, "left")
