from __future__ import annotations

import re
from dataclasses import dataclass, replace
from typing import Any

from sparkseq.columns import SPLIT
from sparkseq.engine.execute.frame import Frame, widened
from sparkseq.engine.spark.sql import column
from sparkseq.engine.step import Step
from sparkseq.errors import ConfigError
from sparkseq.ops.shared.sequence_doubts import (
    warn_of_replaced_lengths,
    warn_of_text_beside_ids,
    watched_for_foreign_ids,
    watched_for_parted_labels,
)
from sparkseq.ops.shared.sequences import refuse_packed, refuse_padded
from sparkseq.ops.shared.splits import refuse_late_split, refuse_new_split
from sparkseq.ops.shared.user_sql import row_expression, sql_identity
from sparkseq.plan.op import BuiltinOp
from sparkseq.plan.options import option
from sparkseq.plan.schema import Kind, Schema

_LITERAL = re.compile(r"""'[^']*'|"[^"]*\"""")


@dataclass(frozen=True, kw_only=True)
class Compute(BuiltinOp):
    """Adds or replaces a column, from a Spark SQL expression.

    A new column called `split` becomes the rows' split. An existing one cannot be replaced.
    A column of token ids keeps its vocabulary, as long as it stays an array of integers.
    """

    column: str = option("The column to write.")
    expression: str = option("Spark SQL that gives one value for each row: `array_join(sentences, ' ')`.")

    def validate(self) -> None:
        if not self.expression.strip():
            raise ConfigError("option 'expression' is empty")

    def check(self, schema: Schema) -> Schema:
        refuse_new_split(schema, self.column)
        if self.column == SPLIT:
            refuse_late_split(schema)
        if self.column in schema.tokens:
            refuse_packed(schema, [self.column])
            refuse_padded(schema, [self.column])
            return replace(schema.with_column(self.column, Kind.UNKNOWN), tokens=schema.tokens)
        words = re.findall(r"\w+", _LITERAL.sub(" ", self.expression).lower())
        reads = [name for name in schema.columns if name.lower() in words]
        return schema.rewriting(self.column, reads).with_column(self.column, Kind.UNKNOWN)

    def code_identity(self) -> Any:
        return sql_identity(self.expression)

    def compile(self, step: Step, frame: Frame) -> Frame:
        warn_of_replaced_lengths(step, [self.column])
        warn_of_text_beside_ids(step, frame, [self.column])
        value, kind = row_expression(frame, self.expression)
        if widened(kind) != "array<int>":
            step.schema = step.schema.with_column(self.column, Kind.UNKNOWN)
        if kind.startswith("array<"):
            frame = watched_for_parted_labels(step, frame, self.column, value, kind)
        # The ledger's examples should show a dropped row as it was.
        before = column(self.column) if dict(frame.df.dtypes).get(self.column) == kind else None
        frame = frame.with_columns({self.column: frame.if_live(value, before)})
        return watched_for_foreign_ids(step, frame, self.column)
