"""Warns where the two sides may be wrong as a whole, so that no shift explains it."""

from __future__ import annotations

import re
from collections.abc import Sequence

import numpy as np

from sparkseq.engine.execute.frame import Part
from sparkseq.engine.read.lags import SIDE_BITS, WINDOW, correlation, lengths_in, terms
from sparkseq.findings import Finding
from sparkseq.language_names import language_in, names_two_languages

_UNRELATED = 0.25  # the lengths of translations correlate by 0.7 or more
_SENTENCE = 40  # 15 bytes, as `shifts.log_length` has it; the words of a dictionary agree less
_FILES_NAMED = 4


def doubt_about_sides(encoder: Sequence[Part], decoder: Sequence[Part], pairs: np.ndarray) -> Finding | None:
    """`pairs` are a sample. `decoder` is empty where both sides come from the same records."""
    if not encoder or not {part.name for part in encoder}.isdisjoint(part.name for part in decoder):
        return None
    both = " and ".join(_named(side) for side in (encoder, decoder) if side)
    x, y = lengths_in(pairs)
    filled = (x > 0) & (y > 0)
    if decoder and filled.sum() >= WINDOW and np.array_equal(*np.divmod(pairs, 1 << SIDE_BITS)):
        return Finding("misaligned", f"{both} hold the same lines. Is one a copy of the wrong file?")
    if filled.sum() < 2 * WINDOW or not correlation(terms(x, y, filled).sum(1)[None])[0] < _UNRELATED:
        return None
    names = [side[0].name for side in (encoder, decoder) if side]
    is_translation = len({*map(language_in, names)} - {None}) == 2 or all(map(names_two_languages, names))
    if is_translation and np.median(np.maximum(x, y)[filled]) >= _SENTENCE:
        return Finding(
            "misaligned",
            f"likely misalignment in {both}: by name this is a translation, but the lengths of its sides do "
            "not agree. Was one side sorted, shuffled or joined in another order?",
        )
    several = max(encoder, decoder, key=len)
    if (
        len(decoder) not in (0, len(encoder))
        and len({re.sub("[0-9]+", "", part.name) for part in several}) > 1
    ):
        return Finding(
            "alignment_unchecked",
            f"{_named(several)} are read in this order, and neither their names nor the lengths of their "
            "lines show that the other side has it too. Compare a few pairs, or divide both sides alike.",
        )
    return None


def _named(side: Sequence[Part]) -> str:
    return ", ".join(part.name for part in side[:_FILES_NAMED]) + ", ..." * (len(side) > _FILES_NAMED)
