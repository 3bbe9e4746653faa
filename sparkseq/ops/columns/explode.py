from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from sparkseq.columns import is_hidden
from sparkseq.engine.execute.frame import Frame
from sparkseq.engine.execute.gauges import Gauge
from sparkseq.engine.spark.sql import F, column
from sparkseq.engine.step import ITEM, Step
from sparkseq.errors import ConfigError
from sparkseq.findings import Finding
from sparkseq.ops.shared.splits import splits_option
from sparkseq.plan.op import BuiltinOp
from sparkseq.plan.options import option
from sparkseq.plan.schema import Kind, Schema

_NEARLY_ALL = 0.9  # of the rows with several items


@dataclass(frozen=True, kw_only=True)
class Explode(BuiltinOp):
    """Makes one row for each item of an array, in order. The item takes the array's place.

    A row whose array is empty or null is dropped as `no_items`. Outside `splits` it stays, with a null.
    Other arrays are repeated whole, with a warning if they are as long. To keep the items of two together,
    explode their `arrays_zip`.
    """

    # Not `drops_rows`: an empty array holds no item that could leave the other side of a merge alone.
    multiplies_rows: ClassVar[bool] = True
    advice: ClassVar[dict[str, str]] = {
        "no_items": "Check that 'column' names the array that holds the items."
    }

    column: str = option("The array column.")
    splits: tuple[str, ...] = splits_option()

    def check(self, schema: Schema) -> Schema:
        schema.require([self.column])
        schema.droppable_splits(self.splits)
        if schema.columns.get(self.column) is Kind.TEXT:
            raise ConfigError(
                f"column {self.column!r} must be an array, but is text. "
                "To cut text up, first compute an array with the SQL function split."
            )
        return schema.with_column(self.column, Kind.UNKNOWN)

    def physical_steps(self) -> tuple[str, ...]:
        return ("one row for each item", "stage the rows, to learn how many there are")

    def compile(self, step: Step, frame: Frame) -> Frame:
        kind = dict(frame.df.dtypes)[self.column]
        if not kind.startswith("array<"):
            raise ConfigError(f"column {self.column!r} must be an array, but is {kind}")
        items = column(self.column)
        if not kind.startswith("array<struct<"):  # as arrays_zip gives
            frame = self._watched_for_parallel_lists(step, frame)
        frame = step.drop(frame, {"no_items": items.isNull() | (F.size(items) == 0)}, self.splits)
        frame = step.expand(frame, items).with_columns({self.column: F.col(ITEM)})
        return step.stage(frame.with_df(frame.df.drop(ITEM)))

    def _watched_for_parallel_lists(self, step: Step, frame: Frame) -> Frame:
        size = F.size(column(self.column))
        for name, kind in frame.df.dtypes:
            is_other_list = kind.startswith("array<") and name != self.column and not is_hidden(name)
            if is_other_list and (step.later.use(name) or not step.later.include("select")):
                is_as_long = F.when(size > 1, F.size(column(name)) == size).cast("bigint")
                frame = step.gauge(frame, frame.if_live(is_as_long), _ParallelList(name, self.column))
        return frame


@dataclass(frozen=True)
class _ParallelList(Gauge):
    name: str
    exploded: str

    def review(self, sums: np.ndarray) -> Iterable[Finding]:
        as_long, rows = sums.tolist()
        if as_long > rows * _NEARLY_ALL:
            yield Finding(
                "column_not_cut",
                f"{self.name!r} is as long as {self.exploded!r}, but each new row gets all of it. If their "
                "items go together, compute arrays_zip of the two, and explode that.",
            )
