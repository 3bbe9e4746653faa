"""Which rows are too short, too long or too uneven."""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparkseq.arrays.conversations import is_conversation, message_texts
from sparkseq.kernels.text.characters import Characters

Unit = Literal["chars", "words", "tokens"]


@dataclass(frozen=True)
class LengthRules:
    columns: tuple[str, ...]
    unit: Unit
    shortest: Mapping[str, int]
    longest: Mapping[str, int]
    max_ratio: float | None
    prompt: str | None = None  # of a preference: it counts towards each of the other columns, its answers
    min_total: int = 0
    max_total: int | None = None

    @property
    def separator(self) -> str:
        """Between a conversation's messages: it must end a word, but is no character of theirs."""
        return " " if self.unit == "words" else ""

    def reasons(self, lengths: Mapping[str, Any]) -> dict[str, Any]:
        """A condition for each drop reason, from lengths that are numpy arrays or Spark columns."""
        sides = [length for name, length in lengths.items() if name != self.prompt]
        totals = (
            [lengths[self.prompt] + side for side in sides] if self.prompt else [sum(sides[1:], sides[0])]
        )
        pairs = itertools.permutations(sides, 2) if self.max_ratio else ()
        faults = {
            "too_short": [lengths[name] < bound for name, bound in self.shortest.items()],
            "too_long": [lengths[name] > bound for name, bound in self.longest.items()],
            "length_ratio": [one > other * self.max_ratio for one, other in pairs],
        }
        faults["too_short"] += [total < self.min_total for total in totals if self.min_total]
        faults["too_long"] += [total > self.max_total for total in totals if self.max_total is not None]
        return {reason: functools.reduce(operator.or_, found) for reason, found in faults.items() if found}

    def __call__(self, batch: pa.RecordBatch) -> dict[str, np.ndarray]:
        return self.reasons({name: self._measure(batch[name]) for name in self.columns})

    def _measure(self, values: pa.Array) -> np.ndarray:
        if is_conversation(values.type):
            values = pc.binary_join(message_texts(values), self.separator)
        if self.unit == "words":
            return Characters.of(values).count_words()
        lengths = pc.utf8_length(values) if self.unit == "chars" else pc.list_value_length(values)
        return lengths.fill_null(0).to_numpy()
