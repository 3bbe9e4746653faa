"""Brings the rows, and those of a node in `against`, into one form, though that may have kept only ids."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import replace

import pyarrow as pa

from sparkseq.arrays.conversations import CONVERSATION_COLUMNS, TOOLS
from sparkseq.arrays.sequence_column import SequenceColumn
from sparkseq.engine.execute.frame import Frame
from sparkseq.engine.spark.sql import Column, F, arrow_call, column
from sparkseq.engine.step import Step
from sparkseq.errors import ConfigError
from sparkseq.kernels.base import Tally
from sparkseq.kernels.tokens.tokenize import Encoding, TokenizeKernel
from sparkseq.plan.schema import Kind, Schema
from sparkseq.vocab.tokenizer import Tokenizer


def ids_of(schema: Schema, name: str) -> SequenceColumn | None:
    """The ids that have to stand in for this column, or that it is."""
    tokens = schema.tokens.get(name if name in schema.columns else f"{name}_ids")
    if tokens and tokens.packed:
        raise ConfigError(
            f"{tokens.name!r} is packed, so its examples cannot be compared. Compare before pack."
        )
    return tokens if tokens and tokens.vocab else None


def warn_if_changed(step: Step, other: Frame, columns: Sequence[SequenceColumn]) -> None:
    for tokens in columns:
        if op := other.schema.vocabs[tokens.vocab or ""].changed_by:
            step.warn(
                "not_comparable",
                f"a dataset in 'against' kept only ids, and {op} has changed some, so the text of those rows "
                "is not recognised. Write such datasets with keep_text: true.",
            )


def warn_of_steps_not_shared(step: Step, frame: Frame, others: Sequence[Frame]) -> None:
    """A stored dataset has most likely had the same steps."""
    raw = [other.schema.history for other in others if "read_dataset" not in other.schema.history]
    for op in ("normalize", "redact", "c4"):
        if op in frame.schema.history and any(op not in history for history in raw):
            step.warn(
                "not_comparable",
                f"the rows have been through {op}, but a node in 'against' has not, so a copy that it "
                f"changed is not recognised. Give that node the same step, or move this one before {op}.",
            )


def warn_of_added_text(step: Step, frame: Frame, others: Sequence[Frame], compared: Sequence[str]) -> None:
    """For a step that compares whole texts."""
    is_raw = any(not each.schema.history & {"format", "read_dataset"} for each in others)
    for name in compared if is_raw and "format" in frame.schema.history else ():
        if name in frame.schema.rewritten:
            step.warn(
                "not_comparable",
                f"format has added to {name!r}, but not in a node of 'against', so no copy may be "
                "recognised. Move this step before format.",
            )


def warn_if_learned(step: Step, frame: Frame) -> None:
    """For a step that has found copies of held-out rows, or of those in `against`."""
    if frame.schema.has_trained_vocab:
        step.warn(
            "leak",
            "the rows that overlap held-out text, or that in 'against', are dropped only after train_vocab, "
            "so the vocabulary may have learned that text. Move this step before train_vocab.",
        )


def decoded(other: Frame, tokens: SequenceColumn, ids: Column | None = None) -> Column:
    """The text of these ids, which are by default the column's own."""
    ids = _unpadded(tokens, tokens.name) if ids is None else ids
    return arrow_call("decode", "string", other.vocabs[tokens.vocab or ""].decode, ids)


def encoded(other: Frame, tokens: SequenceColumn, texts: Sequence[str], side: int = 0) -> Column:
    """A text as tokenize made this column, less the ids around it. Two texts are encoded as one."""
    name = tokens.vocab or ""
    kernel = functools.partial(_encode, other.vocabs[name], other.schema.vocabs[name].special, side)
    return arrow_call("encode", "array<int>", kernel, *map(column, texts))


def their_column(ours: Schema, other: Schema, name: str, chosen: str | None) -> str | None:
    """What stands for our column in the other node, or None if that may be missing."""
    wanted, tokens = chosen or name, ids_of(other, chosen or name)
    if name == TOOLS and wanted not in other.columns:
        return None
    if (
        name in CONVERSATION_COLUMNS
        and wanted not in other.columns
        and any(t.role for t in other.tokens.values())
    ):
        raise ConfigError(
            "a node in 'against' kept only the ids of its conversations. Move this step after tokenize_chat, "
            "or write that dataset with keep_text: true."
        )
    if ids_of(ours, name) and not tokens:
        raise ConfigError(f"a node in 'against' has no ids for {name!r}. Move this step before tokenize.")
    if wanted not in other.columns and not tokens:
        raise ConfigError(
            f"a node in 'against' has no column {wanted!r}, only {', '.join(other.columns)}. Give it that "
            'column with select, or name one as node.column (in Python, node["column"]).'
        )
    return tokens.name if tokens else wanted


