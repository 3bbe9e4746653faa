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

from sparkseq.kernels.text.characters import Characters

Unit = Literal["chars", "words", "tokens"]


@dataclass(frozen=True)
class LengthRules:
    columns: tuple[str, ...]
    unit: Unit
    shortest: Mapping[str, int]
    longest: Mapping[str, int]
    max_ratio: float | None

    def reasons(self, lengths: Mapping[str, Any]) -> dict[str, Any]:
        """A condition for each drop reason, from lengths that are numpy arrays or Spark columns."""
        pairs = itertools.permutations(lengths.values(), 2) if self.max_ratio else ()
        faults = {
            "too_short": [lengths[name] < bound for name, bound in self.shortest.items()],
            "too_long": [lengths[name] > bound for name, bound in self.longest.items()],
            "length_ratio": [one > other * self.max_ratio for one, other in pairs],
        }
        return {reason: functools.reduce(operator.or_, found) for reason, found in faults.items() if found}

    def __call__(self, batch: pa.RecordBatch) -> dict[str, np.ndarray]:
        return self.reasons({name: self._measure(batch[name]) for name in self.columns})

    def _measure(self, values: pa.Array) -> np.ndarray:
        if self.unit == "words":
            return Characters.of(values).count_words()
        lengths = pc.utf8_length(values) if self.unit == "chars" else pc.list_value_length(values)
        return lengths.fill_null(0).to_numpy()
