"""From a source's `path` to its files. Spark's own listing hides some names and misreads others."""

from __future__ import annotations

import functools
import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

from pyarrow import fs

from sparkseq.dataset.format.attempts import OWNER_MARK
from sparkseq.engine.read.table_folders import TableFolders
from sparkseq.engine.spark.paths import locate_for_spark
from sparkseq.engine.spark.sql import SparkSession
from sparkseq.errors import DataError, suggest
from sparkseq.formats.archives import list_archive
from sparkseq.storage.archive import InArchive, Member, cut_after_archives
from sparkseq.storage.glob import Glob, Match, split_pattern
from sparkseq.storage.location import Location
from sparkseq.storage.paths import where_it_looked, without_secrets

# What Spark, Hadoop and Databricks leave beside the files that they write.
_BOOKKEEPING = re.compile(r"_(SUCCESS|temporary|(common_|spark_)?metadata|(started|committed)_\w+)")
_MEMBERS_SHOWN = 5


@dataclass(frozen=True, slots=True)
class InputFile:
    """Small, as there may be a million: neighbours share their `folder`."""

    folder: Location
    path: str
    size: int
    modified: int | None
    captures: dict[str, str]

    @property
    def base_name(self) -> str:
        return self.path.rpartition("/")[2]

    @property
    def location(self) -> Location:
        return self.folder / self.base_name

    @property
    def name(self) -> str:
        """The path as short as it can be written, for messages."""
        return self.path.removeprefix(os.getcwd() + "/")

    @property
    def member(self) -> Member | None:
        """If it is inside an archive. It can then only be read from its start, and not by its path."""
        return self.folder.archive_member(self.base_name) if isinstance(self.folder, InArchive) else None

    @property
    def stored(self) -> Location:
        """What the file system has: the file itself, or the archive that holds it."""
        return self.folder.archive.location if isinstance(self.folder, InArchive) else self.location

    @property
    def stored_size(self) -> int:
        return self.member.archive.size if self.member else self.size


def list_files(pattern: str, spark: SparkSession | None) -> list[InputFile]:
    """The files that a path names, sorted. A folder stands for all the files below it.

    So does an archive, if the path spells out its ending. A bare wildcard or a folder enters none.
    """
    outer, *inner = cut_after_archives(pattern)
    fixed, levels = split_pattern(outer)
    base = locate_for_spark(fixed or ".", spark)
    if not levels and not any(inner) and (base / OWNER_MARK).is_file():
        raise DataError(
            f"{pattern} is a folder that sparkseq wrote. Read it with ss.load, or name its files."
        )
    tables = TableFolders()
    glob = Glob(functools.partial(_data_entries, tables), capturing=True)
    matches: Iterable[Match] = glob.find(base, levels)
    is_one_file = not levels and base.is_file()
    for rest in inner:
        levels = [level for level in rest.split("/") if level not in ("", ".")]
        matches = [below for match in matches for below in glob.below(_entered(match), levels)]
    found: dict[str, InputFile] = {}
    folders: dict[str, Location] = {}
    for location, info, captures in (file for match in matches for file in _files_of(match, glob.entries)):
        if (inside := location.path.rpartition("/")[0]) not in folders:
            folders[inside] = location.parent
        found[location.shown] = InputFile(folders[inside], location.shown, info.size, info.mtime_ns, captures)
    if not is_one_file:
        tables.check((file.folder, file.base_name) for file in found.values() if not file.member)
    return [found[path] for path in sorted(found)]


def read_together(files: Sequence[InputFile], numbers: Sequence[int]) -> Iterator[list[int]]:
    """Each file alone, but the members of a compressed tar as a group in the order that takes one pass."""
    groups: dict[object, list[tuple[int, int]]] = {}
    for number in numbers:
        if (member := files[number].member) and member.is_sequential:
            groups.setdefault(member.archive, []).append((member.offset, number))
    for number in numbers:
        if not ((member := files[number].member) and member.is_sequential):
            yield [number]
        elif group := groups.pop(member.archive, None):
            yield [number for _, number in sorted(group)]


def explain_no_match(pattern: str) -> str:
    outer, *inner = cut_after_archives(pattern)
    if any(inner):
        if not (files := list_files(outer, None)):
            return explain_no_match(outer)
        if files[0].member:
            names = [file.path.removeprefix(f"{file.stored.shown}/") for file in files]
            hint = suggest("".join(inner).strip("/"), names)
            more = f" and {len(names) - _MEMBERS_SHOWN:,} more" if len(names) > _MEMBERS_SHOWN else ""
            held = hint if hint.endswith("?") else f"It holds {', '.join(names[:_MEMBERS_SHOWN])}{more}."
            return f"no member of the archive matches {pattern}. {held}"
    fixed, levels = split_pattern(pattern)
    location = locate_for_spark(fixed or ".")
    if not location.is_local:
        pattern = "/".join([without_secrets(location.uri), *levels])
    looked = "" if location.is_local else where_it_looked(location)
    if re.search(r"\{\w+\.\.\w+\}", pattern):
        return f"no file matches {pattern}. Braces take a list, as in {{01,02}}, and no range.{looked}"
    if levels or location.exists():
        return (
            f"no file matches {pattern}. Check the path; if that is expected, set allow_empty: true.{looked}"
        )
    neighbours = location.parent.entries() if location.is_local and location.parent.is_folder() else []
    hint = suggest(location.name, [entry.base_name for entry in neighbours])
    relative = "" if os.path.isabs(pattern) or ":/" in pattern else f" (relative to {os.getcwd()})"
    remedy = hint if hint.endswith("?") else "Check the path."
    return f"there is no file or folder {pattern}{relative}. {remedy}{looked}"


def _entered(match: Match) -> Match:
    location, info, captures = match
    if info.type != fs.FileType.File:  # a folder may be called corpus.zip too
        return match
    if isinstance(location, InArchive):
        raise DataError(f"{location.shown} is an archive inside an archive. Unpack the outer one.")
    root = list_archive(location, info).root
    return Match(root, root.info(), captures)


def _files_of(match: Match, entries: Callable[[Location], list[fs.FileInfo]]) -> Iterator[Match]:
    location, info, captures = match
    if info.type == fs.FileType.NotFound:
        raise DataError(f"{location.shown} is a link to nothing. Mend it or remove it.")
    if info.type == fs.FileType.Unknown:
        raise DataError(
            f"{location.shown} is a pipe or a device, which executors cannot read. Save it as a file."
        )
    if info.type == fs.FileType.File:
        yield match
        return
    for entry in entries(location):
        if not entry.base_name.startswith("."):
            yield from _files_of(Match(location / entry.base_name, entry, captures), entries)


def _data_entries(tables: TableFolders, folder: Location) -> list[fs.FileInfo]:
    entries = folder.entries()
    names = {entry.base_name for entry in entries}
    if OWNER_MARK in names:
        return []
    tables.note(folder, names)
    if "_temporary" in names and "_SUCCESS" not in names and (folder / "_temporary").sizes():
        raise DataError(
            f"{folder.shown} has files in _temporary and no _SUCCESS, so the job that writes it has not "
            "finished. Wait for it or run it again. To read what is there, remove _temporary."
        )
    return [entry for entry in entries if not _BOOKKEEPING.fullmatch(entry.base_name)]
