"""Measurements that ride along with a stage, and so cost no job of their own."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from sparkseq.findings import Finding
from sparkseq.kernels.base import Kernel, Tally


class Gauge(ABC):
    """A measurement that rides along with a stage. It must be picklable."""

    def measure(self, values: np.ndarray) -> np.ndarray:
        """Integer sums over one batch's int64 values, by default their sum and count. All are added up."""
        return np.array([values.sum(), len(values)], np.int64)

    def combine(self, sums: np.ndarray | None, more: np.ndarray) -> np.ndarray:
        return more if sums is None else sums + more

    @abstractmethod
    def review(self, sums: np.ndarray) -> Iterable[Finding]:
        """Warnings, from the sums over all rows. A DataError stops the run."""


class FedGauge(Gauge):
    """One whose values Python can compute too, so that rows which come from a feed need not visit the JVM."""

    @abstractmethod
    def values_of(self, batch: pa.RecordBatch) -> pa.Array: ...

    def marks(self, name: str, batch: pa.RecordBatch) -> dict[str, pa.Array]:
        return {name: self.values_of(batch)}


@dataclass(frozen=True)
class Marking(Kernel):
    """Gives a gauge its values where other kernels have made the columns."""

    name: str
    gauge: FedGauge
    leaves_mark = True

    def run(self, batches: Iterator[pa.RecordBatch], tally: Tally) -> Iterator[pa.RecordBatch]:
        for batch in batches:
            columns = [*batch.columns, self.gauge.values_of(batch)]
            yield pa.RecordBatch.from_arrays(columns, [*batch.schema.names, self.name])


@dataclass(frozen=True)
class RowsGauge(Gauge):
    """Warns of rows, whose origins are the values, and says where the first is."""

    finding: Finding | None = None
    describe: Callable[[int], list[str]] | None = None

    def measure(self, values: np.ndarray) -> np.ndarray:
        return np.array([len(values), values.min(initial=np.iinfo(np.int64).max)], np.int64)

    def combine(self, sums: np.ndarray | None, more: np.ndarray) -> np.ndarray:
        return more if sums is None else np.array([sums[0] + more[0], min(sums[1], more[1])], np.int64)

    def review(self, sums: np.ndarray) -> Iterable[Finding]:
        rows, first = sums.tolist()
        if rows and self.finding and self.describe:
            places = self.describe(first) if first >= 0 else []
            yield self.finding.in_rows(rows, "".join(f", first at {place}" for place in places))

    def __reduce__(self) -> tuple[Any, ...]:
        return RowsGauge, ()  # executors only measure
