from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar

from sparkseq.engine.execute.frame import Frame
from sparkseq.engine.step import Step
from sparkseq.errors import ConfigError
from sparkseq.kernels.sequences.truncate import TruncateKernel
from sparkseq.ops.shared import sequences
from sparkseq.ops.shared.sequences import COLUMNS_DOC, Lengths, Sides
from sparkseq.plan.op import BuiltinOp
from sparkseq.plan.options import option
from sparkseq.plan.schema import Schema


@dataclass(frozen=True, kw_only=True)
class Truncate(BuiltinOp):
    """Cuts sequences down to `length`, or a pair down to `total`, in every split.

    The eos and bos that tokenize added stay at the ends. The ledger counts the tokens cut.
    """

    is_kernel: ClassVar[bool] = True

    length: Lengths | None = option(
        "The most tokens to keep: one number, or one for each column to cut.", None
    )
    total: int | None = option(
        "In place of `length`: the most tokens in both columns of a pair together.", None
    )
    side: Sides = option("The end to cut, for all columns or for each.", "right")
    trim: str | None = option(
        "The column that `total` cuts, down to one token before it cuts the other. By default, the longer.",
        None,
    )
    columns: tuple[str, ...] | None = option(COLUMNS_DOC, None)

    def validate(self) -> None:
        if (self.length is None) == (self.total is None):
            raise ConfigError("give either 'length' or 'total'. For both limits, use two steps.")
        if self.trim is not None and self.total is None:
            raise ConfigError(
                "'trim' goes with 'total'. To cut one column to a length, name it in 'columns'."
            )
        sequences.check_lengths(length=self.length)
        sequences.check_lengths(2, total=self.total)

    def check(self, schema: Schema) -> Schema:
        columns = tuple(self._limits(schema))
        if self.total is not None and len(columns) != 2 and (self.columns or not schema.open):
            raise ConfigError(
                f"'total' bounds the sum of two columns, but this step has {', '.join(columns)}. "
                "Name two in 'columns', or use 'length'."
            )
        self._trimmed(columns)
        sequences.for_each("side", self.side, columns, default="right")
        sequences.refuse_cutting(schema, columns)
        for column in columns:
            schema = schema.with_sequence(schema.sequence(column))
        return schema

    def compile(self, step: Step, frame: Frame) -> Frame:
        lengths = self._limits(frame.schema)
        cuts = sequences.cuts_of(step, frame, lengths, self.side)
        return step.kernel(frame, TruncateKernel(cuts, self.total, self._trimmed(tuple(lengths))))

    def _limits(self, schema: Schema) -> dict[str, int]:
        columns = sequences.chosen_columns(schema, self.columns, self.length)
        return sequences.for_each("length", self.length or self.total, columns)

    def _trimmed(self, columns: tuple[str, ...]) -> str | None:
        if self.trim is None or len(columns) != 2:
            return None
        return sequences.column_named("trim", self.trim, columns)
