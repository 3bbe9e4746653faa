from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar

from sparkseq.arrays.lists import check_fits
from sparkseq.columns import segments_column, stem
from sparkseq.engine.execute.frame import Frame
from sparkseq.engine.step import Step
from sparkseq.kernels.sequences.enumerate import EnumerateKernel
from sparkseq.ops.shared import sequences
from sparkseq.ops.shared.sequences import COLUMNS_DOC
from sparkseq.plan.op import BuiltinOp
from sparkseq.plan.options import option
from sparkseq.plan.schema import Kind, Schema


@dataclass(frozen=True, kw_only=True)
class SequenceEnumerate(BuiltinOp):
    """Adds `c_windows` beside each column `c_ids` (or `c`): one window for each token.

    A window holds its token and the next `win_size - 1` of the same sequence, padded on the right.
    In a packed row it ends with its own example. The integers keep their type.
    """

    is_kernel: ClassVar[bool] = True

    win_size: int = option("How many tokens a window holds.")
    pad_value: int = option("What fills a window past the end of its sequence.", 0)
    columns: tuple[str, ...] | None = option(COLUMNS_DOC, None)

    def validate(self) -> None:
        sequences.check_lengths(win_size=self.win_size)
        check_fits("pad_value", self.pad_value, "int64")

    def check(self, schema: Schema) -> Schema:
        columns = self._columns(schema)
        sequences.refuse_padded(schema, columns)
        schema.require(filter(None, columns.values()), Kind.INTEGERS)
        for column in columns:
            schema = sequences.with_new_column(schema, f"{stem(column)}_windows", Kind.OTHER)
            schema = sequences.with_tokens(schema, column)
        return schema

    def compile(self, step: Step, frame: Frame) -> Frame:
        return step.kernel(frame, EnumerateKernel(self._columns(frame.schema), self.win_size, self.pad_value))

    def _columns(self, schema: Schema) -> dict[str, str | None]:
        """Each column, with that of its segment lengths if it is packed."""
        columns = {}
        for column in schema.sequence_columns(self.columns):
            segments = segments_column(column)
            is_packed = sequences.tokens_of(schema, column).packed_length or segments in schema.columns
            columns[column] = segments if is_packed else None
        return columns
