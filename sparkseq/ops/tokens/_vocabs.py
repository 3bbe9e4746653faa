"""How ops name and find vocabularies."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import TypeAlias

from sparkseq.columns import stem
from sparkseq.errors import ConfigError, suggest
from sparkseq.plan.schema import Schema
from sparkseq.storage.paths import local
from sparkseq.vocab import Vocab, files
from sparkseq.vocab.tokenizer import Tokenizer
from sparkseq.vocab.vocab import as_tokenizer

Source: TypeAlias = str | Vocab  # a name from train_vocab, anything that Vocab.load takes, or a Vocab
VocabOption: TypeAlias = Source | Mapping[str, Source] | None

_NAME = re.compile(r"\w[\w-]*")


def check_name(name: str) -> None:
    if not _NAME.fullmatch(name):
        raise ConfigError(f"a vocabulary's name may hold only letters, digits, '_' and '-', unlike {name!r}")


def chosen_sources(option: VocabOption, columns: tuple[str, ...]) -> dict[str, Source | None]:
    """What the `vocab` option says about each column."""
    if not isinstance(option, Mapping):
        return dict.fromkeys(columns, option)
    for name in option:
        if columns and name not in columns:
            raise ConfigError(
                f"'vocab' names {name!r}, which is not a column of this step. {suggest(name, columns)}"
            )
    return {name: option.get(name) for name in columns}


def is_supplied(source: Source | None, schema: Schema) -> bool:
    """True for a vocabulary from outside the pipeline."""
    return isinstance(source, Vocab) or (source is not None and source not in schema.vocabs)


def load(source: Source, schema: Schema, preferred_name: str | None) -> Tokenizer:
    if isinstance(source, Vocab):
        return as_tokenizer(source)
    if _NAME.fullmatch(source) and not local(source).exists():
        hint = suggest(source, schema.vocabs) if schema.vocabs else "Put train_vocab before this step."
        raise ConfigError(f"vocab {source!r} is neither a file nor a name from train_vocab. {hint}")
    return files.load(source, preferred_name)


def refuse_rival_tokens(vocab: Tokenizer) -> None:
    if rivals := vocab.codec.rival_tokens():
        raise ConfigError(
            f"the vocabulary's added tokens {rivals[0]!r} and {rivals[1]!r} are the same once normalized, so "
            "that text would get now one id and now the other. Add them with AddedToken(normalized=False), "
            "or keep only one."
        )


def load_supplied(option: VocabOption, schema: Schema, name: str | None = None) -> list[Tokenizer]:
    """All vocabularies from outside that the option names."""
    sources = (
        [(stem(key), value) for key, value in option.items()]
        if isinstance(option, Mapping)
        else [(name, option)]
    )
    return [
        load(source, schema, preferred)
        for preferred, source in sources
        if source is not None and is_supplied(source, schema)
    ]
