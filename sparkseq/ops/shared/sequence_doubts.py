"""Warnings about ids that a step shapes correctly, but perhaps not as a model needs them."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Sequence

import pyarrow as pa

from sparkseq.arrays.rows import nested_fields
from sparkseq.arrays.sequence_column import LOSS_MASKS, NO_LOSS, PADDING_MASK, TEACHING_NAME, SequenceColumn
from sparkseq.columns import ORIGIN
from sparkseq.engine.execute.frame import Frame, widened
from sparkseq.engine.spark.sql import Column, F, column
from sparkseq.engine.step import Step
from sparkseq.kernels.sequences.masks import WarnOfNoLoss
from sparkseq.kernels.sequences.stored_padding import WarnOfPadding
from sparkseq.ops.shared.sequences import vocab_of
from sparkseq.plan.schema import Kind

_OFFSET_NAME = re.compile(r"(^|[._])((answer|char|span)_(start|end|offset)s?|(start|end)_char|spans?)$")


def watched_for_padding(
    step: Step, frame: Frame, names: Iterable[str] | None = None, cut: tuple[int, str] | None = None
) -> Frame:
    """Warns of rows that another tool has padded, by the masks among `names`. `cut` is (length, side)."""
    if any(each.padded for each in frame.schema.tokens.values()):
        return frame
    for field in map(frame.arrow.field, names or frame.arrow.names):
        is_flags = pa.types.is_list(field.type) and pa.types.is_primitive(field.type.value_type)
        if is_flags and PADDING_MASK.search(field.name):
            frame = step.kernel(frame, WarnOfPadding(field.name, cut))
    return frame


def watched_for_no_loss(step: Step, frame: Frame, columns: Iterable[SequenceColumn]) -> Frame:
    """For after the kernel that cuts these. Only the masks that sparkseq made cause a row to be dropped."""
    for name in (name for each in columns for name in (each.name, *each.followers)):
        if name in LOSS_MASKS or name.rpartition("_")[2] == "labels":
            frame = step.kernel(frame, WarnOfNoLoss(name, 0 if name in LOSS_MASKS else NO_LOSS))
    return frame


def warn_of_parted_ends(step: Step, frame: Frame, columns: Iterable[SequenceColumn]) -> None:
    """For a step that cuts plain slices. A model that has both ends, as BERT does, expects them in each."""
    for ids in (each for each in columns if each.bos and each.eos):
        if (vocab := vocab_of(frame, ids)) and all(vocab.frame() or [None]):
            step.warn(
                "template_ends",
                f"of the parts of a long {ids.name!r}, only the first starts and only the last ends with "
                "the model's special token. If each part needs both, tokenize without them, and add them "
                "with compute after window.",
            )


def warn_of_text_beside_ids(step: Step, frame: Frame, names: Iterable[str]) -> None:
    """For a step that writes these columns."""
    names = [name for name in names if frame.schema.columns.get(name) is Kind.TEXT]
    warn_of_character_offsets(step, frame, names)
    for name in names:
        if frame.schema.sequence(f"{name}_ids").vocab and not step.later.include("tokenize"):
            step.warn(
                "stale_column",
                f"{name!r} is tokenized already, and '{name}_ids' stays as it was. If a model is to see the "
                "change, move this step before tokenize.",
            )


def warn_of_character_offsets(step: Step, frame: Frame, texts: Sequence[str]) -> None:
    """For a step that may move characters within these columns."""
    for field in (*frame.arrow, *nested_fields(frame.arrow)) if texts else ():
        if _OFFSET_NAME.search(field.name) and not step.later.rewrite(field.name.partition(".")[0]):
            step.warn(
                "stale_column",
                f"{field.name!r} was left as it is. If it counts the characters of {texts[0]!r}, it may now "
                "point at others. Find the places again with compute, after this step.",
            )


def warn_of_lists_for_old_ids(step: Step, frame: Frame, made: Collection[str]) -> None:
    """For a step that makes these columns of ids, perhaps in the place of earlier ones."""
    schema = frame.schema
    had_ids = not schema.history.isdisjoint(("tokenize", "detokenize", "read_dataset"))
    if not had_ids or any(ids.vocab for name, ids in schema.tokens.items() if name not in made):
        return
    family = {name for ids in made for name in SequenceColumn(ids).family}
    for name, kind in schema.columns.items():
        if kind is Kind.INTEGERS and (name in family or TEACHING_NAME.search(name)):
            step.warn(
                "stale_column",
                f"column {name!r} was left as it is, and may not fit the new ids. Leave it out with select.",
            )


def warn_of_changed_origin(step: Step, made: str, ids: str) -> None:
    """For a step that makes a column from ids, if a later one changes those."""
    step.warn(
        "stale_column",
        f"{made!r} is made from {ids!r} as it is now, and will not follow a later step that changes it. "
        "Move this step after that one.",
    )


def labels_beside(step: Step, frame: Frame, ids: str) -> list[str]:
    """The user's labels and masks that may belong to these ids, and that no later step mends."""
    lists = [name for name, kind in frame.schema.columns.items() if kind is Kind.INTEGERS]
    if ids not in lists or not (ids in frame.schema.tokens or ids.endswith("input_ids")):
        return []
    others = (name for name in lists if name not in (ids, *frame.schema.sequence(ids).companions))
    return [name for name in others if TEACHING_NAME.search(name) and not step.later.rewrite(name)]


