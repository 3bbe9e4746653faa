"""Finds where two sides drift apart, from how well the lengths of paired lines agree."""

from __future__ import annotations

import math
from collections.abc import Iterable

import numpy as np

from sparkseq.columns import POSITION
from sparkseq.engine.execute.gauges import Gauge
from sparkseq.engine.read.lags import correlation
from sparkseq.engine.read.shifts import log_length
from sparkseq.engine.spark.sql import DataFrame, F
from sparkseq.findings import Finding

_ALIGNED = 0.5  # sides whose lengths correlate less than this even at best give no evidence
_SEARCH_BUCKETS = 50_000


class RecordGauge(Gauge):
    """Warns where two sides with equally many records pair the items of different records."""

    def review(self, sums: np.ndarray) -> Iterable[Finding]:
        if sums[0]:
            yield Finding(
                "misaligned",
                f"likely misalignment: {sums[0]:,} pairs join items of different records, as some record has "
                "more items on one side than on the other. `sparkseq show` gives each side's line.",
            )


def explain_drift(
    encoder: DataFrame, decoder: DataFrame, rows: tuple[int, int], names: tuple[str, str], unit: str
) -> str:
    """Sentences for the error about two sides of unequal length, each with positions from 0."""
    extra = rows[0] - rows[1]
    x = encoder.select(F.col(POSITION).alias("at"), log_length("encoder").alias("x"))
    y = decoder.select(F.col(POSITION).alias("at"), log_length("decoder").alias("y"))
    sentences = [_blank_lines(x, y, rows, names)]
    width = math.ceil(min(rows) / _SEARCH_BUCKETS) or 1
    # Before the drift the sides agree counted from the start, and after it counted from the end.
    from_start = _bucket_sums(x, y, width, min(rows))
    shorter_first = [
        side.withColumn("at", F.col("at") - max(by, 0)) for side, by in ((x, extra), (y, -extra))
    ]
    from_end = _bucket_sums(shorter_first[0], shorter_first[1], width, min(rows))
    n, sum_x, sum_y = from_start.sum(0)[:3]
    if n >= 20:
        offset = (sum_x - sum_y) / n
        before, after = (np.concatenate([[0], np.cumsum(_misfit(s, offset))]) for s in (from_start, from_end))
        cut = int(np.argmin(before - after))
        mended = np.concatenate([from_start[:cut], from_end[cut:]]).sum(0, keepdims=True)
        # After several slips neither count fits the middle, and the first is where agreement first ends.
        rise = _first_rise(before, np.concatenate([[0], np.cumsum(from_start[:, 0])]))
        between = from_start[rise:cut].sum(0, keepdims=True)
        slipped_earlier = between[0, 0] >= 20 and correlation(between)[0] < _ALIGNED
        if slipped_earlier or not correlation(mended)[0] >= _ALIGNED:
            cut, mended = rise, from_start[: max(rise, 1)].sum(0, keepdims=True)
        if correlation(mended)[0] >= _ALIGNED:
            where = f"near {unit} {cut * width + 1:,}" if cut < len(from_start) else "only at the very end"
            sentences.insert(0, f"Their lengths stop agreeing {where}.")
    return " ".join(filter(None, sentences))


def _first_rise(misfit: np.ndarray, rows: np.ndarray) -> int:
    """Where the misfit a row steps up, given the running sums of both."""
    cut = int(np.argmin(misfit - rows * misfit[-1] / rows[-1]))
    if not 0 < rows[cut] < rows[-1]:
        return cut
    midway = (misfit[cut] / rows[cut] + (misfit[-1] - misfit[cut]) / (rows[-1] - rows[cut])) / 2
    return int(np.argmin(misfit - rows * midway))


def _misfit(sums: np.ndarray, offset: float) -> np.ndarray:
    """Σ(x - y - offset)² of each bucket."""
    n, x, y, xx, yy, xy = sums.astype(float).T
    return xx + yy - 2 * xy - 2 * offset * (x - y) + n * offset**2


def _bucket_sums(x: DataFrame, y: DataFrame, width: int, rows: int) -> np.ndarray:
    terms = ["1", "x", "y", "x * x", "y * y", "x * y"]
    pairs = x.join(y, "at", "inner").where(F.col("at").between(0, rows - 1))
    buckets = pairs.groupBy(F.floor(F.col("at") / width)).agg(*(F.sum(F.expr(term)) for term in terms))
    sums = np.zeros((math.ceil(rows / width), len(terms)), np.int64)
    for bucket, *values in buckets.collect():
        sums[bucket] = values
    return sums


def _blank_lines(x: DataFrame, y: DataFrame, rows: tuple[int, int], names: tuple[str, str]) -> str:
    counts = [
        side.where(F.col(name) == 0).agg(F.count("*"), F.min("at")).collect()[0]
        for side, name in ((x, "x"), (y, "y"))
    ]
    longer = int(rows[1] > rows[0])
    (blank, first), other = counts[longer], counts[1 - longer][0]
    if blank <= other:
        return ""
    verdict = ", which accounts for the difference" if blank - other == abs(rows[0] - rows[1]) else ""
    found = f"{blank:,} blank lines (the first is line {first + 1:,})"
    return f"{names[longer]} has {found} against {other:,}{verdict}."
