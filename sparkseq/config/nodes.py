"""The `nodes` of a config, built in the order in which they need each other."""

from __future__ import annotations

import graphlib
from collections.abc import Mapping

from sparkseq.config.document import Value
from sparkseq.config.steps import WrittenStep
from sparkseq.config.values import NodeName
from sparkseq.errors import ConfigError, suggest
from sparkseq.plan.node import Node, Ref


class Nodes:
    def __init__(self, written: Mapping[str, Value]) -> None:
        self._written = written
        steps = {name: _steps(name, value) for name, value in written.items()}
        self._needs = {name: self._needed_by(steps[name]) for name in written}
        self._order = self._inputs_first()
        self._built: dict[str, Node] = {}
        for name in self._order:
            node = None
            for step in steps[name]:
                node = step.build(node, self._refer)
            assert node is not None
            self._built[name] = node

    def root(self, chosen: Value | None) -> Node:
        """The node that `output` names, or else the last. All others must lead to it."""
        name = list(self._written)[-1]
        if chosen and not chosen.is_null:
            if not isinstance(chosen.data, str) or chosen.data not in self._written:
                hint = suggest(chosen.data if isinstance(chosen.data, str) else "", self._written)
                raise ConfigError(
                    f"{chosen.place} (output): 'node' is {chosen.describe()}, not a node. {hint}"
                )
            name = chosen.data
        # With a variable, one config offers several outputs.
        if not (chosen and chosen.from_var):
            self._refuse_unused(name)
        return self._built[name]

    def _refuse_unused(self, root: str) -> None:
        used = {root}
        for name in reversed(self._order):
            if name in used:
                used.update(self._needs[name])
            else:
                raise self._written[name].error(
                    f"the node {name!r} is unused: it does not lead to the output, {root!r}. "
                    "Name it in another node or in output.node, or remove it."
                )

    def _needed_by(self, steps: list[WrittenStep]) -> list[str]:
        needed: list[str] = []
        for step in steps:
            step.map_names(lambda name: needed.append(self._split(name)[0]))
        return needed

    def _inputs_first(self) -> list[str]:
        try:
            return list(graphlib.TopologicalSorter(self._needs).static_order())
        except graphlib.CycleError as error:
            cycle = error.args[1][::-1]
            raise self._written[cycle[0]].error(
                f"the nodes form a cycle: {' needs '.join(cycle)}. Start one of them from a source."
            ) from None

    def _refer(self, name: NodeName) -> Ref:
        node, column = self._split(name)
        return Ref(self._built[node], column)

    def _split(self, name: NodeName) -> tuple[str, str | None]:
        """Both a node's name and a column's may hold dots, so the longest node name wins."""
        node = name.text
        while node not in self._written:
            node, dot, _ = node.rpartition(".")
            if not dot:
                unknown = name.text.partition(".")[0]
                raise ConfigError(f"unknown node {name.text!r}. {suggest(unknown, self._written)}")
        return node, None if node == name.text else name.text[len(node) + 1 :]


def _steps(name: str, written: Value) -> list[WrittenStep]:
    items = written.data if isinstance(written.data, list) else [written]
    if not items or written.is_null:
        raise written.error(f"the node {name!r} has no steps. Begin with a source, such as read_text.")
    return [WrittenStep(name, number, item) for number, item in enumerate(items, 1)]
