"""Follows held-out rows through a plan, and refuses the orders of steps in which they would leak."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from sparkseq.columns import SPLIT, TRAIN
from sparkseq.errors import ConfigError
from sparkseq.plan.op import BuiltinOp
from sparkseq.plan.schema import SIDES, Lineage, Schema

TRAINED_ON_HELD_OUT = "the vocabulary would be trained on held-out rows"
SPOILS_SPLIT = {
    "train_vocab": "its vocabulary may have been trained on them",
    "mix": "they may come several times, or be missing",
    "span_corrupt": "parts of one text may land in different splits",
}


def before_writing(op: str) -> str:
    """How a schema's history records an op that made a dataset which is now read."""
    return f"{op}, before writing"


def newly_split(op: BuiltinOp, inputs: Sequence[Schema], output: Schema) -> list[int]:
    """The inputs whose rows counted as `train` for lack of a split, and may be held out from here on."""
    if op.stacks_rows or not output.may_hold_out:
        return []
    flowing = inputs if op.begins_node() else inputs[:1]
    return [n for n, schema in enumerate(flowing) if SPLIT not in schema.columns and not schema.open]


def followed(op: BuiltinOp, digest: str, inputs: Sequence[Schema], output: Schema) -> Schema:
    """The output with its lineage."""
    flowing = inputs if op.begins_node() else inputs[:1]
    lineages = [schema.lineage for schema in flowing]
    sources = frozenset().union(*(each.sources for each in lineages)) or frozenset([digest])
    held_out = frozenset().union(*(each.held_out for each in lineages))
    # Splits that come with another input's data may yet turn out to be all `train`.
    is_certain = output.splits is not None or len(flowing) == 1
    for schema in (flowing[n] for n in newly_split(op, inputs, output) if is_certain):
        schema.refuse_after(["train_vocab"], TRAINED_ON_HELD_OUT)
        if len(output.splits or ()) != 1:
            schema.refuse_after(["mix"], "held-out rows would be repeated or left out")
        held_out |= schema.lineage.sources

    sampled = output.lineage.sampled.union(*(each.sampled for each in lineages))
    is_trained = any(not use.maker for use in output.vocabs.values())
    if is_trained and not output.dropped and SPLIT not in output.columns and not output.open:
        sampled |= sources
    if sampled & held_out:
        raise ConfigError(
            f"{TRAINED_ON_HELD_OUT}: one node trains it on all of a source, and another holds out rows of "
            "that source. Move train_vocab after the nodes are combined."
        )
    is_stacked = op.stacks_rows or len(flowing) > 2
    shares_source = is_stacked and sum(len(each.sources) for each in lineages) > len(sources)
    # Corpora of pairs may hold each other's mirrors, whatever files they are read from.
    may_mirror = is_stacked and len(flowing) > 1 and all(side in output.columns for side in SIDES)
    repeats = shares_source or may_mirror or output.lineage.repeats or any(each.repeats for each in lineages)
    return replace(output, lineage=Lineage(sources, held_out, sampled, repeats))


def respelled_splits(names: Sequence[str]) -> dict[str, str]:
    """`Train` cannot be meant as held out. Where it occurs, the other usual names lose their capitals too."""
    usual = {name: name.lower() for name in names if name.lower() in (TRAIN, "validation", "test")}
    changed = {name: lower for name, lower in usual.items() if name != lower}
    return changed if TRAIN in changed.values() else {}


def doubt_about(names: Sequence[str]) -> str | None:
    """A warning of names that were probably meant otherwise."""
    for name in names:
        if name != TRAIN and name.lower().startswith((TRAIN, "trn")):
            return (
                f"the split {name!r} counts as held out, since only {TRAIN!r} is for training. So it is not "
                "shuffled, and no filter touches it. If it is for training, give it that name."
            )
        if twins := [other for other in names if other > name and other.lower() == name.lower()]:
            return f"{name!r} and {twins[0]!r} are two splits. If they are meant as one, spell them alike."
    return None
