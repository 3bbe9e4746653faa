"""The manifest's second level: a very long list of files lies in a file of its own, and is read in parts."""

from __future__ import annotations

import gzip
import hashlib
import itertools
import json
import pickle
import zlib
from array import array
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from sparkseq.dataset.format.checked import CheckedFile, CheckedFolder
from sparkseq.storage.location import Location

MOST_IN_MANIFEST = 50_000
_BLOCK_ENTRIES = 256
_BLOCKS_AT_ONCE = 16
_PAGE_ENTRIES = 4096

Entry = dict[str, Any]


class FileList(Sequence[Entry]):
    """`entry` is what the manifest has in the list's place."""

    def __init__(self, root: Location, entry: Entry) -> None:
        self._folder, self.entry = CheckedFolder(root), entry
        self._held: tuple[int, list[bytes]] = (-1, [])

    def __len__(self) -> int:
        return self.entry["count"]

    def __getitem__(self, index: Any) -> Any:
        if isinstance(chosen := range(len(self))[index], range):
            return [self[number] for number in chosen]
        block, line = divmod(chosen, self.entry["per_block"])
        if (held := self._held)[0] != block:
            held = self._held = block, self._lines([block])
        return json.loads(held[1][line])

    def __iter__(self) -> Iterator[Entry]:
        blocks = range(len(self.entry["blocks"]) - 1)
        for first in blocks[::_BLOCKS_AT_ONCE]:
            yield from map(json.loads, self._lines(blocks[first : first + _BLOCKS_AT_ONCE]))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, FileList) and self.entry == other.entry

    def __repr__(self) -> str:
        return f"<{len(self):,} files, listed in {self.entry['path']}>"

    @cached_property
    def rows(self) -> np.ndarray:
        return np.array(json.loads(self._lines([len(self.entry["blocks"]) - 1])[0]), np.int64)

    def _lines(self, blocks: Iterable[int]) -> list[bytes]:
        found = self._folder.blocks(self.entry, self.entry["blocks"], blocks)
        return [line for block in found.values() for line in gzip.decompress(block).splitlines()]


class Chain(Sequence[Entry]):
    """Several lists, end to end."""

    def __init__(self, lists: Sequence[Sequence[Entry]]) -> None:
        self.lists, self._starts = lists, [0, *itertools.accumulate(map(len, lists))]

    def __len__(self) -> int:
        return self._starts[-1]

    def __getitem__(self, index: Any) -> Any:
        if isinstance(chosen := range(len(self))[index], range):
            return [self[number] for number in chosen]
        number = self.list_of(chosen)
        return self.lists[number][chosen - self._starts[number]]

    def __iter__(self) -> Iterator[Entry]:
        return itertools.chain(*self.lists)

    def list_of(self, index: int) -> int:
        return bisect_right(self._starts, index % len(self)) - 1


def joined(lists: Sequence[Sequence[Entry]]) -> Sequence[Entry]:
    return Chain(lists) if any(isinstance(each, FileList) for each in lists) else list(Chain(lists))


def rows_of(files: Sequence[Entry]) -> np.ndarray:
    return files.rows if isinstance(files, FileList) else np.array([file["rows"] for file in files], np.int64)


def bytes_of(files: Sequence[Entry]) -> int:
    return files.entry["listed_bytes"] if isinstance(files, FileList) else sum(f["bytes"] for f in files)


def checksums_of(files: Sequence[Entry]) -> list[str]:
    """Equal where the files' contents are."""
    return [files.entry["listed_sha256"]] if isinstance(files, FileList) else [f["sha256"] for f in files]


class Gathered:
    """Entries that come in any order and go in that of their numbers. Meanwhile they are held compressed."""

    def __init__(self) -> None:
        self._pages: defaultdict[int, list[bytes]] = defaultdict(list)
        self._pending: list[tuple[int, Entry]] = []

    def add(self, number: int, entry: Entry) -> None:
        self._pending.append((number, entry))
        if len(self._pending) == _PAGE_ENTRIES:
            self._compress()

    def __iter__(self) -> Iterator[Entry]:
        self._compress()
        for _, parts in sorted(self._pages.items()):
            pairs = (pair for part in parts for pair in pickle.loads(zlib.decompress(part)))
            yield from (entry for _, entry in sorted(pairs, key=lambda pair: pair[0]))

    def _compress(self) -> None:
        self._pending.sort(key=lambda pair: pair[0])
        for page, pairs in itertools.groupby(self._pending, lambda pair: pair[0] // _PAGE_ENTRIES):
            self._pages[page].append(zlib.compress(pickle.dumps(list(pairs)), 1))
        self._pending = []


def for_manifest(entries: Iterable[Entry], root: Location, path: str) -> Sequence[Entry]:
    """A plain list if it is short. Otherwise it is stored at `path` within the dataset."""
    rest = iter(entries)
    first = list(itertools.islice(rest, MOST_IN_MANIFEST + 1))
    if len(first) <= MOST_IN_MANIFEST:
        return first
    rest, rows, size, digest = itertools.chain(first, rest), array("q"), 0, hashlib.sha256()
    del first
    with (root / path).create_durable_file() as file:
        sink = CheckedFile(file)
        while block := list(itertools.islice(rest, _BLOCK_ENTRIES)):
            _write_block(sink, block)
            rows.extend(entry["rows"] for entry in block)
            size += bytes_of(block)
            digest.update("".join(checksums_of(block)).encode())
        _write_block(sink, [rows.tolist()])
    listed = {"count": len(rows), "listed_bytes": size, "listed_sha256": digest.hexdigest()}
    return FileList(
        root, {"path": path, **sink.facts, **listed, "per_block": _BLOCK_ENTRIES, "blocks": sink.blocks}
    )


def _write_block(sink: CheckedFile, values: list[Any]) -> None:
    lines = "".join(json.dumps(value, separators=(",", ":")) + "\n" for value in values)
    sink.write(gzip.compress(lines.encode(), 1, mtime=0))
    sink.end_block()
