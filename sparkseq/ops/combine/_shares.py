"""How many rows or tokens each group of a mix gets."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from fractions import Fraction

from sparkseq.figures import count, percent

_MOST_MISSED = 0.01  # of the budget
_MOST_NOTES = 20


def temperature_weights(sizes: Mapping[str, int], temperature: float) -> dict[str, float]:
    if temperature == 1:
        return dict(sizes)
    largest = max(sizes.values())  # keeps the powers from overflowing
    return {group: (size / largest) ** (1 / temperature) for group, size in sizes.items()}


def apportion(weights: Mapping[str, float], rows: int) -> dict[str, int]:
    """Whole numbers in proportion to the weights, adding up to `rows`. The largest remainders round up."""
    total = sum(map(Fraction, weights.values()))
    exact = {group: Fraction(weight) * rows / total for group, weight in weights.items()}
    counts = {group: math.floor(share) for group, share in exact.items()}
    by_remainder = sorted(exact, key=lambda group: (counts[group] - exact[group], group))
    for group in by_remainder[: rows - sum(counts.values())]:
        counts[group] += 1
    return counts


def apportion_within(
    weights: Mapping[str, float], budget: int, sizes: Mapping[str, int], max_repeats: float | None
) -> dict[str, int]:
    """As `apportion`, but what a group would give beyond `max_repeats` times its size falls to the others."""
    if max_repeats is None or max_repeats == math.inf:
        return apportion(weights, budget)
    most = {group: math.floor(size * Fraction(str(max_repeats))) for group, size in sizes.items()}
    free = {group: Fraction(weight) for group, weight in weights.items() if weight}
    counts, total = dict.fromkeys(weights, 0), sum(free.values())
    for group in sorted(free, key=lambda group: most[group] / free[group]):
        if free[group] * budget <= most[group] * total:
            break
        counts[group] = most[group]
        budget, total = budget - most[group], total - free.pop(group)
    return counts | (apportion({group: weights[group] for group in free}, budget) if free else {})


def likely_range(rank: int, size: int) -> tuple[float, float]:
    """Where the `rank`-th smallest of `size` uniform numbers lies, but for a chance below 1e-20."""
    margin = 10 * math.sqrt(rank) + 100
    return (rank - margin) / size, (rank + margin) / size


@dataclass(frozen=True)
class Outcome:
    """By group: what it has, what it is due, and what it gives in whole rows."""

    unit: str
    budget: int
    names: Mapping[str, str]
    sizes: Mapping[str, int]
    due: Mapping[str, int]
    given: Mapping[str, int]

    def notes(self) -> Iterator[str]:
        """How often each group repeats, the most repeated first."""
        repeats, total = {g: self.given[g] / size for g, size in self.sizes.items()}, sum(self.given.values())
        groups = sorted(repeats, key=lambda group: (-repeats[group], group))
        for group in groups[:_MOST_NOTES]:
            yield (
                f"{self.names[group]} gives {self._amount(self.given[group])} "
                f"({percent(self.given[group], total)}), which is {repeats[group]:,.2f} times the "
                f"{self.sizes[group]:,} that it has."
            )
        if rest := groups[_MOST_NOTES:]:
            yield f"no other group gives over {repeats[rest[0]]:,.2f} times what it has."

    def misses(self, weights: Mapping[str, float] | None) -> Iterator[str]:
        """`weights` are those that the user gave. A temperature names no share that could be missed."""
        if (possible := sum(self.due.values())) < self.budget:
            yield (
                f"'max_repeats' allows only {possible:,} of the {self._amount(self.budget)} that were asked "
                "for. Raise it, or ask for fewer."
            )
        elif weights and (worst := self._shortest(asked := apportion(weights, self.budget), self.due)):
            yield (
                f"'max_repeats' holds {self.names[worst[0]]} to {percent(self.due[worst[0]], self.budget)} "
                f"of the {self.unit}, where its weight asks for {percent(asked[worst[0]], self.budget)}."
            )
        if worst := self._shortest(self.due, self.given):
            yield (
                f"{self.names[worst[0]]} gives only {self.given[worst[0]]:,} of its "
                f"{self._amount(self.due[worst[0]])}, as its rows are long beside the budget. Raise "
                "'tokens', or cut the rows first with window."
            )

    def _shortest(self, wanted: Mapping[str, int], found: Mapping[str, int]) -> list[str]:
        """The group that falls shortest, if that is by much."""
        group = max(sorted(wanted), key=lambda group: wanted[group] - found[group])
        return [group] if wanted[group] - found[group] > _MOST_MISSED * self.budget else []

    def _amount(self, number: int) -> str:
        return count(number, self.unit.removesuffix("s"))
