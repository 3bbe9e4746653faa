"""Cuts a split into pools: the row groups that are in memory, and mixed, at one time.

Shards are dealt into bundles and each bundle's row groups into pools, so that a reader needs the
indexes of one bundle and the rows of one pool, however large the dataset is.
"""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa

from sparkseq.arrays.ragged import offsets_of
from sparkseq.dataset.format.shard_writer import GROUP_BYTES
from sparkseq.dataset.read.shard_reader import ShardReader, Shards
from sparkseq.dataset.read.store import Store

# Saved states depend on these: a change needs a new STATE_VERSION.
BUNDLE_SHARDS = 16
POOLS_PER_BUNDLE = 32
POOL_GROUPS = (8, 128)  # least and most

_Result = TypeVar("_Result")


@dataclass(frozen=True)
class Pool:
    parts: list[tuple[ShardReader, list[int]]]

    @property
    def rows(self) -> int:
        return sum(int(reader.group_rows[groups].sum()) for reader, groups in self.parts)

    def stored_lengths(self, column: str) -> np.ndarray:
        parts = [reader.stored_lengths(groups, column) for reader, groups in self.parts]
        return np.concatenate(parts, dtype=np.int64)

    def read(self, columns: list[str]) -> pa.RecordBatch:
        tables = _each(lambda part: part[0].read(part[1], columns), self.parts, self.parts[0][0].store)
        return concatenate([batch for table in tables for batch in table.to_batches()])


class Pools:
    """With no `seed`, pools hold neighbouring row groups and come in stored order."""

    def __init__(self, shards: Shards, seed: tuple[int, ...] | None, least_groups: int = 0) -> None:
        self._seed = seed
        self._least_groups = least_groups
        self._shards, self._order = shards, permutation(len(shards), seed, "shards")
        bundles = np.arange(-(-len(shards) // BUNDLE_SHARDS) + 1)
        each, spare = divmod(len(shards), max(len(bundles) - 1, 1))
        self._edges = bundles * each + np.minimum(bundles, spare)
        self.bundle_rows: list[int] = np.diff(offsets_of(shards.rows[self._order])[self._edges]).tolist()
        self._open: tuple[int, list[Pool]] | None = None

    def of_bundle(self, bundle: int) -> list[Pool]:
        if self._open is None or self._open[0] != bundle:
            self._open = bundle, self._cut(bundle)
        return self._open[1]

    def _cut(self, bundle: int) -> list[Pool]:
        shards = [self._shards[index] for index in self._order[self._edges[bundle] : self._edges[bundle + 1]]]
        readers = _each(ShardReader, shards, shards[0].store)
        owners = np.repeat(np.arange(len(readers)), [len(reader.group_rows) for reader in readers])
        groups = np.concatenate([np.arange(len(reader.group_rows)) for reader in readers])
        order = permutation(len(groups), self._seed, "groups", bundle)
        # A group that holds one huge row counts as several.
        weights = np.maximum(np.concatenate([r.group_bytes for r in readers]) // GROUP_BYTES, 1)[order]
        total = int(weights.sum())
        size = int(np.clip(max(total // POOLS_PER_BUNDLE, self._least_groups), *POOL_GROUPS))
        count = max(1, total // size)
        numbers = (np.cumsum(weights) - weights) * count // total
        pools = []
        for members in map(np.sort, np.split(order, np.flatnonzero(np.diff(numbers)) + 1)):
            owned = owners[members]
            pools.append(Pool([(readers[o], groups[members[owned == o]].tolist()) for o in np.unique(owned)]))
        return pools


def permutation(count: int, seed: tuple[int, ...] | None, *purpose: str | int) -> np.ndarray:
    if seed is None:
        return np.arange(count)
    digest = hashlib.sha256(" ".join(map(str, (*seed, *purpose))).encode()).digest()
    # Unlike Generator, RandomState gives the same numbers in every version of numpy.
    return np.random.RandomState(np.frombuffer(digest, "<u4")).permutation(count)


def concatenate(batches: Sequence[pa.RecordBatch]) -> pa.RecordBatch:
    if len(batches) == 1:
        return batches[0]
    columns = []
    for arrays in zip(*(batch.columns for batch in batches), strict=True):
        kind = arrays[0].type  # datasets read as one may differ in what they declare nullable
        columns.append(pa.concat_arrays([a if a.type == kind else a.cast(kind) for a in arrays]))
    return pa.RecordBatch.from_arrays(columns, names=batches[0].schema.names)


def _each(read: Callable[[Any], _Result], items: Sequence[Any], store: Store) -> list[_Result]:
    """Reads the items side by side where each read waits on a network."""
    if len(items) == 1 or store.folder.is_local:
        return [read(item) for item in items]
    with ThreadPoolExecutor(BUNDLE_SHARDS) as threads:
        return list(threads.map(read, items))
