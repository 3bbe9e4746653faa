"""SentencePiece models."""

from __future__ import annotations

import threading
from collections.abc import Iterable, Sequence
from functools import cached_property

import pyarrow as pa
import sentencepiece

from sparkseq.arrays.ragged import Ragged, is_well_formed, spans, text_buffers
from sparkseq.vocab.codec import SPECIAL_IDS, Codec
from sparkseq.vocab.spm.fast.encoder import FastEncoder
from sparkseq.vocab.spm.library import encode_with_library
from sparkseq.vocab.spm.model_file import CONTROL, append_pieces

CHUNK_BYTES = 4 << 20
LEAST_FAST_BYTES = 1 << 17  # below this, the fast path's fixed costs outweigh what it saves
# Where text hardly repeats, the library takes over, and the cache gets another try after a while.
MOST_UNCACHED_SHARE = 0.6
REST_FACTOR = 10


class SentencePieceCodec(Codec):
    def __init__(self, model: bytes) -> None:
        self._model = model
        self._processor = sentencepiece.SentencePieceProcessor(num_threads=1)
        self._processor.LoadFromSerializedProto(model)
        self._lock = threading.Lock()
        self._resting_bytes = 4 * len(model)  # less text than this does not repay building the tables
        self.size = len(self._processor)
        ids = {name: getattr(self._processor, name)() for name in SPECIAL_IDS}
        self.special_ids = {name: None if value < 0 else value for name, value in ids.items()}
        first_byte = self.find("<0x00>")
        if first_byte is not None and self._processor.is_byte(first_byte):
            self.byte_ids = range(first_byte, self._processor.piece_to_id("<0xFF>") + 1)

    def encode(self, texts: pa.Array) -> Ragged:
        offsets = text_buffers(texts)[1]
        chunks = spans(offsets, CHUNK_BYTES)
        return Ragged.concat([self._encode(texts[a:b], int(offsets[b] - offsets[a])) for a, b in chunks])

    def _encode(self, texts: pa.Array, size: int) -> Ragged:
        with self._lock:
            self._resting_bytes -= size
            if size >= LEAST_FAST_BYTES and self._resting_bytes < 0 and self.fast and is_well_formed(texts):
                ids, uncached_share = self.fast.encode(texts)
                self._resting_bytes = REST_FACTOR * size if uncached_share > MOST_UNCACHED_SHARE else 0
                return ids
        return encode_with_library(self._processor, texts)

    @cached_property
    def fast(self) -> FastEncoder | None:
        return FastEncoder.build(self._model, self._processor)

    def encode_pieces(self, texts: pa.Array) -> Iterable[list[str]]:
        # Not from the ids: the library gives an unknown piece as the text that it stands for.
        return (self._processor.encode(text, out_type=str) for text in texts.to_pylist())

    def decode(self, rows: list[list[int]]) -> list[str]:
        sentinels = frozenset(self.sentinels)
        decode = self._processor.decode
        return [decode(row if sentinels.isdisjoint(row) else self._spelled_out(row)) for row in rows]

    def _spelled_out(self, row: list[int]) -> list[str]:
        # The library drops control pieces, but it copies their two halves as text.
        pieces = []
        for token, piece in zip(row, self.pieces(row), strict=True):
            is_hidden = token in self.sentinels and self._processor.is_control(token)
            pieces += [piece[:-1], piece[-1:]] if is_hidden else [piece]
        return pieces

    def pieces(self, ids: Sequence[int]) -> list[str]:
        return [self._processor.id_to_piece(token) for token in ids]

    def find(self, piece: str) -> int | None:
        token = self._processor.piece_to_id(piece)
        return token if 0 <= token < self.size and self._processor.id_to_piece(token) == piece else None

    def with_control_pieces(self, pieces: list[str]) -> bytes:
        return append_pieces(self._model, ((piece, 0.0, CONTROL) for piece in pieces))
