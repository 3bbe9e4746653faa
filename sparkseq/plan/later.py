"""What the steps after one will do with its columns, as far as their options tell."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from sparkseq.columns import SPLIT, SPLIT_WORDS
from sparkseq.plan.node import Node
from sparkseq.plan.schema import SIDES
from sparkseq.plan.tree import Tree

# Unlike `subset IS NOT NULL` or `subset != 'spam'`.
_TELLS_SPLITS_APART = re.compile(
    "|".join([*(word for words in SPLIT_WORDS.values() for word in words), r"\b\d+\b"]), re.IGNORECASE
)


@dataclass(frozen=True)
class LaterSteps:
    tree: Tree
    node: Node

    def include(self, *ops: str) -> bool:
        return any(node.op.op_name() in ops for node, _ in self.tree.after(self.node))

    def rewrite(self, column: str) -> bool:
        steps = self.tree.after(self.node)
        return any(
            node.op.op_name() in ("compute", "map") and given["column"] == column for node, given in steps
        )

    def may_go_by(self, column: str) -> bool:
        """Whether one may pick the rows, or give them their split, by this column."""
        for node, given in self.tree.after(self.node):
            op, options = node.op.op_name(), str(given) if node.parent else ""
            if op in ("assign_split", "then") or (op == "merge" and SPLIT in node.schema.columns):
                return True
            keeps_all = (
                (op == "select" and SPLIT not in options)
                or (op == "mix" and not given.get("weights"))
                or (op == "where" and not _TELLS_SPLITS_APART.search(given["condition"]))
            )
            if _mentions(options.lower(), [column.lower()]) and not keeps_all:
                return True
        return False

    def use(self, column: str) -> bool:
        """Whether they filter or mix by the column, or it ends up in a text or in tokens, under any name."""
        names = {column}
        for node, options in self.tree.after(self.node):
            op, made = node.op.op_name(), set[str]()
            if op in ("tokenize", "format", "where") and _mentions([*options.values()], names):
                return True
            if op == "mix" and _mentions(options.get("by"), names):
                return True
            if op in ("compute", "map") and _mentions(
                options.get("expression", options.get("inputs")), names
            ):
                made = {options["column"]}
            elif op == "select" and isinstance(options["columns"], Mapping):
                made = {new for new, old in options["columns"].items() if old in names}
            elif op == "merge":
                made = {side for side in SIDES for ref in options[side] if ref.partition(".")[2] in names}
            if not made.isdisjoint(("text", *SIDES)):
                return True
            names |= made
        return False


def _mentions(value: Any, names: Iterable[str]) -> bool:
    return any(re.search(rf"\b{re.escape(name)}\b", str(value)) for name in names)
