"""SentencePiece models."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import pyarrow as pa
import sentencepiece

from sparkseq.vocab.codec import SPECIAL_IDS, Codec
from sparkseq.vocab.model_file import append_control_pieces
from sparkseq.vocab.ragged import Ragged


class SentencePieceCodec(Codec):
    def __init__(self, model: bytes) -> None:
        self._model = model
        self._processor = sentencepiece.SentencePieceProcessor(num_threads=1)
        self._processor.LoadFromSerializedProto(model)
        self.size = len(self._processor)
        ids = {name: getattr(self._processor, name)() for name in SPECIAL_IDS}
        self.special_ids = {name: None if value < 0 else value for name, value in ids.items()}
        first_byte = self.find("<0x00>")
        if first_byte is not None and self._processor.is_byte(first_byte):
            self.byte_ids = range(first_byte, self._processor.piece_to_id("<0xFF>") + 1)

    def encode(self, texts: pa.Array) -> Ragged:
        return Ragged.from_lists(self._processor.encode(texts.to_pylist()))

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
        return append_control_pieces(self._model, pieces)
