from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar, Literal

from sparkseq.engine.execute.frame import Frame
from sparkseq.engine.step import Step
from sparkseq.errors import ConfigError, suggest
from sparkseq.kernels.filter import FilterKernel
from sparkseq.kernels.text.filter_pairs import PairRules, is_script
from sparkseq.ops.shared.splits import splits_option
from sparkseq.plan.op import BuiltinOp
from sparkseq.plan.options import at_least, option
from sparkseq.plan.schema import SIDES, Kind, Schema


@dataclass(frozen=True, kw_only=True)
class FilterPairs(BuiltinOp):
    """Drops pairs that look like noise in a translation corpus.

    Each rule is a drop reason under its own name, and a pair counts under the first that it breaks.
    The defaults keep good Chinese, Japanese and Thai. They do not suit code, or sides that may be equal.
    """

    is_kernel: ClassVar[bool] = True
    drops_rows: ClassVar[bool] = True
    advice: ClassVar[dict[str, str]] = {
        "identical": "Check that the two sides are not the same text. If they may be, set identical: false.",
        "script": "Check that 'script' names each side's scripts, and that the sides are not swapped.",
    }

    identical: bool = option("The sides are equal but for case, punctuation and spacing.", True)
    markup: bool = option("A side holds an HTML or XML tag. `<unk>` and `<2de>` do not count.", True)
    long_word: int | Literal[False] | None = option(
        "A side has a word of more characters than this; `false` turns it off. Scripts that are written "
        "without spaces are exempt.",
        50,
    )
    repeats: int | Literal[False] | None = option(
        "A side has the same 3 to 50 characters this many times in a row, spaces and punctuation aside; "
        "`false` turns it off.",
        5,
    )
    script: tuple[str, ...] | Mapping[str, tuple[str, ...]] | None = option(
        "Under half of a side's letters are in these Unicode scripts. For both sides, or for each: "
        "`{encoder: Latin, decoder: [Han, Hiragana, Katakana]}`.",
        None,
    )
    numbers: bool = option(
        "Both sides hold numbers in digits, but share none. Converted units and dates break this too.", False
    )
    columns: tuple[str, ...] = option("The two sides.", SIDES)
    splits: tuple[str, ...] = splits_option()

    def validate(self) -> None:
        at_least(1, long_word=None if self.long_word is False else self.long_word)
        at_least(2, repeats=None if self.repeats is False else self.repeats)
        if len(self.columns) != 2:
            raise ConfigError(f"option 'columns' must name two columns, but names {len(self.columns)}")
        for side, scripts in self._scripts().items():
            if side not in self.columns:
                raise ConfigError(
                    f"'script' names {side!r}, which is not a side. {suggest(side, self.columns)}"
                )
            if not scripts or not all(map(is_script, scripts)):
                raise ConfigError(
                    f"'script' takes Unicode's names of scripts, but holds {list(scripts)}. Examples: Latin, "
                    "Cyrillic, Arabic, Devanagari, Hangul, Han, or [Han, Hiragana, Katakana] for Japanese."
                )

    def check(self, schema: Schema) -> Schema:
        schema.require(self.columns, Kind.TEXT)
        schema.droppable_splits(self.splits)
        return schema

    def compile(self, step: Step, frame: Frame) -> Frame:
        return step.kernel(frame, FilterKernel(self._rules(), self.splits))

    def _rules(self) -> PairRules:
        return PairRules(
            columns=self.columns,
            identical=self.identical,
            markup=self.markup,
            long_word=self.long_word,
            repeats=self.repeats,
            scripts=self._scripts(),
            numbers=self.numbers,
        )

    def _scripts(self) -> Mapping[str, tuple[str, ...]]:
        return (
            dict.fromkeys(self.columns, self.script) if isinstance(self.script, tuple) else self.script or {}
        )
