from __future__ import annotations

from dataclasses import dataclass, replace
from typing import ClassVar

from sparkseq.columns import TRAIN
from sparkseq.engine.execute.frame import Frame
from sparkseq.engine.step import Step
from sparkseq.errors import ConfigError
from sparkseq.kernels.sequences.window import WindowKernel
from sparkseq.ops.shared import sequences
from sparkseq.ops.shared.followers import with_followers
from sparkseq.ops.shared.sequence_doubts import warn_of_parted_ends, watched_for_no_loss, watched_for_padding
from sparkseq.plan.op import BuiltinOp
from sparkseq.plan.options import option
from sparkseq.plan.schema import Schema


@dataclass(frozen=True, kw_only=True)
class Window(BuiltinOp):
    """Makes one row for each window of a long sequence. Other columns are repeated.

    No token is lost: windows go on until one reaches the end, and that one may be short.
    A loss mask, and any list of yours with an item for each token, is cut with the ids.
    """

    is_kernel: ClassVar[bool] = True
    multiplies_rows: ClassVar[bool] = True
    advice: ClassVar[dict[str, str]] = {
        "too_short": "Lower 'size', or set drop_short: false.",
        "no_loss": "Raise 'size': these windows hold no token that is trained on.",
        "tokens_cut": "Lower 'size' or 'stride', or set drop_short: false.",
    }

    size: int = option("The most tokens that a window holds, up to 16,777,216.")
    stride: int | None = option("How far each window starts after the one before; by default `size`.", None)
    drop_short: bool = option(
        "Keep only full windows. The ledger counts the rows that have none, and the others' lost tokens.",
        False,
    )
    splits: tuple[str, ...] = option(
        "The splits in which `drop_short` applies, and a window with `no_loss` token is dropped.", (TRAIN,)
    )
    columns: tuple[str, ...] | None = option(
        "The integer array to cut; by default the one token column. Several, such as ids and their labels, "
        "must be equally long in each row.",
        None,
    )

    def validate(self) -> None:
        sequences.check_lengths(1, sequences.MOST_WIDTH, size=self.size, stride=self.stride)
        if self.stride is not None and self.stride > self.size:
            raise ConfigError(
                f"'stride' ({self.stride}) is larger than 'size' ({self.size}), which would skip tokens"
            )

    def check(self, schema: Schema) -> Schema:
        schema = replace(schema, dropped=schema.dropped or self.drop_short)
        columns = schema.sequence_columns(self.columns)
        sequences.refuse_preference(schema, columns, "a window of one is no preference. Use truncate.")
        if self.columns is None and len(columns) > 1:
            raise ConfigError(
                f"there are several token columns: {', '.join(columns)}. Name the one to cut in 'columns'; "
                "the others are repeated beside each window."
            )
        sequences.refuse_cutting(schema, columns)
        schema.droppable_splits(self.splits)
        for column in columns:
            schema = schema.with_sequence(schema.sequence(column))
            schema = replace(schema, dropped=schema.dropped or schema.sequence(column).loss)
        return schema

    def compile(self, step: Step, frame: Frame) -> Frame:
        frame, columns = with_followers(step, frame, frame.schema.sequence_columns(self.columns))
        for column in columns:
            step.limit(column.name, self.size)
        warn_of_parted_ends(step, frame, columns)
        drop_short_in = self.splits if self.drop_short else ()
        kernel = WindowKernel(tuple(columns), self.size, self.stride or self.size, drop_short_in, self.splits)
        frame = step.kernel(watched_for_padding(step, frame), kernel)
        return watched_for_no_loss(step, frame, columns)
