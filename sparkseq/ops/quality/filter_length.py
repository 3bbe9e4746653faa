from __future__ import annotations

import functools
import operator
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from sparkseq.arrays.conversations import CONVERSATION_COLUMNS, MESSAGES, is_conversation, message_texts_sql
from sparkseq.arrays.sequence_column import preference
from sparkseq.columns import stem
from sparkseq.engine.execute.frame import Frame
from sparkseq.engine.execute.gauges import Gauge
from sparkseq.engine.spark.sql import Column, F, column
from sparkseq.engine.step import Step
from sparkseq.errors import ConfigError
from sparkseq.findings import Finding
from sparkseq.kernels.filter import FilterKernel
from sparkseq.kernels.text.characters import SPACES
from sparkseq.kernels.text.filter_length import LengthRules, Unit
from sparkseq.ops.shared.sequence_doubts import watched_for_padding
from sparkseq.ops.shared.sequences import (
    check_lengths,
    for_each,
    may_be_preferences,
    refuse_packed,
    refuse_padded,
)
from sparkseq.ops.shared.splits import splits_option
from sparkseq.plan.op import BuiltinOp
from sparkseq.plan.options import at_least, option
from sparkseq.plan.schema import SIDES, Kind, Schema

# Longer than any word of text that was segmented: Chinese and Japanese, then Thai, Lao, Burmese and Khmer.
_UNSPACED_RUN = (
    r"[\x{3001}-\x{309f}\x{3400}-\x{9fff}\x{ff01}-\x{ff1f}][\x{3001}-\x{30ff}\x{3400}-\x{9fff}\x{ff01}-\x{ff1f}]{7}"
    r"|[\x{0e00}-\x{0eff}\x{1000}-\x{109f}\x{1780}-\x{17ff}]{24}"
)