def alike(
    step: Step, frame: Frame, other: Frame, names: Sequence[str], chosen: str | None, *, as_text: bool
) -> tuple[Frame, Frame]:
    """Both with these columns, and with equal values in them where their rows are copies.

    Our text is encoded to meet their ids, which also loses whatever their vocabulary lost.
    """
    theirs = {name: their_column(frame.schema, other.schema, name, chosen) for name in names}
    ids = {name: tokens for name, found in theirs.items() if (tokens := ids_of(other.schema, found or ""))}
    texts = frame.schema.require((name for name in ids if not ids_of(frame.schema, name)), Kind.TEXT)
    warn_if_changed(step, other, [ids[name] for name in texts])
    joined = [
        name for each in other.schema.tokens.values() for name in texts if each.joined and ids[name] == each
    ]
    if len(joined) == 1:
        raise ConfigError("a node in 'against' has pairs that were encoded as one text. Compare both sides.")
    schema, pairs = frame.schema, {}
    for name, found in theirs.items():
        if name in texts:
            own = encoded(
                other, ids[name], *((joined, joined.index(name)) if name in joined else ([name], 0))
            )
            pairs[name] = own, _bare(other, ids[name])
            if as_text:
                pairs[name] = decoded(other, ids[name], own), decoded(other, ids[name])
            else:
                schema = schema.with_sequence(SequenceColumn(name, ids[name].vocab))
        elif name in ids:
            pairs[name] = _both_ids(frame, frame.schema.tokens[name], other, ids[name])
        else:
            pairs[name] = _both_values(frame, name, other, found)
    ours, others = ({name: pair[side] for name, pair in pairs.items()} for side in (0, 1))
    other = other.with_df(other.df.select(*(value.alias(name) for name, value in others.items())))
    return replace(frame.with_columns(ours), schema=schema), replace(other, schema=schema)


def _both_ids(
    frame: Frame, ours: SequenceColumn, other: Frame, theirs: SequenceColumn
) -> tuple[Column, Column]:
    if frame.vocabs[ours.vocab or ""].sha256 != other.vocabs[theirs.vocab or ""].sha256:
        raise ConfigError(
            f"{ours.name!r} has another vocabulary than in a node of 'against', so equal text has other ids. "
            "Move this step before tokenize."
        )
    return _bare(frame, ours), _bare(other, theirs)


def _both_values(frame: Frame, name: str, other: Frame, found: str | None) -> tuple[Column, Column]:
    if found is None:
        return column(name), F.lit(None).cast(frame.df.schema[name].dataType)
    is_nested = [pa.types.is_nested(each.arrow.field(n).type) for each, n in ((frame, name), (other, found))]
    if is_nested[0] != is_nested[1]:
        kinds = dict(frame.df.dtypes)[name], dict(other.df.dtypes)[found]
        raise ConfigError(f"column {name!r} is {kinds[0]} here, but {kinds[1]} in a node of 'against'.")
    if not is_nested[0]:  # Spark hashes the same number differently in each width
        return column(name).cast("string"), column(found).cast("string")
    return _unless_padded(frame.schema, name), _unless_padded(other.schema, found)


def _unless_padded(schema: Schema, name: str) -> Column:
    masked = (tokens for tokens in schema.tokens.values() if name in (tokens.name, *tokens.per_token))
    return next((_unpadded(tokens, name) for tokens in masked), column(name))


def _unpadded(tokens: SequenceColumn, name: str) -> Column:
    if not tokens.padded:
        return column(name)
    length = column(tokens.length_column)
    return F.slice(column(name), F.size(column(name)) - length + 1 if tokens.padded == "left" else 1, length)


def _bare(frame: Frame, tokens: SequenceColumn) -> Column:
    """Without bos and eos, or the several ids that a model's template puts in their place."""
    ids = _unpadded(tokens, tokens.name).cast("array<int>")
    before, after = frame.vocabs[tokens.vocab or ""].frame() or ([], [])
    first, last = F.lit(int(tokens.bos)), F.lit(int(tokens.eos))
    if tokens.bos and len(before) > 1:
        first = F.when(F.slice(ids, 1, len(before)) == F.lit(before), len(before)).otherwise(first)
    if tokens.eos and len(after) > 1:
        last = F.when(F.slice(ids, -len(after), len(after)) == F.lit(after), len(after)).otherwise(last)
    return F.slice(ids, first + 1, F.greatest(F.size(ids) - first - last, F.lit(0)))


def _encode(vocab: Tokenizer, special: Sequence[str], side: int, *texts: pa.Array) -> pa.Array:
    names = [str(number) for number in range(len(texts))]
    kernel = TokenizeKernel(dict.fromkeys(names, Encoding(vocab)), special=special, joined=len(texts) == 2)
    (batch,) = kernel.run(iter([pa.RecordBatch.from_arrays(list(texts), names)]), Tally())
    return batch[f"{side}_ids"]
