from __future__ import annotations

from dataclasses import dataclass, replace
from typing import ClassVar

from sparkseq.columns import TRAIN
from sparkseq.engine.execute.frame import Frame
from sparkseq.engine.step import Step
from sparkseq.errors import ConfigError
from sparkseq.kernels.sequences.window import WindowKernel
from sparkseq.ops.shared import sequences
from sparkseq.plan.op import BuiltinOp
from sparkseq.plan.options import option
from sparkseq.plan.schema import Schema


@dataclass(frozen=True, kw_only=True)
class Window(BuiltinOp):
    """Makes one row for each window of a long sequence. Other columns are repeated.

    No token is lost: windows go on until one reaches the end, and that one may be short.
    """

    is_kernel: ClassVar[bool] = True
    multiplies_rows: ClassVar[bool] = True
    advice: ClassVar = {
        "too_short": "Lower 'size', or set drop_short: false.",
        "tokens_cut": "Lower 'size' or 'stride', or set drop_short: false.",
    }

    size: int = option("The most tokens that a window holds.")
    stride: int | None = option("How far each window starts after the one before; by default `size`.", None)
    drop_short: bool = option(
        "Keep only full windows. The ledger counts the rows and tokens left out.", False
    )
    splits: tuple[str, ...] = option("The splits in which `drop_short` applies.", (TRAIN,))
    columns: tuple[str, ...] | None = option(
        "The integer array to cut; by default the one token column. Several, such as ids and their labels, "
        "must be equally long in each row.",
        None,
    )

    def validate(self) -> None:
        sequences.check_lengths(size=self.size, stride=self.stride)
        if self.stride is not None and self.stride > self.size:
            raise ConfigError(
                f"'stride' ({self.stride}) is larger than 'size' ({self.size}), which would skip tokens"
            )

    def check(self, schema: Schema) -> Schema:
        schema = replace(schema, dropped=schema.dropped or self.drop_short)
        columns = schema.sequence_columns(self.columns)
        if self.columns is None and len(columns) > 1:
            raise ConfigError(
                f"there are several token columns: {', '.join(columns)}. Name the one to cut in 'columns'; "
                "the others are repeated beside each window."
            )
        sequences.refuse_cutting(schema, columns)
        schema.droppable_splits(self.splits)
        for column in columns:
            schema = schema.with_sequence(schema.sequence(column))
        return schema

    def compile(self, step: Step, frame: Frame) -> Frame:
        columns = tuple(map(frame.schema.sequence, frame.schema.sequence_columns(self.columns)))
        for column in columns:
            step.limit(column.name, self.size)
        drop_short_in = self.splits if self.drop_short else ()
        return step.kernel(frame, WindowKernel(columns, self.size, self.stride or self.size, drop_short_in))
