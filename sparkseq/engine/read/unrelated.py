"""Warns where sides that were read apart may be wrong as a whole, so that no shift explains it."""

from __future__ import annotations

import re
from collections.abc import Sequence

import numpy as np

from sparkseq.engine.execute.frame import Part
from sparkseq.engine.read.lags import SIDE_BITS, WINDOW, correlation, lengths_in
from sparkseq.findings import Finding
from sparkseq.language_names import language_in

_UNRELATED = 0.25  # the lengths of translations correlate by 0.7 or more
_FILES_NAMED = 4


def doubt_about_sides(
    encoder: Sequence[Part], decoder: Sequence[Part], pairs: np.ndarray, sums: np.ndarray
) -> Finding | None:
    """`pairs` are a sample, and `sums` those of `lags.terms` over all rows."""
    if not encoder or not decoder or not {part.name for part in encoder}.isdisjoint(p.name for p in decoder):
        return None
    both = f"{_named(encoder)} and {_named(decoder)}"
    filled = pairs[np.maximum(*lengths_in(pairs)) > 0]
    if len(filled) >= WINDOW and np.array_equal(*np.divmod(filled, 1 << SIDE_BITS)):
        return Finding("misaligned", f"{both} hold the same lines. Is one a copy of the wrong file?")
    if sums[0] < 2 * WINDOW or not correlation(sums[None])[0] < _UNRELATED:
        return None
    languages = {language_in(side[0].name) for side in (encoder, decoder)}
    if len(languages - {None}) == 2:
        return Finding(
            "misaligned",
            f"likely misalignment: {both} are named for two languages, but the lengths of their lines do not "
            "agree as those of translations do. Was one side sorted, shuffled or joined in another order?",
        )
    several = max(encoder, decoder, key=len)
    if len(encoder) != len(decoder) and len({re.sub("[0-9]+", "", part.name) for part in several}) > 1:
        return Finding(
            "alignment_unchecked",
            f"{_named(several)} are read in this order, and neither their names nor the lengths of their "
            "lines show that the other side has it too. Compare a few pairs, or divide both sides alike.",
        )
    return None


def _named(side: Sequence[Part]) -> str:
    return ", ".join(part.name for part in side[:_FILES_NAMED]) + ", ..." * (len(side) > _FILES_NAMED)
