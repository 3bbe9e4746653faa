from __future__ import annotations

from dataclasses import dataclass, replace
from typing import ClassVar

from sparkseq.arrays.sequence_column import SequenceColumn
from sparkseq.engine.execute.frame import Frame
from sparkseq.engine.step import Step
from sparkseq.errors import ConfigError
from sparkseq.kernels.sequences.span_corrupt import OUTPUTS, SpanCorruptKernel
from sparkseq.ops.shared import sequences
from sparkseq.ops.shared.followers import warn_of_stale_lists
from sparkseq.plan.op import BuiltinOp
from sparkseq.plan.options import at_least, option
from sparkseq.plan.schema import Kind, Schema

_NEEDS_SENTINELS = (
    "the vocabulary has no sentinels to put in place of spans. Give train_vocab or tokenize extra_ids: 100."
)


@dataclass(frozen=True, kw_only=True)
class SpanCorrupt(BuiltinOp):
    """Turns `text_ids` into `encoder_ids` and `decoder_ids`, for T5-style pre-training.

    The encoder gets the text with each hidden span replaced by a sentinel, from `<extra_id_0>` on. The
    decoder gets each sentinel and then its span. Both end in eos. A packed row counts as one text.
    """

    is_kernel: ClassVar[bool] = True

    density: float = option("The share of each row's tokens to hide.", 0.15)
    mean_span: float = option("The mean length of a hidden span, in tokens.", 3.0)
    seed: int = option("Another seed hides other spans.", 0)
    columns: tuple[str, ...] | None = option("The column of ids; by default the one token column.", None)

    def validate(self) -> None:
        if not 0 < self.density < 1:
            raise ConfigError(f"option 'density' must be between 0 and 1, but is {self.density}")
        at_least(1, mean_span=self.mean_span)

    def check(self, schema: Schema) -> Schema:
        is_tokenized = schema.vocabs or "tokenize" in schema.history
        if schema.open and is_tokenized and not (schema.tokens and schema.sequence_columns(self.columns)):
            return schema  # checked again once the data has shown its columns
        if (
            "read_dataset" in schema.history
            and not schema.tokens
            and Kind.INTEGERS not in schema.columns.values()
        ):
            return replace(schema, open=True)  # its vocabulary shows with the data too
        tokens = self._column(schema)
        column = tokens.name
        use = schema.vocabs[tokens.vocab or ""]
        if use.columns and not use.extra_ids:  # a vocabulary from outside may bring its own
            raise ConfigError(_NEEDS_SENTINELS)
        sequences.refuse_padded(schema, [column])
        sequences.refuse_windows(schema, [column])
        schema = schema.without(column, *tokens.companions)
        for name, bos in zip(OUTPUTS, (tokens.bos, False), strict=True):
            schema = sequences.with_new_column(schema, name, Kind.INTEGERS)
            schema = schema.with_sequence(SequenceColumn(name, tokens.vocab, bos, eos=True))
        return schema

    def compile(self, step: Step, frame: Frame) -> Frame:
        column = self._column(frame.schema)
        vocab = sequences.vocab_of(frame, column)
        if vocab is None or not vocab.extra_ids:
            raise ConfigError(_NEEDS_SENTINELS)
        if vocab.eos_id is None:
            raise ConfigError(
                "the vocabulary has no eos id to end the targets with. Give tokenize an 'eos_id'."
            )
        warn_of_stale_lists(step, frame, column.name)
        kernel = SpanCorruptKernel(
            column.name,
            sentinels=tuple(map(vocab.sentinel, range(vocab.extra_ids))),
            eos_id=vocab.eos_id,
            bos_id=vocab.bos_id if column.bos else None,
            density=self.density,
            mean_span=self.mean_span,
            seed=self.seed,
            companions=tuple(column.companions),
        )
        return step.kernel(frame, kernel)

    def _column(self, schema: Schema) -> SequenceColumn:
        columns = schema.sequence_columns(self.columns)
        if len(columns) > 1:
            raise ConfigError(f"this takes one column, but has {', '.join(columns)}. Name one in 'columns'.")
        if not columns or schema.sequence(columns[0]).vocab is None:
            found = f", but {columns[0]!r} does not" if columns else ""
            raise ConfigError(
                f"the sentinels come from a vocabulary, so the column must come from tokenize{found}"
            )
        if schema.tokens[columns[0]].loss or schema.tokens[columns[0]].role:
            raise ConfigError(
                "this is for plain text: it would hide spans of a conversation whatever its loss mask"
            )
        if sum(bool(tokens.packed_length) for tokens in schema.tokens.values()) > 1:
            raise ConfigError("the rows are packed pairs, which this would tear apart. Move it before pack.")
        return schema.tokens[columns[0]]
