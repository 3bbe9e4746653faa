"""Signs that a pair is noise. Each rule gives a mask over the rows."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparkseq.kernels.text.characters import SIGNIFICANT, SPACES, UNSPACED, Characters, run_starts
from sparkseq.kernels.text.loose import loosen

SHORTEST_REPEAT, LONGEST_REPEAT = 3, 50

# U+200B and U+1361 are the word breaks of Khmer and of Ethiopic.
_WORD_PART = rf"[^{SPACES}{UNSPACED}\x{{200b}}\x{{1361}}]"
# A bare <word> is not enough: it may be a language tag, a placeholder or a title.
_MARKUP = (
    r"(?i)</[a-z][a-z0-9:-]*\s*>|<[a-z][a-z0-9:-]*(\s*/>|\s+[a-z:-]+\s*=[^<>]*>)|<!--|<!doctype"
    r"|<(a|b|br|div|em|font|h[1-6]|hr|i|li|p|span|strong|td|tr|u|ul)>"
)
_NUMBER = re.compile(r"\d+")


@dataclass(frozen=True)
class PairRules:
    columns: tuple[str, ...]
    identical: bool
    markup: bool
    long_word: int | None
    repeats: int | None
    scripts: Mapping[str, tuple[str, ...]]
    numbers: bool

    def __call__(self, batch: pa.RecordBatch) -> dict[str, np.ndarray]:
        return dict(self._reasons(batch))

    def _reasons(self, batch: pa.RecordBatch) -> Iterator[tuple[str, np.ndarray]]:
        texts = [batch[name].fill_null("") for name in self.columns]
        sides = [Characters.of(pc.utf8_lower(side)) for side in texts]
        loose = [side.keep(side.matching(SIGNIFICANT)) for side in sides]
        if self.identical:
            yield "identical", _identical(*loose, *sides)
        if self.markup:
            yield "markup", np.any([_matches(side, _MARKUP) for side in texts], axis=0)
        if self.long_word:
            yield "long_word", np.any([_has_long_word(side, self.long_word) for side in sides], axis=0)
        if self.repeats:
            yield "repeats", np.any([_has_repeats(side, self.repeats) for side in loose], axis=0)
        if self.scripts:
            named = dict(zip(self.columns, sides, strict=True))
            yield "script", np.any([_off_script(named[n], s) for n, s in self.scripts.items()], axis=0)
        if self.numbers:
            yield "numbers", _numbers_differ(*texts)


def is_script(name: str) -> bool:
    if not re.fullmatch(r"[A-Z][a-z][A-Za-z_]*", name):
        return False
    try:
        _matches(pa.array(["a"]), rf"\p{{{name}}}")
    except pa.ArrowInvalid:
        return False
    return True


def _matches(texts: pa.Array, pattern: str) -> np.ndarray:
    return pc.match_substring_regex(texts, pattern).to_numpy(zero_copy_only=False)


def _identical(one: Characters, other: Characters, *sides: Characters) -> np.ndarray:
    """Given both sides without any punctuation, which is quicker to rule most pairs out, and as they are."""
    same = one.lengths == other.lengths
    for row in np.flatnonzero(same).tolist():
        same[row] = one.text(row) == other.text(row)
    if same.any():
        rows = np.flatnonzero(same).tolist()
        same[rows] = pc.equal(
            *(loosen(pa.array([side.text(row) for row in rows])) for side in sides)
        ).to_pylist()
    return same


def _has_long_word(side: Characters, longest: int) -> np.ndarray:
    starts = run_starts(side.matching(_WORD_PART), longest + 1)
    rows = side.rows_of(starts)
    found = np.zeros(len(side.lengths), bool)
    found[rows[starts + longest < side.offsets[rows + 1]]] = True
    return found


def _has_repeats(side: Characters, times: int) -> np.ndarray:
    # Comparing low bytes finds the few rows that are worth the slow, exact search.
    low = side.codes.astype(np.uint8)
    suspect = np.zeros(len(low), bool)
    for period in range(SHORTEST_REPEAT, LONGEST_REPEAT + 1):
        suspect[run_starts(low[period:] == low[:-period], period * (times - 1))] = True
    pattern = re.compile(rf"([^\W\d].{{{SHORTEST_REPEAT - 1},{LONGEST_REPEAT - 1}}})\1{{{times - 1}}}")
    found = side.count(suspect) > 0
    for row in np.flatnonzero(found).tolist():
        found[row] = pattern.search(side.text(row)) is not None
    return found


def _off_script(side: Characters, scripts: Sequence[str]) -> np.ndarray:
    letters = side.matching(r"[^\P{L}\p{Common}]")
    wanted = side.matching("[" + "".join(rf"\p{{{name}}}" for name in scripts) + "]")
    return 2 * side.count(letters & wanted) < side.count(letters)


def _numbers_differ(one: pa.Array, other: pa.Array) -> np.ndarray:
    differ = _matches(one, r"\p{Nd}") & _matches(other, r"\p{Nd}")
    for row in np.flatnonzero(differ).tolist():
        differ[row] = _numbers(one[row].as_py()).isdisjoint(_numbers(other[row].as_py()))
    return differ


def _numbers(text: str) -> set[str]:
    """Each number's digits less outer zeros, whole and by group: `1.5 million` then meets `150万`."""
    found = _NUMBER.findall(text) + _NUMBER.findall(re.sub(r"\W", "", text))
    return {"".join(str(unicodedata.digit(digit)) for digit in number).strip("0") for number in found}
