from __future__ import annotations

from dataclasses import dataclass
from decimal import Decimal
from typing import ClassVar

import pyarrow as pa

from sparkseq.columns import BRANCH, HIDDEN_PREFIX, ORIGIN, POSITION
from sparkseq.engine.execute.frame import Frame
from sparkseq.engine.spark.sql import Column, DataFrame, F, column, identity_hash
from sparkseq.engine.spark.texts import exact_value
from sparkseq.engine.step import Step
from sparkseq.errors import ConfigError
from sparkseq.ops.shared.splits import splits_option
from sparkseq.plan.op import BuiltinOp
from sparkseq.plan.options import at_least, option
from sparkseq.plan.schema import Kind, Schema

_GROUP, _SCORE, _PLACE = (HIDDEN_PREFIX + name for name in ("top_group", "last_score", "last_place"))
_ORDERED = (
    pa.types.is_integer,
    pa.types.is_floating,
    pa.types.is_decimal,
    pa.types.is_boolean,
    pa.types.is_temporal,
)


@dataclass(frozen=True, kw_only=True)
class KeepTop(BuiltinOp):
    """Keeps the rows that are highest in a column, and drops the others as `low_score`.

    Ties go by source order. A null or NaN ranks below every number. Each of `splits` is ranked by itself.
    """

    drops_rows: ClassVar[bool] = True
    drops_on_purpose: ClassVar[bool] = True

    by: str = option("A column of numbers, dates or times.")
    fraction: float | None = option("The share of the rows to keep, rounded up to a whole row.", None)
    rows: int | None = option("How many rows to keep at most.", None)
    per: str | None = option("Keeps that share or number within each value of this column.", None)
    splits: tuple[str, ...] = splits_option()

    def validate(self) -> None:
        if (self.fraction is None) == (self.rows is None):
            raise ConfigError("give either 'fraction' or 'rows'")
        if self.fraction is not None and not 0 < self.fraction <= 1:
            raise ConfigError(f"option 'fraction' must be above 0 and at most 1, but is {self.fraction}")
        at_least(1, rows=self.rows)

    def check(self, schema: Schema) -> Schema:
        schema.require([self.by, *([] if self.per is None else [self.per])])
        if schema.columns.get(self.by) in (Kind.TEXT, Kind.INTEGERS):
            raise self._no_score(schema.columns[self.by].value)
        schema.droppable_splits(self.splits)
        return schema

    def physical_steps(self) -> tuple[str, ...]:
        return ("stage the rows", "sort their scores to find the last row that stays", "mark those below it")

    def compile(self, step: Step, frame: Frame) -> Frame:
        kind = frame.arrow.field(self.by).type
        if not any(is_kind(kind) for is_kind in _ORDERED):
            raise self._no_score(f"of type {dict(frame.df.dtypes)[self.by]}")
        frame = step.stage(frame)
        # Spark would rank NaN above every number.
        score = (
            F.when(~F.isnan(column(self.by)), column(self.by))
            if pa.types.is_floating(kind)
            else column(self.by)
        )
        per = [] if self.per is None else [exact_value(frame.arrow, self.per)]
        high, low = identity_hash("keep_top", [frame.split, *per])
        group, place = F.struct(high.alias("high"), low.alias("low")), F.struct(POSITION, BRANCH)
        droppable = frame.split.isin(*self.splits)

        # Only scores are sorted, and by ranges, so that no task has to hold a whole group.
        scores = frame.df.where(droppable).select(
            group.alias(_GROUP), score.alias(_SCORE), place.alias(_PLACE)
        )
        order = [F.col(_GROUP), F.desc_nulls_last(_SCORE), F.col(_PLACE)]
        ranked = step.renumber(frame.with_df(scores), order, "the scores").df
        last, groups = step.save(self._last_kept(ranked), "the lowest scores that stay")

        joined = frame.df.join(step.broadcast_if_small(last, groups), group == F.col(_GROUP), "left")
        is_below = F.coalesce(score < F.col(_SCORE), score.isNull() & F.col(_SCORE).isNotNull())
        is_late = score.eqNullSafe(F.col(_SCORE)) & (place > F.col(_PLACE))
        marked = step.drop(frame.with_df(joined), {"low_score": is_below | is_late}, self.splits)
        finding = f"{self.by!r} is null or NaN, which ranks below every score."
        marked = step.warn_of(marked, droppable & score.isNull(), F.col(ORIGIN), "missing_score", finding)
        return marked.with_df(marked.df.drop(_GROUP, _SCORE, _PLACE))

    def _last_kept(self, ranked: DataFrame) -> DataFrame:
        """One row for each group that has too many."""
        groups = ranked.groupBy(_GROUP).agg(F.min(POSITION).alias("first"), F.count("*").alias("size"))
        kept = self._kept(F.col("size"))
        lasts = groups.where(kept < F.col("size")).select((F.col("first") + kept - 1).alias(POSITION))
        return ranked.join(lasts, POSITION, "left_semi").select(_GROUP, _SCORE, _PLACE)

    def _kept(self, size: Column) -> Column:
        if self.fraction is None:
            return F.lit(self.rows)
        # In floating point, 0.07 of 100 rows would round up to 8.
        share = F.lit(f"{Decimal(repr(self.fraction)):.15f}").cast("decimal(16, 15)")
        return F.greatest(F.ceil(size.cast("decimal(19, 0)") * share).cast("bigint"), F.lit(1))

    def _no_score(self, found: str) -> ConfigError:
        return ConfigError(
            f"column {self.by!r} must hold numbers, dates or times, but is {found}. Make a number of it with "
            f"compute, as in cast({self.by} as double)."
        )
