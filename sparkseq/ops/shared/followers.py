"""Finds the user's own columns that hold an item for each token, such as labels or a mask."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import pyarrow as pa

from sparkseq.arrays.conversations import CONVERSATION_COLUMNS
from sparkseq.arrays.rows import nested_fields
from sparkseq.arrays.sequence_column import (
    LOSS_MASKS,
    MASK_NAME,
    MOST_CLASSES,
    TEACHING_NAME,
    TELLING_NAME,
    SequenceColumn,
)
from sparkseq.columns import ORIGIN, is_hidden, stem
from sparkseq.engine.execute.frame import Frame
from sparkseq.engine.spark.sql import F, column
from sparkseq.engine.step import Step
from sparkseq.errors import DataError
from sparkseq.plan.schema import SIDES, Kind

_POINTER_NAME = re.compile(
    "(^|_)((start|end)_(positions?|tokens?)|tokens?_(start|end)|(prompt|prefix|source|context)_len(gth)?"
    "|(response|completion|assistant)_start|(start|end|mask)_(idx|index)|(prompt|prefix)_tokens"
    "|.+_(positions|spans)|(seq|sequence|doc|document)_?(len(gth)?s|boundaries|starts|ends))$"
)
_SQUARE_NAME = re.compile("mask|attention|attn|adjacency|matrix")
_OF_DECODER = re.compile("^decoder_|label|loss|completion|assistant")
_SIDE = re.compile(f"({'|'.join(SIDES)})_ids|(.+_)?input_ids")


class _Likeness(NamedTuple):
    """How the lengths of a list compare with those of the ids."""

    equal: int  # rows in which they are the same
    filled: int  # rows in which the list has items
    equal_filled: int
    gap: int | None  # how much longer the list is, if that is the same in all filled rows


def with_followers(
    step: Step,
    frame: Frame,
    names: Sequence[str],
    named: Collection[str] = (),
    shapes: Mapping[str, object] | None = None,
) -> tuple[Frame, list[SequenceColumn]]:
    """These columns, each with those that follow it. The step itself takes any of `named` that follows none.

    `shapes` says how the step changes each column, if not all alike.
    Only all rows together can tell, so the rows are staged if there is any column to ask about.
    """
    columns = [frame.schema.sequence(name) for name in names]
    _warn_of_what_cannot_follow(step, frame)
    candidates = [name for name in _candidates(frame) if name not in names]
    if not any(name in frame.df.columns for name in names):
        # A pending kernel makes the ids, so a list from before it is no more than a list.
        candidates = [name for name in candidates if TELLING_NAME.search(name)]
    if not candidates:
        return frame, columns
    frame = step.stage(frame)
    # A list may belong to the side of a pair that this step leaves alone.
    sides = [name for name in frame.df.columns if _SIDE.fullmatch(name) and name not in named]
    sides = [name for name in sides if pa.types.is_list(frame.arrow.field(name).type)]
    rivals = list(dict.fromkeys([*names, *sides]))
    with step.working("comparing the lengths of lists"):
        rows, likeness, varies = _compare(frame, rivals, candidates)

    leaders: dict[str, str] = {}
    for other in sorted(candidates, key=lambda name: name not in rivals):  # ids that follow lead no others
        claims = {
            name: (likeness[name, other].equal, _claim(name, other))
            for name in rivals
            if name not in (other, *leaders)
        }
        ids, *ties = (name for name, claim in claims.items() if claim == max(claims.values()))
        if ids not in names:
            continue
        if 0 < likeness[ids, other].equal == rows and (TELLING_NAME.search(other) or varies[ids]):
            leaders[other] = ids
            if shapes and (ties := [name for name in ties if shapes.get(name) != shapes[ids]]):
                step.warn(
                    "column_not_cut",
                    f"column {other!r} is as long as both {ids!r} and {ties[0]!r}, and follows the first. To "
                    "make it follow the second, start its name as that one's starts.",
                )
        elif other not in named:
            _doubt(step, ids, other, likeness[ids, other], rows, varies[ids])
    if "labels" in leaders and leaders.get("attention_mask") == leaders["labels"]:
        frame = _watched_for_targets(step, frame, leaders["labels"])
    return frame, [
        replace(each, followers=tuple(other for other, ids in leaders.items() if ids == each.name))
        for each in columns
    ]


def _watched_for_targets(step: Step, frame: Frame, ids: str) -> Frame:
    """For a target that was padded to the length of its source."""
    if any(frame.schema.columns[name] is not Kind.INTEGERS for name in ("labels", "attention_mask")):
        return frame
    own = F.zip_with("labels", column(ids), lambda label, token: (label > 0) & (label != token))
    goes_on = F.zip_with(own, "attention_mask", lambda is_own, attended: is_own & (attended == 0))
    first = F.try_element_at("labels", F.lit(1))
    starts_apart = (first >= 0) & ~F.array_contains(F.slice(column(ids), 1, 2), first)  # even if shifted
    is_target = F.array_contains(goes_on, True) | (starts_apart & (F.array_max("labels") > MOST_CLASSES))
    finding = (
        f"'labels' hold other tokens than {ids!r}, as a decoder's do, but they follow those ids. If "
        "they are a target, name them in 'columns' too, with a length of their own."
    )
    return step.warn_of(frame, is_target, F.col(ORIGIN), "stored_padding", finding)


def _warn_of_what_cannot_follow(step: Step, frame: Frame) -> None:
    inner = nested_fields(field for field in frame.arrow if not is_hidden(field.name))
    for path in (field.name for field in inner if pa.types.is_list(field.type)):
        if TELLING_NAME.search(path) or TEACHING_NAME.search(path.rpartition(".")[2]):
            step.warn(
                "column_not_cut",
                f"{path} is inside a struct, and was left as it is. If it holds an item for each token, make "
                "it a column of its own with compute.",
            )
    for field in frame.arrow:
        is_nested = pa.types.is_list(field.type) and pa.types.is_list(field.type.value_type)
        if is_nested and _SQUARE_NAME.search(field.name):
            step.warn(
                "column_not_cut",
                f"the inner lists of {field.name!r} were left as they are. If they have an item for each "
                "token too, make the column after this step.",
            )
    for name in filter(_POINTER_NAME.search, frame.schema.columns):
        step.warn(
            "column_not_cut",
            f"column {name!r} was left as it is. If it counts tokens, it may now point at others. Store a "
            "mask or labels with an item for each token, which follow the ids.",
        )


def _claim(ids: str, other: str) -> int:
    """Decides among equally long ids: `encoder_labels` go with the encoder, and `labels` with the decoder."""
    side = _side_of(ids)
    if side and other.startswith(side):
        return 2 + len(side)
    if side in ("decoder", "labels") and _OF_DECODER.search(other):
        return 2
    return side == "" or (side == "encoder" and other == "attention_mask")


def _side_of(ids: str) -> str:
    """`query` for `query_ids` and `query_input_ids`, and nothing for `input_ids`."""
    return re.sub("(^|_)input$", "", stem(ids))


def warn_of_stale_lists(step: Step, frame: Frame, ids: str) -> None:
    """For a step that rearranges the ids, so that no list can follow them."""
    for name in _candidates(frame):
        if name != ids and (TELLING_NAME.search(name) or TEACHING_NAME.search(name)):
            step.warn(
                "column_not_cut",
                f"column {name!r} was left as it is, and cannot fit the new ids. Leave it out with select.",
            )


def warn_of_parted_masks(step: Step, shapes: Mapping[str, object]) -> None:
    """`shapes` says how the step changes each column that it names. A named mask follows no ids."""
    of_ids = [shape for name, shape in shapes.items() if not MASK_NAME.search(name)]
    for name in (name for name, shape in shapes.items() if shape not in of_ids):
        step.warn(
            "column_not_cut",
            f"column {name!r} gets a length or a side that no column of ids gets, so it may no longer fit "
            "its tokens. Name only the ids, and it follows them.",
        )


def _compare(
    frame: Frame, names: Sequence[str], others: Sequence[str]
) -> tuple[int, dict[tuple[str, str], _Likeness], dict[str, bool]]:
    """The number of rows, the likeness of each pair, and whether the lengths of each name vary."""
    sizes = {name: F.greatest(F.size(column(name)), F.lit(0)) for name in (*names, *others)}
    pairs = [(ids, other) for ids in names for other in others]
    figures = []
    for ids, other in pairs:
        gap = F.when(sizes[other] > 0, sizes[other] - sizes[ids])
        counts = map(F.count_if, [sizes[ids] == sizes[other], sizes[other] > 0, gap == 0])
        figures.append(F.array(*counts, F.when(F.min(gap) == F.max(gap), F.min(gap))))
    varying = [F.min(F.when(sizes[ids] > 0, sizes[ids])) < F.max(sizes[ids]) for ids in names]
    rows, *found = frame.df.agg(F.count(F.lit(1)), *figures, *varying).collect()[0]
    likeness = {pair: _Likeness(*each) for pair, each in zip(pairs, found, strict=False)}
    return rows, likeness, dict(zip(names, found[len(pairs) :], strict=True))


def _doubt(step: Step, ids: str, other: str, found: _Likeness, rows: int, ids_vary: bool) -> None:
    """Speaks up for a list that does not follow the ids, but nearly does."""
    problem = f"column {other!r} is as long as {ids!r} in {found.equal:,} of {rows:,} rows"
    is_telling, is_mostly_equal = TELLING_NAME.search(other), found.equal > rows / 2
    if is_telling and (is_mostly_equal or found.equal_filled > found.filled / 2):
        raise DataError(
            f"{problem}, so it can neither follow the tokens nor stay as it is. Mend the other rows, "
            "or drop them with where. If it is a sequence of its own, name it in 'columns' too."
        )
    if is_telling and found.gap and ids_vary and found.filled > 1:
        step.warn(
            "column_not_cut",
            f"column {other!r} is always {abs(found.gap):,} {'longer' if found.gap > 0 else 'shorter'} than "
            f"{ids!r}, and was left as it is. To make it follow the tokens, give it an item for each of "
            "them, also for a bos and an eos.",
        )
    elif is_mostly_equal or found.equal_filled == found.filled > 1 or (found.filled and other in LOSS_MASKS):
        step.warn(
            "column_not_cut",
            f"{problem}, and was left as it is. "
            "If it holds an item for each token, name it in 'columns' too.",
        )


def _candidates(frame: Frame) -> list[str]:
    """Lists, other than conversations, token ids and their known companions."""
    known = {f"{side}_ids" for side in SIDES} | {*CONVERSATION_COLUMNS}
    for each in frame.schema.tokens.values():
        known |= {*each.companions, each.windows_column, *([each.name] if each.vocab or each.padded else [])}
    return [
        field.name
        for field in frame.arrow
        if pa.types.is_list(field.type) and field.name not in known and not is_hidden(field.name)
    ]
