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

from sparkseq.arrays.ragged import is_list, lengths_of
from sparkseq.columns import POSITION
from sparkseq.engine.execute.frame import Frame, Part
from sparkseq.engine.execute.gauges import FedGauge
from sparkseq.engine.read.lags import (
    CHECKSUM_BITS,
    PAIR_BITS,
    SIDE_BITS,
    STRETCH,
    WINDOW,
    agreement_in,
    describe_lag,
    far_lag,
    lagging_runs,
    lengths_in,
    terms,
)
from sparkseq.engine.read.unrelated import doubt_about_sides
from sparkseq.engine.spark.sql import Column, F, column
from sparkseq.findings import Finding
from sparkseq.plan.schema import SIDES, Kind

_MOST_STRETCHES, _MOST_BUCKETS = 160, 1024
# A shifted stretch's correlation falls to about zero; a merely loose translation's does not.
AGREEING, DISAGREEING = 0.8, 0.35
_MOST_FILES_NAMED = 3
_TOKEN_BYTES = 4


def has_text_pairs(frame: Frame) -> bool:
    return all(frame.schema.columns.get(side) is Kind.TEXT for side in SIDES)


def can_be_shifted(frame: Frame) -> bool:
    """Whether the rows are pairs of texts that stand as they did in their source, one at each position."""
    return has_text_pairs(frame) and frame.schema.ordered and not frame.schema.multiplied


def log_length(name: str) -> Column:
    """A text's length on a logarithmic scale, from 0 for a blank line to 255."""
    return F.least(
        F.floor(F.log2(F.coalesce(F.octet_length(F.trim(column(name))), F.lit(0)) + 1) * 10), F.lit(255)
    )


def pair_value(columns: Sequence[str] = SIDES) -> Column:
    encoder, decoder = (
        F.shiftleft(log_length(name), CHECKSUM_BITS)
        + F.coalesce(F.crc32(column(name).cast("binary")), F.lit(0)) % (1 << CHECKSUM_BITS)
        for name in columns
    )
    return F.shiftleft(encoder, SIDE_BITS) + decoder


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
        return F.shiftleft(F.col(POSITION), PAIR_BITS) + pair_value()

    def values_of(self, batch: pa.RecordBatch) -> pa.Array:
        values = batch[POSITION].to_numpy()
        sampled = np.flatnonzero(self._stretch_at(values) >= 0)
        for side in SIDES:
            rows = batch[side if side in batch.schema.names else f"{side}_ids"]
            if is_list(rows.type):
                lengths = lengths_of(rows) * _TOKEN_BYTES
                texts = [str(ids).encode() for ids in rows.take(sampled).to_pylist()]
            else:
                lengths = pc.binary_length(pc.ascii_trim(rows, " ")).fill_null(0).to_numpy()
                texts = rows.take(sampled).fill_null("").cast(pa.binary()).to_pylist()
            marks = np.minimum(np.log2(lengths + 1) * 10, 255).astype(np.int64) << CHECKSUM_BITS
            marks[sampled] += np.array([zlib.crc32(text) for text in texts], np.int64) % (1 << CHECKSUM_BITS)
            values = (values << SIDE_BITS) + marks
        return pa.array(values)

    def _stretch_at(self, positions: np.ndarray) -> np.ndarray:
        """-1 where the row is in none."""
        stretch = np.searchsorted(self._starts, positions, "right") - 1
        return np.where(positions < self._stops[stretch], stretch, -1)

    def measure(self, values: np.ndarray) -> np.ndarray:
        positions, pairs = np.divmod(values, 1 << PAIR_BITS)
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
        pairs = total // np.maximum(seen, 1)
        suspects = [*self._lagging(pairs), *self._disagreeing(buckets.reshape(-1, 6))]
        suspects = sorted([*suspects, *self._far_apart(pairs, {suspect.part for suspect in suspects})])
        by_file = [list(group) for _, group in itertools.groupby(suspects, lambda suspect: suspect.part)]
        yield from (Finding("misaligned", self._describe(each)) for each in by_file[:_MOST_FILES_NAMED])
        if others := by_file[_MOST_FILES_NAMED:]:
            yield Finding("misaligned", f"likely misalignment: also in {len(others):,} more of the files.")
        if not suspects and (doubt := doubt_about_sides(self._parts, self._partners or (), pairs)):
            yield doubt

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

    def _far_apart(self, pairs: np.ndarray, suspected: set[int]) -> Iterator[_Suspect]:
        """Of the other files, those most of whose rows are out by more than the usual search covers."""
        parts = np.where(self._starts < self._stops, self._part_at(self._starts), -1)
        for part in sorted({*parts.tolist()} - {-1, *suspected}):
            if lag := far_lag(pairs.reshape(-1, STRETCH)[parts == part].ravel()):
                yield _Suspect(part, int(self._edges[part]), int(self._edges[part + 1]), lag)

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
