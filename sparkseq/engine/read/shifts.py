"""Warns where the two sides of pairs are out of line, from how well their lengths agree."""

from __future__ import annotations

import itertools
import math
import zlib
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparkseq.columns import POSITION
from sparkseq.engine.execute.frame import Frame, Part
from sparkseq.engine.execute.ledger import FedGauge
from sparkseq.engine.spark.sql import Column, F, column
from sparkseq.findings import Finding
from sparkseq.plan.schema import SIDES, Kind

WINDOW = 50  # the fewest rows whose agreement is judged
STRETCH = 4 * WINDOW  # the rows that are sampled together
_MOST_STRETCHES, _MOST_BUCKETS = 160, 1024
_LAGS = np.arange(-20, 21)
_CERTAIN = 8  # in standard deviations of what chance gives
# A shifted stretch's correlation falls to about zero; a merely loose translation's does not.
AGREEING, DISAGREEING = 0.8, 0.35
_MOST_FILES_NAMED = 3

# A pair is one number: its position, and then for each side 8 bits of length and 4 of a checksum.
_SIDE_BITS, _CHECKSUM_BITS = 12, 4
_PAIR_BITS = 2 * _SIDE_BITS


def has_text_pairs(frame: Frame) -> bool:
    return all(frame.schema.columns.get(side) is Kind.TEXT for side in SIDES)


def can_be_shifted(frame: Frame) -> bool:
    """Whether the rows are pairs of texts that stand as they did in their source, one at each position."""
    return has_text_pairs(frame) and frame.schema.ordered and not (frame.schema.multiplied or frame.kernels)


def log_length(name: str) -> Column:
    """A text's length on a logarithmic scale, from 0 for a blank line to 255."""
    return F.least(
        F.floor(F.log2(F.coalesce(F.octet_length(F.trim(column(name))), F.lit(0)) + 1) * 10), F.lit(255)
    )


def pair_value(columns: Sequence[str] = SIDES) -> Column:
    encoder, decoder = (
        F.shiftleft(log_length(name), _CHECKSUM_BITS)
        + F.coalesce(F.crc32(column(name).cast("binary")), F.lit(0)) % (1 << _CHECKSUM_BITS)
        for name in columns
    )
    return F.shiftleft(encoder, _SIDE_BITS) + decoder


def lengths_in(pairs: np.ndarray) -> list[np.ndarray]:
    return [side >> _CHECKSUM_BITS for side in np.divmod(pairs, 1 << _SIDE_BITS)]


def correlation(sums: np.ndarray) -> np.ndarray:
    """Of each row of (n, Σx, Σy, Σxx, Σyy, Σxy); NaN where a side's lengths hardly vary."""
    n, x, y, xx, yy, xy = sums.astype(float).T
    with np.errstate(all="ignore"):
        x_spread, y_spread = xx - x * x / n, yy - y * y / n
        varies = np.minimum(x_spread, y_spread) > 4 * n
        return np.where(varies, (xy - x * y / n) / np.sqrt(x_spread * y_spread), np.nan)


def agreement_in(sums: np.ndarray) -> np.ndarray:
    """As `correlation`, but NaN also for too few rows."""
    return np.where(sums[:, 0] >= WINDOW * 0.6, correlation(sums), np.nan)


def lagging_runs(
    pairs: np.ndarray, windows: Iterable[int], parts: np.ndarray
) -> Iterator[tuple[list[int], int]]:
    """The runs of these windows, each within one part, that are certain to have a lag; and that lag."""
    lags, evidence = _best_lags(*np.divmod(pairs.reshape(-1, STRETCH), 1 << _SIDE_BITS))
    for (_, lag), group in itertools.groupby(windows, lambda w: (int(parts[w]), int(lags[w]))):
        run = list(group)
        if lag and evidence[run].sum() / math.sqrt(len(run)) >= _CERTAIN:
            yield run, lag


def describe_lag(lag: int) -> str:
    if not lag:
        return "some pairs' lengths do not agree as they do elsewhere"
    apart = f"{abs(lag)} {'row' if abs(lag) == 1 else 'rows'} {'later' if lag > 0 else 'earlier'}"
    return f"the encoder's lengths agree with those of the decoder {apart}, and not side by side"


class _Suspect(NamedTuple):
    part: int
    start: int  # positions
    stop: int
    lag: int = 0  # how far on a row's true partner is, if that is known