@dataclass(frozen=True, kw_only=True)
class FilterLength(BuiltinOp):
    """Drops a row if any side is `too_short` or `too_long`, or if their `length_ratio` is too large.

    A null has length 0. `words` counts runs between white space, so a sentence of Chinese, Japanese or
    Thai is one word or a few. The run warns when it meets such text: use `tokens` for it.

    A conversation is as long as its messages' contents. For preferences, one number bounds the prompt
    together with each answer, and `max_ratio` compares the two answers.
    """

    # It joins the kernels before it, and is a column expression otherwise: neither costs a stage.
    is_kernel: ClassVar[bool] = True
    drops_rows: ClassVar[bool] = True
    advice: ClassVar[dict[str, str]] = {
        "length_ratio": "Check that the sides are aligned, and that 'unit' and 'max_ratio' suit both.",
        "too_long": "Check 'max' and 'unit', or keep such rows with truncate or window.",
        "too_short": "Check 'min' and 'unit', and that no column is empty.",
    }

    unit: Unit = option(
        "`chars` are code points. `tokens` comes after tokenize, and counts bos and eos.", "chars"
    )
    min: int | Mapping[str, int] = option("The least length to keep: one number, or one for each column.", 1)
    max: int | Mapping[str, int] | None = option(
        "The greatest length to keep: one number, or `{encoder: 512, decoder: 64}`.", None
    )
    max_total: int | None = option(
        "The greatest length to keep of all sides together, as for `causal`.", None
    )
    max_ratio: float | None = option("How many times as long as the shorter side the longer may be.", None)
    columns: tuple[str, ...] | None = option(
        "Default: the text columns or the conversation, or for `tokens` their ids.", None
    )
    splits: tuple[str, ...] = splits_option()

    def validate(self) -> None:
        at_least(1, max_ratio=self.max_ratio)
        check_lengths(0, min=self.min, max=self.max, max_total=self.max_total)

    def check(self, schema: Schema) -> Schema:
        schema.droppable_splits(self.splits)
        self._rules(schema)
        return schema

    def physical_steps(self) -> tuple[str, ...]:
        return ("Arrow kernel if one comes before it, else column expressions",)

    def compile(self, step: Step, frame: Frame) -> Frame:
        rules = self._rules(frame.schema)
        if self.unit == "tokens":
            for name, length in rules.longest.items():
                step.limit(name, length)
            frame = watched_for_padding(step, frame)
        else:
            for field in map(frame.arrow.field, rules.columns):
                if not is_conversation(field.type):
                    frame.schema.require([field.name], Kind.TEXT)
        if self.unit == "words" and (
            self.min != 1 or self.max is not None or self.max_total or self.max_ratio
        ):
            frame = _watch_for_unspaced(step, frame, rules.columns)
        if frame.kernels:
            return step.kernel(frame, FilterKernel(rules, self.splits))
        lengths = {name: self._measure(_value(frame, name, rules.separator)) for name in rules.columns}
        return step.drop(frame, rules.reasons(lengths), self.splits)

    def _measure(self, value: Column) -> Column:
        if self.unit == "words":
            length = F.regexp_count(value, F.lit(f"[^{SPACES}]+"))
        else:
            length = F.length(value) if self.unit == "chars" else F.size(value)
        return F.greatest(length, F.lit(0))  # a null's length is null or -1, by the ANSI setting

    def _rules(self, schema: Schema) -> LengthRules:
        columns = self._columns(schema)
        if self.max_ratio and len(columns) == 1:
            raise ConfigError(f"'max_ratio' compares two columns, but there is only {columns[0]!r}")
        shortest = for_each("min", self.min, columns, default=1)
        bounds = for_each("max", self.max, columns, default=None)
        longest = {name: bound for name, bound in bounds.items() if bound is not None}
        for name, bound in longest.items():
            if bound < shortest[name]:
                raise ConfigError(f"'min' is {shortest[name]} but 'max' is {bound}, so no row could pass")
        prompt = self._prompt(schema, columns)
        min_total, max_total = 0, self.max_total
        if prompt and isinstance(self.min, int):
            min_total, shortest = self.min, dict.fromkeys(columns, min(self.min, 1))
        if prompt and isinstance(self.max, int):
            max_total = self.max if max_total is None else min(self.max, max_total)
        least = max(min_total, sum(shortest.values()) * (not prompt))
        if max_total is not None and max_total < least:
            raise ConfigError(f"'min' comes to {least} but 'max_total' is {max_total}, so no row could pass")
        return LengthRules(
            columns, self.unit, shortest, longest, self.max_ratio, prompt, min_total, max_total
        )

    def _prompt(self, schema: Schema, columns: Sequence[str]) -> str | None:
        """If these are the three columns of a preference."""
        if self.unit != "tokens":
            is_text = schema.columns.get(MESSAGES) is Kind.TEXT
            return MESSAGES if {*columns} == {*CONVERSATION_COLUMNS} and not is_text else None
        three = preference(map(schema.sequence, columns))
        return three[0].name if three and len(columns) == 3 else None

    def _columns(self, schema: Schema) -> tuple[str, ...]:
        if self.unit != "tokens":
            has_text = any(stem(name) in schema.columns for name in schema.tokens)
            if self.columns is None and schema.tokens and not has_text:
                raise ConfigError("the text is now tokens. Set unit: tokens, or move this before tokenize.")
            if self.columns and any(schema.columns.get(name) is Kind.OTHER for name in self.columns):
                return schema.require(self.columns)  # conversations, as their type has yet to show
            if (
                self.columns is None
                and MESSAGES in schema.columns
                and not schema.columns.keys() & {"text", *SIDES}
            ):
                is_preference = schema.columns.keys() >= {*CONVERSATION_COLUMNS}
                return () if schema.open else CONVERSATION_COLUMNS if is_preference else (MESSAGES,)
            return schema.text_columns(self.columns)
        chosen = self.columns and tuple(
            f"{n}_ids" if f"{n}_ids" in schema.tokens else n for n in self.columns
        )
        columns = schema.sequence_columns(chosen)
        refuse_packed(schema, columns)
        refuse_padded(schema, columns)
        return () if may_be_preferences(schema) else columns


def _value(frame: Frame, name: str, separator: str) -> Column:
    """The column, or the text of a conversation."""
    if not is_conversation(frame.arrow.field(name).type):
        return column(name)
    return F.array_join(F.expr(message_texts_sql("`" + name.replace("`", "``") + "`")), separator)


def _watch_for_unspaced(step: Step, frame: Frame, columns: Sequence[str]) -> Frame:
    # A column that a pending kernel makes is not in the DataFrame yet.
    before, after = frame.kernel_input, frame.arrow
    present = [name for name in columns if name in before.names and before.field(name) == after.field(name)]
    if not present:
        return frame
    found = functools.reduce(
        operator.or_, (F.substring(_value(frame, n, " "), 1, 48).rlike(_UNSPACED_RUN) for n in present)
    )
    return step.gauge(frame, frame.if_live(found.cast("bigint")), _UnspacedGauge())


class _UnspacedGauge(Gauge):
    def review(self, sums: np.ndarray) -> Iterator[Finding]:
        unspaced, rows = sums.tolist()
        if unspaced > rows / 100:
            yield Finding(
                "unspaced_script",
                f"{unspaced:,} of {rows:,} rows are in a script that has no spaces between words, such as "
                "Chinese, Japanese or Thai, so their word counts mean little. Use unit: tokens or chars.",
            )
