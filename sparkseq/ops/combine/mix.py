from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import ClassVar, Literal

from sparkseq.arrays.sequence_column import tokenized
from sparkseq.columns import SPLIT, TRAIN
from sparkseq.engine.execute.frame import Extent, Frame, union
from sparkseq.engine.spark.sql import Column, F, column, row_hash, unit_hash
from sparkseq.engine.step import ITEM, Step
from sparkseq.errors import ConfigError, DataError, suggest
from sparkseq.ops.combine._draws import GROUP, RULE, Filling, fillings, nth_smallest, with_rule
from sparkseq.ops.combine._shares import Outcome, apportion_within, temperature_weights
from sparkseq.plan.node import Ref
from sparkseq.plan.op import BuiltinOp
from sparkseq.plan.options import at_least, option
from sparkseq.plan.schema import Schema, stack

MAX_GROUPS = 10_000
_USUAL_IDS = {"encoder_ids", "decoder_ids", "text_ids"}


@dataclass(frozen=True, kw_only=True)
class Mix(BuiltinOp):
    """Samples `train` down and up, so that each node, or each value of a column, gets its share.

    A group that is due 2.3 times its size gives every row twice, and a fixed 30% of them once more.
    Copies count as added, and rows left out as `downsampled`. Held-out rows pass through untouched.
    Shares are of rows, or [of tokens](scores.md#token-budgets).
    """

    starts_node: ClassVar[bool] = True  # unless it has only `by`
    stacks_rows: ClassVar[bool] = True
    drops_rows: ClassVar[bool] = True
    multiplies_rows: ClassVar[bool] = True
    drops_on_purpose: ClassVar[bool] = True

    nodes: tuple[Ref, ...] = option("The nodes to mix. With this, `mix` is a node's first step.", ())
    by: str | None = option("Mixes this column's values, at most 10,000, and not the nodes.", None)
    weights: tuple[float, ...] | Mapping[str, float] | None = option(
        "Relative shares of the result: a list with one for each node, or a mapping from each "
        "value of `by`. A weight of 0 leaves a group out.",
        None,
    )
    temperature: float | None = option(
        "Makes each share proportional to size^(1/temperature): 1 changes nothing, and more evens out.", None
    )
    rows: int | None = option("Exactly how many training rows come out. Default: as many as went in.", None)
    seed: int = option("Chooses which rows are left out or repeated.", 0)
    unit: Literal["rows", "tokens"] = option(
        "What sizes and shares count. `tokens` are those of all token columns, without padding.", "rows"
    )
    tokens: int | None = option(
        "With `unit: tokens`, the most training tokens to come out. Default: as many as went in.", None
    )
    max_repeats: float | None = option(
        "No group gives more than this many times its size. The others make up for it.", None
    )

    def validate(self) -> None:
        if self.by is None and len(self.nodes) < (1 if self._budget else 2):
            raise ConfigError("there is nothing to mix. Give two or more 'nodes', or a column in 'by'.")
        if any(ref.column is not None for ref in self.nodes):
            raise ConfigError("'nodes' takes whole nodes. To keep one column of a node, use select.")
        if self.by == SPLIT:
            raise ConfigError("mix samples only train, so 'by' cannot be the split")
        at_least(1, rows=self.rows, tokens=self.tokens, max_repeats=self.max_repeats)
        if self.tokens is not None and self.unit != "tokens":
            raise ConfigError("option 'tokens' needs unit: tokens, which makes the shares ones of tokens too")
        if self.rows is not None and self.unit != "rows":
            raise ConfigError("option 'rows' does not go with unit: tokens. Give the budget in 'tokens'.")
        if self.weights is not None and self.temperature is not None:
            raise ConfigError("give either 'weights' or 'temperature', not both")
        if self.weights is None and self.temperature is None and self._budget is None:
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
        if (
            self.unit == "tokens"
            and not schema.open
            and not (schema.tokens or _USUAL_IDS & schema.columns.keys())
        ):
            raise ConfigError(
                "there are no tokens to count. Move this after tokenize, or tokenize each node."
            )
        return schema

    def physical_steps(self) -> tuple[str, ...]:
        return ("stage the rows", "count each group, and find its cut-off by hash", "drop and repeat rows")

    def compile(self, step: Step, *frames: Frame) -> Frame:
        staged = [step.stage(frame) for frame in frames]
        if self.by is None:
            numbered = {str(number): frame for number, frame in enumerate(staged, 1)}
            frame = union([part.with_columns({GROUP: F.lit(group)}) for group, part in numbered.items()])
            extents = {group: part.extents.get(TRAIN, Extent()) for group, part in numbered.items()}
            sizes = {group: extent.rows for group, extent in extents.items()}
            if self.unit == "tokens":
                sizes = self._count_groups(step, frame)
        else:
            frame = union(staged).with_columns({GROUP: column(self.by).cast("string")})
            sizes, train = self._count_groups(step, frame), frame.extents.get(TRAIN, Extent())
            total = max(sum(sizes.values()), 1)
            extents = {group: train.scaled(size / total) for group, size in sizes.items()}
        sizes = {group: size for group, size in sizes.items() if size}
        targets = self._targets(sizes, step.previewing)
        if targets:
            grown = sum((extents[g].scaled(due / sizes[g]) for g, due in targets.items()), Extent())
            train = replace(frame.extents[TRAIN], rows=grown.rows, bytes=grown.bytes)
            frame, reached = self._resample(step, frame, sizes, targets)
            frame = replace(frame, extents={**frame.extents, TRAIN: train})
            if (self.unit == "tokens" or self.max_repeats) and not step.previewing:
                self._tell(step, sizes, targets, reached)
        return frame.with_df(frame.df.drop(GROUP, RULE, ITEM))

    @property
    def _budget(self) -> int | None:
        return self.rows or self.tokens

    def _given_weights(self) -> Mapping[str, float]:
        if isinstance(self.weights, Mapping):
            return self.weights
        return {str(number): weight for number, weight in enumerate(self.weights or (), 1)}

    def _count_groups(self, step: Step, frame: Frame) -> dict[str, int]:
        size = F.sum(_tokens(step.schema)) if self.unit == "tokens" else F.count("*")
        with step.working("count the groups to mix"):
            counted = frame.df.where(frame.split == TRAIN).groupBy(GROUP).agg(F.count("*"), size)
            found = counted.limit(MAX_GROUPS + 1).collect()
        sizes = {group: rows for group, rows, _ in found}
        if len(sizes) > MAX_GROUPS:
            raise DataError(f"column {self.by!r} has over {MAX_GROUPS:,} values. Mix by a coarser column.")
        if None in sizes:
            raise DataError(
                f"column {self.by!r} is null in {sizes[None]:,} training rows. "
                "Give them a value with compute, or drop them with where."
            )
        return {group: size for group, _, size in found}

    def _targets(self, sizes: Mapping[str, int], previewing: bool) -> dict[str, int]:
        """How many rows or tokens each group is due."""
        given = self._given_weights()
        if given and (unweighted := sorted(sizes.keys() - given.keys())):
            raise DataError(
                f"column {self.by!r} has values without a weight: {unweighted!r:.200}. "
                "Give each one; 0 leaves its rows out."
            )
        for group, weight in given.items():
            if weight and group not in sizes and not previewing:
                if self.by is None:
                    raise DataError(f"node {group} in 'nodes' has a weight, but no training {self.unit}")
                hint = suggest(group, sorted(sizes)[:50])
                rows = "row" if self.unit == "rows" else "row with tokens"
                raise DataError(
                    f"{group!r} has a weight, but no training {rows} has it in {self.by!r}. {hint}"
                )
        if not sizes:
            return {}
        weights = self._weights(sizes)
        if not any(weights.values()):  # a preview has seen only groups that are left out
            return dict.fromkeys(sizes, 0)
        total = sum(sizes.values())
        budget = self._budget or total
        return apportion_within(
            weights, min(budget, total) if previewing else budget, sizes, self.max_repeats
        )

    def _weights(self, sizes: Mapping[str, int]) -> Mapping[str, float]:
        given = self._given_weights()
        return {g: given[g] for g in sizes} if given else temperature_weights(sizes, self.temperature or 1)

    def _resample(
        self, step: Step, frame: Frame, sizes: Mapping[str, int], targets: Mapping[str, int]
    ) -> tuple[Frame, Mapping[str, int]]:
        """Also returns how much each group really gives."""
        draw, rule = unit_hash(row_hash(f"mix/{self.seed}")), F.col(RULE)
        rests = {group: targets[group] % size for group, size in sizes.items()}
        train, reached = frame.df.where(frame.split == TRAIN), targets
        chosen: dict[str, tuple[float, tuple[float, ...]]]
        with step.working("choose the rows to mix"):
            if self.unit == "rows":
                cutoffs = nth_smallest(step, train, draw, rests, sizes)
                chosen = {group: (cutoffs.get(group, -1.0), ()) for group in sizes}
                once_more = draw <= rule["cutoff"]
            else:
                filled = dict.fromkeys(sizes, Filling()) | fillings(
                    step, train, draw, _tokens(step.schema), rests
                )
                chosen = {group: (each.stop, each.spares) for group, each in filled.items()}
                reached = {group: targets[group] - each.room for group, each in filled.items()}
                once_more = (draw < rule["cutoff"]) | F.array_contains(rule["spares"], draw)
        rules = {group: (targets[group] // size, *chosen[group]) for group, size in sizes.items()}
        fields = ("copies bigint", "cutoff double", "spares array<double>")
        frame = frame.with_df(with_rule(step, frame.df, rules, *fields))
        # A group without any token has no rule.
        due = F.coalesce(rule["copies"] + once_more.cast("int"), F.lit(0))
        copies = F.when(frame.split == TRAIN, due).otherwise(1)
        frame = step.drop(frame, {"downsampled": copies == 0})
        # This also renumbers rows that stay single, so that a later mix draws afresh.
        return step.expand(frame, F.sequence(F.lit(1), copies)), reached

    def _tell(
        self, step: Step, sizes: Mapping[str, int], targets: Mapping[str, int], reached: Mapping[str, int]
    ) -> None:
        nodes = {str(number): name for number, name in enumerate(step.input_names, 1)}
        names = {group: nodes[group] if self.by is None else f"{self.by} {group!r}" for group in sizes}
        outcome = Outcome(self.unit, self._budget or sum(sizes.values()), names, sizes, targets, reached)
        for note in outcome.notes():
            step.note(note)
        for message in outcome.misses(self._weights(sizes) if self.weights else None):
            step.warn("share_missed", message)


def _tokens(schema: Schema) -> Column:
    columns = tokenized(list(map(schema.sequence, schema.sequence_columns())))
    lengths = (column(each.length_column) if each.padded else F.size(column(each.name)) for each in columns)
    # The size of a null is null or -1, by Spark's settings.
    return sum((F.greatest(length, F.lit(0)) for length in lengths), F.lit(0).cast("bigint"))
