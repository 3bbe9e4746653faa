"""Lets `merge` compare the ids of its sides' first records, which their sources may not have read."""

from __future__ import annotations

import itertools
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

from sparkseq.engine.execute.frame import Frame
from sparkseq.engine.step import Step

FirstValues = Mapping[str, Sequence[Any]]  # of every field, in order; empty where they were not looked at
IDENTIFIES = re.compile(
    r"(.*[_ ])?(?i:(u|uu|gu|[pqrs]|doc|pm|pub|seg|sent|row|pair)?id|idx|index|key)|.*[a-z]I[dD]"
)


def offer_first_values(step: Step, file: str, look: Callable[[], FirstValues]) -> None:
    _looks(step)[file] = look


def doubt_about_ids(step: Step, encoder: Frame, decoder: Frame) -> str | None:
    if any(not side.parts or side.schema.multiplied for side in (encoder, decoder)):
        return None
    names = [side.parts[0].name for side in (encoder, decoder)]
    if names[0] == names[1] or not _looks(step).keys() >= {*names}:
        return None
    firsts = [_looks(step)[name]() for name in names]
    reordered = {name for name, values in firsts[0].items() if _is_reordered(values, firsts[1].get(name, ()))}
    ours, theirs = (_ids(first, reordered) for first in firsts)
    doubted = None
    for (one, left), (other, right) in itertools.product(ours.items(), theirs.items()):
        if all(a == b for a, b in zip(left, right, strict=False)):
            return None
        if one == other or not set(left).isdisjoint(right) or _is_reordered(*map(_numbers, (left, right))):
            doubted = doubted or (one, other)
    return doubted and (
        f"the first records of the two sides differ in their ids: {doubted[0]!r} in {names[0]}, and "
        f"{doubted[1]!r} in {names[1]}. If those tell which rows are a pair, read them under one name, and "
        "make that the 'key'."
    )


def _looks(step: Step) -> dict[str, Callable[[], FirstValues]]:
    return step.once("ways to look at the first records of files", dict)


def _is_reordered(ours: Sequence[Any], theirs: Sequence[Any]) -> bool:
    """Such a field tells records apart, whatever it is called."""
    left, right = list(map(str, ours)), list(map(str, theirs))
    is_unique = len({*left}) == len(left) and len({*right}) == len(right)
    is_key = is_unique and not any(each.startswith("[") for each in left)  # unlike a mask
    return is_key and left != right and len({*left} & {*right}) > max(len(left), 3) / 2


def _numbers(ids: Sequence[str]) -> list[str]:
    """A batch job answers the record 5 as `request-5`."""
    return [re.sub(r"^\D*0*(?=\d)|\D+$", "", each) for each in ids]


def _ids(first: FirstValues, others: Collection[str]) -> dict[str, list[str]]:
    """A field with one value throughout tells no records apart."""
    found = {
        name: list(map(str, values))
        for name, values in first.items()
        if name in others or IDENTIFIES.fullmatch(name)
    }
    return {name: values for name, values in found.items() if len(set(values)) > 1}
