"""The columns of a result, as a manifest describes them."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from sparkseq.columns import SPLIT, is_hidden
from sparkseq.engine.execute.frame import Frame
from sparkseq.errors import ConfigError
from sparkseq.plan.schema import Kind

Columns = dict[str, dict[str, Any]]


def stored_columns(frame: Frame) -> Columns:
    """For a dataset."""
    columns = _described(frame)
    for name in columns:
        if missing := _missing_companions(frame, name):
            raise ConfigError(
                f"a step left out {missing[0]!r}, without which {name!r} would be misread. Keep it."
            )
    if not columns:
        raise ConfigError("the pipeline ends with no column to store")
    return columns


def counted_columns(frame: Frame) -> Columns:
    """Those whose tokens are counted where the result is no dataset."""
    return {
        name: entry
        for name, entry in _described(frame).items()
        if name in frame.schema.tokens and entry.get("sequence") and not _missing_companions(frame, name)
    }


def _missing_companions(frame: Frame, name: str) -> list[str]:
    companions = frame.schema.tokens[name].companions if name in frame.schema.tokens else []
    return [each for each in companions if each not in frame.schema.columns]


def _described(frame: Frame) -> Columns:
    columns = {}
    companions = {name for c in frame.schema.tokens.values() for name in (c.segments_column, *c.per_token)}
    for field in frame.arrow:
        if is_hidden(field.name) or field.name == SPLIT:
            continue
        entry: dict[str, Any] = {"type": str(field.type)}
        if frame.schema.columns[field.name] is Kind.INTEGERS and field.name not in companions:
            entry["sequence"] = True
        if tokens := frame.schema.tokens.get(field.name):
            if tokens.vocab is not None:
                vocab = frame.vocabs[tokens.vocab]
                # A byte-level vocabulary knows all text, and may call its eos the unknown token too.
                unk_id = None if vocab.unk_id in (vocab.eos_id, vocab.bos_id) else vocab.unk_id
                tokens = replace(tokens, unk_id=unk_id, byte_ids=(vocab.byte_ids.start, vocab.byte_ids.stop))
            entry |= tokens.entry()
        columns[field.name] = entry
    return columns
