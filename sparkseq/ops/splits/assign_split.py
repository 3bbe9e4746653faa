from __future__ import annotations

from dataclasses import dataclass, replace

from sparkseq.columns import SPLIT, SPLIT_NAME, SPLIT_NAME_RULE
from sparkseq.engine.execute.frame import Frame
from sparkseq.engine.spark.sql import F
from sparkseq.engine.step import Step
from sparkseq.errors import ConfigError
from sparkseq.ops.shared.splits import refuse_new_split
from sparkseq.plan.op import BuiltinOp
from sparkseq.plan.options import option
from sparkseq.plan.schema import Schema


@dataclass(frozen=True, kw_only=True)
class AssignSplit(BuiltinOp):
    """Puts every row in one split, for corpora that come already split. Join the splits with `concat`.

    Put it before any filter: a row without a split counts as `train`, and may be dropped.
    """

    name: str = option("The split: `train`, `validation`, `test` or a name of yours.")

    def validate(self) -> None:
        if not SPLIT_NAME.fullmatch(self.name):
            raise ConfigError(f"a split's name is {SPLIT_NAME_RULE}, but this is {self.name!r:.80}")

    def check(self, schema: Schema) -> Schema:
        refuse_new_split(schema, SPLIT)
        return schema.with_splits([self.name])

    def compile(self, step: Step, frame: Frame) -> Frame:
        return replace(frame.with_columns({SPLIT: F.lit(self.name)}), extents={self.name: frame.total})