def watched_for_parted_labels(step: Step, frame: Frame, ids: str, value: Column, kind: str) -> Frame:
    """For a step that gives the ids this value, of this type."""
    own, tokens = labels_beside(step, frame, ids), frame.schema.sequence(ids)
    made = [tokens.loss_column] if tokens.loss and not step.later.rewrite(tokens.loss_column) else []
    just_written = [getattr(node.op, "column", None) for node in step.later.node.inputs]
    for name in (*own, *made):
        items, size = column(name), F.size(column(ids))
        if name in own:  # a mask that sparkseq made stops the run if its length is wrong
            parts = frame.if_live((F.size(items) == size) & (F.size(value) != size))
            frame = _warn_of_parted(step, frame, parts, name, ids)
        if widened(kind) == "array<int>" and name not in just_written:
            fits = (
                (F.size(items) == size) & (F.size(value) == size) & (F.array_min(items) < F.array_max(items))
            )
            finding = f"tokens of {ids!r} changed places, but {name!r} stayed as it was. Change it alike."
            moves = frame.if_live(fits & _has_moved(column(ids), value))
            frame = step.warn_of(frame, moves, F.col(ORIGIN), "stale_column", finding)
    return frame


def _has_moved(old: Column, new: Column) -> Column:
    """Where ids are only replaced, the newcomers are few, or foreign to the row."""
    newcomers = F.array_compact(F.zip_with(old, new, lambda was, now: F.when(was != now, now)))
    return F.size(F.array_intersect(newcomers, old)) > F.greatest(
        F.size(F.array_except(newcomers, old)), F.lit(2)
    )


def watched_for_labels_left_behind(step: Step, before: Frame, after: Frame) -> Frame:
    """For a step that may have changed any column of the staged rows `before`."""
    lists = {name for name, kind in after.df.dtypes if kind.startswith("array<")}
    for ids in sorted(lists):
        for name in (name for name in labels_beside(step, before, ids) if name in lists):
            differ = F.size(column(name)) != F.size(column(ids))
            if not before.df.where(differ).limit(1).count():
                after = _warn_of_parted(step, after, differ, name, ids)
    return after


def _warn_of_parted(step: Step, frame: Frame, rows: Column, name: str, ids: str) -> Frame:
    finding = f"{name!r} had an item for each token of {ids!r}, and no longer has. Change it alike."
    return step.warn_of(frame, rows, F.col(ORIGIN), "stale_column", finding)


def watched_for_foreign_ids(step: Step, frame: Frame, name: str) -> Frame:
    """For after a step in which the user's own SQL has written this column."""
    ids = step.schema.sequence(name)
    vocab = vocab_of(frame, ids)
    if not vocab or ids.padded or widened(dict(frame.df.dtypes)[name]) != "array<int>":
        return frame
    is_foreign = (F.array_min(column(name)) < 0) | (F.array_max(column(name)) >= len(vocab))
    finding = f"{name!r} holds an id outside its vocabulary's 0 to {len(vocab) - 1}."
    return step.warn_of(frame, frame.if_live(is_foreign), F.col(ORIGIN), "unknown_tokens", finding)


def warn_of_replaced_lengths(step: Step, names: Iterable[str]) -> None:
    """For a step that writes these columns. `text_length` is a natural name for a count of words, too."""
    for ids in step.schema.tokens.values():
        for name in {*ids.companions}.intersection(names) - {ids.loss_column}:
            step.warn(
                "shape_lost",
                f"{name!r} says which tokens of {ids.name!r} make an example, and the reader will go by its "
                "new value. If that is not meant, choose another name.",
            )
