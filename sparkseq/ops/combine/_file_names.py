"""Checks that the files of two sides come in the same order, as far as their names tell."""

from __future__ import annotations

import itertools
import re
import unicodedata
from collections.abc import Sequence

from sparkseq.columns import words_of
from sparkseq.engine.read.file_checks import opposite_directions, splits_named_in
from sparkseq.engine.read.twins import without_compression
from sparkseq.errors import DataError

_PAIRS_SHOWN = 3
_REMEDY = "Rename the files, or list them in 'path' in the order that you mean."
_MONTHS = (
    *("january", "february", "march", "april", "may", "june"),
    *("july", "august", "september", "october", "november", "december"),
)
_DATES = (r"((?:19|20)\d\d)(0\d|1[0-2])(\d\d)?", r"(\d\d)(\d\d)?((?:19|20)\d\d)")
_SOURCE_SIDE = re.compile(r"\.(src|source)(\.\w+)?$")
_PIECE = re.compile(r"(.*[._-]|x)a[a-z]")  # as the program split names it
_WHOLE_DATE = re.compile(r"(?<!\d)(\d{4}(\D\d\d?){2}|(\d\d?\D){2}\d{4})(?!\d)")

# What tells a file from the others of its side: words, and numbers by their value.
Label = tuple[str | int, ...]


def check_file_order(encoder: Sequence[str], decoder: Sequence[str]) -> str | None:
    """Refuses sides that have the same labels in another order. Gives a warning where that is less sure."""
    if set(encoder) & set(decoder):  # several directions of one corpus
        return _stray_pair(encoder, decoder) if len(encoder) == len(decoder) else None
    left, right = _labels(encoder), _labels(decoder)
    shared = left.keys() & right.keys()
    if len(encoder) == len(decoder) == len(left) == len(right):
        wrong = [(a, b) for a, b in zip(left, right, strict=True) if a != b and shared]
        if wrong:
            shown = "; ".join(f"{left[a]} with {right[b]}" for a, b in wrong[:_PAIRS_SHOWN])
            more = f", and {len(wrong) - _PAIRS_SHOWN:,} more" if len(wrong) > _PAIRS_SHOWN else ""
            found = f"files are paired in their order, but these names disagree: {shown}{more}. {_REMEDY}"
            if len(shared) == len(left) and not all(_may_be_language(a) for a, _ in wrong):
                raise DataError(f"{found} If they do belong together, merge each pair, and concat those.")
            return found
    # One side may have in several numbered files what the other has in one.
    if crossed := _crossed(left, right) or _crossed(_by_words(left), _by_words(right)):
        return f"{crossed}. {_REMEDY}"
    if crossed := _crossed(_by_date(encoder), _by_date(decoder)):
        return f"{crossed}, if a date that ends with its year starts with its day. {_REMEDY}"
    ours, theirs = _by_numbers(left), _by_numbers(right)
    if (len(ours), len(theirs)) == (len(left), len(right)) and (crossed := _crossed(ours, theirs)):
        return f"{crossed}. {_REMEDY}"
    for side in (left, right) if list(left) != list(right) else ():
        if slip := _out_of_count(side):
            return (
                f"{slip}, as names are sorted by their characters. Is the other side in that order? {_REMEDY}"
            )
    for one, other in zip(encoder, decoder, strict=True) if len(encoder) == len(decoder) else ():
        if _are_other_parts(one, other):
            return f"{one} is paired with {other}, but their names speak of different parts of a corpus."
    if opposed := opposite_directions(name for name in encoder if _SOURCE_SIDE.search(name)):
        return f"{opposed}, but both are inputs. If that is not meant, merge each with its own partner."
    return None


def _crossed(left: dict[Label, str], right: dict[Label, str]) -> str | None:
    shared = left.keys() & right.keys()
    for a, b in zip(*([label for label in side if label in shared] for side in (left, right)), strict=True):
        if a != b:
            return f"{left[a]} comes before {left[b]}, but {right[b]} before {right[a]}"
    for one, other in ((left, right), (right, left)) if min(len(left), len(right)) > 1 else ():
        if (
            (first := next(iter(one))) == next(reversed(other))
            and len(shared) == 1
            and len(one) != len(other)
        ):
            return f"{one[first]} comes first, but {other[first]} last"
    return None


def _by_words(side: dict[Label, str]) -> dict[Label, str]:
    return {tuple(word for word in label if isinstance(word, str)): name for label, name in side.items()}


def _by_numbers(side: dict[Label, str]) -> dict[Label, str]:
    """In any order, as the parts of a date may be."""
    return {tuple(sorted(n for part in label for n in _numbers(part))): name for label, name in side.items()}


def _by_date(names: Sequence[str]) -> dict[Label, str]:
    """As their numbers alone make 2024-01-02 and 01.02.2024 look alike."""
    dates: dict[Label, str] = {}
    for name in names:
        if found := _WHOLE_DATE.search(name):
            parts = [*map(int, re.findall("[0-9]+", found[0]))]
            dates[tuple(parts if parts[0] > parts[2] else parts[::-1])] = name
    return dates if len(dates) == len(names) else {}


