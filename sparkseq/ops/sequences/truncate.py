from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

from sparkseq.arrays.sequence_column import MASK_NAME, TEACHING_NAME, SequenceColumn, preference
from sparkseq.columns import TRAIN
from sparkseq.engine.execute.frame import Frame
from sparkseq.engine.step import Step
from sparkseq.errors import ConfigError
from sparkseq.kernels.sequences.truncate import TruncateKernel
from sparkseq.ops.shared import sequences
from sparkseq.ops.shared.followers import warn_of_parted_masks, with_followers
from sparkseq.ops.shared.sequence_doubts import watched_for_no_loss, watched_for_padding
from sparkseq.ops.shared.sequences import COLUMNS_DOC, Lengths, Sides
from sparkseq.plan.op import BuiltinOp
from sparkseq.plan.options import option
from sparkseq.plan.schema import Schema


@dataclass(frozen=True, kw_only=True)
class Truncate(BuiltinOp):
    """Cuts sequences down to `length`, or a pair down to `total`, in every split.

    The eos and bos that tokenize added stay at the ends. The ledger counts the tokens cut.
    A loss mask, and any list of yours with an item for each token, is cut with the ids.
    For preferences, one number bounds the prompt together with each answer.
    """

    is_kernel: ClassVar[bool] = True
    advice: ClassVar[dict[str, str]] = {
        "no_loss": "Raise the limit, or keep the end of each conversation with side: left.",
        "equal_answers": "Raise the limit, or cut the start of long prompts with side: left.",
    }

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
    splits: tuple[str, ...] = option(
        "The splits that lose a row if it is left with `no_loss` token, or with `equal_answers`.", (TRAIN,)
    )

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
        is_pair = len(columns) == 2 or (preference(map(schema.sequence, columns)) and len(columns) == 3)
        if (
            self._total(schema) is not None
            and not is_pair
            and ((self.columns and columns) or not schema.open)
        ):
            raise ConfigError(
                f"'total' bounds the sum of two columns, but this step has {', '.join(columns)}. "
                "Name two in 'columns', or use 'length'."
            )
        self._sides(schema)
        sequences.refuse_cutting(schema, columns)
        schema.droppable_splits(self.splits)
        for column in map(schema.sequence, columns):
            schema = schema.with_sequence(column)
            schema = replace(schema, dropped=schema.dropped or column.loss or bool(column.role))
        return schema

    def compile(self, step: Step, frame: Frame) -> Frame:
        schema = frame.schema
        lengths, sides, total = self._limits(schema), self._sides(schema), self._total(schema)
        # A total gives each column a share of its own.
        shapes = {name: name if total else (lengths[name], sides[name]) for name in lengths}
        warn_of_parted_masks(step, shapes)
        # Labels that are cut just as the ids are may follow them, and so keep the label of the eos.
        framed = {(lengths[n], sides[n]) for n in lengths if schema.sequence(n).eos or schema.sequence(n).bos}
        loose = [
            n
            for n in lengths
            if not total and not schema.sequence(n).vocab and (lengths[n], sides[n]) in framed
        ]
        leading = [name for name in lengths if name not in loose]
        frame, columns = with_followers(step, frame, leading, loose, shapes)
        columns += [schema.sequence(name) for name in loose if not any(name in c.followers for c in columns)]
        if "tokenize" in schema.history and not schema.history.isdisjoint(("compute", "map", "then")):
            _warn_of_copied_ids(step, columns)
        for each in columns:
            cut = None if total else (lengths[each.name], sides[each.name])
            frame = watched_for_padding(step, frame, [each.name, *each.followers], cut)
        cuts = sequences.cuts_of(step, frame, columns, lengths, sides)
        answers = tuple(column.name for column in preference(schema.tokens.values()) or ())[1:]
        trim = self._trimmed(tuple(lengths))
        frame = step.kernel(frame, TruncateKernel(cuts, total, trim, answers, self.splits))
        return watched_for_no_loss(step, frame, columns)

    def _total(self, schema: Schema) -> int | None:
        if isinstance(self.length, int) and preference(map(schema.sequence, self._limits(schema))):
            return self.length
        return self.total

    def _sides(self, schema: Schema) -> dict[str, str]:
        columns = tuple(self._limits(schema))
        sides = sequences.for_each("side", self.side, columns, default="right")
        trim = self._trimmed(columns)
        if not (three := preference(schema.tokens.values())):
            return sides
        prompt, *answers = (column.name for column in three)
        is_joint = self._total(schema) is not None
        if is_joint and len(columns) == 2:
            raise ConfigError(
                "the rows are preferences, whose two answers share a prompt. Leave 'columns' out."
            )
        if is_joint and not isinstance(self.side, Mapping):
            sides |= dict.fromkeys(answers, "right")
        if "left" in map(sides.get, answers) or (
            sides.get(prompt) == "right" and (trim == prompt or not is_joint)
        ):
            raise ConfigError(
                "the rows are preferences, and this would take tokens out between a prompt and its answer. "
                "Cut prompts on the left and answers on the right: side: {prompt: left}."
            )
        return sides

    def _limits(self, schema: Schema) -> dict[str, int]:
        columns = sequences.chosen_columns(schema, self.columns, self.length, self.side)
        return sequences.for_each("length", self.length or self.total, columns)

    def _trimmed(self, columns: tuple[str, ...]) -> str | None:
        if self.trim is None or len(columns) < 2:
            return None
        return sequences.column_named("trim", self.trim, columns)


def _warn_of_copied_ids(step: Step, columns: Sequence[SequenceColumn]) -> None:
    for name in (each.name for each in columns if not each.vocab):
        if not TEACHING_NAME.search(name) and not MASK_NAME.search(name):
            step.warn(
                "eos_cut",
                f"column {name!r} has no vocabulary, so a bos or an eos in it is cut like any other token. "
                "To keep them, rename the ids with select, and then compute on that column.",
            )
