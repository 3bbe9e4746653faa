"""`tokenizer.json` files, with the ids that the tokenizers library gives."""

from __future__ import annotations

import json
import threading
from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import count
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from sparkseq.arrays.ragged import Ragged, spans, text_buffers
from sparkseq.errors import DataError
from sparkseq.vocab.codec import Codec
from sparkseq.vocab.tokenizer_json import spec as specs
from sparkseq.vocab.tokenizer_json.byte_level.encoder import BATCH_BYTES, ByteLevelEncoder, is_byte_level
from sparkseq.vocab.tokenizer_json.library import (
    JoinedRows,
    LibraryTokenizer,
    is_version_1,
    saved_with_special,
)
from sparkseq.vocab.tokenizer_json.word_cache import WordCache

LIBRARY_BYTES = 1 << 18  # the library keeps some hundred bytes for each token of a call
LEAST_FAST_BYTES = 1 << 13  # below this, a fast path's fixed costs outweigh what it saves
RESTING_BYTES = 1 << 18  # less text than this does not repay building the tables

# Model-written. A fast path is used only if it agrees with the installed library on these rows.
TRIAL_ROWS = [
    "It's 12345.6 o'clock;  they'RE (not) here!\r\n\n \tdef f(x_1):\n        return  'll \n ",
    " naïve cafe\u0301 ½ ٣٤ 京都の寺、\u3000😀\xa0 \x04?a Привет,   мир  7",
    "",
]

# The file marks tokens as special without saying what they are for.
USUAL_NAMES = {
    "pad_id": ("<pad>", "[PAD]", "<|pad|>", "<|padding|>"),
    "eos_id": ("</s>", "<eos>", "[EOS]", "<|end_of_text|>", "<|endoftext|>", "[SEP]"),
    "bos_id": ("<s>", "<bos>", "[BOS]", "<|begin_of_text|>", "<|startoftext|>", "[CLS]"),
    "unk_id": ("<unk>", "[UNK]"),
}


class EncodingPath(NamedTuple):
    name: str
    encode: Callable[[pa.Array], Ragged]


