"""A plan seen whole: the order of its steps, their names, and the plan as a config."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Iterator
from typing import Any

from sparkseq.plan.node import Label, Node, Ref, plain
from sparkseq.plan.options import given_options


class Tree:
    def __init__(self, root: Node) -> None:
        self.root = root
        self.steps = _depth_first(root)  # each once, inputs before those that use them
        self.flowing = _flowing(self.steps)  # those whose rows reach the root, in the same order
        self.uses = Counter(source for node in self.steps for source in node.inputs)
        self.before_mending = self._before_mending()
        self.op_classes = {node.op.op_name(): type(node.op) for node in self.steps}
        self.chains: dict[str, list[Node]] = {}  # the steps under each node name
        self.labels: dict[Node, Label] = {}
        for node in self.steps:
            self._place(node)

    def where(self, node: Node) -> str:
        return self.labels[node].describe(node.op.op_name())

    def name_of(self, node: Node) -> str:
        return self.labels[node].node

    def to_config(self) -> dict[str, Any]:
        """The `nodes` of a config that gives an equal plan; the root comes last."""
        nodes = {}
        for name, chain in sorted(self.chains.items(), key=lambda item: item[1][-1] == self.root):
            steps = [{node.op.op_name(): self.options_of(node)} for node in chain]
            if chain[0].parent:
                steps.insert(0, {"use": {"node": self.name_of(chain[0].parent)}})
            nodes[name] = steps[0] if len(steps) == 1 else steps
        return {"nodes": nodes}

    def options_of(self, node: Node) -> dict[str, Any]:
        options = plain(given_options(node.op), self._name_ref)
        if node.op.op_name() == "then":  # a user's options stand beside `op`
            return {"op": options["op"], **options.get("options", {})}
        return options

    def after(self, source: Node) -> Iterator[tuple[Node, dict[str, Any]]]:
        """The steps that the source's rows may reach, with their options."""
        reached = {source}
        for node in self.steps:
            if not reached.isdisjoint(node.inputs):
                reached.add(node)
                yield node, self.options_of(node)

    def _before_mending(self) -> set[Node]:
        """The steps all of whose rows go on to one that drops the pairs which are out of line."""
        found: set[Node] = set()
        for node in reversed(self.steps):
            # A filter on the way may hide a shift, by dropping the pairs whose lengths disagree.
            if node.op.mends_shifts() or (node in found and not node.op.drops_rows):
                found.update(source for source in node.inputs if self.uses[source] == 1)
        return found

    def _name_ref(self, ref: Ref) -> str:
        name = self.name_of(ref.node)
        return name if ref.column is None else f"{name}.{ref.column}"

    def _place(self, node: Node) -> None:
        parent, given = node.parent, node.label
        if parent and self.uses[parent] == 1 and (not given or _same_node(given, parent.label)):
            name, step = self.name_of(parent), self.labels[parent].step + 1
        else:
            wanted = given.node if given else node.op.op_name()
            numbered = (f"{wanted}_{number}" for number in itertools.count(2))
            name = next(name for name in itertools.chain([wanted], numbered) if name not in self.chains)
            step = 2 if parent else 1
        self.chains.setdefault(name, []).append(node)
        self.labels[node] = Label(name, given.step, given.place) if given else Label(name, step)


def _same_node(label: Label, other: Label | None) -> bool:
    return other is not None and label.node == other.node


def _flowing(steps: list[Node]) -> list[Node]:
    reached = {steps[-1]}
    for node in reversed(steps):
        reached.update(node.flowing_inputs if node in reached else ())
    return [node for node in steps if node in reached]


def _depth_first(root: Node) -> list[Node]:
    done: dict[Node, None] = {}
    pending = [(root, iter(root.inputs))]
    while pending:
        node, inputs = pending[-1]
        following = next((source for source in inputs if source not in done), None)
        if following is None:
            done[node] = None
            pending.pop()
        else:
            pending.append((following, iter(following.inputs)))
    return list(done)
