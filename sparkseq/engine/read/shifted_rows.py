"""Which rows are out of line: the tests of `shifts.py` on every window, and then the edges to the row."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from sparkseq.engine.read.lags import STRETCH, WINDOW, agreement_in, lagging_runs, lengths_in, terms
from sparkseq.engine.read.shifts import AGREEING, DISAGREEING

_SOUND = 0.6  # windows that agree this well show what the misfit of good pairs is
_LONGEST_GAP = 2  # in windows
_DOUBT = 2  # an edge moves outward as long as that makes it at most e to this power less likely


class Stretch(NamedTuple):
    start: int
    stop: int
    lag: int  # how far on a row's true partner is; 0 if its lengths merely do not agree


class Alignment(NamedTuple):
    stretches: list[Stretch]  # in order, and none overlaps another
    agrees: (
        bool  # whether the lengths agree anywhere, at any lag, without which their disagreeing means nothing
    )


def alignment_of(pairs: np.ndarray) -> Alignment:
    """`pairs` holds `shifts.pair_value` of consecutive rows of one file, and 0 for a missing row."""
    pairs = np.pad(pairs, (0, -len(pairs) % STRETCH))
    x, y = lengths_in(pairs)
    counted = (x > 0) & (y > 0)
    agreement = agreement_in(terms(x, y, counted).reshape(6, -1, WINDOW).sum(2).T)
    lags = _lags(pairs, agreement)
    is_bad = (lags != 0) | (agreement < DISAGREEING)
    sound = counted & np.repeat(~is_bad & (agreement >= _SOUND), WINDOW)
    misfit = np.abs(x - y - (np.median((x - y)[sound]) if sound.any() else 0)) + 0.5
    agrees = ~is_bad & (agreement >= AGREEING)
    stretches: list[Stretch] = []
    for first, stop in _runs(is_bad, agrees):
        own = lags[first:stop]
        # A single window that disagrees is most often a table, or a few very loose translations.
        if own.any() or _twice_in_a_row(is_bad[first:stop]):
            start, end = _edges(misfit, counted, sound, first * WINDOW, stop * WINDOW)
            start = max(start, stretches[-1].stop) if stretches else start
            stretches += [Stretch(start, end, int(own[(own != 0).argmax()]))] * (start < end)
    return Alignment(stretches, bool(lags.any()) or _twice_in_a_row(agrees))


def _twice_in_a_row(mask: np.ndarray) -> bool:
    return bool((mask[1:] & mask[:-1]).any())


def _lags(pairs: np.ndarray, agreement: np.ndarray) -> np.ndarray:
    """Each window's lag where that is certain, or else 0."""
    lags = np.zeros(len(agreement), np.int64)
    # The search is slow, and no lag can clearly beat lengths that agree side by side.
    doubtful = ~(agreement >= AGREEING).reshape(-1, STRETCH // WINDOW).all(1)
    if len(windows := np.flatnonzero(np.repeat(doubtful, STRETCH // WINDOW))):
        apart = np.cumsum(np.diff(windows, prepend=0) > 1)
        for run, lag in lagging_runs(pairs.reshape(-1, STRETCH)[doubtful], range(len(windows)), apart):
            lags[windows[run]] = lag
    return lags


def _runs(is_bad: np.ndarray, agrees: np.ndarray) -> list[list[int]]:
    """In lists and dialogues, lines are alike. So a run goes on over a few windows that agree a little."""
    runs: list[list[int]] = []
    for window in np.flatnonzero(is_bad).tolist():
        if runs and window - runs[-1][1] <= _LONGEST_GAP and not agrees[runs[-1][1] : window].any():
            runs[-1][1] = window + 1
        else:
            runs.append([window, window + 1])
    return runs


def _edges(
    misfit: np.ndarray, counted: np.ndarray, sound: np.ndarray, start: int, stop: int
) -> tuple[int, int]:
    """Where the misfit of the lengths most likely steps up and down again, near these windows' edges."""
    low, high = max(start - 2 * WINDOW, 0), min(stop + 2 * WINDOW, len(misfit))
    if not sound.any():
        return low, high
    usual, shifted = misfit[sound].mean(), misfit[start:stop][counted[start:stop]].mean()
    if shifted <= usual:
        return start, stop
    # The log odds that a row is shifted, if misfits fall off exponentially; one odd pair must not decide.
    odds = np.minimum(misfit[low:high] * (1 / usual - 1 / shifted) - np.log(shifted / usual), 3)
    before = np.concatenate([[0], np.cumsum(odds * counted[low:high])])
    reach = min(2 * WINDOW, (stop - start) // 2)
    rise, fall = before[: start + reach - low + 1], before[stop - reach - low :]
    first = np.flatnonzero(rise <= rise.min() + _DOUBT)[0]
    last = np.flatnonzero(fall >= fall.max() - _DOUBT)[-1]
    return low + int(first), stop - reach + int(last)
