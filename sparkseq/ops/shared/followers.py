"""Finds the user's own columns that hold an item for each token, such as labels or a mask."""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence
from dataclasses import replace

import pyarrow as pa

from sparkseq.arrays.sequence_column import SequenceColumn
from sparkseq.columns import is_hidden, stem
from sparkseq.engine.execute.frame import Frame
from sparkseq.engine.spark.sql import F, column
from sparkseq.engine.step import Step
from sparkseq.errors import DataError
from sparkseq.plan.schema import SIDES

_TELLING_NAME = re.compile(r"mask|label|loss|weight|type_ids|position_ids|_pieces$", re.IGNORECASE)


def with_followers(
    step: Step, frame: Frame, names: Sequence[str], named: Collection[str] = ()
) -> tuple[Frame, list[SequenceColumn]]:
    """These columns, each with those that follow it. The step itself takes any of `named` that follows none.

    Only all rows together can tell, so the rows are staged if there is any column to ask about.
    """
    columns = [frame.schema.sequence(name) for name in names]
    candidates = [name for name in _candidates(frame) if name not in names]
    if not any(name in frame.df.columns for name in names):
        # A pending kernel makes the ids, so a list from before it is no more than a list.
        candidates = [name for name in candidates if _TELLING_NAME.search(name)]
    if not candidates:
        return frame, columns
    frame = step.stage(frame)
    sizes = {name: F.greatest(F.size(column(name)), F.lit(0)) for name in (*names, *candidates)}
    pairs = [(ids, other) for ids in names for other in candidates]
    counts = [F.count(F.when(sizes[ids] == sizes[other], 1)) for ids, other in pairs]
    varying = [F.min(F.when(sizes[ids] > 0, sizes[ids])) < F.max(sizes[ids]) for ids in names]
    with step.working("comparing the lengths of lists"):
        rows, *found = frame.df.agg(F.count(F.lit(1)), *counts, *varying).collect()[0]
    equal, varies = dict(zip(pairs, found, strict=False)), dict(zip(names, found[len(pairs) :], strict=True))

    leaders = {}
    for other in candidates:
        # Among equals, `decoder_mask` goes with `decoder_ids`.
        ids = max(names, key=lambda name: (equal[name, other], other.startswith(stem(name))))
        matches, is_telling = equal[ids, other], _TELLING_NAME.search(other)
        if 0 < matches == rows and (is_telling or varies[ids]):
            leaders[other] = ids
            continue
        if other in named or matches <= rows / 2:
            continue
        problem = f"column {other!r} is as long as {ids!r} in {matches:,} of {rows:,} rows"
        if is_telling:
            raise DataError(
                f"{problem}, so it can neither follow the tokens nor stay as it is. Mend the other rows, "
                "or drop them with where. If it is a sequence of its own, name it in 'columns' too."
            )
        step.warn(
            "column_not_cut",
            f"{problem}, and was left as it is. "
            "If it holds an item for each token, name it in 'columns' too.",
        )
    return frame, [
        replace(each, followers=tuple(other for other, ids in leaders.items() if ids == each.name))
        for each in columns
    ]


def _candidates(frame: Frame) -> list[str]:
    """Flat lists, other than token ids and their known companions."""
    known = {f"{side}_ids" for side in SIDES}
    for each in frame.schema.tokens.values():
        known |= {*each.companions, *([each.name] if each.vocab or each.padded else [])}
    return [
        field.name
        for field in frame.arrow
        if pa.types.is_list(field.type) and _is_plain(field.type.value_type)
        if field.name not in known and not is_hidden(field.name)
    ]


def _is_plain(kind: pa.DataType) -> bool:
    return pa.types.is_integer(kind) or pa.types.is_floating(kind) or kind in (pa.bool_(), pa.string())
