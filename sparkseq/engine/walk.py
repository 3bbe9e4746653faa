"""Compiles a plan, depth-first and each node once."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from sparkseq.columns import SPLIT
from sparkseq.engine.execute.frame import Frame
from sparkseq.engine.execute.ledger import Entry
from sparkseq.engine.execute.run import Run
from sparkseq.engine.execute.staging import stage
from sparkseq.engine.spark.failures import explained
from sparkseq.engine.spark.types import with_real_types
from sparkseq.engine.step import Step
from sparkseq.plan.node import Node
from sparkseq.plan.schema import Kind
from sparkseq.plan.tree import Tree


def identities(run: Run, tree: Tree) -> list[Any]:
    """What each step's result depends on besides its options."""
    found = []
    for node in tree.steps:
        with explained(tree.where(node)):
            found.append(node.op.identity(run, *(source.schema for source in node.inputs)))
    return found


def compile_tree(run: Run, tree: Tree) -> Frame:
    """The root's rows. Stages have run; the last expressions and kernels have not."""
    for node in tree.steps:
        with explained(tree.where(node)):
            node.op.prepare(run)
    run.check_executors()
    frames: dict[Node, Frame] = {}
    entries: dict[Node, Entry] = {}
    for node in tree.steps:
        label, where = tree.labels[node], tree.where(node)
        sources = [entries[source] for source in node.inputs]
        entries[node] = run.ledger.open_entry(label.node, label.step, node.op.op_name(), where, sources)
        with explained(where):
            frame = _compile(run, node, entries[node], [frames[source] for source in node.inputs])
            frames[node] = stage(run, frame, f"rows of {label.node}") if tree.uses[node] > 1 else frame
    return frames[tree.root]


def _compile(run: Run, node: Node, entry: Entry, inputs: list[Frame]) -> Frame:
    op = node.op
    step = Step(run, entry, node.schema_from([frame.schema for frame in inputs]))
    for index, frame in enumerate(inputs):
        is_named = node.parent is None or index > 0
        if (frame.kernels and not op.is_kernel) or (is_named and frame.marked and not op.passes_rows_through):
            inputs[index] = step.stage(frame)
    frame = op.compile(step, *inputs)
    frame = replace(frame, schema=with_real_types(step.schema, frame.arrow))
    if SPLIT in frame.schema.columns and frame.schema.splits is None:
        # The splits came with the data, and the shards cannot be planned without their names.
        frame.schema.require([SPLIT], Kind.TEXT)
        frame = stage(run, replace(frame, staged=False), "rows to find their splits")
        frame = replace(frame, schema=frame.schema.with_splits(sorted(frame.extents)))
    return frame
