"""`tokenizer.json` files, through the tokenizers library."""

from __future__ import annotations

import json
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import pyarrow as pa

from sparkseq.arrays.ragged import Ragged, spans, text_buffers
from sparkseq.errors import require
from sparkseq.vocab.codec import Codec
from sparkseq.vocab.tokenizer_json import cuts as json_cuts

CHUNK_BYTES = 1 << 20  # the library keeps some hundred bytes for each token of a call

# The file marks tokens as special without saying what they are for.
USUAL_NAMES = {
    "pad_id": ("<pad>", "[PAD]", "<|pad|>", "<|padding|>"),
    "eos_id": ("</s>", "<eos>", "[EOS]", "<|end_of_text|>", "<|endoftext|>", "[SEP]"),
    "bos_id": ("<s>", "<bos>", "[BOS]", "<|begin_of_text|>", "<|startoftext|>", "[CLS]"),
    "unk_id": ("<unk>", "[UNK]"),
}


class JsonCodec(Codec):
    def __init__(self, model: bytes) -> None:
        self._library = require("tokenizers", extra="tokenizers", purpose="A tokenizer.json vocabulary")
        self._text = model.decode("utf-8-sig")
        self._tokenizer = self._library.Tokenizer.from_str(self._text)
        self.size = max(self._tokenizer.get_vocab().values()) + 1
        added = self._tokenizer.get_added_tokens_decoder()
        self._special = {token.content: number for number, token in added.items() if token.special}
        self.special_ids = {
            role: next((self._special[name] for name in names if name in self._special), None)
            for role, names in USUAL_NAMES.items()
        }
        unknown = getattr(self._tokenizer.model, "unk_token", None)
        if unknown is not None:
            self.special_ids["unk_id"] = self.find(unknown)
        first_byte = self.find("<0x00>")
        if first_byte is not None and self.find("<0xFF>") == first_byte + 255:
            self.byte_ids = range(first_byte, first_byte + 256)

    @cached_property
    def _encoder(self) -> Any:
        """The tokenizer without padding, truncation or dropout, and blind to special tokens in the text."""
        spec = json.loads(self._text)
        spec.update(padding=None, truncation=None)
        model = spec["model"]
        if "merges" in model:
            model["dropout"] = None
        else:
            # These models would find a special token among their own pieces, so it gets another name.
            hidden = {name: f"\ufdd0sparkseq special {number}" for name, number in self._special.items()}
            for token in spec["added_tokens"]:
                token["content"] = hidden.get(token["content"], token["content"])
            if isinstance(model["vocab"], dict):
                model["vocab"] = {hidden.get(name, name): token for name, token in model["vocab"].items()}
                model["unk_token"] = hidden.get(model["unk_token"], model["unk_token"])
            else:
                model["vocab"] = [[hidden.get(name, name), score] for name, score in model["vocab"]]
        encoder = self._library.Tokenizer.from_str(json.dumps(spec))
        encoder.encode_special_tokens = True
        return encoder

    @cached_property
    def _can_cut(self) -> bool:
        return json_cuts.can_cut(json.loads(self._text))

    def encode(self, texts: pa.Array) -> Ragged:
        offsets, parts = text_buffers(texts)[1], []
        for start, stop in spans(offsets, CHUNK_BYTES):
            rows = texts[start:stop].to_pylist()
            is_one_long_row = offsets[stop] - offsets[start] > CHUNK_BYTES
            parts.append(self._in_parts(*rows) if is_one_long_row and self._can_cut else self._encode(rows))
        return Ragged.concat(parts)

    def _in_parts(self, text: str) -> Ragged:
        ids = Ragged.concat([self._encode([part]) for part in json_cuts.cut(text, CHUNK_BYTES // 4)])
        return Ragged(ids.values, ids.offsets[[0, -1]])

    def _encode(self, rows: list[str]) -> Ragged:
        encode = getattr(self._encoder, "encode_batch_fast", self._encoder.encode_batch)
        return Ragged.from_lists([row.ids for row in encode(rows, add_special_tokens=False)])

    def decode(self, rows: list[list[int]]) -> list[str]:
        silent = set(self._special.values()) - {*self.sentinels, self.special_ids["unk_id"]}
        kept = [[token for token in row if token not in silent] for row in rows]
        return self._tokenizer.decode_batch(kept, skip_special_tokens=False)

    def pieces(self, ids: Sequence[int]) -> list[str]:
        return [self._tokenizer.id_to_token(token) or "" for token in ids]

    def find(self, piece: str) -> int | None:
        return self._tokenizer.token_to_id(piece)

    def with_control_pieces(self, pieces: list[str]) -> bytes:
        tokenizer = self._library.Tokenizer.from_str(self._text)
        tokenizer.add_special_tokens(pieces)
        return tokenizer.to_str().encode()
