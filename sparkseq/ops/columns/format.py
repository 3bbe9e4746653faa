from __future__ import annotations

import re
from dataclasses import dataclass, replace
from typing import ClassVar

from sparkseq.engine.execute.frame import Frame
from sparkseq.engine.step import Step
from sparkseq.errors import ConfigError
from sparkseq.kernels.text.format import FormatKernel
from sparkseq.ops.shared.sequence_doubts import warn_of_text_beside_ids
from sparkseq.ops.shared.splits import refuse_new_split
from sparkseq.plan.op import BuiltinOp
from sparkseq.plan.options import option
from sparkseq.plan.schema import Kind, Schema

_TOKEN = re.compile(r"(?P<brace>\{\{|\}\})|\{(?P<field>[^{}]+)\}|(?P<stray>[{}])|[^{}]+")


@dataclass(frozen=True, kw_only=True)
class Format(BuiltinOp):
    """Adds or replaces a text column, by filling a template from other columns.

    Add tags and prompts after `split` and `decontaminate`, which compare the text as it stands.
    """

    # A kernel, unlike an expression, can name the file and line of a null.
    is_kernel: ClassVar[bool] = True

    column: str = option("The column to write.")
    template: str = option(
        "Text with column names in braces: `<2{lang}> {encoder}`. `{{` and `}}` are braces."
    )
    missing: str | None = option("What stands for a null. Without it, a null is an error.", None)

    def check(self, schema: Schema) -> Schema:
        schema.require(dict.fromkeys(self._kernel().fields))
        refuse_new_split(schema, self.column)
        result = schema.rewriting(self.column, self._kernel().fields).with_column(self.column, Kind.TEXT)
        # A tag or a prompt around a text leaves it different from all other texts.
        return replace(result, separated=schema.separated) if self.column in self._kernel().fields else result

    def compile(self, step: Step, frame: Frame) -> Frame:
        warn_of_text_beside_ids(step, frame, [self.column])
        return step.kernel(frame, self._kernel())

    def _kernel(self) -> FormatKernel:
        literals, fields = [""], []
        for token in _TOKEN.finditer(self.template):
            if token["stray"]:
                raise ConfigError(
                    f"the template has a stray {token[0]!r} at character {token.start() + 1}. "
                    f"Write {{name}} for a column, or {token[0] * 2} for a brace."
                )
            if token["field"]:
                fields.append(token["field"])
                literals.append("")
            else:
                literals[-1] += token[0][0] if token["brace"] else token[0]
        return FormatKernel(self.column, tuple(literals), tuple(fields), self.missing)
