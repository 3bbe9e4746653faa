"""The rules of a training sample.

Each text is seen as chunks of CHUNK_BYTES, so a long document is sampled in parts. Each chunk has a
hash, and the sample is the chunks with the lowest hashes that fit the budget, in hash order.
"""

from __future__ import annotations

from collections.abc import Iterable

DEFAULT_SAMPLE_BYTES = 16 << 20
CHUNK_BYTES = 2048
OVERLAP_BYTES = 64  # a chunk comes with the start of the next, so that the cut can move to a space
LEAST_BYTES = 16  # what a shorter text counts as, which also bounds the number of rows collected


def share_to_collect(total_bytes: int, budget: int) -> float:
    """The hash threshold, from 0 to 1, with enough to spare that the budget is almost always filled."""
    return min(1.0, (1.05 * budget + 16 * CHUNK_BYTES) / max(total_bytes, 1))


def choose(chunks: Iterable[tuple[float, int, bytes]], budget: int) -> list[bytes]:
    """The sample, from (hash, number within the text, bytes with overlap) in any order."""
    sample = []
    for _, number, chunk in sorted(chunks):
        text = bytes(chunk[_cut(chunk, 0) if number else 0 : _cut(chunk, CHUNK_BYTES)])
        budget -= max(len(text), LEAST_BYTES)
        if budget < 0:
            break
        sample.append(text)
    return sample


def _cut(chunk: bytes, edge: int) -> int:
    """Where the chunks on both sides of an edge agree to part: at a space, or else between characters."""
    overlap = chunk[edge : edge + OVERLAP_BYTES]
    if b" " in overlap:
        return edge + overlap.index(b" ")
    return edge + next((at for at, byte in enumerate(overlap) if byte >> 6 != 2), len(overlap))
