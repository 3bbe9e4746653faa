"""Warns when a few large groups decide how many rows are held out."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from sparkseq.engine.execute.gauges import Gauge
from sparkseq.findings import Finding

_MOST_OFF = 0.5
_DEVIATIONS = 4  # of chance, allowed on top of that


@dataclass(frozen=True)
class SizeGauge(Gauge):
    """Takes 1 for each row that was drawn for this split, and 0 for the others."""

    name: str
    share: float | None
    rows: int | None

    def review(self, sums: np.ndarray) -> Iterable[Finding]:
        drawn, rows = sums.tolist()
        wanted = self.rows or (self.share or 0) * rows
        if drawn and abs(drawn - wanted) > _MOST_OFF * wanted + _DEVIATIONS * math.sqrt(wanted):
            yield Finding(
                "share_missed",
                f"{self.name} gets {drawn:,} of {rows:,} rows, where about {round(wanted):,} were asked for. "
                "Many rows share one value of 'by', such as a greeting. Go by what tells them apart.",
            )
