"""Training byte-level BPE, as GPT-2 has it."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from sparkseq.errors import ConfigError, DataError, suggest
from sparkseq.vocab.editing import as_file
from sparkseq.vocab.tokenizer import Tokenizer
from sparkseq.vocab.tokenizer_json.library import library_that_trains
from sparkseq.vocab.training.trainer import NO_TEXT
from sparkseq.vocab.vocab import Vocab, as_vocab

SPECIAL_PIECES = ("<pad>", "</s>", "<unk>", "<s>")  # with the ids that the SentencePiece models get
_PARAMS: dict[str, Any] = {"min_frequency": int, "max_token_length": int, "hard_vocab_limit": bool}
_PURPOSE = "model_type byte_bpe"


@dataclass(frozen=True, kw_only=True)
class ByteBpeTrainer:
    """The options of one training. Making one checks them."""

    vocab_size: int
    user_defined_symbols: Sequence[str] = ()
    extra_ids: int = 0
    params: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for name, value in self.params.items():
            if name not in _PARAMS:
                raise ConfigError(
                    f"params has {name!r}, which byte_bpe does not take. {suggest(name, _PARAMS)}"
                )
            if type(value) is not _PARAMS[name] or value < 0:
                kind = "true or false" if _PARAMS[name] is bool else "a whole number from 0"
                raise ConfigError(f"params.{name} is {value!r}, but must be {kind}.")
        for symbol in self._symbols:
            # The decoder reads the characters from U+00A1 to U+0143 as the bytes that they stand for.
            if (
                not symbol
                or [*SPECIAL_PIECES, *self._symbols].count(symbol) > 1
                or re.search("[¡-Ń]", symbol)
            ):
                raise ConfigError(
                    f"user_defined_symbols has {symbol!r}. List each symbol once. With byte_bpe it cannot be "
                    "empty, be a special token or hold a character from U+00A1 to U+0143."
                )
        least = len(SPECIAL_PIECES) + len(self._symbols) + 256
        if self.vocab_size < least:
            raise ConfigError(
                f"vocab_size is {self.vocab_size}, but special ids, user symbols and the 256 bytes take "
                f"{least}. Set vocab_size to {least} or more."
            )

    @property
    def _symbols(self) -> list[str]:
        return [symbol.replace("▁", " ") for symbol in self.user_defined_symbols]

    def library_version(self) -> str:
        return library_that_trains(_PURPOSE).__version__

    def train(self, texts: Iterable[bytes]) -> Vocab:
        """The same UTF-8 texts give the same file, byte for byte."""
        library, params = library_that_trains(_PURPOSE), dict(self.params)
        must_fill = params.pop("hard_vocab_limit", True)
        # A symbol is never spelled out, so its letters should earn no merges.
        symbols = re.compile("|".join(map(re.escape, sorted(self._symbols, key=len, reverse=True))) or "(?!)")
        parts = [part for text in texts for part in symbols.split(text.decode(errors="replace"))]
        if not any(part.strip() for part in parts):
            raise DataError(NO_TEXT)
        tokenizer = library.Tokenizer(library.models.BPE())
        tokenizer.pre_tokenizer = library.pre_tokenizers.ByteLevel(add_prefix_space=False)
        tokenizer.decoder = library.decoders.ByteLevel()
        trainer = library.trainers.BpeTrainer(
            vocab_size=self.vocab_size,
            special_tokens=[*SPECIAL_PIECES, *self._symbols],
            initial_alphabet=library.pre_tokenizers.ByteLevel.alphabet(),
            show_progress=False,
            **params,
        )
        tokenizer.train_from_iterator(parts, trainer)
        spec = json.loads(tokenizer.to_str())
        for token in spec["added_tokens"]:
            token["special"] = token["content"] in SPECIAL_PIECES
        vocab = Tokenizer(as_file(spec))
        if must_fill and len(vocab) < self.vocab_size:
            raise ConfigError(
                f"vocab_size is {self.vocab_size}, but the training text yields only {len(vocab)} pieces. "
                f"Set vocab_size to {len(vocab)} or less, or train on more text."
            )
        return as_vocab(vocab.changed(extra_ids=self.extra_ids))
