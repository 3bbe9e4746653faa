from __future__ import annotations

from dataclasses import dataclass, replace
from typing import ClassVar

from sparkseq.arrays.ragged import MOST_ITEMS
from sparkseq.arrays.sequence_column import SequenceColumn
from sparkseq.engine.execute.frame import Frame
from sparkseq.engine.step import Step
from sparkseq.kernels.sequences.enumerate import EnumerateKernel, check_window
from sparkseq.ops.shared import sequences
from sparkseq.ops.shared.sequence_doubts import warn_of_changed_origin
from sparkseq.ops.shared.sequences import COLUMNS_DOC
from sparkseq.plan.op import BuiltinOp
from sparkseq.plan.options import at_least, option
from sparkseq.plan.schema import Kind, Schema


@dataclass(frozen=True, kw_only=True)
class SequenceEnumerate(BuiltinOp):
    """Adds `c_windows` beside each column `c_ids` (or `c`): one window for each token.

    A window holds its token and the next `win_size - 1` of the same sequence, padded on the right.
    In a packed row it ends with its own example. The integers keep their type.
    """

    is_kernel: ClassVar[bool] = True

    win_size: int = option("How many tokens a window holds, up to 1,048,576.")
    pad_value: int = option("What fills a window past the end of its sequence.", 0)
    columns: tuple[str, ...] | None = option(COLUMNS_DOC, None)

    def validate(self) -> None:
        at_least(1, win_size=self.win_size)
        check_window(self.win_size, self.pad_value, "int64")

    def check(self, schema: Schema) -> Schema:
        columns = self._columns(schema)
        sequences.refuse_padded(schema, [column.name for column in columns])
        for column in columns:
            schema.require([column.segments_column] * column.packed, Kind.INTEGERS)
            schema = sequences.with_new_column(schema, column.windows_column, Kind.OTHER)
            schema = schema.with_sequence(schema.sequence(column.name))
        return schema

    def compile(self, step: Step, frame: Frame) -> Frame:
        columns = self._columns(frame.schema)
        for column in (column for column in columns if step.later.rewrite(column.name)):
            warn_of_changed_origin(step, column.windows_column, column.name)
        return step.kernel(frame, EnumerateKernel(columns, self.win_size, self.pad_value))

    def _columns(self, schema: Schema) -> tuple[SequenceColumn, ...]:
        """A packed dataset that was read as plain Parquet has its segment lengths, but no known length."""
        return tuple(
            replace(column, packed_length=MOST_ITEMS) if column.segments_column in schema.columns else column
            for column in map(schema.sequence, schema.sequence_columns(self.columns))
        )
