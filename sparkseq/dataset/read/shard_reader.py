"""Reads the row groups of a shard, and its index."""

from __future__ import annotations

import io
import json
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from sparkseq.columns import CHUNKS, ORIGIN, ORIGINS, PARTNER
from sparkseq.dataset.format.checked import DamagedFile
from sparkseq.dataset.format.file_lists import Chain, checksums_of, rows_of
from sparkseq.dataset.format.shard_writer import INDEX_KEY
from sparkseq.dataset.read.store import Store

_GROUPS_PER_SCAN = 8


class Shard(NamedTuple):
    store: Store
    entry: dict[str, Any]


class Shards(Sequence[Shard]):
    """Those of one split, in one dataset or several. A long list is read only as far as it is used."""

    def __init__(self, stores: Sequence[Store], split: str) -> None:
        self._stores = stores
        self._files = Chain([store.manifest["splits"].get(split, {}).get("files", []) for store in stores])
        self.rows = np.concatenate([rows_of(files) for files in self._files.lists])

    def __len__(self) -> int:
        return len(self._files)

    def __getitem__(self, index: Any) -> Any:
        entry = self._files[index]
        return Shard(self._stores[self._files.list_of(index)], entry)

    def __iter__(self) -> Iterator[Shard]:
        for store, files in zip(self._stores, self._files.lists, strict=True):
            yield from (Shard(store, entry) for entry in files)

    @property
    def checksums(self) -> list[str]:
        return [checksum for files in self._files.lists for checksum in checksums_of(files)]


class ShardReader:
    """Keeps what it has read of the index and the footer, so it is dropped once the shard is done."""

    def __init__(self, shard: Shard) -> None:
        self.store, self._entry = shard
        index = self._entry["index"]
        self._index = CheckedParquet(self.store, index, index["blocks"])
        layout = json.loads(self._index.footer.metadata[INDEX_KEY])
        self._data = CheckedParquet(self.store, self._entry, layout["blocks"])
        self.group_rows = np.array(layout["group_rows"], np.int64)
        self.group_bytes = np.diff([0, *(end for end, _ in layout["blocks"][:-1])])
        self._group_starts = np.concatenate([[0], np.cumsum(self.group_rows)])
        self._lengths: dict[str, np.ndarray] = {}
        if self._group_starts[-1] != self._entry["rows"]:
            raise DamagedFile(
                f"{self.store.path(self._entry)} has {self._group_starts[-1]:,} rows, "
                f"but the manifest says {self._entry['rows']:,}"
            )

    def read(self, groups: Sequence[int], columns: list[str]) -> pa.Table:
        """These row groups, which are in ascending order."""
        return self._data.read(groups, groups, columns)

    def scan(self, columns: list[str]) -> Iterator[pa.RecordBatch]:
        groups = range(len(self.group_rows))
        for first in groups[::_GROUPS_PER_SCAN]:
            yield from self.read(groups[first : first + _GROUPS_PER_SCAN], columns).to_batches()

    def stored_lengths(self, groups: Sequence[int], column: str) -> np.ndarray:
        """The length of each row's list in these row groups, from the index alone."""
        if column not in self._lengths:
            lengths = self._index_column(column).to_numpy()
            self._lengths[column] = lengths.astype(np.min_scalar_type(lengths.max()))
        starts = self._group_starts
        return np.concatenate([self._lengths[column][starts[group] : starts[group + 1]] for group in groups])

    def origins(self, row: int) -> dict[str, Any]:
        return {name: self._index_column(name)[row].as_py() for name in ORIGINS if name in self._index.names}

    def sides(self) -> list[pa.Array]:
        """The origins of all rows, and then those of their partners, if any."""
        return [self._index_column(n).combine_chunks() for n in (ORIGIN, PARTNER) if n in self._index.names]

    def chunks(self) -> list[np.ndarray]:
        """The hidden columns CHUNKS, with an item for each segment. Empty if no step cut chunks."""
        stored = [self._index_column(name) for name in CHUNKS if name in self._index.names]
        return [lists.combine_chunks().flatten().to_numpy() for lists in stored]

    def index(self, names: Sequence[str]) -> dict[str, pa.Array]:
        """Those of these hidden columns that the shard has."""
        return {
            name: self._index_column(name).combine_chunks() for name in names if name in self._index.names
        }

    @property
    def schema(self) -> pa.Schema:
        return self._data.footer.schema.to_arrow_schema()

    @property
    def index_schema(self) -> pa.Schema:
        return self._index.footer.schema.to_arrow_schema()

    def _index_column(self, name: str) -> pa.ChunkedArray:
        return self._index.read([self._index.names.index(name)], [0], [name])[name]


class CheckedParquet:
    """A Parquet file whose last block is its footer."""

    def __init__(self, store: Store, entry: dict[str, Any], blocks: list[list[int]]) -> None:
        self._store = store
        self._entry = entry
        self._blocks = blocks

    @cached_property
    def footer(self) -> pq.FileMetaData:
        (content,) = self._store.blocks(self._entry, self._blocks, [len(self._blocks) - 1]).values()
        return pq.read_metadata(pa.BufferReader(content))

    @cached_property
    def names(self) -> list[str]:
        return self.footer.schema.to_arrow_schema().names

    def read(self, blocks: Sequence[int], groups: Sequence[int], columns: list[str]) -> pa.Table:
        source = _Fetched(self._store.blocks(self._entry, self._blocks, blocks), self._entry["bytes"])
        file = pq.ParquetFile(source, metadata=self.footer, pre_buffer=False)
        # A name with a dot also selects a struct's field of that path, hence the second selection.
        return file.read_row_groups(list(groups), columns, use_threads=False).select(columns)


class _Fetched(io.RawIOBase):
    """A file of which only some blocks are at hand."""

    def __init__(self, blocks: dict[int, bytes], size: int) -> None:
        self._blocks = blocks
        self._starts = sorted(blocks)
        self._size = size
        self._position = 0

    def readable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._size)[whence]
        return self._position

    def read(self, size: int = -1) -> bytes:
        start = self._starts[bisect_right(self._starts, self._position) - 1]
        content = self._blocks[start][self._position - start :][:size]
        self._position += len(content)
        return content


def scan(shards: Sequence[Shard], columns: list[str]) -> Iterator[pa.RecordBatch]:
    """All rows in stored order."""
    for shard in shards:
        yield from ShardReader(shard).scan(columns)
