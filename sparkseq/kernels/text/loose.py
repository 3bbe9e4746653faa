"""Text without case, spacing, invisible characters, and punctuation outside numbers and formulas."""

from __future__ import annotations

import functools
import re
import unicodedata
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparkseq.arrays.ragged import offsets_of, ranges, spans
from sparkseq.kernels.text.characters import SIGNIFICANT, SPACES, Characters

_CHUNK_BYTES = 1 << 20
_CURRENCY_LETTERS = 3  # before its symbol, as in `US$`
# A formula is a run of numbers and single letters with a symbol between two of them. Symbols are never
# ignored, so prose does not become one by its punctuation.
_SYMBOLS, _DASHES = "=+<>^×÷−≤≥≠", r"\-‐‑‒–—"
_OPERATORS = _DASHES + r"*/()\[\]{}"
_BETWEEN = f"[ \t-\r\xa0\u2009\u202f{_SYMBOLS}{_OPERATORS}]*"
_LETTERS = "a-zά-ώ"  # in lower case
_LONE_LETTER = f"(?<![{_LETTERS}])[{_LETTERS}](?![{_LETTERS}])"
_SMALL_DIGITS = "⁰¹²³⁴-⁹₀-₉"
_OPERAND = f"(?:[.,]?[0-9]|[{_SMALL_DIGITS}]|{_LONE_LETTER})"
_HALF_OPEN = r"\[[-\w. ]+,[-\w. ]+\)|\([-\w. ]+,[-\w. ]+\]"
_RUN = re.compile(rf"(?:(?<![{_LETTERS}])[{_DASHES}])?{_OPERAND}(?:{_BETWEEN}{_OPERAND})+")
_SYMBOL, _NO_WORDS = re.compile(f"[{_SYMBOLS}]"), re.compile(f"(?:[^{_LETTERS}]|{_LONE_LETTER})+")
_MAY_HAVE_FORMULA = (
    rf"(?:[0-9{_SMALL_DIGITS}]|(?:^|[^A-Za-z])[A-Z{_LETTERS}]){_BETWEEN}[{_SYMBOLS}]{_BETWEEN}"
    f"(?:[.,]?[0-9]|[A-Z{_LETTERS}](?:[^A-Za-z]|$))|{_HALF_OPEN}"
)
_MAY_HAVE_MARKS = (
    "[0-9][^A-Za-z0-9]+[0-9]|[-.][$(]?[0-9]|-[A-Za-z]*[$] ?[0-9]|[%#]|[*/] ?[0-9]|[0-9] ?[*/]|!="
    rf"|-\\[A-Za-z]|-\([-A-Za-z]|{_MAY_HAVE_FORMULA}"
)
_DIRECTION_MARKS = "[\u061c\u200b\u200e\u200f\u202a-\u202e\u2066-\u2069]"
# Wide letters and digits, and ligatures, to which many vocabularies give the ids of the plain ones.
_OTHER_FORMS = re.compile("[０-９ａ-ｚ．％ﬀ-ﬆ]+")
_ASCII_LOWER = bytes(range(256)).lower()


def loosen(texts: pa.Array, *, keep_numbers: bool = True) -> pa.Array:
    """UTF-8 bytes in and out. Nulls stay, and an invalid byte counts as U+FFFD."""
    noise, binary = _ascii_noise(), texts.cast(pa.binary())
    raw = binary.to_numpy(zero_copy_only=False)
    needs_care = np.zeros(len(raw), bool)
    if keep_numbers:
        needs_care = pc.match_substring_regex(binary, _MAY_HAVE_MARKS).fill_null(False).to_numpy(False)
    rows = _translated(raw, noise)
    others = [
        n
        for n, (row, care) in enumerate(zip(rows, needs_care.tolist(), strict=True))
        if care or (row and not row.isascii())
    ]
    if keep_numbers:
        for number in others:
            rows[number] = raw[number]
    sizes = np.array([len(rows[number]) for number in others], np.int64)
    for start, stop in spans(offsets_of(sizes), _CHUNK_BYTES):
        chosen = others[start:stop]
        for number, row in zip(chosen, _loosen_unicode([rows[n] for n in chosen], keep_numbers), strict=True):
            rows[number] = row
    return pa.array(rows, pa.binary())


def _translated(raw: np.ndarray, noise: bytes) -> list[Any]:
    """All rows in one call, as each call first builds a table. UTF-8 has no byte 0xFF."""
    rows = b"\xff".join(row or b"" for row in raw).translate(_ASCII_LOWER, noise).split(b"\xff")
    if len(rows) != len(raw):
        return [row and row.translate(_ASCII_LOWER, noise) for row in raw]
    return [old and new for old, new in zip(raw, rows, strict=True)]


