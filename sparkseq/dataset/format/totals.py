"""Counts the examples and tokens of each shard, and adds them up for a split."""

from __future__ import annotations

from collections import Counter
from typing import Any

import numpy as np
import pyarrow as pa

from sparkseq.arrays.sequence_column import SequenceColumn, sequence_columns
from sparkseq.arrays.token_rows import count_loss
from sparkseq.dataset.format.file_lists import Gathered

COUNTS = ("tokens", "unknown", "byte_fallback")
LOSS_TOKENS = "loss_tokens"  # a count that only columns with a loss mask have
EXACT_LENGTHS = 1024
_BINS_PER_DOUBLING = 16
_SHARDS_AT_ONCE = 256


def bin_lengths(lengths: np.ndarray) -> np.ndarray:
    """Each length itself up to EXACT_LENGTHS, and above that the upper edge of its bin."""
    if lengths.max(initial=0) <= EXACT_LENGTHS:
        return lengths
    _, bits = np.frexp(np.maximum(lengths - 1, EXACT_LENGTHS))
    width = (1 << (bits.astype(np.int64) - 1)) // _BINS_PER_DOUBLING
    return np.where(lengths <= EXACT_LENGTHS, lengths, -(-lengths // width) * width)


class ShardCounts:
    def __init__(self, columns: dict[str, dict]) -> None:
        self._sequences = sequence_columns(columns)
        self._examples = 0
        self._counts: dict[str, Counter[str]] = {count: Counter() for count in (*COUNTS, LOSS_TOKENS)}
        self._lengths: dict[str, Counter[int]] = {column.name: Counter() for column in self._sequences}
        self._longest = dict.fromkeys(self._lengths, 0)

    def add(self, batch: pa.RecordBatch) -> None:
        examples = batch.num_rows
        for column in self._sequences:
            lengths = column.example_lengths(batch)
            examples = len(lengths)
            bins, counts = np.unique(bin_lengths(lengths), return_counts=True)
            self._lengths[column.name].update(dict(zip(bins.tolist(), counts.tolist(), strict=True)))
            self._longest[column.name] = max(self._longest[column.name], int(lengths.max(initial=0)))
            self._count_tokens(column, column.tokens(batch))
            if column.loss:
                self._counts[LOSS_TOKENS][column.name] += count_loss(column, batch)
        self._examples += examples

    def summary(self) -> dict[str, Any]:
        return {
            "examples": self._examples,
            **{name: dict(counts) for name, counts in self._counts.items()},
            "lengths": {n: np.array(sorted(c.items()), np.int64).tobytes() for n, c in self._lengths.items()},
            "longest": self._longest,
        }

    def _count_tokens(self, column: SequenceColumn, tokens: pa.Array) -> None:
        self._counts["tokens"][column.name] += len(tokens)
        ids = tokens.drop_null().to_numpy()
        if column.unk_id is not None:
            self._counts["unknown"][column.name] += int(np.count_nonzero(ids == column.unk_id))
        if any(column.byte_ids):
            is_byte = (ids >= column.byte_ids[0]) & (ids < column.byte_ids[1])
            self._counts["byte_fallback"][column.name] += int(np.count_nonzero(is_byte))


class SplitTotals:
    """Of each shard it keeps only the entry of its files."""

    def __init__(self, columns: dict[str, dict]) -> None:
        sequences = sequence_columns(columns)
        names, masked = [each.name for each in sequences], [each.name for each in sequences if each.loss]
        self.files, self.rows, self._examples = Gathered(), 0, 0
        self._counts = {count: dict.fromkeys(names, 0) for count in COUNTS}
        self._counts |= {LOSS_TOKENS: dict.fromkeys(masked, 0)} if masked else {}
        self._longest = dict.fromkeys(names, 0)
        self._lengths: dict[str, Counter[int]] = {name: Counter() for name in names}
        self._unadded: list[dict[str, bytes]] = []

    def add(self, index: int, shard: dict[str, Any]) -> None:
        """Takes what `ShardWriter.close` gave, in any order."""
        self.files.add(index, shard["file"])
        self.rows += shard["file"]["rows"]
        self.add_counts(shard)

    def add_counts(self, shard: dict[str, Any]) -> None:
        """Takes a `ShardCounts.summary`."""
        self._examples += shard["examples"]
        for count, totals in self._counts.items():
            for name in totals:
                totals[name] += shard[count].get(name, 0)
        self._longest = {name: max(most, shard["longest"][name]) for name, most in self._longest.items()}
        self._unadded.append(shard["lengths"])
        if len(self._unadded) == _SHARDS_AT_ONCE:
            self._add_lengths()

    def entry(self) -> dict[str, Any]:
        """For the manifest, without `files`."""
        self._add_lengths()
        lengths = {name: [list(pair) for pair in sorted(own.items())] for name, own in self._lengths.items()}
        counts = {"rows": self.rows, "examples": self._examples, **self._counts}
        return {**counts, "longest": self._longest, "lengths": lengths}

    def _add_lengths(self) -> None:
        for name, total in self._lengths.items():
            pairs = np.frombuffer(b"".join(shard[name] for shard in self._unadded), np.int64)
            lengths, places = np.unique(pairs[::2], return_inverse=True)
            examples = np.bincount(places, pairs[1::2]).astype(np.int64)
            total.update(dict(zip(lengths.tolist(), examples.tolist(), strict=True)))
        self._unadded = []