class JsonCodec(Codec):
    def __init__(self, model: bytes) -> None:
        self._model, self._text = model, model.decode("utf-8-sig")
        spec = json.loads(self._text)
        if not specs.is_first_format(spec) and not is_version_1():
            raise DataError(
                f"this tokenizer.json has format {spec['version']}, which tokenizers 0.x cannot open. "
                'Use the file as the model was published, or run: pip install "tokenizers>=1"'
            )
        if spec["model"].get("dropout"):
            self._text = json.dumps({**spec, "model": {**spec["model"], "dropout": None}})
        self._tokenizer = LibraryTokenizer(self._text)
        self._special = self._tokenizer.special
        added = spec.get("added_tokens") if spec.get("normalizer") else None
        self._normalized_tokens = {
            each["id"]: each["content"]
            for each in added or ()
            if each.get("normalized") and not each.get("special")
        }
        self._is_bpe = "merges" in spec["model"]
        self._lock, self._resting_bytes = threading.Lock(), RESTING_BYTES
        self.size = max(self._tokenizer.vocab().values()) + 1
        self.special_ids = {
            role: next((self._special[name] for name in names if name in self._special), None)
            for role, names in USUAL_NAMES.items()
        }
        unknown = spec["model"].get("unk_token")
        if unknown is not None:
            self.special_ids["unk_id"] = self.find(unknown)
        first_byte = self.find("<0x00>")
        if first_byte is not None and self.find("<0xFF>") == first_byte + 255:
            self.byte_ids = range(first_byte, first_byte + 256)

    @property
    def path(self) -> str:
        """How large batches are encoded: by the `byte-level kernel`, a `word cache` or the `library`."""
        with self._lock:
            return self._path.name

    def rival_tokens(self) -> tuple[str, str] | None:
        texts = self._normalized_tokens
        found = self._tokenizer.encode(list(texts.values())).to_arrow().to_pylist()
        for own, ids in zip(texts, found, strict=True):
            if (
                own not in ids
                and (other := next((token for token in ids if token in texts), None)) is not None
            ):
                return texts[min(own, other)], texts[max(own, other)]
        return None

    def encode(self, texts: pa.Array) -> Ragged:
        offsets = text_buffers(texts)[1]
        with self._lock:
            self._resting_bytes -= int(offsets[-1])
            is_large = offsets[-1] >= LEAST_FAST_BYTES and self._resting_bytes < 0
            if is_large and self._path.encode != self._with_library:
                texts.validate(full=True)
                return Ragged.concat([self._path.encode(texts[a:b]) for a, b in spans(offsets, BATCH_BYTES)])
        return self._with_library(texts)

    @cached_property
    def _path(self) -> EncodingPath:
        if is_version_1() and is_byte_level(json.loads(self._text)):  # that version outruns the kernel
            joined = JoinedRows(self._text, BATCH_BYTES, fallback=lambda texts: self._own_path.encode(texts))
            return self._tried(EncodingPath("library", joined.encode)) or self._own_path
        return self._own_path

    @cached_property
    def _own_path(self) -> EncodingPath:
        spec, path = json.loads(self._text), EncodingPath("library", self._with_library)
        if words := WordCache.build(spec, path.encode):
            path = self._tried(EncodingPath("word cache", words.encode)) or path
        if kernel := ByteLevelEncoder.build(spec, self.find, fallback=path.encode):
            path = self._tried(EncodingPath("byte-level kernel", kernel.encode)) or path
        return path

    def _tried(self, path: EncodingPath) -> EncodingPath | None:
        ids, expected = path.encode(pa.array(TRIAL_ROWS, pa.large_string())), self._encoder.encode(TRIAL_ROWS)
        is_equal = np.array_equal(ids.values, expected.values) and np.array_equal(
            ids.offsets, expected.offsets
        )
        return path if is_equal else None

    def _with_library(self, texts: pa.Array) -> Ragged:
        chunks = spans(text_buffers(texts)[1], LIBRARY_BYTES)
        return Ragged.concat([self._encoder.encode(texts[start:stop].to_pylist()) for start, stop in chunks])

    @cached_property
    def _encoder(self) -> LibraryTokenizer:
        """The tokenizer, blind to special tokens in the text."""
        if self._is_bpe:
            return self._tokenizer
        # Other models would find a special token among their own pieces, so it gets another name.
        spec = json.loads(self._text)
        model = spec["model"]
        hidden = {name: f"\ufdd0sparkseq special {number}" for name, number in self._special.items()}
        for token in spec["added_tokens"]:
            token["content"] = hidden.get(token["content"], token["content"])
        if isinstance(model["vocab"], dict):
            model["vocab"] = {hidden.get(name, name): token for name, token in model["vocab"].items()}
            model["unk_token"] = hidden.get(model["unk_token"], model["unk_token"])
        else:
            model["vocab"] = [[hidden.get(name, name), score] for name, score in model["vocab"]]
        return LibraryTokenizer(json.dumps(spec))

    def decode(self, rows: list[list[int]]) -> list[str]:
        silent = set(self._special.values()) - {*self.sentinels, self.special_ids["unk_id"]}
        return self._tokenizer.decode([[token for token in row if token not in silent] for row in rows])

    def pieces(self, ids: Sequence[int]) -> list[str]:
        return [self._tokenizer.piece(token) or "" for token in ids]

    def find(self, piece: str) -> int | None:
        return self._tokenizer.find(piece)

    def with_control_pieces(self, pieces: list[str]) -> bytes:
        if not is_version_1():  # stored datasets hold the checksum of these very bytes
            return saved_with_special(self._model.decode("utf-8-sig"), pieces)
        spec, new_ids = json.loads(self._model), count(self.size)
        tokens = [token for token in spec.get("added_tokens", []) if token["content"] not in pieces]
        flags = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized"), False)
        for piece in pieces:
            known = self.find(piece)
            tokens.append(
                {"id": next(new_ids) if known is None else known, "content": piece, **flags, "special": True}
            )
        spec["added_tokens"] = sorted(tokens, key=lambda token: token["id"])
        return json.dumps(spec, ensure_ascii=False, separators=(",", ":")).encode()
