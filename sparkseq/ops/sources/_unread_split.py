"""Warns when nothing heeds the field that says which rows are held out."""

from __future__ import annotations

import contextlib
import json
import re
from collections.abc import Iterable, Sequence
from typing import Any

from sparkseq.columns import SPLIT, SPLIT_FIELDS, SPLIT_WORDS, TRAIN, words_of
from sparkseq.engine.read.file_checks import splits_named_in
from sparkseq.engine.read.listing import InputFile
from sparkseq.engine.step import Step
from sparkseq.formats.csv.dialect import fold
from sparkseq.ops.shared.first_ids import FirstValues
from sparkseq.plan.schema import SIDES

_SPELLINGS = frozenset(word for words in SPLIT_WORDS.values() for word in words)
_ALWAYS_SPLITS = (SPLIT, "splitset label", "split id", "split label")  # whose values may be numbers
_MOST_NAMES = 4
_MAY_HOLD_SPLIT = ("dataset", "usage", "group", "stage", "phase", "mode", "meta", "metadata")
_MAY_BE_LABELS = frozenset(("valid", "dev", "development", "evaluation", "testing"))


def warn_of_unread_split(
    step: Step, columns: Sequence[str], chosen: Iterable[tuple[str, object]] | None, first: FirstValues
) -> None:
    """For a source without a split. `chosen` is its option `columns`, which may take fields by number."""
    sources = dict(chosen or zip(columns, columns, strict=True))
    for number, (name, values) in enumerate(first.items()):
        spellings = (number, fold(name), fold(name.partition(".")[0]))
        read_as = [own for own, field in sources.items() if _folded(field) in spellings]
        key = _split_in_json_text(values)
        if key and f"{name}.{key}" not in first and all(_is_idle(step, own) for own in read_as):
            step.warn(
                "split_not_read",
                f"the JSON text in {name!r} has a key {key!r}, so rows that it holds out go to train. "
                f"Read that field, and make the column {SPLIT!r} from it with compute and get_json_object.",
            )
        if not _may_be_split(name, values):
            continue
        # A field that is renamed has been thought about. The engine warns of a `meta.split` that is read.
        unchanged = (name, name.partition(".")[0] if not name.endswith(f".{SPLIT}") else name)
        if all(_is_idle(step, own) and (own in unchanged or is_named_as_split(own)) for own in read_as):
            remedy = f"Add {{{SPLIT}: {name if name == str(number) else repr(name)}}} to 'columns'"
            if _is_flag(name) or _are_flags(values) or not chosen:
                remedy = f"Make the column {SPLIT!r} from it with compute"
            step.warn(
                "split_not_read",
                f"the data has a field {name!r}, which is not read as the split, so rows that it marks as "
                f"held out go to train. {remedy} or, if it is no split, read it under another name.",
            )


def warn_of_overruled_split(step: Step, file: InputFile, first: FirstValues) -> None:
    """For a file that {split} in its path gives to train."""
    for name, values in first.items():
        if not _may_be_split(name, values):
            continue
        if held_out := {value for value in map(str, values) if splits_named_in(value) - {TRAIN}}:
            step.warn(
                "split_not_read",
                f"{file.name} goes to train by its path, but its field {name!r} says {min(held_out)!r} of "
                f"some rows. If it is right, take {{{SPLIT}}} out of 'path', and read it as the split.",
            )


def is_named_as_split(name: str) -> bool:
    return bool(SPLIT_FIELDS.intersection(words_of(name))) or _is_flag(name)


def may_hold_split(name: str) -> bool:
    """Whether a table's column is worth a look at its values."""
    return is_named_as_split(name) or fold(name) in _MAY_HOLD_SPLIT


def _is_idle(step: Step, column: str) -> bool:
    """The engine itself warns of a column such as `Split`."""
    return fold(column) not in (SPLIT, "text", *SIDES) and not step.later.may_go_by(column)


def _may_be_split(name: str, values: Sequence[Any]) -> bool:
    """A name such as `partition` is not enough, so the values tell. They do for a field of any name."""
    if fold(re.split("[./]", name)[-1]) in _ALWAYS_SPLITS or _is_flag(name):
        return True
    if _are_flags(values) and splits_named_in(own := name.rpartition(".")[2]):
        # Where `valid` says that a row is sound, it is true of most.
        is_mostly_true = sum(str(value).lower() in ("true", "1") for value in values) > len(values) / 2
        is_bare = sum(word not in ("is", "in", "set") for word in words_of(own)) == 1  # not `test_passed`
        return is_bare and not ("valid" in words_of(own) and is_mostly_true)
    words = {str(value).strip().lower() for value in values if value}
    if is_named_as_split(name):
        return not words.isdisjoint(_SPELLINGS)
    distinct = {str(value) for value in values if value}  # such as `Training` and `PublicTest`
    are_names = len(distinct) <= _MOST_NAMES and all(map(_names_split, distinct))
    return (are_names or words <= _SPELLINGS) and not words <= _MAY_BE_LABELS


def as_object(text: Any) -> dict[str, Any]:
    with contextlib.suppress(ValueError, RecursionError):
        return json.loads(text) if isinstance(text, str) and text.startswith("{") else {}
    return {}


def _split_in_json_text(values: Sequence[Any]) -> str | None:
    """A document may be JSON itself, so the values must name splits too."""
    objects = [each for each in map(as_object, values) if each]
    found = (
        key
        for each in objects
        for key, value in each.items()
        if isinstance(value, str) and value.lower() in _SPELLINGS and is_named_as_split(key)
    )
    return next(found, None) if 2 * len(objects) > sum(map(bool, values)) else None


def _are_flags(values: Sequence[Any]) -> bool:
    spellings = {str(value).lower() for value in values if value is not None}
    return bool(spellings) and spellings <= {"true", "false", "0", "1"}


def _names_split(value: str) -> bool:
    return bool(re.fullmatch(r"[\w.-]+", value) and splits_named_in(value))


def _folded(field: object) -> str | int:
    return field if isinstance(field, int) else fold(str(field))


def _is_flag(name: str) -> bool:
    """Such as `is_test`. `is_valid` more often says that a row is sound."""
    first, *rest = words_of(name.rpartition(".")[2]) or [""]
    return first == "is" and "".join(rest) in _SPELLINGS - {"valid"}
