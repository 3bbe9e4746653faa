from __future__ import annotations

from dataclasses import dataclass, replace
from typing import ClassVar

from sparkseq.arrays.conversations import MESSAGES, TOOLS
from sparkseq.engine.execute.frame import Frame
from sparkseq.engine.step import Step
from sparkseq.errors import ConfigError
from sparkseq.kernels.private.finders import FINDERS
from sparkseq.kernels.private.finders import Kind as PrivateKind
from sparkseq.kernels.private.redact import RedactKernel, Redactor
from sparkseq.ops.shared.sequence_doubts import warn_of_character_offsets
from sparkseq.ops.shared.splits import refuse_new_split
from sparkseq.plan.op import BuiltinOp
from sparkseq.plan.options import option
from sparkseq.plan.schema import Schema


@dataclass(frozen=True, kw_only=True)
class Redact(BuiltinOp):
    """Replaces private data with `<EMAIL>`, `<IP>`, `<PHONE>` or `<CARD>`, and counts it by kind.

    It changes every split, and whatever the run quotes of the rows that any step dropped.
    [Curation](curation.md#private-data) says what it cannot find.
    """

    is_kernel: ClassVar[bool] = True

    kinds: tuple[PrivateKind, ...] = option("What to replace.", ("email", "ip"), positional=True)
    columns: tuple[str, ...] | None = option(
        "Text, or lists and structs that hold some. Default: the text columns or the conversation.", None
    )

    def validate(self) -> None:
        if not self.kinds:
            raise ConfigError(f"option 'kinds' is empty. Choose from: {', '.join(FINDERS)}.")

    def check(self, schema: Schema) -> Schema:
        schema.refuse_after(["tokenize", "tokenize_chat"], "the ids would keep the private data")
        schema.refuse_after(["train_vocab"], "the vocabulary could learn the private data")
        for name in self._columns(schema):
            refuse_new_split(schema, name)
            if f"{name}_ids" in schema.tokens:
                raise ConfigError(
                    f"'{name}_ids' would keep the private data. Leave it out with select first."
                )
        return replace(schema, separated=False)

    def prepare(self, step: Step) -> None:
        step.conceal(Redactor(self.kinds))

    def compile(self, step: Step, frame: Frame) -> Frame:
        columns = self._columns(frame.schema)
        warn_of_character_offsets(step, frame, columns)
        kernel = RedactKernel(Redactor(self.kinds), columns, self.columns is None)
        return step.kernel(frame, kernel)

    def _columns(self, schema: Schema) -> tuple[str, ...]:
        if self.columns:
            return schema.require(self.columns)
        usual = schema.compared_columns(self.columns)
        return (*usual, TOOLS) if MESSAGES in usual and TOOLS in schema.columns else usual
