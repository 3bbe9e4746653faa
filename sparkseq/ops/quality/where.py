from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Any, ClassVar

from sparkseq.columns import TRAIN
from sparkseq.engine.execute.frame import Frame
from sparkseq.engine.spark.sql import F
from sparkseq.engine.step import Step
from sparkseq.errors import ConfigError
from sparkseq.ops.shared.splits import splits_option
from sparkseq.ops.shared.user_sql import row_expression, sql_identity
from sparkseq.plan.op import BuiltinOp
from sparkseq.plan.options import option
from sparkseq.plan.schema import Schema

_NAMES_SPLIT = re.compile(r"\bsplit`?\s*(=|!=|<>|(not\s+)?in\b)", re.IGNORECASE)


@dataclass(frozen=True, kw_only=True)
class Where(BuiltinOp):
    """Keeps the rows for which a condition is true.

    Where it is false or null, the row is dropped as `condition`. Later steps never see a dropped row,
    so a condition can guard a cast that would fail on it.
    """

    drops_rows: ClassVar[bool] = True
    shares_rows_out: ClassVar[bool] = True
    advice: ClassVar[dict[str, str]] = {
        "condition": "Check the condition: a row is also dropped where it is null."
    }

    condition: str = option("A boolean Spark SQL expression over one row: `score > 0.5 AND lang != 'en'`.")
    splits: tuple[str, ...] = splits_option()

    def validate(self) -> None:
        if not self.condition.strip():
            raise ConfigError("option 'condition' is empty")

    def check(self, schema: Schema) -> Schema:
        schema.droppable_splits(self.splits)
        return schema

    def code_identity(self) -> Any:
        return sql_identity(self.condition)

    def compile(self, step: Step, frame: Frame) -> Frame:
        condition, kind = row_expression(frame, self.condition)
        if kind != "boolean":
            raise ConfigError(f"the condition must be true or false, but {self.condition!r} gives {kind}")
        if self.splits == (TRAIN,) and _NAMES_SPLIT.search(self.condition):
            step.warn(
                "held_out_kept",
                "only train loses rows, whatever the condition says. List the others in 'splits'.",
            )
        return step.drop(frame, {"condition": ~F.coalesce(condition, F.lit(False))}, self.splits)
