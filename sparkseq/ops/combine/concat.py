from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar

from sparkseq.engine.execute.frame import Frame, union
from sparkseq.engine.step import Step
from sparkseq.errors import ConfigError
from sparkseq.plan.node import Ref
from sparkseq.plan.op import BuiltinOp
from sparkseq.plan.options import option
from sparkseq.plan.schema import Schema, stack


@dataclass(frozen=True, kw_only=True)
class Concat(BuiltinOp):
    """The rows of several nodes, one node after another, by column name.

    Text and token columns must be in every node. Other columns are null where a node lacks them, and
    rows without a split are `train`.
    """

    starts_node: ClassVar[bool] = True
    stacks_rows: ClassVar[bool] = True
    passes_rows_through: ClassVar[bool] = True

    nodes: tuple[Ref, ...] = option("The nodes, in order.")

    def validate(self) -> None:
        if not self.nodes or any(ref.column for ref in self.nodes):
            raise ConfigError("option 'nodes' must name at least one node, and no columns")

    def check(self, *inputs: Schema) -> Schema:
        return stack(inputs)

    def physical_steps(self) -> tuple[str, ...]:
        return ("union",)

    def compile(self, step: Step, *inputs: Frame) -> Frame:
        return union(inputs)
