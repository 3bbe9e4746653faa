"""Compiles a plan, depth-first and each node once."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from sparkseq.arrays.rows import nested_fields
from sparkseq.columns import SPLIT, TRAIN
from sparkseq.engine import inherited
from sparkseq.engine.execute.frame import Frame, add_extents
from sparkseq.engine.execute.ledger import Entry
from sparkseq.engine.execute.run import Run
from sparkseq.engine.execute.staging import checkpoint, stage
from sparkseq.engine.leaks import is_last_chance, warn_of_leaks
from sparkseq.engine.read.scans import Scans
from sparkseq.engine.read.shifts import can_be_shifted, has_text_pairs
from sparkseq.engine.repeats import warn_of_repeated_held_out
from sparkseq.engine.spark.failures import explained
from sparkseq.engine.spark.sql import F
from sparkseq.engine.spark.types import with_real_types
from sparkseq.engine.step import Step
from sparkseq.plan.held_out import (
    SPOILS_SPLIT,
    before_writing,
    doubt_about,
    followed,
    newly_split,
    respelled_splits,
)
from sparkseq.plan.later import LaterSteps
from sparkseq.plan.node import Node
from sparkseq.plan.schema import Kind, Schema
from sparkseq.plan.tree import Tree


class Walk:
    def __init__(self, run: Run, tree: Tree) -> None:
        self._run, self._tree, scans = run, tree, Scans(run)
        self._steps: dict[Node, Step] = {}
        self._entries: dict[Node, Entry] = {}
        found: dict[str, Any] = {}  # by `Step.once`
        for node in tree.steps:
            label, sources = tree.labels[node], [self._entries[source] for source in node.inputs]
            entry = run.record.ledger.open_entry(
                label.node, label.step, node.op.op_name(), tree.where(node), sources
            )
            later = LaterSteps(tree, node)
            step = Step(run, scans, found, entry, node.schema, later, consulted=node not in tree.flowing)
            step.shifts_get_mended = node in tree.before_mending
            self._entries[node], self._steps[node] = entry, step

    def identities(self) -> list[Any]:
        """What each step's result depends on besides its options."""
        found = []
        for node, step in self._steps.items():
            with explained(self._tree.where(node)):
                found.append(node.op.identity(step, *(source.schema for source in node.inputs)))
        return found

    def compile(self) -> Frame:
        """The root's rows. Stages have run; the last expressions and kernels have not."""
        run, tree = self._run, self._tree
        for node, step in self._steps.items():
            with explained(tree.where(node)):
                node.op.prepare(step)
        run.cluster.check()
        frames: dict[Node, Frame] = {}
        for number, (node, step) in enumerate(self._steps.items()):
            run.stages.enter(number)
            with explained(tree.where(node)):
                frame = self._compile(node, step, [frames[source] for source in node.inputs])
                if tree.uses[node] > 1:
                    frame = stage(run, frame, f"rows of {tree.name_of(node)}")
                elif node.op.is_costly and run.settings.cache and run.stages.can_keep:
                    frame = checkpoint(run, frame, f"rows after {node.op.op_name()}")
                frames[node] = frame
        run.stages.enter(len(frames))
        return warn_of_leaks(run, self._steps[tree.root], frames[tree.root])

    def _compile(self, node: Node, step: Step, inputs: list[Frame]) -> Frame:
        if node.op.names_vocabs:
            inputs[0] = inherited.make_way(inputs[0])
        op, step.schema = node.op, node.schema_from([frame.schema for frame in inputs])
        if node.parent and is_last_chance(inputs[0].schema, step.schema, is_kernel=op.is_kernel):
            inputs[0] = warn_of_leaks(self._run, step, inputs[0], step.schema)
            step.schema = node.schema_from([frame.schema for frame in inputs])
        for index, frame in enumerate(inputs):
            is_named = node.parent is None or index > 0
            must_count = is_named and frame.marked and not op.passes_rows_through
            if (frame.kernels and not op.is_kernel) or must_count:
                inputs[index] = step.stage(frame)
        if op.stacks_rows and not step.consulted:
            warn_of_repeated_held_out(step, node, inputs)
        frame = op.compile(step, *inputs)
        frame = inherited.settle(replace(frame, schema=with_real_types(step.schema, frame.arrow)))
        _warn_of_misspelled_split(step, frame, inputs)
        if node.parent and not op.is_kernel:
            _warn_of_copied_ids(step, inputs[0].schema, frame.schema)
        if len(inputs) <= 1 and can_be_shifted(frame) and not any(map(has_text_pairs, inputs)):
            frame = step.watch_for_shifts(frame)
        if SPLIT in frame.schema.columns and frame.schema.splits is None:
            frame = self._with_found_splits(step, frame)
        frame = self._guarded(node, step, [each.schema for each in inputs], frame)
        # A later step may drop the copies of held-out text, but the vocabulary has learned them.
        if op.stacks_rows and frame.schema.has_trained_vocab:
            frame = warn_of_leaks(self._run, step, frame)
        return frame

    def _with_found_splits(self, step: Step, frame: Frame) -> Frame:
        """The splits came with the data, and the shards cannot be planned without their names."""
        frame.schema.require([SPLIT], Kind.TEXT)
        frame = stage(self._run, replace(frame, staged=False), "rows to find their splits")
        if respelled := respelled_splits(list(frame.extents)):
            step.warn(
                "split_name",
                f"the splits {', '.join(sorted(respelled))} are stored under their names in lower case.",
            )
            split = F.when(F.col(SPLIT).isin(*respelled), F.lower(SPLIT)).otherwise(F.col(SPLIT))
            extents = add_extents({respelled.get(name, name): e} for name, e in frame.extents.items())
            frame = replace(frame, df=frame.df.withColumn(SPLIT, split), extents=extents)
        names = sorted(frame.extents)
        if (
            TRAIN not in names
            and not {"validation", "test", "dev"}.issuperset(names)
            and not doubt_about(names)
        ):
            step.warn(
                "split_name",
                f"none of the splits ({', '.join(names[:5])}) is called {TRAIN!r}, so all are held out.",
            )
        found = frame.schema.with_splits(names)
        return replace(frame, schema=replace(found, separated=frame.schema.separated))

    def _guarded(self, node: Node, step: Step, inputs: list[Schema], frame: Frame) -> Frame:
        """Checks the held-out rows again, now that the splits are known."""
        splits = frame.schema.splits or ()
        if set(splits).difference(*(each.splits or () for each in inputs)) and (doubt := doubt_about(splits)):
            step.warn("split_name", doubt)
        split_here = [0] if node.op.chooses_split else newly_split(node.op, inputs, frame.schema)
        for n in split_here:
            _warn_of_late_split(step, inputs[n])
        if node.parent and not node.op.chooses_split and split_here:
            earlier = [each for each in Tree(node.parent).steps if not each.op.shares_rows_out]
            self._entries[node].too_early = [
                (self._entries[each], each.op.stacks_rows)
                for each in earlier
                if each.parent or each.op.drops_rows
            ]
        return replace(frame, schema=followed(node.op, node.digest, inputs, frame.schema))