def _numbers(part: str | int) -> list[int]:
    """A month's name gives its number, and a date without separators gives its parts."""
    if isinstance(part, str):
        return [number for number, month in enumerate(_MONTHS, 1) if part in (month, month[:3])]
    digits = f"{part:0{8 if part >= 10**6 else 6}}"
    date = next(filter(None, (re.fullmatch(form, digits) for form in _DATES)), None)
    return [int(n) for n in date.groups() if n] if date else [part]


def _stray_pair(encoder: Sequence[str], decoder: Sequence[str]) -> str | None:
    """A glob that takes the other side's file too gives `a.de` with `a.en`, and then `a.en` with `b.en`."""
    parts = [
        [without_compression(name).rpartition(".") for name in pair]
        for pair in zip(encoder, decoder, strict=True)
    ]
    if list(encoder) == list(decoder) and len({one[0] for one, _ in parts}) < len({one for one, _ in parts}):
        return f"both sides read {encoder[0]} and {encoder[1]}, so each is paired with itself. Narrow 'path'."
    if any(one[0] == other[0] and one[2] != other[2] for one, other in parts):
        for number, (one, other) in enumerate(parts):
            if one[0] != other[0] and one[2] == other[2]:
                found = f"{encoder[number]} is paired with {decoder[number]}, and a file is on both sides."
                return f"{found} Narrow 'path'."
    return None


def _are_other_parts(one: str, other: str) -> bool:
    """Such as `dev.en` and `test.de`, or `news2013.en` and `news2014.de`, which are often equally long."""
    names = [without_compression(path).rpartition("/")[2] for path in (one, other)]
    for texts in (names, (one, other)):
        ours, theirs = map(splits_named_in, texts)
        if ours and theirs and ours.isdisjoint(theirs):
            return True
    (our_stem, _, our_end), (their_stem, _, their_end) = (name.rpartition(".") for name in names)
    pairs = [_language_pair(our_stem, our_end), _language_pair(their_stem, their_end)]
    corpora = {words_of(stem)[0] for stem in (our_stem, their_stem) if all(pairs)} - {our_end, their_end}
    if all(pairs) and (pairs[0] != pairs[1] or len(corpora) > 1):
        return True
    pieces = [found[1] for stem in {our_stem, their_stem} if (found := _PIECE.fullmatch(stem))]
    if our_end != their_end and len(pieces) == 2 and pieces[0] == pieces[1]:
        return True
    # Without two endings, the numbers may be what tells the sides apart, as in lang1.txt and lang2.txt.
    whole = (without_compression(path).rpartition(".")[0] for path in (one, other))
    return our_end != their_end and (_differ_in_numbers(our_stem, their_stem) or _differ_in_numbers(*whole))


def _differ_in_numbers(one: str, other: str) -> bool:
    numbers = [[*map(int, re.findall("[0-9]+", text))] for text in (one, other)]
    return re.split("[0-9]+", one) == re.split("[0-9]+", other) and numbers[0] != numbers[1]


def _language_pair(stem: str, end: str) -> set[str]:
    """Of a name such as `train.de-en.en`."""
    pairs = re.findall(r"(?<![a-z])(?=([a-z]{2,3})-([a-z]{2,3})(?![a-z]))", stem)
    return next((set(pair) for pair in reversed(pairs) if end in pair), set())


def _labels(names: Sequence[str]) -> dict[Label, str]:
    """Each name by its label, in order."""
    plain = (unicodedata.normalize("NFC", without_compression(name)).casefold() for name in names)
    words = [re.findall(r"[0-9]+|[^\W0-9_]+", name) for name in plain]
    for _ in ("start", "end"):
        common = len(list(itertools.takewhile(lambda same: len(set(same)) == 1, zip(*words, strict=False))))
        words = [each[common:][::-1] for each in words]
    everywhere = set.intersection(*map(set, words)) if words else set()
    labels = (
        (
            *dict.fromkeys(word for word in each if not word.isdecimal() and word not in everywhere),
            *(int(word) for word in each if word.isdecimal()),
        )
        for each in words
    )
    return dict(zip(labels, names, strict=True))


def _may_be_language(label: Label) -> bool:
    """`en` against `de` and `de` against `en` may well be meant."""
    return all(isinstance(word, str) and len(word) <= 3 for word in label)


def _out_of_count(side: dict[Label, str]) -> str | None:
    """Such as part10 before part2."""
    for (a, first), (b, second) in itertools.pairwise(side.items()):
        x, y = next(((x, y) for x, y in zip(a, b, strict=False) if x != y), (0, 0))
        if isinstance(x, int) and isinstance(y, int) and x > y and first < second:
            return f"{first} comes before {second}"
    return None
