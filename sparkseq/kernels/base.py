"""What a kernel is, and how it reports what it did to rows."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Protocol

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparkseq.arrays.rows import describe_row
from sparkseq.columns import BRANCH, POSITION, SPLIT, TRAIN
from sparkseq.findings import Finding

EXAMPLES_KEPT = 3


class Kernel(ABC):
    """A picklable function from batches to batches. Hidden and unknown columns ride along."""

    # True if the result depends on which rows are neighbours. `run` then gets one shard of one
    # split, in its final order, in batches whose edges depend on the data alone.
    needs_order: ClassVar[bool] = False
    # True if related rows come out side by side, so that a shuffled split must be permuted again.
    regroups: ClassVar[bool] = False
    # True if rows may come out much larger, so that they are better shuffled first.
    inflates: ClassVar[bool] = False
    # True if its batches have a gauge's mark besides the columns of `schema`. The engine takes it off.
    leaves_mark: ClassVar[bool] = False

    @property
    def goes_before_shuffle(self) -> bool:
        return not (self.needs_order or self.regroups or self.inflates)

    def schema(self, incoming: pa.Schema) -> pa.Schema:
        """The schema of the batches that `run` yields. Raises ConfigError for a type it cannot take."""
        return incoming

    @abstractmethod
    def run(self, batches: Iterator[pa.RecordBatch], tally: Tally) -> Iterator[pa.RecordBatch]:
        """Transforms the rows, and tells `tally` of each one dropped, added or merged."""


class Concealer(Protocol):
    """Takes private data out of what a run keeps of its rows. Its `repr` says all that it does."""

    def __call__(self, quoted: str) -> str: ...

    def column(self, name: str, values: pa.Array, *, is_earlier: bool) -> pa.Array:
        """For dropped rows. `is_earlier` says that they went before the concealing step."""


@dataclass
class Tally:
    """One step's share of the ledger, within one task."""

    dropped: Counter[str] = field(default_factory=Counter)
    added: int = 0
    merged: int = 0
    tokens_cut: int = 0
    examples: dict[str, list[dict[str, Any]]] = field(default_factory=dict)
    counted: Counter[str] = field(default_factory=Counter)  # what loses no row, such as lines removed
    warned: Counter[Finding] = field(default_factory=Counter)
    judged: Counter[Finding] = field(default_factory=Counter)
    notes: set[str] = field(default_factory=set)  # for the report; each is shown once
    # In a run that writes a dataset, each dropped row is in one of these files, quarantined, or `unlisted`.
    # A file has `path`, `bytes` and `sha256`, and so has its `values`, if any. In a stage, the path is a URI.
    files: list[dict[str, Any]] = field(default_factory=list)
    unlisted: Counter[str] = field(default_factory=Counter)  # by reason: those that have no origin
    by_source: Counter[tuple[str, int]] = field(default_factory=Counter)  # by reason and group of inputs
    on_drop: Callable[[pa.RecordBatch, np.ndarray, str], None] | None = None  # gets the rows' indices

    def warn(self, finding: Finding, rows: int) -> None:
        """The run warns once, with the sum over all tasks: "in 12 rows, " and then the finding."""
        self.warned[finding] += rows

    def warn_if_common(self, finding: Finding, mask: np.ndarray) -> None:
        """As `warn`, but only if the masks of all tasks are true of over a fifth of their rows."""
        self.warned[finding] += int(mask.sum())
        self.judged[finding] += len(mask)

    def take_warnings(self) -> list[Finding]:
        found = [(each, rows) for each, rows in sorted(self.warned.items()) if 5 * rows > self.judged[each]]
        self.warned, self.judged = Counter(), Counter()
        return [each.in_rows(rows) for each, rows in found]

    def drop(self, batch: pa.RecordBatch, mask: np.ndarray, reason: str) -> pa.RecordBatch:
        """Counts the rows where `mask` is true, and returns the others."""
        rows = np.flatnonzero(mask)
        if not len(rows):
            return batch
        self.dropped[reason] += len(rows)
        if self.on_drop:
            self.on_drop(batch, rows, reason)
        # The earliest in source order, so that the examples do not depend on the partitioning.
        candidates = batch.select([POSITION, BRANCH]).take(rows)
        first = pc.sort_indices(candidates, [(POSITION, "ascending"), (BRANCH, "ascending")])
        self._keep(reason, [describe_row(batch, rows[i]) for i in first[:EXAMPLES_KEPT].to_pylist()])
        return batch.filter(pa.array(~mask))

    def absorb(self, other: Tally) -> None:
        self.dropped.update(other.dropped)
        self.counted.update(other.counted)
        self.warned.update(other.warned)
        self.judged.update(other.judged)
        self.notes |= other.notes
        self.files += other.files
        self.unlisted.update(other.unlisted)
        self.by_source.update(other.by_source)
        self.added += other.added
        self.merged += other.merged
        self.tokens_cut += other.tokens_cut
        for reason, examples in other.examples.items():
            self._keep(reason, examples)

    def _keep(self, reason: str, examples: list[dict[str, Any]]) -> None:
        known = self.examples.get(reason, []) + examples
        self.examples[reason] = sorted(known, key=lambda example: example["order"])[:EXAMPLES_KEPT]


def in_splits(batch: pa.RecordBatch, splits: Sequence[str]) -> np.ndarray:
    """Which rows an op with this `splits` option may drop. Rows without a split are `train`."""
    if SPLIT not in batch.schema.names:
        return np.full(batch.num_rows, TRAIN in splits)
    return pc.is_in(batch[SPLIT], pa.array(list(splits), pa.string())).to_numpy(zero_copy_only=False)
