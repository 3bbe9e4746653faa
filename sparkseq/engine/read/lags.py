"""How well the lengths of two sides agree, side by side and some rows apart."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Iterator

import numpy as np

WINDOW = 50  # the fewest rows whose agreement is judged
STRETCH = 4 * WINDOW  # the rows that are sampled together
_LAGS = np.arange(-20, 21)
_CERTAIN = 8  # in standard deviations of what chance gives
_PERIODIC = 0.8  # how well a side must agree with itself some rows on
# A pair is one number: its position, and then for each side 8 bits of length and 4 of a checksum.
SIDE_BITS, CHECKSUM_BITS = 12, 4
PAIR_BITS = 2 * SIDE_BITS


def lengths_in(pairs: np.ndarray) -> list[np.ndarray]:
    return [side >> CHECKSUM_BITS for side in np.divmod(pairs, 1 << SIDE_BITS)]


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
    lags, evidence = _best_lags(*np.divmod(pairs.reshape(-1, STRETCH), 1 << SIDE_BITS))
    for (_, lag), group in itertools.groupby(windows, lambda w: (int(parts[w]), int(lags[w]))):
        run = list(group)
        if lag and evidence[run].sum() / math.sqrt(len(run)) >= _CERTAIN:
            yield run, lag


def describe_lag(lag: int) -> str:
    if not lag:
        return "some pairs' lengths do not agree as they do elsewhere"
    apart = f"{abs(lag)} {'row' if abs(lag) == 1 else 'rows'} {'later' if lag > 0 else 'earlier'}"
    return f"the encoder's lengths agree with those of the decoder {apart}, and not side by side"


def terms(x: np.ndarray, y: np.ndarray, counted: np.ndarray) -> np.ndarray:
    return counted * np.stack([np.ones_like(x), x, y, x * x, y * y, x * y])


def _agreement(left: np.ndarray, right: np.ndarray, lag: int, *, same_text: bool) -> np.ndarray:
    """For each window: how many rows count, and how their lengths correlate with those `lag` rows on."""
    reach = _LAGS[-1]
    right = np.pad(right, ((0, 0), (reach, reach)))[:, reach + lag : reach + lag + STRETCH]
    x, y = left >> CHECKSUM_BITS, right >> CHECKSUM_BITS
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
    is_clear = (top >= 0.5) & (top - paired >= 0.25) & (np.minimum(*repeats) < _PERIODIC)
    gain = np.arctanh(np.clip(top, 0, 0.99)) - np.arctanh(np.minimum(paired, 0.99))
    return np.where(is_clear, _LAGS[best], 0), gain * np.sqrt(counts[best, windows])


def far_lag(pairs: np.ndarray) -> int:
    """The lag at which all these rows together agree clearly better than side by side, or else 0."""
    x, y = lengths_in(pairs)
    # Neighbours' differences, since a run of short rows, such as titles, agrees with any other such run.
    steps = [np.diff(side) * ((side[1:] > 0) & (side[:-1] > 0)) for side in (x, y)]
    left, right = (np.fft.rfft(step / max(np.linalg.norm(step), 1), 2 * len(x)) for step in steps)
    found = np.fft.irfft(left.conj() * right)
    repeats = min(np.fft.irfft(abs(side) ** 2)[1 : len(x)].max() for side in (left, right))
    best = int(found.argmax())
    lag = best if best < len(x) else best - 2 * len(x)
    encoder, decoder = np.divmod(pairs, 1 << SIDE_BITS)
    is_copied = (encoder == np.roll(decoder, -lag))[x > 0].sum() > (x > 0).sum() * found[best] / 2
    is_clear = found[best] - max(found[0], 0) >= max(0.25, _CERTAIN / math.sqrt(max((x > 0).sum(), 1)))
    return lag if is_clear and repeats < min(found[best], _PERIODIC) and not is_copied else 0