class ShiftGauge(FedGauge):
    """Looks, in sampled stretches, for lengths that agree better a few rows apart than side by side.

    Where the sides were read apart (`partners` has the decoder side's files), it is also enough that
    lengths which agree elsewhere stop agreeing, and all rows count for that.
    """

    def __init__(self, parts: Sequence[Part], size: int, partners: Sequence[Part] | None = None) -> None:
        self._parts, self._partners = parts, partners
        self._edges = np.cumsum([0, *(part.rows for part in parts)])
        # Every task sends its sums to the driver, so a large corpus gets fewer.
        self._starts, self._stops = _stretches(
            self._edges, min(max((1 << 39) // max(size, 1), 1), _MOST_STRETCHES)
        )
        self._buckets = 0 if partners is None else min(max((1 << 46) // max(size, 1), 16), _MOST_BUCKETS)
        self._width = max(WINDOW, math.ceil(self._edges[-1] / max(self._buckets, 1)))

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_parts": (), "_partners": None, "_edges": None}  # tasks only measure

    @staticmethod
    def value() -> Column:
        return F.shiftleft(F.col(POSITION), _PAIR_BITS) + pair_value()

    def values_of(self, batch: pa.RecordBatch) -> pa.Array:
        values = batch[POSITION].to_numpy()
        sampled = np.flatnonzero(self._stretch_at(values) >= 0)
        for side in SIDES:
            lengths = pc.binary_length(pc.ascii_trim(batch[side], " ")).fill_null(0).to_numpy()
            marks = np.minimum(np.log2(lengths + 1) * 10, 255).astype(np.int64) << _CHECKSUM_BITS
            texts = batch[side].take(sampled).fill_null("").cast(pa.binary()).to_pylist()
            marks[sampled] += np.array([zlib.crc32(text) for text in texts], np.int64) % (1 << _CHECKSUM_BITS)
            values = (values << _SIDE_BITS) + marks
        return pa.array(values)

    def _stretch_at(self, positions: np.ndarray) -> np.ndarray:
        """-1 where the row is in none."""
        stretch = np.searchsorted(self._starts, positions, "right") - 1
        return np.where(positions < self._stops[stretch], stretch, -1)

    def measure(self, values: np.ndarray) -> np.ndarray:
        positions, pairs = np.divmod(values, 1 << _PAIR_BITS)
        stretch = self._stretch_at(positions)
        sampled = stretch >= 0
        slots = (stretch * STRETCH + positions - self._starts[stretch])[sampled]
        # With how often each was seen, since a later step may repeat a row.
        sample = np.zeros(len(self._starts) * STRETCH, np.int64)
        np.add.at(sample, slots, pairs[sampled] + (1 << 44))
        if not self._buckets:
            return sample
        x, y = lengths_in(pairs)
        summed = terms(x, y, (x > 0) & (y > 0))
        sums = np.stack([np.bincount(positions // self._width, term, self._buckets) for term in summed], 1)
        return np.concatenate([sample, sums.astype(np.int64).ravel()])

    def review(self, sums: np.ndarray) -> Iterable[Finding]:
        sample, buckets = np.split(sums, [len(self._starts) * STRETCH])
        seen, total = np.divmod(sample, 1 << 44)
        suspects = sorted(
            [*self._lagging(total // np.maximum(seen, 1)), *self._disagreeing(buckets.reshape(-1, 6))]
        )
        by_file = [list(group) for _, group in itertools.groupby(suspects, lambda suspect: suspect.part)]
        yield from (Finding("misaligned", self._describe(each)) for each in by_file[:_MOST_FILES_NAMED])
        if others := by_file[_MOST_FILES_NAMED:]:
            yield Finding("misaligned", f"likely misalignment: also in {len(others):,} more of the files.")

    def _part_at(self, positions: Any) -> Any:
        return np.searchsorted(self._edges, positions, "right") - 1

    def _lagging(self, pairs: np.ndarray) -> Iterator[_Suspect]:
        starts = (self._starts[:, None] + np.arange(0, STRETCH, WINDOW)).ravel()
        stops = np.minimum(starts + WINDOW, np.repeat(self._stops, STRETCH // WINDOW))
        parts = self._part_at(starts)
        windows = np.flatnonzero(starts < stops)
        for run, lag in lagging_runs(pairs, windows, parts):
            # The shift may begin and end anywhere in the rows around it that were not sampled.
            part = int(parts[run[0]])
            start = stops[windows[windows < run[0]]].max(initial=self._edges[part])
            stop = starts[windows[windows > run[-1]]].min(initial=self._edges[part + 1])
            yield _Suspect(part, int(start), int(stop), lag)

    def _disagreeing(self, sums: np.ndarray) -> Iterator[_Suspect]:
        agreement = agreement_in(sums)
        if sums[agreement >= AGREEING, 0].sum() < 2 * WINDOW:  # one window may agree by chance
            return
        for start in np.flatnonzero(agreement < min(DISAGREEING, np.nanmax(agreement) - 0.5)) * self._width:
            stop = min(start + self._width, self._edges[-1])
            part = int(self._part_at((start + stop) // 2))
            yield _Suspect(part, int(max(start, self._edges[part])), int(min(stop, self._edges[part + 1])))

    def _describe(self, suspects: list[_Suspect]) -> str:
        number = suspects[0].part
        part, edge = self._parts[number], self._edges[number]
        first, last = suspects[0].start - edge + 1, max(suspect.stop for suspect in suspects) - edge
        unit = "line" if part.unit == "line" else "pair"
        place = f"between {unit} {first:,} and {unit} {last:,} of {part.name}"
        if self._partners and len(self._partners) == len(self._parts):
            place += f" and {self._partners[number].name}"
        found = describe_lag(next((suspect.lag for suspect in suspects if suspect.lag), 0))
        return f"likely misalignment: {place}, {found}. Compare the two sides there."


def _stretches(edges: np.ndarray, most: int) -> tuple[np.ndarray, np.ndarray]:
    """Where the sampled stretches start and stop. A short file gets one too, unless there are very many."""
    sizes = np.diff(edges)
    parts = np.flatnonzero(sizes >= WINDOW * 0.6)
    starts, stops = [0], [0]  # an empty one, so that there is never none
    for part in parts[:: math.ceil(len(parts) / most) or 1]:
        whole = math.ceil(sizes[part] / STRETCH)
        wanted = min(whole, math.ceil(most * sizes[part] / edges[-1]))
        # A shift that begins anywhere shows at the end, so a single stretch lies there.
        last = (whole - 1) * STRETCH if wanted == whole else sizes[part] - STRETCH
        own = edges[part] + np.linspace(last, 0, wanted).round().astype(np.int64)[::-1]
        starts += own.tolist()
        stops += np.minimum(own + STRETCH, edges[part + 1]).tolist()
    return np.array(starts), np.array(stops)


def terms(x: np.ndarray, y: np.ndarray, counted: np.ndarray) -> np.ndarray:
    return counted * np.stack([np.ones_like(x), x, y, x * x, y * y, x * y])


def _agreement(left: np.ndarray, right: np.ndarray, lag: int, *, same_text: bool) -> np.ndarray:
    """For each window: how many rows count, and how their lengths correlate with those `lag` rows on."""
    reach = _LAGS[-1]
    right = np.pad(right, ((0, 0), (reach, reach)))[:, reach + lag : reach + lag + STRETCH]
    x, y = left >> _CHECKSUM_BITS, right >> _CHECKSUM_BITS
    counted = (x > 0) & (y > 0) & (same_text | (left != right))
    sums = terms(x, y, counted).reshape(6, -1, WINDOW).sum(2).T
    return np.stack([sums[:, 0], np.nan_to_num(correlation(sums)) * (sums[:, 0] >= WINDOW * 0.4)])


def _best_lags(encoder: np.ndarray, decoder: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each window: the lag that clearly beats none (or else 0), and by how many standard deviations."""
    # The same text a row on is no sign of a shift: in a dialogue, each reply is the next prompt.
    counts, found = np.stack([_agreement(encoder, decoder, int(lag), same_text=not lag) for lag in _LAGS], 1)
    windows, best = np.arange(found.shape[1]), found.argmax(0)
    # Lengths that repeat, as those of templates do, agree at some lag without meaning it.
    repeats = [
        np.max([_agreement(side, side, lag, same_text=True)[1] for lag in range(1, _LAGS[-1] + 1)], 0)
        for side in (encoder, decoder)
    ]
    top, paired = found[best, windows], np.maximum(found[len(_LAGS) // 2], 0)
    is_clear = (top >= 0.5) & (top - paired >= 0.25) & (np.minimum(*repeats) < 0.8)
    gain = np.arctanh(np.clip(top, 0, 0.99)) - np.arctanh(np.minimum(paired, 0.99))
    return np.where(is_clear, _LAGS[best], 0), gain * np.sqrt(counts[best, windows])
