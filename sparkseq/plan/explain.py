"""A plan as a tree of text: its nodes, their steps, and what each step becomes."""

from __future__ import annotations

import json
from collections.abc import Iterator

from sparkseq.plan.node import Node, name_object
from sparkseq.plan.tree import Tree


def explain(root: Node) -> str:
    tree = Tree(root)
    order = ", ".join(dict.fromkeys(tree.name_of(node) for node in tree.steps if _ends_node(tree, node)))
    columns = [*root.schema.columns, *(["(others that the data brings)"] if root.schema.open else [])]
    return "\n".join(
        [
            *_node_lines(tree, tree.name_of(root), set()),
            "",
            f"compiled depth-first: {order}",
            "then: the last kernels; shuffle blocks of rows by shard; pack or pad, and write; commit",
            f"columns: {', '.join(columns)}",
        ]
    )


def _ends_node(tree: Tree, node: Node) -> bool:
    return tree.chains[tree.name_of(node)][-1] == node


def _node_lines(tree: Tree, name: str, shown: set[str]) -> Iterator[str]:
    if name in shown:
        yield f"{name} (see above)"
        return
    shown.add(name)
    chain = tree.chains[name]
    uses = tree.uses[chain[-1]]
    yield name + (f" (used {uses} times: computed once, and staged)" if uses > 1 else "")
    sources = [tree.name_of(source) for node in chain for source in node.inputs if source not in chain]
    sources = list(dict.fromkeys(sources))
    bar = "│ " if sources else "  "
    if chain[0].parent:
        yield f"{bar}1. use {tree.name_of(chain[0].parent)}"
    for node in chain:
        options = json.dumps(tree.options_of(node), default=name_object, ensure_ascii=False)
        yield f"{bar}{tree.labels[node].step}. {node.op.op_name()} {options}".removesuffix(" {}")
        for step in _physical_steps(node):
            yield f"{bar}     - {step}"
    for source in sources:
        head, tail = ("└─ ", "   ") if source == sources[-1] else ("├─ ", "│  ")
        for number, line in enumerate(_node_lines(tree, source, shown)):
            yield (tail if number else head) + line


def _physical_steps(node: Node) -> Iterator[str]:
    after_kernel = any(source.op.is_kernel for source in node.inputs)
    if after_kernel and not node.op.is_kernel:
        yield "stage the result of the kernels before it"
    for step in node.op.physical_steps():
        yield step + (", in the same UDF" if after_kernel and node.op.is_kernel else "")
