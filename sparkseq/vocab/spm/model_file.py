"""The few fields of a SentencePiece model file that the library does not show, read without protobuf."""

from __future__ import annotations

import struct
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

UNIGRAM, BPE, WORD, CHAR = range(1, 5)
NORMAL, UNKNOWN, CONTROL, USER_DEFINED, UNUSED, BYTE = range(1, 7)

_PIECE, _TRAINER_SPEC, _NORMALIZER_SPEC = 1, 2, 3
_VARINT, _FIXED64, _DELIMITED, _FIXED32 = 0, 1, 2, 5


@dataclass(frozen=True)
class ModelFile:
    pieces: list[bytes]
    scores: np.ndarray
    kinds: np.ndarray
    model_type: int
    byte_fallback: bool
    whitespace_as_suffix: bool
    character_map: bytes
    add_dummy_prefix: bool
    remove_extra_whitespaces: bool
    escape_whitespaces: bool

    @classmethod
    def parse(cls, model: bytes) -> ModelFile:
        pieces: list[dict[int, Any]] = []
        specs: dict[int, dict[int, Any]] = {_TRAINER_SPEC: {}, _NORMALIZER_SPEC: {}}
        for number, value in _fields(model):
            if number == _PIECE:
                pieces.append(dict(_fields(value)))
            elif number in specs:
                specs[number].update(_fields(value))
        trainer, normalizer = specs[_TRAINER_SPEC], specs[_NORMALIZER_SPEC]
        # The numbers are those of sentencepiece_model.proto.
        return cls(
            pieces=[piece[1] for piece in pieces],
            scores=np.frombuffer(b"".join(piece.get(2, bytes(4)) for piece in pieces), "<f4"),
            kinds=np.array([piece.get(3, NORMAL) for piece in pieces]),
            model_type=trainer.get(3, UNIGRAM),
            byte_fallback=bool(trainer.get(35)),
            whitespace_as_suffix=bool(trainer.get(24)),
            character_map=normalizer.get(2, b""),
            add_dummy_prefix=bool(normalizer.get(3, True)),
            remove_extra_whitespaces=bool(normalizer.get(4, True)),
            escape_whitespaces=bool(normalizer.get(5, True)),
        )


def append_pieces(model: bytes, pieces: Iterable[tuple[str, float, int]]) -> bytes:
    """Adds (text, score, kind). Protobuf lets a repeated field go on at the end of a message."""
    added = (
        _delimited(1, text.encode()) + struct.pack("<BfBB", 2 << 3 | _FIXED32, score, 3 << 3 | _VARINT, kind)
        for text, score, kind in pieces
    )
    return model + b"".join(_delimited(_PIECE, piece) for piece in added)


def as_control_pieces(model: bytes, ids: Iterable[int]) -> bytes:
    """The same model, in which text never produces these pieces. Of a field given twice, the last counts."""
    fields = [(number, value) for number, value in _fields(model) if isinstance(value, bytes)]
    pieces = [value for number, value in fields if number == _PIECE]
    for token in ids:
        pieces[token] += bytes([3 << 3 | _VARINT, CONTROL])
    others = (_delimited(number, value) for number, value in fields if number != _PIECE)
    return b"".join([*(_delimited(_PIECE, piece) for piece in pieces), *others])


def without_dummy_prefix(model: bytes) -> bytes:
    """Protobuf merges a message that is given twice."""
    return model + _delimited(_NORMALIZER_SPEC, bytes([3 << 3 | _VARINT, 0]))


def for_normalized_text(model: bytes) -> bytes:
    """The same model with a normalizer that changes nothing."""
    kept = (
        _delimited(number, value) for number, value in _fields(model) if number in (_PIECE, _TRAINER_SPEC)
    )
    switched_off = b"".join(bytes([number << 3 | _VARINT, 0]) for number in (3, 4, 5))
    return b"".join(kept) + _delimited(_NORMALIZER_SPEC, switched_off)


def _delimited(number: int, payload: bytes) -> bytes:
    header, size = [number << 3 | _DELIMITED], len(payload)
    while size >= 0x80:
        header.append(size & 0x7F | 0x80)
        size >>= 7
    return bytes([*header, size]) + payload


def _fields(message: bytes) -> Iterator[tuple[int, Any]]:
    at = 0
    while at < len(message):
        tag, at = _varint(message, at)
        wire_type = tag & 7
        if wire_type == _VARINT:
            value, at = _varint(message, at)
            yield tag >> 3, value
            continue
        if wire_type == _DELIMITED:
            size, at = _varint(message, at)
        else:
            size = 8 if wire_type == _FIXED64 else 4
        yield tag >> 3, message[at : at + size]
        at += size


def _varint(message: bytes, at: int) -> tuple[int, int]:
    value = shift = 0
    while message[at] & 0x80:
        value |= (message[at] & 0x7F) << shift
        shift += 7
        at += 1
    return value | message[at] << shift, at + 1
