"""From a source's `path` to its files. Spark's own listing hides some names and misreads others."""

from __future__ import annotations

import fnmatch
import io
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, BinaryIO

from pyarrow import fs

from sparkseq.engine.spark.paths import locate
from sparkseq.errors import DataError, suggest
from sparkseq.storage.location import OWNER_MARK, Folder

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

_CAPTURE = re.compile(r"\{([A-Za-z_]\w*)\}")
_WILDCARD = re.compile(r"\*|\?|\[[^/\]]+\]|\{[A-Za-z_]\w*\}|\{[^/{}]*,[^/{}]*\}")
# What Spark, Hadoop and Databricks leave beside the files that they write.
_BOOKKEEPING = re.compile(r"_(SUCCESS|temporary|(common_|spark_)?metadata|(started|committed)_\w+)")


@dataclass(frozen=True, slots=True)
class InputFile:
    place: Folder
    size: int
    modified: int | None
    captures: dict[str, str]

    @property
    def path(self) -> str:
        return self.place.shown

    @property
    def name(self) -> str:
        """The path as short as it can be written, for messages."""
        return self.path.removeprefix(os.getcwd() + "/")

    def open(self) -> BinaryIO:
        if self.place.is_local:
            return open(self.place.path, "rb")
        return io.BufferedReader(self.place.filesystem.open_input_file(self.place.path))


def capture_names(pattern: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys(_CAPTURE.findall(pattern)))


def list_files(pattern: str, spark: SparkSession | None) -> list[InputFile]:
    """The files that a path names, sorted. A name that exists is no glob, but `{x}` always captures."""
    wildcard = _WILDCARD.search(pattern)
    cut = pattern.rfind("/", 0, wildcard.start()) + 1 if wildcard else len(pattern)
    base = locate(pattern[:cut] or ".", spark)
    levels = [level for level in pattern[cut:].split("/") if level]
    if not levels and base.info(OWNER_MARK).is_file:
        raise DataError(
            f"{pattern} is a folder that sparkseq wrote. Read it with ss.load, or name its files."
        )
    found = {file.path: file for file in _match(base, base.info(), levels, {})}
    return [found[path] for path in sorted(found)]


def explain_no_match(pattern: str) -> str:
    folder, name = os.path.split(pattern)
    if _WILDCARD.search(pattern) or os.path.isdir(pattern):
        return f"no file matches {pattern}. Check the path; if that is expected, set allow_empty: true."
    hint = suggest(name, sorted(os.listdir(folder or "."))) if os.path.isdir(folder or ".") else ""
    relative = "" if os.path.isabs(pattern) or ":/" in pattern else f" (relative to {os.getcwd()})"
    return (
        f"there is no file or folder {pattern}{relative}. {hint if hint.endswith('?') else 'Check the path.'}"
    )


def _match(
    place: Folder, info: fs.FileInfo, levels: list[str], captures: dict[str, str]
) -> Iterator[InputFile]:
    if info.type == fs.FileType.File and not levels:
        yield InputFile(place, info.size, info.mtime_ns, captures)
    if info.type == fs.FileType.Unknown and not levels:
        raise DataError(
            f"{place.shown} is a pipe or a device, which executors cannot read. Save it as a file."
        )
    if info.type != fs.FileType.Directory:
        return
    level, rest = (levels[0], levels[1:]) if levels else ("*", [])
    if levels and not _CAPTURE.search(level):
        exact = place.info(level)
        if exact.type != fs.FileType.NotFound or not _WILDCARD.search(level):
            yield from _match(place / level, exact, rest, captures)
            return
    if level == "**":
        yield from _match(place, info, rest, captures)
        level, rest = "*", levels
    regex = _level_regex(level, captures)
    for entry in _visible_entries(place, with_dotted=level.startswith(".")):
        if match := regex.fullmatch(entry.base_name):
            if entry.type == fs.FileType.NotFound:
                raise DataError(f"{entry.path} is a link to nothing. Mend it or remove it.")
            yield from _match(place / entry.base_name, entry, rest, {**captures, **match.groupdict()})


def _visible_entries(folder: Folder, *, with_dotted: bool) -> list[fs.FileInfo]:
    entries = folder.entries()
    if folder.is_local:  # pyarrow passes over links whose target is gone
        seen = {entry.base_name for entry in entries}
        entries += [folder.info(name) for name in os.listdir(folder.path) if name not in seen]
    names = {entry.base_name for entry in entries}
    if OWNER_MARK in names:
        return []
    if "_delta_log" in names:
        raise DataError(
            f"{folder.shown} is a Delta table, whose files hold deleted rows too. Use read_table."
        )
    return [
        entry
        for entry in entries
        if (with_dotted or not entry.base_name.startswith("."))
        and not _BOOKKEEPING.fullmatch(entry.base_name)
    ]


def _level_regex(level: str, captures: dict[str, str]) -> re.Pattern[str]:
    """A name that is captured twice must match the same text twice."""
    pieces, end, defined = [], 0, set()
    for match in _WILDCARD.finditer(level):
        token, name = match[0], match[0][1:-1]
        if not _CAPTURE.fullmatch(token):
            choices = name.split(",") if token.startswith("{") else [token]
            piece = "|".join(re.sub(r"\\[Zz]$", "", fnmatch.translate(choice)) for choice in choices)
        elif name in captures:
            piece = re.escape(captures[name])
        else:
            piece = f"(?P={name})" if name in defined else f"(?P<{name}>.*)"
            defined.add(name)
        pieces += [re.escape(level[end : match.start()]), f"(?:{piece})"]
        end = match.end()
    return re.compile("".join([*pieces, re.escape(level[end:])]), re.DOTALL)
