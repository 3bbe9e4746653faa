"""Globs: `*`, `?`, `[a-z]`, `{a,b}`, `**` for any depth, and `{name}`, which captures what it matches."""

from __future__ import annotations

import fnmatch
import itertools
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from pyarrow import fs

from sparkseq.storage.location import Location

_CAPTURE = re.compile(r"\{([A-Za-z_]\w*)\}")
_WILDCARD = re.compile(r"\*|\?|\[[^/\]]+\]|\{[A-Za-z_]\w*\}|\{[^/{}]*,[^/{}]*\}")


class Match(NamedTuple):
    location: Location
    info: fs.FileInfo  # of the type NotFound for a link to nothing
    captures: dict[str, str]


def capture_names(pattern: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys(_CAPTURE.findall(pattern)))


def split_pattern(pattern: str) -> tuple[str, list[str]]:
    """The part before the first level that has a wildcard, and the levels from there on."""
    wildcard = _WILDCARD.search(pattern)
    cut = pattern.rfind("/", 0, wildcard.start()) + 1 if wildcard else len(pattern)
    return pattern[:cut], [level for level in pattern[cut:].split("/") if level]


def names_spelled_out(pattern: str) -> Iterator[str]:
    """`a.txt` and `b.txt` for `{a,b}.txt`: those of each level whose only wildcards are such choices."""
    for level in split_pattern(pattern)[1]:
        tokens = _WILDCARD.findall(level)
        if tokens and all("," in token and not re.search(r"[*?\[]", token) for token in tokens):
            first, *rest = _WILDCARD.split(level)
            for chosen in itertools.product(*(token[1:-1].split(",") for token in tokens)):
                yield first + "".join(map(str.__add__, chosen, rest))


@dataclass(frozen=True)
class Glob:
    """A name that exists is no wildcard, unless it captures. Only a leading dot matches a leading dot."""

    entries: Callable[[Location], list[fs.FileInfo]] = Location.entries  # what wildcards may match
    capturing: bool = False

    def find(self, base: Location, levels: list[str]) -> Iterator[Match]:
        info = base.info()
        return self.below(Match(base, info, {}), levels) if info.type != fs.FileType.NotFound else iter(())

    def below(self, start: Match, levels: list[str]) -> Iterator[Match]:
        folder, info, captures = start
        if not levels or info.type == fs.FileType.NotFound:
            yield start
        if not levels or info.type != fs.FileType.Directory:
            return
        level, *rest = levels
        if not (self.capturing and _CAPTURE.search(level)):
            exact = (folder / level).info()
            if exact.type != fs.FileType.NotFound:
                yield from self.below(Match(folder / level, exact, captures), rest)
            if exact.type != fs.FileType.NotFound or not _WILDCARD.search(level):
                return
        if level == "**":
            yield from self.below(start, rest)
            level, rest = "*", levels
        regex = _level_regex(level, captures)
        for entry in self.entries(folder):
            name = entry.base_name
            if (level.startswith(".") or not name.startswith(".")) and (found := regex.fullmatch(name)):
                own = {**captures, **found.groupdict()} if regex.groupindex else captures
                yield from self.below(Match(folder / name, entry, own), rest)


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
