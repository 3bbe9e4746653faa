from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import ClassVar

from sparkseq.arrays.sequence_column import NO_LOSS, NULL_AT_NO_WORD, POSITIONS, SPECIAL_MASK, SequenceColumn
from sparkseq.engine.execute.frame import Frame
from sparkseq.engine.step import Step
from sparkseq.errors import ConfigError
from sparkseq.kernels.sequences.pad import Padding, PadKernel
from sparkseq.ops.shared import sequences
from sparkseq.ops.shared.followers import warn_of_parted_masks, with_followers
from sparkseq.ops.shared.sequence_doubts import watched_for_padding
from sparkseq.ops.shared.sequences import COLUMNS_DOC, Lengths, Sides
from sparkseq.plan.op import BuiltinOp
from sparkseq.plan.options import option
from sparkseq.plan.schema import Kind, Schema


@dataclass(frozen=True, kw_only=True)
class Pad(BuiltinOp):
    """Brings each sequence up to `length`, and adds `c_length`, the number of its real tokens.

    A longer sequence stops the run, and a null stays a null. The reader pads batches by itself:
    this is for other tools that need rows of one shape. A loss mask, and any list of yours with an
    item for each token, is padded with the ids: with -100 if its name has `label` in it, else mostly with 0.
    A list that `columns` names gets `value`, whatever its name.
    """

    is_kernel: ClassVar[bool] = True

    length: Lengths = option(
        "The length to pad to, up to 16,777,216: one number, or one for each column to pad."
    )
    side: Sides = option("Where the padding goes, for all columns or for each.", "right")
    value: int | Mapping[str, int] | None = option(
        "What to pad with, for all columns or for each. By default the pad id, or 0 for plain integers.", None
    )
    columns: tuple[str, ...] | None = option(COLUMNS_DOC, None)

    def validate(self) -> None:
        sequences.check_lengths(1, sequences.MOST_WIDTH, length=self.length)

    def check(self, schema: Schema) -> Schema:
        settings = self._settings(schema)
        sequences.refuse_packed(schema, settings)
        sequences.refuse_padded(schema, settings)
        for column, (_, side, _) in settings.items():
            schema = _with_padded(schema, column, side)
        return schema

    def compile(self, step: Step, frame: Frame) -> Frame:
        settings, paddings = self._settings(frame.schema), {}
        shapes = {name: (length, side) for name, (length, side, _) in settings.items()}
        warn_of_parted_masks(step, shapes)
        frame, columns = with_followers(step, frame, list(settings), shapes=shapes)
        for column in columns:
            length, side, value = settings[column.name]
            frame = watched_for_padding(step, frame, [column.name, *column.followers])
            if value is None and not column.vocab and "label" in column.name.lower():
                step.warn(
                    "labels_padded",
                    f"column {column.name!r} is named, so it is padded with 0, which a loss takes for a "
                    f"label. Give it a 'value', as in value: {{{column.name}: {NO_LOSS}}}.",
                )
            if (
                value is not None
                and (vocab := sequences.vocab_of(frame, column))
                and not 0 <= value < len(vocab)
            ):
                step.warn(
                    "unknown_tokens",
                    f"the vocabulary of {column.name!r} has no id {value}. The model needs a row for it.",
                )
            # The reader takes a list of integers for a sequence, so it needs a true length of its own.
            integers = [name for name in column.followers if frame.schema.columns[name] is Kind.INTEGERS]
            integers = [name for name in integers if name not in NULL_AT_NO_WORD]
            column = replace(
                column, followers=tuple(name for name in column.followers if name not in integers)
            )
            paddings[column] = Padding(length, side, _pad_id(frame, column) if value is None else value)
            step.limit(column.name, length)
            for name in integers:
                filling = {POSITIONS: None, SPECIAL_MASK: 1}.get(name, NO_LOSS * ("label" in name.lower()))
                paddings[frame.schema.sequence(name)] = Padding(length, side, filling)
                step.schema = _with_padded(step.schema, name, side, follows=True)
        return step.kernel(frame, PadKernel(paddings))

    def _settings(self, schema: Schema) -> dict[str, tuple[int, str, int | None]]:
        columns = sequences.chosen_columns(schema, self.columns, self.length, self.side, self.value)
        lengths = sequences.for_each("length", self.length, columns)
        sides = sequences.for_each("side", self.side, columns, default="right")
        values = sequences.for_each("value", self.value, columns, default=None)
        return {column: (lengths[column], sides[column], values[column]) for column in columns}


def _with_padded(schema: Schema, name: str, side: str, *, follows: bool = False) -> Schema:
    column = schema.sequence(name)
    return sequences.with_new_column(schema, column.length_column, Kind.OTHER).with_sequence(
        column, padded=side, follows=follows
    )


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
