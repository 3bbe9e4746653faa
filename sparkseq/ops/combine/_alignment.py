"""Finds where two sides drift apart, from how well the lengths of paired lines agree."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from sparkseq.columns import POSITION
from sparkseq.engine.execute.frame import Part
from sparkseq.engine.execute.ledger import Gauge
from sparkseq.engine.spark.sql import Column, DataFrame, F, column

_ALIGNED = 0.5  # sides whose lengths correlate less than this even at best give no evidence
_GAUGE_BUCKETS, _GAUGE_ROWS = 1024, 50
_SEARCH_BUCKETS = 50_000


def log_length(name: str) -> Column:
    """A text's length on a logarithmic scale, from 0 for a blank line to 255."""
    return F.least(
        F.floor(F.log2(F.coalesce(F.octet_length(F.trim(column(name))), F.lit(0)) + 1) * 10), F.lit(255)
    )


def _correlation(sums: np.ndarray) -> np.ndarray:
    """Of each row of (n, Σx, Σy, Σxx, Σyy, Σxy); NaN where a side's lengths hardly vary."""
    n, x, y, xx, yy, xy = sums.astype(float).T
    with np.errstate(all="ignore"):
        x_spread, y_spread = xx - x * x / n, yy - y * y / n
        varies = np.minimum(x_spread, y_spread) > 4 * n
        return np.where(varies, (xy - x * y / n) / np.sqrt(x_spread * y_spread), np.nan)


def locate(parts: Sequence[Part], position: int) -> str:
    for part in parts:
        if position < part.rows or part is parts[-1]:
            break
        position -= part.rows
    return f"{part.unit} {position + 1:,}" + (f" of {part.name}" if len(parts) > 1 else "")


@dataclass(frozen=True)
class ShiftGauge(Gauge):
    """Warns of a stretch where the lengths stop agreeing, although the counts are equal."""

    width: int
    buckets: int
    parts: tuple[Part, ...]

    @classmethod
    def over(cls, parts: tuple[Part, ...], size: int) -> ShiftGauge:
        rows = sum(part.rows for part in parts)
        named = parts if len(parts) <= _GAUGE_BUCKETS else (Part("the encoder side", rows, "row"),)
        # Every task sends its sums to the driver, so beyond 64 GiB of text there are fewer.
        buckets = min(max((1 << 46) // max(size, 1), 16), _GAUGE_BUCKETS)
        return cls(max(_GAUGE_ROWS, math.ceil(rows / buckets)), buckets, named)

    def value(self) -> Column:
        bucket = F.floor(F.col(POSITION) / self.width)
        return F.shiftleft(bucket, 16) + F.shiftleft(log_length("encoder"), 8) + log_length("decoder")

    def measure(self, values: np.ndarray) -> np.ndarray:
        x, y = (values >> 8) & 255, values & 255
        terms = ((x > 0) & (y > 0)) * np.stack([np.ones_like(x), x, y, x * x, y * y, x * y])
        return np.stack([np.bincount(values >> 16, term, self.buckets) for term in terms], 1).astype(np.int64)

    def review(self, sums: np.ndarray) -> Iterable[str]:
        agreement = np.where(sums[:, 0] >= _GAUGE_ROWS * 0.6, _correlation(sums), np.nan)
        if np.isnan(agreement).all() or (best := np.nanmax(agreement)) < 0.8:
            return
        # A shifted stretch falls to about zero; a merely loose translation does not.
        low = np.flatnonzero(agreement < min(0.35, best - 0.5))
        if len(low):
            first, last = locate(self.parts, low[0] * self.width), (low[-1] + 1) * self.width
            last = min(last, sum(part.rows for part in self.parts))
            yield (
                f"likely misalignment: between {first} and {locate(self.parts, last - 1)}, the "
                "lengths of about "
                f"{int(sums[low, 0].sum()):,} pairs do not agree as they do elsewhere. Compare the "
                "two sides there."
            )


class RecordGauge(Gauge):
    """Warns where two sides with equally many records pair the items of different records."""

    def review(self, sums: np.ndarray) -> Iterable[str]:
        if sums[0]:
            yield (
                f"likely misalignment: {sums[0]:,} pairs join items of different records, as some record has "
                "more items on one side than on the other. `sparkseq show` gives each side's line."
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
        slipped_earlier = between[0, 0] >= 20 and _correlation(between)[0] < _ALIGNED
        if slipped_earlier or not _correlation(mended)[0] >= _ALIGNED:
            cut, mended = rise, from_start[: max(rise, 1)].sum(0, keepdims=True)
        if _correlation(mended)[0] >= _ALIGNED:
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
