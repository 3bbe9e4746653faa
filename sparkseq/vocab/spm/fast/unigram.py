"""Unigram ids for units on their own, and the correction that makes them the ids of whole rows.

The library adds up scores in float32 along a row, so which of two nearly equal paths through a unit
wins depends on the total before it. Each unit therefore comes with a limit: while the total is
smaller than that, rounding cannot change its path. Beyond it, the unit is searched again from the
true total.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from sparkseq.arrays.ragged import Ragged, offsets_of, spans
from sparkseq.vocab.spm.fast.lattice import Lattice
from sparkseq.vocab.spm.fast.normalizer import as_text
from sparkseq.vocab.spm.fast.viterbi import Arithmetic, Viterbi
from sparkseq.vocab.spm.model_file import ModelFile

LONGEST_UNIT = 64  # characters; a longer unit is always searched within its row
LARGEST_SCORE = 500  # with smaller scores, setting a total back to zero rounds nothing
LATTICE_CHARACTERS = 1 << 16
TOKENS_PER_SEARCH = 100  # the library encodes about this many tokens in the time of one search here
UNITS_PER_STRIDE = 4096
SLACK = 1.0  # covers the rounding inside one unit, where totals are compared with a threshold


class Solved(NamedTuple):
    ids: Ragged
    limits: np.ndarray
    depths: np.ndarray  # how far a unit can move the total

    def joined(self, units: np.ndarray, offsets: np.ndarray) -> Solved:
        """Longer units, each made of a stretch of these `units`."""
        by_unit = self.ids.take(units)
        ids = Ragged(by_unit.values, by_unit.offsets[offsets])
        limits, depths = np.full(len(offsets) - 1, np.inf, np.float32), np.zeros(len(offsets) - 1, np.float32)
        filled = np.flatnonzero(np.diff(offsets))
        depths[filled] = np.add.reduceat(self.depths[units], offsets[filled], dtype=np.float64)
        # Rounding can at most double what an addition does, and adds less than 2**-7 below a restart.
        limits[filled] = np.minimum.reduceat(self.limits[units], offsets[filled]) - 2 * depths[filled]
        depths += ids.lengths / 2**7
        return Solved(ids, limits, depths)


class Row(NamedTuple):
    """One row as its units give it."""

    ids: np.ndarray
    offsets: np.ndarray  # of the units in `ids`
    slots: np.ndarray  # of the units in `depths`
    depths: np.ndarray
    deepest: float
    text_of: Callable[[int], str]  # a unit's normal form


class Unigram:
    def __init__(self, model: ModelFile, arithmetic: Arithmetic) -> None:
        search = self._search = Viterbi(model, arithmetic)
        self._lattice = Lattice(search.ids, search.scores, search.unk_id)
        self._scores = search.scores.astype(np.float32)
        self._is_inexact = self._scores != search.scores
        self._largest_score = float(np.abs(search.scores).max())
        self._only_falls = search.scores.max() <= 0
        self._byte_ids = None
        if model.byte_fallback:
            ids = {piece: token for token, piece in enumerate(model.pieces) if piece.startswith(b"<0x")}
            self._byte_ids = np.array([ids[b"<0x%02X>" % byte] for byte in range(256)], np.int32)
            # A character that is spelled in bytes counts once, as unknown.
            self._scores[self._byte_ids] = self._scores[search.unk_id]
            self._scores[self._byte_ids[0x80:0xC0]] = 0

    def solve(self, units: Ragged) -> Solved:
        """Takes normalized code points. Runs of unknown characters are not yet merged."""
        lengths = units.lengths
        short = np.flatnonzero(lengths <= LONGEST_UNIT)
        limits = np.full(len(lengths), -np.inf, np.float32)
        depths = np.zeros(len(lengths), np.float32)
        parts = []
        for start, stop in spans(offsets_of(lengths[short]), LATTICE_CHARACTERS):
            chosen = short[start:stop]
            part, limits[chosen], depths[chosen] = self._solve_short(units.take(chosen))
            parts.append(part)
        # A long unit holds a place with one id a character, so that counts of ids still bound the total.
        long = np.flatnonzero(lengths > LONGEST_UNIT)
        parts.append(Ragged(np.zeros(lengths[long].sum(), np.int32), offsets_of(lengths[long])))
        return Solved(
            Ragged.concat(parts).take(np.argsort(np.concatenate([short, long]), kind="stable")),
            limits,
            depths,
        )

    def _solve_short(self, units: Ragged) -> Solved:
        paths = self._lattice.best_paths(units)
        ends = np.flatnonzero(paths.ids >= 0)
        ids = Ragged(paths.ids[ends], np.searchsorted(ends, units.offsets))
        # While totals are below 2**(e + 1), an addition errs by at most 2**(e - 24). That happens for each
        # piece of the best path, and of its rival, which has at most a piece a character.
        roundings = ids.lengths + units.lengths
        margins = paths.margins - roundings * paths.depths / 2**23  # they were summed in float32 too
        with np.errstate(divide="ignore"):
            sizes = np.exp2(np.ceil(np.log2(np.maximum(margins, 0) * 2**24 / roundings)))
        limits = sizes - 2 * paths.depths - SLACK
        inexact = np.flatnonzero(self._is_inexact[ids.values])
        limits[np.searchsorted(ids.offsets, inexact, "right") - 1] = -np.inf
        return Solved(self._spell_unknown(ids, units.values[ends]), limits, paths.depths)

    def _spell_unknown(self, ids: Ragged, last_characters: np.ndarray) -> Ragged:
        is_unknown = ids.values == self._search.unk_id
        if self._byte_ids is None or not is_unknown.any():
            return ids
        characters = last_characters[is_unknown]
        sizes = np.ones(len(ids.values), np.int64)
        sizes[is_unknown] += np.searchsorted([0x80, 0x800, 0x10000], characters, "right")
        values = np.repeat(ids.values, sizes)
        values[np.repeat(is_unknown, sizes)] = self._byte_ids[
            np.frombuffer(as_text(characters).encode(), np.uint8)
        ]
        return Ragged(values, offsets_of(sizes)[ids.offsets])

    def largest_total(self, tokens: np.ndarray) -> np.ndarray:
        """A bound on the size of the total after this many ids of a row, rounding included."""
        unbounded = tokens * self._largest_score * (1 + tokens / 2**22)
        return np.minimum(unbounded, self._search.arithmetic.restarts_beyond + self._largest_score)

    def correct(self, row: Row, doubtful: list[int], limits: list[float]) -> np.ndarray:
        """The row's true ids. Only the `doubtful` units have limits that its total may reach."""
        threshold = self._search.arithmetic.restarts_beyond - SLACK
        near_threshold = threshold - row.deepest
        scores = np.empty(len(row.ids) + 1, np.float32)  # the spare first entry takes a starting total
        self._scores.take(row.ids, out=scores[1:], mode="clip")  # the default mode copies twice
        offsets = row.offsets
        parts, copied = [], 0
        unit, total = 0, 0.0
        for target, limit in zip(doubtful, limits, strict=True):
            while unit <= target:
                start, stop = unit, min(target, unit + UNITS_PER_STRIDE)
                first = offsets[start]
                scores[first] = total
                totals = scores[first : offsets[stop] + 1].cumsum()  # in order and in float32, as the library
                unit, total, restarts = stop, totals[-1], False
                if (abs(total) if self._only_falls else np.abs(totals).max()) > near_threshold:
                    before = totals[offsets[start : stop + 1] - first]
                    depths = row.depths.take(row.slots[start : stop + 1])
                    near = np.flatnonzero(np.abs(before) + depths > threshold)
                    if len(near):
                        unit, total, restarts = start + int(near[0]), before[near[0]], True
                if restarts or (unit == target and abs(total) >= limit):
                    path, total = self._search(row.text_of(unit), float(total))
                    parts += [row.ids[copied : offsets[unit]], self._ids_of(path)]
                    unit += 1
                    copied = offsets[unit]
                elif unit == target:
                    break
        return np.concatenate([*parts, row.ids[copied:]])

    def _ids_of(self, path: list[tuple[int, str]]) -> np.ndarray:
        ids: list[int] = []
        for token, piece in path:
            if token == self._search.unk_id and self._byte_ids is not None:
                ids.extend(self._byte_ids[list(piece.encode())])
            else:
                ids.append(token)
        return np.array(ids, np.int32)
