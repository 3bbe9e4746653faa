from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

from sparkseq.columns import stem
from sparkseq.engine.execute.frame import Frame
from sparkseq.engine.step import Step
from sparkseq.errors import ConfigError
from sparkseq.kernels.tokens.detokenize import DetokenizeKernel
from sparkseq.ops.tokens import _vocabs
from sparkseq.ops.tokens._vocabs import Source
from sparkseq.plan.op import BuiltinOp
from sparkseq.plan.options import option
from sparkseq.plan.schema import Kind, Schema


@dataclass(frozen=True, kw_only=True)
class Detokenize(BuiltinOp):
    """Turns each column `c_ids` back into the text `c`. Padding and tokens such as eos leave no text."""

    is_kernel: ClassVar[bool] = True

    columns: tuple[str, ...] | None = option("The columns of ids; by default the token columns.", None)
    vocab: Source | Mapping[str, Source] | None = option(
        "As in tokenize. By default, the vocabulary that made each column.", None
    )
    keep_ids: bool = option("Keep the id columns too.", False)

    def check(self, schema: Schema) -> Schema:
        for column in self._sources(schema):
            if self.keep_ids and stem(column) == column:
                raise ConfigError(
                    f"the text would replace {column!r}. Rename it to '{column}_ids' with select."
                )
            schema = schema.with_column(stem(column), Kind.TEXT)
            if not self.keep_ids and stem(column) != column:
                schema = schema.without(column)
        return schema

    def identity(self, step: Step, *inputs: Any) -> Any:
        return [vocab.identity() for vocab in _vocabs.load_supplied(self.vocab, inputs[0])]

    def compile(self, step: Step, frame: Frame) -> Frame:
        vocabs = {}
        for column, source in self._sources(frame.schema).items():
            if isinstance(source, str) and source in frame.vocabs:
                vocabs[column] = frame.vocabs[source]
            else:
                preferred = stem(column) if isinstance(self.vocab, Mapping) else None
                vocabs[column] = _vocabs.load(source, frame.schema, preferred)
        shapes = list(map(frame.schema.sequence, vocabs))
        if any(each.packed for each in shapes):
            step.warn(
                "shape_lost",
                "the rows are packed, so the examples of a row run together in one text. To get each by "
                "itself, move this step before pack.",
            )
        padded = {each.name: each for each in shapes if each.padded}
        return step.kernel(frame, DetokenizeKernel(vocabs, keep_ids=self.keep_ids, padded=padded))

    def _sources(self, schema: Schema) -> dict[str, Source]:
        default = tuple(self.vocab) if isinstance(self.vocab, Mapping) else None
        columns = schema.sequence_columns(default if self.columns is None else self.columns)
        chosen = _vocabs.chosen_sources(self.vocab, columns)
        return {
            column: _maker_of(column, schema) if source is None else source
            for column, source in chosen.items()
        }


def _maker_of(column: str, schema: Schema) -> str:
    name = schema.tokens[column].vocab if column in schema.tokens else None
    if "read_dataset" in schema.history and schema.columns.get(column) is not Kind.INTEGERS:
        return ""  # the data has yet to show it
    if name is None and len(schema.vocabs) != 1:
        raise ConfigError(f"it is not known which vocabulary made column {column!r}. Name it in 'vocab'.")
    return name or next(iter(schema.vocabs))