def _warn_of_misspelled_split(step: Step, frame: Frame, inputs: list[Frame]) -> None:
    """It keeps its name, as later steps and the readers of the output may use that."""
    for name in frame.schema.columns if SPLIT not in frame.schema.columns else ():
        if name.strip().casefold() == SPLIT and not any(name in each.schema.columns for each in inputs):
            step.warn(
                "split_not_read",
                f"the column {name!r} does not set the split, so rows that it marks as held out go to train. "
                f"Only {SPLIT!r} does: rename it with {{{SPLIT}: {name!r}}} in `columns` or in select.",
            )
    if inputs or SPLIT in frame.schema.columns:
        return
    for field in nested_fields(frame.arrow):
        if field.name.endswith(f".{SPLIT}"):
            step.warn(
                "split_not_read",
                f"{field.name} does not set the split, so rows that it marks as held out go to train. "
                f"Only a column {SPLIT!r} does: make one from it with compute.",
            )


def _warn_of_late_split(step: Step, before: Schema) -> None:
    """Within one pipeline this is refused. A written dataset can no longer be split earlier."""
    for op, harm in SPOILS_SPLIT.items():
        if before_writing(op) in before.history:
            step.warn(
                "leak",
                f"rows are held out of a dataset that was written with {op}, so {harm}. "
                "Split in the pipeline that writes it.",
            )


def _warn_of_copied_ids(step: Step, before: Schema, after: Schema) -> None:
    """Ids that were copied or renamed in SQL are plain integers, without the original's mask or shape."""
    had, has = ([name for name, each in schema.tokens.items() if each.loss] for schema in (before, after))
    if had and not has and Kind.INTEGERS in after.columns.values() and "labels" not in after.columns:
        step.warn(
            "loss_mask_lost",
            f"{had[0]!r} is gone, and no other column has its loss mask, so a model would train on every "
            "token. To rename ids with their mask, use select.",
        )
    had, has = ([n for n, each in s.tokens.items() if each.padded or each.packed] for s in (before, after))
    if had and not has and Kind.INTEGERS in after.columns.values():
        step.warn(
            "shape_lost",
            f"{had[0]!r} is gone, and a copy of it is not known to be padded or packed, so the reader would "
            "take each row for one text. To rename ids, use select. Compute on them before pad and pack.",
        )
