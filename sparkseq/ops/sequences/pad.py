from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar

from sparkseq.arrays.sequence_column import SequenceColumn
from sparkseq.engine.execute.frame import Frame
from sparkseq.engine.step import Step
from sparkseq.errors import ConfigError
from sparkseq.kernels.sequences.pad import Padding, PadKernel
from sparkseq.ops.shared import sequences
from sparkseq.ops.shared.sequences import COLUMNS_DOC, Lengths, Sides
from sparkseq.plan.op import BuiltinOp
from sparkseq.plan.options import option
from sparkseq.plan.schema import Kind, Schema


@dataclass(frozen=True, kw_only=True)
class Pad(BuiltinOp):
    """Brings each sequence up to `length`, and adds `c_length`, the number of its real tokens.

    A longer sequence stops the run, and a null stays a null. The reader pads batches by itself:
    this is for other tools that need rows of one shape.
    """

    is_kernel: ClassVar[bool] = True

    length: Lengths = option("The length to pad to: one number, or one for each column to pad.")
    side: Sides = option("Where the padding goes, for all columns or for each.", "right")
    value: int | Mapping[str, int] | None = option(
        "What to pad with, for all columns or for each. By default the pad id, or 0 for plain integers.", None
    )
    columns: tuple[str, ...] | None = option(COLUMNS_DOC, None)

    def validate(self) -> None:
        sequences.check_lengths(length=self.length)

    def check(self, schema: Schema) -> Schema:
        settings = self._settings(schema)
        sequences.refuse_packed(schema, settings)
        sequences.refuse_padded(schema, settings)
        for column, (_, side, _) in settings.items():
            schema = sequences.with_new_column(schema, schema.sequence(column).length_column, Kind.OTHER)
            schema = schema.with_sequence(schema.sequence(column), padded=side)
        return schema

    def compile(self, step: Step, frame: Frame) -> Frame:
        paddings = {}
        for name, (length, side, value) in self._settings(frame.schema).items():
            column = frame.schema.sequence(name)
            paddings[column] = Padding(length, side, _pad_id(frame, column) if value is None else value)
            step.limit(name, length)
        return step.kernel(frame, PadKernel(paddings))

    def _settings(self, schema: Schema) -> dict[str, tuple[int, str, int | None]]:
        columns = sequences.chosen_columns(schema, self.columns, self.length)
        lengths = sequences.for_each("length", self.length, columns)
        sides = sequences.for_each("side", self.side, columns, default="right")
        values = sequences.for_each("value", self.value, columns, default=None)
        return {column: (lengths[column], sides[column], values[column]) for column in columns}


def _pad_id(frame: Frame, column: SequenceColumn) -> int:
    vocab = sequences.vocab_of(frame, column)
    if vocab is None:
        return 0
    if vocab.pad_id is None:
        raise ConfigError(
            f"the vocabulary of {column.name!r} has no pad id. Give this step a 'value', or tokenize a "
            "'pad_id'."
        )
    return vocab.pad_id
