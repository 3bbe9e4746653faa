"""How many rows each group of a mix gets."""

from __future__ import annotations

import math
from collections.abc import Mapping
from fractions import Fraction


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


def likely_range(rank: int, size: int) -> tuple[float, float]:
    """Where the `rank`-th smallest of `size` uniform numbers lies, but for a chance below 1e-20."""
    margin = 10 * math.sqrt(rank) + 100
    return (rank - margin) / size, (rank + margin) / size
