"""The printable characters that stand for bytes in the pieces of a byte-level vocabulary."""

from __future__ import annotations

import numpy as np

_UNPRINTABLE = [*range(0x21), *range(0x7F, 0xA1), 0xAD]

ALPHABET = "".join(
    chr(256 + _UNPRINTABLE.index(byte) if byte in _UNPRINTABLE else byte) for byte in range(256)
)

_POINTS = np.frombuffer(ALPHABET.encode("utf-16-le"), "<u2")


def spelled(data: np.ndarray) -> str:
    return _POINTS[data].tobytes().decode("utf-16-le")
