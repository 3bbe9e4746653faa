from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar

from sparkseq.engine.execute.frame import Frame
from sparkseq.engine.spark.sql import F, column
from sparkseq.engine.step import ITEM, Step
from sparkseq.errors import ConfigError
from sparkseq.ops.shared.splits import splits_option
from sparkseq.plan.op import BuiltinOp
from sparkseq.plan.options import option
from sparkseq.plan.schema import Kind, Schema


@dataclass(frozen=True, kw_only=True)
class Explode(BuiltinOp):
    """Makes one row for each item of an array, in order. The item takes the array's place.

    A row whose array is empty or null is dropped as `no_items`. Outside `splits` it stays, with a null.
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
        frame = step.drop(frame, {"no_items": items.isNull() | (F.size(items) == 0)}, self.splits)
        frame = step.expand(frame, items).with_columns({self.column: F.col(ITEM)})
        return step.stage(frame.with_df(frame.df.drop(ITEM)))
