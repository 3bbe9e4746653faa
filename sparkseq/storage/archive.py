"""The inside of an archive as a folder that can only be read. Nothing is unpacked to disk."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import BinaryIO, NamedTuple

from pyarrow import fs

from sparkseq.storage.location import Location

_ENDING = re.compile(r"\.(?:zip|tar(?:\.(?:gz|bz2|xz|zstd?))?|t[gx]z|tbz2?|tzst)(?=/|$)", re.IGNORECASE)

OpenArchive = Callable[[], BinaryIO]


def cut_after_archives(path: str) -> list[str]:
    """`a/b.zip/c` gives `a/b.zip` and `/c`. `a/b.zip` gives itself and an empty rest."""
    ends = [found.end() for found in _ENDING.finditer(path)]
    return [path[start:stop] for start, stop in zip([0, *ends], [*ends, None], strict=True)]


def member_name(stored: str) -> str:
    """Without the `./`, `/` or `../` that an archive may have in front."""
    return "/".join(level for level in stored.split("/") if level not in ("", ".", ".."))


class ArchiveFile(NamedTuple):
    """The archive as it was when it was listed."""

    path: str
    size: int
    modified: int | None


@dataclass(frozen=True)
class Member(ABC):
    """Where a file lies in an archive. It is small, and goes to the task that reads the file."""

    archive: ArchiveFile
    size: int  # once unpacked
    offset: int

    @property
    def is_sequential(self) -> bool:
        """Whether it is reached only by reading all that lies before it."""
        return False

    @abstractmethod
    def open(self, open_archive: OpenArchive) -> BinaryIO:
        """Its bytes from the start. Only a Parquet file can seek."""


class Archive:
    """The members by name, and the folders that their names imply."""

    def __init__(self, location: Location, members: Mapping[str, Member]) -> None:
        self.location, self.members = location, members
        self.folders: defaultdict[str, set[str]] = defaultdict(set, {"": set()})
        for name in members:
            while name:
                name, _, child = name.rpartition("/")
                self.folders[name].add(child)

    @property
    def root(self) -> InArchive:
        return InArchive(self.location.filesystem, self.location.path, self.location.uri, self)


@dataclass(frozen=True)
class InArchive(Location):
    """Its path goes on from the archive's, as in `corpus.zip/news.en`."""

    archive: Archive

    @property
    def member(self) -> Member | None:
        return self.archive.members.get(self._inside)

    def archive_member(self, name: str) -> Member | None:
        """That of a file in this folder."""
        return self.archive.members.get(f"{self._inside}/{name}".lstrip("/"))

    @property
    def parent(self) -> Location:
        return super().parent if self._inside else self.archive.location.parent

    def info(self) -> fs.FileInfo:
        if member := self.member:
            # The archive's time, since a member's own may stay the same when its content changes.
            return fs.FileInfo(
                self.path, fs.FileType.File, size=member.size, mtime_ns=member.archive.modified
            )
        is_folder = self._inside in self.archive.folders
        return fs.FileInfo(self.path, fs.FileType.Directory if is_folder else fs.FileType.NotFound)

    def entries(self) -> list[fs.FileInfo]:
        return [(self / name).info() for name in sorted(self.archive.folders.get(self._inside, ()))]

    def sizes(self) -> dict[str, int]:
        start = f"{self._inside}/".lstrip("/")
        members = self.archive.members.items()
        return {name.removeprefix(start): member.size for name, member in members if name.startswith(start)}

    def open(self) -> BinaryIO:
        return self.archive.members[self._inside].open(self.archive.location.open)

    def read(self) -> bytes | None:
        if not self.member:
            return None
        with self.open() as file:
            return file.read()

    @property
    def _inside(self) -> str:
        return self.path[len(self.archive.location.path) + 1 :]
