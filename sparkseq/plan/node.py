"""A step with everything upstream of it, as a value."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

from sparkseq.errors import ConfigError
from sparkseq.plan.held_out import followed
from sparkseq.plan.op import BuiltinOp
from sparkseq.plan.options import Options, given_options
from sparkseq.plan.schema import Schema


@dataclass(frozen=True)
class Label:
    """Where a step stands: its node's name, its number there from 1, and `file:line` if from a file."""

    node: str
    step: int
    place: str | None = None

    def describe(self, op_name: str) -> str:
        if self.place:
            return f"{self.place} ({self.node}, step {self.step}, {op_name})"
        return f"{op_name} ({self.node}, step {self.step})"


@dataclass(frozen=True)
class Ref:
    """An option's value that names another node, or one of its columns."""

    node: Node
    column: str | None = None

    _described_as: ClassVar[str] = "a node"

    @staticmethod
    def _from_option(value: Any) -> Any:
        return value._as_ref() if hasattr(type(value), "_as_ref") else value


class Node:
    """Checked when built. Equal nodes do the same work, whatever their labels, and run once."""

    def __init__(self, op: BuiltinOp, parent: Node | None = None, label: Label | None = None) -> None:
        if op.begins_node() and parent is not None:
            raise ConfigError("this can only be the first step of a node")
        if not op.begins_node() and parent is None:
            raise ConfigError("a node's first step is a source, a combiner or 'use'")
        self.op, self.parent, self.label = op, parent, label
        self.inputs = (*([parent] if parent else []), *(ref.node for ref in refs_of(op)))
        options = plain(given_options(op), lambda ref: [ref.node.digest, ref.column])
        self.digest: str = digest_of([op.op_name(), options, parent and parent.digest])
        self.schema: Schema = self.schema_from([node.schema for node in self.inputs])

    @property
    def flowing_inputs(self) -> tuple[Node, ...]:
        """Those whose rows go on. A step merely consults the others."""
        return self.inputs[:1] if self.parent else self.inputs

    def schema_from(self, inputs: Sequence[Schema]) -> Schema:
        schema = followed(self.op, self.digest, inputs, self.op.check(*inputs))
        return replace(
            schema,
            vocabs={
                name: replace(use, maker=use.maker or self.digest) for name, use in schema.vocabs.items()
            },
            history=schema.history | {self.op.op_name()},
            dropped=schema.dropped or self.op.drops_rows,
            multiplied=schema.multiplied or self.op.multiplies_rows,
        )

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Node) and self.digest == other.digest

    def __hash__(self) -> int:
        return hash(self.digest)

    def __repr__(self) -> str:
        return f"<{self.op.op_name()} {self.digest[:8]}>"


def refs_of(op: BuiltinOp) -> Iterator[Ref]:
    for value in given_options(op).values():
        for item in value if isinstance(value, tuple) else [value]:
            if isinstance(item, Ref):
                yield item


def plain(value: Any, name_ref: Callable[[Ref], Any]) -> Any:
    """Option values as lists, dicts and scalars. Other objects stay as they are."""
    if isinstance(value, Ref):
        return name_ref(value)
    if isinstance(value, Options):
        return plain(given_options(value), name_ref)
    if isinstance(value, Mapping):
        return {key: plain(item, name_ref) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item, name_ref) for item in value]
    return value


def digest_of(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, default=name_object).encode()).hexdigest()


def name_object(value: Any) -> str:
    """Stands in for an option that JSON cannot hold. With `_identity()` an object is equal by value."""
    if hasattr(type(value), "_identity"):
        return str(value._identity())
    if isinstance(value, set | frozenset):
        return repr(sorted(map(repr, value)))
    return f"<{type(value).__name__} {id(value):x}>"
