"""Every use of the tokenizers library, whose versions 0.x and 1.x have different interfaces.

Version 1.x cannot train, gives no offsets, and saves files in a format that 0.x cannot open. So a
`tokenizer.json` is changed as JSON, and never saved through 1.x.
"""

from __future__ import annotations

import json
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparkseq.arrays.ragged import Ragged, text_buffers
from sparkseq.errors import ConfigError, require

_SEPARATOR = "\ufdd0"  # a noncharacter, which text should not hold


def _library() -> ModuleType:
    return require("tokenizers", extra="tokenizers", purpose="A tokenizer.json vocabulary")


def is_version_1() -> bool:
    return hasattr(_library(), "CompiledTokenizer")


def follows_ignore_merges() -> bool:
    """Versions before 0.19 pass over this setting of Llama 3's model."""
    model = {"type": "BPE", "vocab": {"a": 0, "aa": 1}, "merges": [], "ignore_merges": True}
    return LibraryTokenizer.of_parts(model).encode(["aa"]).values.tolist() == [1]


def library_that_trains(purpose: str) -> ModuleType:
    """The module `tokenizers`, with the interface of 0.x."""
    library = require("tokenizers", extra="tokenizers", purpose=purpose)
    if not hasattr(library, "trainers"):
        raise ConfigError(
            f"{purpose} needs a tokenizers library that can train, and version {library.__version__} "
            'cannot. Run this on the driver: pip install "tokenizers<1"'
        )
    return library


def saved_with_special(text: str, pieces: list[str]) -> bytes:
    """The file as 0.x saves it, with these special tokens added."""
    tokenizer = _library().Tokenizer.from_str(text)
    tokenizer.add_special_tokens(pieces)
    return tokenizer.to_str().encode()


class LibraryTokenizer:
    """The library's reading of a file's text. It never pads or truncates.

    Text that spells a special token stays text, unless `match_special`.
    """

    def __init__(self, text: str, *, match_special: bool = False) -> None:
        tokenizer = _library().Tokenizer.from_str(text)
        self._options: dict[str, Any] = {}
        if is_version_1():
            tokenizer.padding = tokenizer.truncation = None
            tokenizer = tokenizer.compile()
            self._options["encode_special_tokens"] = not match_special
            added = tokenizer.added_tokens
        else:
            tokenizer.no_padding()
            tokenizer.no_truncation()
            tokenizer.encode_special_tokens = not match_special
            added = tokenizer.get_added_tokens_decoder()
        self._tokenizer = tokenizer
        self.special = {token.content: number for number, token in added.items() if token.special}

    @classmethod
    def of_parts(cls, model: dict[str, Any], pre_tokenizer: dict[str, Any] | None = None) -> LibraryTokenizer:
        spec: dict[str, Any] = {
            "version": "1.0",
            "added_tokens": [],
            "pre_tokenizer": pre_tokenizer,
            "model": model,
        }
        return cls(json.dumps(spec))

    def encode(self, rows: Sequence[str], *, template: bool = False) -> Ragged:
        """With `template`, each row has the tokens that the file's post-processor adds."""
        encode = getattr(self._tokenizer, "encode_batch_fast", self._tokenizer.encode_batch)
        encoded = encode(rows, add_special_tokens=template, **self._options)
        return Ragged.from_lists([row.ids for row in encoded])

    def decode(self, rows: list[list[int]]) -> list[str]:
        """Special tokens are spelled out."""
        return [self._tokenizer.decode(row, skip_special_tokens=False) for row in rows]

    def vocab(self) -> dict[str, int]:
        return self._tokenizer.get_vocab()

    def piece(self, token: int) -> str | None:
        return self._tokenizer.id_to_token(token)

    def find(self, piece: str) -> int | None:
        return self._tokenizer.token_to_id(piece)


class JoinedRows:
    """Version 1.x on a whole batch as one text, since Python's lists of ids would cost more than encoding.

    Only for tokenizers that treat the text after an added token like the start of a row.
    `fallback` gets a batch that holds the separator, or that would need too much memory.
    """

    def __init__(self, text: str, most_bytes: int, fallback: Callable[[pa.Array], Ragged]) -> None:
        library = _library()
        tokenizer = library.Tokenizer.from_str(text)
        tokenizer.padding = tokenizer.truncation = None
        tokenizer.add_tokens([library.AddedToken(_SEPARATOR, normalized=False)])
        self._tokenizer, self._most_bytes, self._fallback = tokenizer.compile(), most_bytes, fallback

    def encode(self, texts: pa.Array) -> Ragged:
        if text_buffers(texts)[1][-1] > self._most_bytes:
            return self._fallback(texts)
        batch = pa.LargeListArray.from_arrays([0, len(texts)], texts)
        text = pc.binary_join(batch, pa.scalar(_SEPARATOR, texts.type))[0].as_py()
        encoded = self._tokenizer.encode(text, add_special_tokens=False, encode_special_tokens=True)
        ids = np.from_dlpack(encoded.ids_dlpack).astype(np.int32)
        is_separator = ids == self._tokenizer.token_to_id(_SEPARATOR)
        ends = np.append(np.flatnonzero(is_separator), len(ids))
        if len(ends) != len(texts):
            return self._fallback(texts)
        return Ragged(ids[~is_separator], np.append(0, ends - np.arange(len(ends))))
