"""Vocabularies that came with a written dataset. The plan could not know of them, so its own come first."""

from __future__ import annotations

from dataclasses import replace

from sparkseq.engine.execute.frame import Frame
from sparkseq.plan.node import digest_of


def make_way(frame: Frame) -> Frame:
    """Frees their names for the plan's first vocabulary."""
    schema = frame.schema
    if not all(use.stored for use in schema.vocabs.values()):
        return frame
    names = {name: f"{name}_stored" for name in schema.vocabs}
    tokens = {key: replace(each, vocab=names.get(each.vocab or "")) for key, each in schema.tokens.items()}
    schema = replace(schema, tokens=tokens, vocabs={names[name]: use for name, use in schema.vocabs.items()})
    return replace(frame, schema=schema, vocabs={names[name]: each for name, each in frame.vocabs.items()})


def settle(frame: Frame) -> Frame:
    """Drops those that the plan's own have replaced, and notes the content of all that stay."""
    schema = frame.schema
    own = {name for name, use in schema.vocabs.items() if not use.stored}
    kept = own.union(each.vocab or "" for each in schema.tokens.values()) if own else schema.vocabs
    vocabs = {name: each for name, each in frame.vocabs.items() if name in kept}
    uses = {
        name: replace(schema.vocabs[name], content=digest_of(sorted(each.identity().items())))
        for name, each in vocabs.items()
    }
    return replace(frame, schema=replace(schema, vocabs=uses), vocabs=vocabs)
