"""The inputs by which the ledger is broken down: each source's files, grouped by the {names} of its path."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from sparkseq.columns import ORIGIN, PARTNER
from sparkseq.dataset.format.dropped import flat_origins

MOST_GROUPS = 1000  # of one source


@dataclass
class SourceGroup:
    captures: Mapping[str, str]
    spans: list[tuple[int, int]]  # of origins, each as start and stop
    read: int
    lost: Counter[str] = field(default_factory=Counter)  # by reason: what the source itself dropped

    @property
    def key(self) -> int | None:
        """What tasks count its rows under."""
        return self.spans[0][0] if self.spans else None


def grouped(files: Sequence[SourceGroup]) -> list[SourceGroup]:
    """Joins files with equal captures. Where that leaves too many, the names with the most values go."""
    names = list(files[0].captures) if files else []
    while len({tuple(file.captures[name] for name in names) for file in files}) > MOST_GROUPS:
        names.remove(max(names, key=lambda name: len({file.captures[name] for file in files})))
    groups: dict[tuple[str, ...], SourceGroup] = {}
    for file in files:
        captures = {name: file.captures[name] for name in names}
        group = groups.setdefault(tuple(captures.values()), SourceGroup(captures, [], 0))
        group.read += file.read
        group.lost += file.lost
        for start, stop in file.spans:
            if group.spans and group.spans[-1][1] == start:
                start = group.spans.pop()[0]
            group.spans += [(start, stop)] * (start < stop)
    return list(groups.values())


class GroupCounter:
    """Counts examples by the key of their group. It travels to the executors."""

    def __init__(self, groups: Iterable[SourceGroup]) -> None:
        filled = [group for group in groups if group.spans]
        spans = [(-1, -1, -1), *sorted((*span, n) for n, group in enumerate(filled) for span in group.spans)]
        self._starts, self._stops, self._numbers = np.array(spans, np.int64).T
        self._keys = [group.spans[0][0] for group in filled]

    def count(self, batch: pa.RecordBatch) -> dict[int, int]:
        """A pair counts for the group of each side, and once if that is the same."""
        found = self._groups_of(batch[ORIGIN])
        if PARTNER in batch.schema.names:
            is_pair = batch[PARTNER].is_valid()
            ours, theirs = (self._groups_of(batch[name].filter(is_pair)) for name in (ORIGIN, PARTNER))
            # The lengths differ only if a user's op left one column out, after pack.
            found = np.concatenate([found, theirs[theirs != ours] if len(ours) == len(theirs) else theirs])
        counts = np.bincount(found[found >= 0])
        return {self._keys[number]: int(counts[number]) for number in np.flatnonzero(counts)}

    def _groups_of(self, column: pa.Array) -> np.ndarray:
        """The number of each example's group, or -1."""
        origins = flat_origins(column)
        spans = np.searchsorted(self._starts, origins, "right") - 1
        return np.where(origins < self._stops[spans], self._numbers[spans], -1)
