"""Checksums: they are taken as a file is written, and every byte that is read is checked against them."""

from __future__ import annotations

import hashlib
import os
import pickle
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import groupby
from typing import Any, BinaryIO

import pyarrow as pa

from sparkseq.errors import DataError
from sparkseq.storage.location import Location

_CHUNK_BYTES = 8 << 20
REMEDY = "Restore the dataset from a copy, or write it again."


class DamagedFile(DataError):
    """A file that is not what the manifest says."""

    def __init__(self, finding: str) -> None:
        super().__init__(finding)
        self.finding = finding

    def __str__(self) -> str:
        return f"{self.finding}. {REMEDY}"


class CheckedFolder:
    def __init__(self, folder: Location) -> None:
        self._folder = folder
        self._process = os.getpid()
        self.root = folder.path

    @property
    def folder(self) -> Location:
        # A forked loader must not share its parent's connections.
        if self._process != os.getpid() and self._folder.filesystem.type_name in ("s3", "gcs", "abfs"):
            self._folder, self._process = pickle.loads(pickle.dumps(self._folder)), os.getpid()
        return self._folder

    def path(self, entry: dict[str, Any]) -> str:
        return (self._folder / entry["path"]).path

    def read(self, entry: dict[str, Any]) -> bytes:
        return b"".join(self.chunks(entry))

    def chunks(self, entry: dict[str, Any]) -> Iterator[bytes]:
        """A whole file. Its checksum is compared after the last chunk."""
        digest = hashlib.sha256()
        with self._open(entry) as file:
            while chunk := file.read(min(_CHUNK_BYTES, entry["bytes"] + 1)):
                digest.update(chunk)
                yield chunk
        if digest.hexdigest() != entry["sha256"]:
            raise self._altered(entry)

    def blocks(
        self, entry: dict[str, Any], table: list[list[int]], wanted: Iterable[int]
    ) -> dict[int, bytes]:
        """Some blocks of a file, by their offset. `table` holds each block's end and CRC-32."""
        found = {}
        with self._open(entry) as file:
            for _, pairs in groupby(enumerate(sorted(wanted)), lambda pair: pair[1] - pair[0]):
                neighbours = [block for _, block in pairs]
                first = start = table[neighbours[0] - 1][0] if neighbours[0] else 0
                file.seek(first)
                content = file.read(table[neighbours[-1]][0] - first)
                for end, crc in (table[block] for block in neighbours):
                    found[start] = content[start - first : end - first]
                    if zlib.crc32(found[start]) != crc:
                        raise self._altered(entry)
                    start = end
        return found

    @contextmanager
    def _open(self, entry: dict[str, Any]) -> Iterator[pa.NativeFile]:
        path = self.path(entry)
        try:
            file = self.folder.filesystem.open_input_file(path)
        except OSError:
            if (self.folder / entry["path"]).is_file():
                raise
            raise DamagedFile(f"{path} is missing, although the manifest lists it") from None
        with file:
            if (size := file.size()) != entry["bytes"]:
                what = "cut short" if size < entry["bytes"] else "altered"
                raise DamagedFile(f"{path} was {what}: it has {size:,} bytes, not {entry['bytes']:,}")
            yield file

    def _altered(self, entry: dict[str, Any]) -> DamagedFile:
        return DamagedFile(f"{self.path(entry)} was altered: its checksum is not the recorded one")


class CheckedFile:
    """Passes bytes on to a file, and keeps the checksums of the whole and of each block."""

    closed = False

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._digest = hashlib.sha256()
        self._size = 0
        self._crc = 0
        self.blocks: list[list[int]] = []

    def write(self, data: bytes) -> int:
        self._file.write(data)
        self._digest.update(data)
        self._crc = zlib.crc32(data, self._crc)
        self._size += len(data)
        return len(data)

    def end_block(self) -> None:
        self.blocks.append([self._size, self._crc])
        self._crc = 0

    @property
    def facts(self) -> dict[str, Any]:
        return {"bytes": self._size, "sha256": self._digest.hexdigest()}

    def finish(self) -> dict[str, Any]:
        self._file.close()
        return {"path": self._file.name, **self.facts}
