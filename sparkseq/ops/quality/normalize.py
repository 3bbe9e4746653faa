from __future__ import annotations

from dataclasses import dataclass, replace
from typing import ClassVar

from sparkseq.engine.execute.frame import Frame
from sparkseq.engine.step import Step
from sparkseq.kernels.text.normalize import Form, NormalizeKernel
from sparkseq.ops.shared.sequence_doubts import warn_of_text_beside_ids
from sparkseq.ops.shared.splits import refuse_new_split
from sparkseq.plan.op import BuiltinOp
from sparkseq.plan.options import option
from sparkseq.plan.schema import Schema


@dataclass(frozen=True, kw_only=True)
class Normalize(BuiltinOp):
    """Brings text to one Unicode form, removes control characters and stray byte-order marks, and trims.

    Newlines, tabs and indentation survive, as do the joiners that Persian and emoji need. CRLF and CR
    become LF. A form feed, vertical tab or next-line character becomes a space. It changes every split.
    Columns that count characters, such as `answer_start`, are left as they are.
    """

    is_kernel: ClassVar[bool] = True

    columns: tuple[str, ...] | None = option("Default: the text columns.", None)
    form: Form = option("NFKC also folds ligatures, superscripts and full-width letters.", "NFC")
    lowercase: bool = option("Turns letters to lower case.", False)
    collapse_spaces: bool = option("Turns each run of white space after a word into one space.", False)
    trim: bool = option("Removes white space from both ends. False keeps the first line's indentation.", True)

    def check(self, schema: Schema) -> Schema:
        for name in schema.text_columns(self.columns):
            refuse_new_split(schema, name)
        return replace(schema, separated=False)

    def compile(self, step: Step, frame: Frame) -> Frame:
        columns = frame.schema.text_columns(self.columns)
        warn_of_text_beside_ids(step, frame, columns)
        kernel = NormalizeKernel(columns, self.form, self.lowercase, self.collapse_spaces, self.trim)
        return step.kernel(frame, kernel)