def without_noise(characters: Characters, texts: pa.Array) -> Characters:
    """Of text in lower case. Tells `1.5` from `15` and `1 5`, `-40` from `40`, and `8*2` from `8-2`."""
    codes, is_digit = characters.codes, characters.matching(r"\p{Nd}")
    significant = characters.matching(SIGNIFICANT)
    kept = significant | characters.matching("[%#‰‱％＃٪]")
    starts_row = np.zeros(len(codes) + 1, bool)
    starts_row[characters.offsets] = True

    def followed_by(mask: np.ndarray) -> np.ndarray:
        return np.roll(mask, -1) & ~starts_row[1:]

    def follows(mask: np.ndarray) -> np.ndarray:
        return np.roll(mask, 1) & ~starts_row[:-1]

    before_digit, is_currency = followed_by(is_digit), characters.matching(r"\p{Sc}")

    # The gaps between two digits keep their punctuation, or else one space.
    places = np.flatnonzero(significant)
    is_amount = is_digit | (is_currency & before_digit)
    between = is_digit[places[:-1]] & is_amount[places[1:]] & (np.diff(places) > 1)
    left, right = places[:-1][between], places[1:][between]
    in_one_row = characters.rows_of(left) == characters.rows_of(right)
    left, right = left[in_one_row], right[in_one_row]
    inside = ranges(left + 1, right - left - 1)
    marks = inside[characters.matching(r"\p{P}")[inside]]
    spaces = inside[characters.matching(f"[{SPACES}]")[inside]]
    gaps, firsts = np.unique(np.searchsorted(left, spaces), return_index=True)
    after_stop = spaces[np.isin(codes[spaces - 1], [ord(","), ord(".")])]  # `1, 200` is two numbers
    spaces = np.append(spaces[firsts[~np.isin(gaps, np.searchsorted(left, marks))]], after_stop)

    # A leading point, and the signs of `-4`, `-.4`, `-R$ 4`, `-½` and `1e-4`, but no hyphen as in `COVID-19`.
    is_dash, is_point = characters.matching(r"\p{Pd}"), codes == ord(".")
    is_letter, is_space = characters.matching("[a-z]"), characters.matching(r"[ \xa0\x{202f}]")
    opens_amount = is_currency & (before_digit | followed_by((is_space | is_point) & before_digit))
    for _ in range(_CURRENCY_LETTERS if opens_amount.any() else 0):
        opens_amount |= is_letter & followed_by(opens_amount)
    opens_number = characters.matching(r"[\p{Nd}\p{No}√∛∞∑∫]") | (is_point & before_digit) | opens_amount
    opens_number |= (codes == ord("\\")) & followed_by(is_letter)  # a command of LaTeX
    is_variable = is_letter & followed_by(characters.matching(r"[-+*/^)\p{No}]"))
    opens_number |= (codes == ord("(")) & followed_by(is_digit | is_variable | (is_dash & before_digit))
    in_word = follows(is_letter & ~((codes == ord("e")) & follows(is_digit)))
    signs = np.flatnonzero(((is_dash & followed_by(opens_number)) | (is_point & before_digit)) & ~in_word)

    is_spaced = follows(is_space) & followed_by(is_space)
    near_digit = is_spaced & (followed_by(before_digit) | follows(follows(is_digit)))
    kept |= characters.matching("[*/]") & (before_digit | follows(is_digit) | near_digit)
    if (is_middle_dot := codes == ord("・")).any():  # the decimal point of Japanese numerals
        is_numeral = characters.matching("[〇一二三四五六七八九十]")
        kept |= is_middle_dot & follows(is_numeral) & followed_by(is_numeral)
    kept |= (codes == ord("!")) & followed_by(codes == ord("="))
    kept[np.concatenate([marks, spaces, signs, _operators(texts, characters.offsets)])] = True
    codes = np.where(is_dash, np.uint32(ord("-")), codes)
    codes[spaces] = ord(" ")
    return Characters(codes, characters.offsets).keep(kept)


def _operators(texts: pa.Array, offsets: np.ndarray) -> np.ndarray:
    """The places of the operators and brackets in formulas, and of the ends of intervals such as `[0, 1)`."""
    places = []
    for row in np.flatnonzero(pc.match_substring_regex(texts, _MAY_HAVE_FORMULA).to_numpy(False)):
        text, start = texts[row].as_py(), int(offsets[row])
        for run in (*_formulas(text), *re.finditer(_HALF_OPEN, text, re.ASCII)):
            places += [start + run.start() + mark.start() for mark in re.finditer(f"[{_OPERATORS}]", run[0])]
    return np.array(places, np.int64)


def _formulas(text: str) -> Iterator[re.Match[str]]:
    """Looks only around the symbols, which are few in a long text."""
    backwards, stop = text[::-1], 0
    while symbol := _SYMBOL.search(text, stop):
        before, after = (
            _NO_WORDS.match(backwards, len(text) - symbol.end()),
            _NO_WORDS.match(text, symbol.start()),
        )
        assert before
        assert after
        stop = after.end()
        yield from (
            run for run in _RUN.finditer(text, len(text) - before.end(), stop) if _SYMBOL.search(run[0])
        )


def _loosen_unicode(rows: list[bytes], keep_numbers: bool) -> list[bytes]:
    # Which small sigma a capital becomes depends on the spacing, so the two count as one.
    lowered = [row.decode(errors="replace").lower().replace("ς", "σ") for row in rows]
    if keep_numbers:
        lowered = [
            _OTHER_FORMS.sub(lambda run: unicodedata.normalize("NFKC", run[0]), row) for row in lowered
        ]
    texts = pa.array(lowered, pa.string())
    if keep_numbers:  # right-to-left text has these between a sign and its number
        texts = pc.replace_substring_regex(texts, _DIRECTION_MARKS, "")
    characters = Characters.of(texts)
    kept = (
        without_noise(characters, texts)
        if keep_numbers
        else characters.keep(characters.matching(SIGNIFICANT))
    )
    text = kept.codes.tobytes().decode("utf-32-le")
    return [text[start:stop].encode() for start, stop in pairwise(kept.offsets.tolist())]


@functools.cache
def _ascii_noise() -> bytes:
    every = Characters(np.arange(128, dtype=np.uint32), np.array([0, 128]))
    return bytes(np.flatnonzero(~every.matching(SIGNIFICANT)).tolist())
