"""Byte-pair merges, applied to many words at once."""

from __future__ import annotations

from itertools import chain

import numpy as np
import pyarrow as pa

from sparkseq.arrays.ragged import Ragged, byte_slices, offsets_of, spans, text_buffers
from sparkseq.vocab.cache.int_table import IntTable
from sparkseq.vocab.tokenizer_json import spec as specs
from sparkseq.vocab.tokenizer_json.byte_level.alphabet import ALPHABET
from sparkseq.vocab.tokenizer_json.byte_level.long_runs import LongRuns
from sparkseq.vocab.tokenizer_json.spec import Spec

BLOCK = 1 << 19  # bytes that are merged together
# On arrays, the work grows with the square of a run's length, and each length has a fixed cost.
LONGEST_RUN = 128  # bytes
FEW_RUNS = 64  # this many of the longest are merged one by one

_NO_MERGE = np.uint32(0xFFFFFFFF)  # the -1 of an IntTable, as a rank that comes after all others


class Merges:
    @classmethod
    def build(cls, model: Spec) -> Merges | None:
        """None for a model in which two pieces share an id, or a pair has two ranks."""
        vocab, pairs = model["vocab"], specs.merges(model)
        if len(set(vocab.values())) < len(vocab):
            return None
        sides = np.fromiter(map(vocab.__getitem__, chain.from_iterable(pairs)), np.int32).reshape(-1, 2)
        keys = np.sort(_keys(sides[:, 0], sides[:, 1]))
        return None if (keys[1:] == keys[:-1]).any() else cls(vocab, pairs, sides)

    def __init__(self, vocab: dict[str, int], pairs: list[list[str]], sides: np.ndarray) -> None:
        self._ranks = IntTable(_keys(sides[:, 0], sides[:, 1]), np.arange(len(pairs)))
        self._merged = np.array([vocab[left + right] for left, right in pairs], np.int32)
        self._long_runs = LongRuns(sides, self._merged)
        self._byte_ids = np.array([vocab.get(byte, -1) for byte in ALPHABET], np.int32)
        self._first_ranks = self._rank(np.repeat(self._byte_ids, 256), np.tile(self._byte_ids, 256))
        seams = {left[-1:] + right[:1] for left, right in pairs}
        self._may_cut = np.ones((256, 256), bool)
        for seam in seams:
            self._may_cut[ALPHABET.find(seam[:1]), ALPHABET.find(seam[-1:])] = False

    def runs(self, words: pa.Array) -> tuple[pa.Array, np.ndarray]:
        """The words cut between any two bytes that no merge joins, and their offsets in these runs."""
        data, offsets = text_buffers(words)
        if self._byte_ids.min() < 0:  # the library drops a byte that has no piece, before it merges
            unknown = np.flatnonzero((self._byte_ids < 0).take(data))
            data, offsets = np.delete(data, unknown), offsets - np.searchsorted(unknown, offsets)
        is_start = np.empty(len(data) + 1, bool)
        is_start[1:-1] = self._may_cut.take(_byte_pairs(data))
        is_start[offsets] = True
        starts = np.flatnonzero(is_start)
        return byte_slices(data, starts), np.searchsorted(starts, offsets)

    def apply(self, runs: pa.Array) -> Ragged:
        data, offsets = text_buffers(runs)
        blocks = (
            (data[offsets[a] : offsets[b]], offsets[a : b + 1] - offsets[a]) for a, b in spans(offsets, BLOCK)
        )
        return Ragged.concat([self._apply(*block) for block in blocks])

    def _apply(self, data: np.ndarray, offsets: np.ndarray) -> Ragged:
        """Each run's ids are written in the place of its bytes, and the gaps are closed at the end."""
        sizes, ids = np.diff(offsets), np.full(len(data), -1, np.int32)
        is_long = sizes > (0 if len(sizes) <= FEW_RUNS else min(LONGEST_RUN, np.sort(sizes)[-FEW_RUNS]))
        for start, stop in zip(offsets[:-1][is_long].tolist(), offsets[1:][is_long].tolist(), strict=True):
            self._long_runs.merge(self._byte_ids.take(data[start:stop]), ids[start:stop])
        if not is_long.all():
            self._short_runs(data, offsets[:-1][~is_long], sizes[~is_long], ids)
        places = np.flatnonzero(ids >= 0)
        return Ragged(ids[places], np.searchsorted(places, offsets))

    def _short_runs(self, data: np.ndarray, starts: np.ndarray, sizes: np.ndarray, out: np.ndarray) -> None:
        """A step makes one merge in every run of the greatest length, so those always form a matrix."""
        byte_ids, byte_ranks = (
            self._byte_ids.take(data),
            np.append(self._first_ranks.take(_byte_pairs(data)), _NO_MERGE),
        )
        byte_ranks[starts + sizes - 1] = _NO_MERGE
        by_size = starts[np.argsort(sizes.astype(np.uint8), kind="stable")]
        bounds = offsets_of(np.bincount(sizes))
        starts, ids, ranks = starts[:0], byte_ids[:0], byte_ranks[:0]  # a rank is that of an id and the next
        for width in range(int(sizes.max()), 0, -1):
            joining, columns = by_size[bounds[width] : bounds[width + 1]], np.arange(width)
            if len(joining):
                places = (joining[:, None] + columns).ravel()
                starts = np.append(starts, joining)
                ids, ranks = np.append(ids, byte_ids.take(places)), np.append(ranks, byte_ranks.take(places))
            elif not len(starts):
                continue
            column = ranks.reshape(-1, width).argmin(axis=1)
            places = column + np.arange(0, len(ids), width)
            best = ranks.take(places)
            done, going = np.flatnonzero(best == _NO_MERGE), np.flatnonzero(best != _NO_MERGE)
            out[starts[done, None] + columns] = ids.reshape(-1, width)[done]

            is_kept = np.ones(len(ids), bool)
            is_kept[places] = False
            is_kept.reshape(-1, width)[done] = False
            starts, ids, ranks, column = starts[going], ids[is_kept], ranks[is_kept], column[going]
            places = column + np.arange(len(going)) * (width - 1)
            ids[places] = self._merged.take(best[going])
            changed = np.append(places[column > 0] - 1, places[column < width - 2])
            ranks[changed] = self._rank(ids.take(changed), ids.take(changed + 1))

    def _rank(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        return self._ranks.find(_keys(left, right)).view(np.uint32)


def _keys(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return (left.astype(np.int64) + 2 << 32 | right + 1).view(np.uint64)


def _byte_pairs(data: np.ndarray) -> np.ndarray:
    return data[:-1].astype(np.uint16) << 8 | data[1:]
