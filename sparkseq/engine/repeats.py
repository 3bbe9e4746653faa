"""Looks for held-out rows that come twice, where branches of one node are joined again."""

from __future__ import annotations

import functools
from collections import Counter
from collections.abc import Sequence

from sparkseq.arrays.conversations import MESSAGES
from sparkseq.columns import BRANCH, ORIGIN, TRAIN, stem
from sparkseq.engine.execute.frame import Frame
from sparkseq.engine.spark.sql import Column, F, stable_hash
from sparkseq.engine.spark.texts import exact_value
from sparkseq.engine.step import Step
from sparkseq.figures import count
from sparkseq.plan.node import Node
from sparkseq.plan.schema import SIDES
from sparkseq.plan.tree import Tree


def warn_of_repeated_held_out(step: Step, node: Node, inputs: Sequence[Frame]) -> None:
    """For a step that stacks the rows of its inputs."""
    sources = [frame.schema.lineage.sources if frame.schema.may_hold_out else () for frame in inputs]
    shared = {source for source, uses in Counter(s for each in sources for s in each).items() if uses > 1}
    frames = [frame for frame, own in zip(inputs, sources, strict=True) if shared.intersection(own)]
    if not frames or step.previewing:
        return
    # A branch that picks rows with `where` means to part them, so a copy counts even if its text was changed.
    steps = Counter(each for branch in node.inputs for each in Tree(branch).flowing)
    is_parted = any(each.op.shares_rows_out and uses == 1 for each, uses in steps.items())
    held_out = (
        frame.df.where(frame.if_live(frame.split != TRAIN)).select(
            _key(frame, is_parted).alias("key"), F.lit(number).alias("input")
        )
        for number, frame in enumerate(frames)
    )
    groups = functools.reduce(lambda a, b: a.union(b), held_out).groupBy("key")

    def look() -> int:
        with step.working("looking for held-out rows that come twice"):
            return groups.agg((F.min("input") < F.max("input")).alias("repeats")).where("repeats").count()

    if repeated := step.remember("the search for held-out rows that come twice", look):
        step.warn(
            "held_out_changed",
            f"more than one input brings the same {count(repeated, 'held-out row')}, and each copy is kept. "
            "A filter drops rows only from its 'splits', so list the held-out ones there. In a branch that "
            "only adds to train, drop them with where: {condition: 'false', splits: [...]}.",
        )


def _key(frame: Frame, is_parted: bool) -> Column:
    names = [name for name in frame.schema.columns if stem(name) in ("text", *SIDES, MESSAGES)]
    values = [exact_value(frame.arrow, name) for name in sorted(names or frame.schema.columns)]
    content = F.when(F.col(ORIGIN).isNull() | F.lit(not is_parted), stable_hash("repeats", values))
    return stable_hash("repeats", [F.col(ORIGIN), F.col(BRANCH), frame.split, content])
