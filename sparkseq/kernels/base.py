"""What a kernel is, and how it reports what it did to rows."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparkseq.columns import BRANCH, ORIGINS, POSITION, SPLIT, TRAIN, is_hidden
from sparkseq.errors import DataError

BATCH_BYTES = 8 << 20  # what a batch should hold at most, unless one row alone is larger
EXAMPLES_KEPT = 3
EXAMPLE_CHARS = 300
EXAMPLE_ITEMS = 40


class Kernel(ABC):
    """A picklable function from batches to batches. Hidden and unknown columns ride along."""

    # True if the result depends on which rows are neighbours. `run` then gets one shard of one
    # split, in its final order, in batches whose edges depend on the data alone.
    needs_order: ClassVar[bool] = False
    # True if related rows come out side by side, so that a shuffled split must be permuted again.
    regroups: ClassVar[bool] = False

    def schema(self, incoming: pa.Schema) -> pa.Schema:
        """The schema of the batches that `run` yields. Raises ConfigError for a type it cannot take."""
        return incoming

    @abstractmethod
    def run(self, batches: Iterator[pa.RecordBatch], tally: Tally) -> Iterator[pa.RecordBatch]:
        """Transforms the rows, and tells `tally` of each one dropped, added or merged."""


class RowError(DataError):
    """Bad data in one row. The engine puts the row's file and line before the message."""

    def __init__(self, message: str, batch: pa.RecordBatch | None = None, row: int = 0) -> None:
        super().__init__(message)
        self.example = None if batch is None else describe_row(batch, row)


@dataclass
class Tally:
    """One step's share of the ledger, within one task."""

    dropped: Counter[str] = field(default_factory=Counter)
    added: int = 0
    merged: int = 0
    tokens_cut: int = 0
    examples: dict[str, list[dict[str, Any]]] = field(default_factory=dict)

    def drop(self, batch: pa.RecordBatch, mask: np.ndarray, reason: str) -> pa.RecordBatch:
        """Counts the rows where `mask` is true, and returns the others."""
        rows = np.flatnonzero(mask)
        if not len(rows):
            return batch
        self.dropped[reason] += len(rows)
        # The earliest in source order, so that the examples do not depend on the partitioning.
        candidates = batch.select([POSITION, BRANCH]).take(rows)
        first = pc.sort_indices(candidates, [(POSITION, "ascending"), (BRANCH, "ascending")])
        self._keep(reason, [describe_row(batch, rows[i]) for i in first[:EXAMPLES_KEPT].to_pylist()])
        return batch.filter(pa.array(~mask))

    def absorb(self, other: Tally) -> None:
        self.dropped.update(other.dropped)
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


def describe_row(batch: pa.RecordBatch, row: int) -> dict[str, Any]:
    """A row cut down to a small JSON-ready example."""
    names = batch.schema.names
    return {
        "order": [batch[POSITION][row].as_py(), batch[BRANCH][row].as_py()],
        "origins": {name: _shorten(batch[name][row].as_py()) for name in ORIGINS if name in names},
        "values": {name: _shorten(batch[name][row].as_py()) for name in names if not is_hidden(name)},
    }


def _shorten(value: Any) -> Any:
    if isinstance(value, list):
        return [_shorten(item) for item in value[:EXAMPLE_ITEMS]]
    if value is None or isinstance(value, int):
        return value
    text = str(value)
    return text if len(text) <= EXAMPLE_CHARS else text[:EXAMPLE_CHARS] + "…"


def with_field(schema: pa.Schema, name: str, kind: pa.DataType) -> pa.Schema:
    """The schema with this column replaced in place, or added at the end."""
    index = schema.get_field_index(name)
    return schema.append(pa.field(name, kind)) if index < 0 else schema.set(index, pa.field(name, kind))


def with_columns(batch: pa.RecordBatch, schema: pa.Schema, changed: dict[str, pa.Array]) -> pa.RecordBatch:
    """A batch of `schema`, whose columns come from `changed` or else from `batch`."""
    arrays = [changed[name] if name in changed else batch[name] for name in schema.names]
    return pa.RecordBatch.from_arrays(arrays, schema=schema)
