"""Which files were meant, and whether their names pair them or give them splits."""

from __future__ import annotations

import glob
import logging
import os
import re
from dataclasses import dataclass

from sparkseq.columns import TRAIN
from sparkseq.engine.read.listing import list_files
from sparkseq.errors import ConfigError, DataError
from sparkseq.storage.glob import capture_names
from sparkseq.storage.paths import is_remote, locate

FORMATS = {"jsonl": "jsonl", "ndjson": "jsonl", "json": "jsonl", "csv": "csv", "tsv": "csv", "tab": "csv"}

_NOT_DATA = re.compile(r"(licen[cs]e|readme|copying|notice)(\.(md|txt|rst))?$", re.IGNORECASE)
_SPLIT_WORDS = {TRAIN: "train|training", "validation": "val|valid|validation|dev", "test": "test"}
_log = logging.getLogger("sparkseq")


@dataclass(frozen=True)
class Side:
    files: list[str]
    path: str | list[str]  # what the config says: a folder or glob, if it gives just these files


@dataclass(frozen=True)
class Corpus:
    name: str
    # Each split's one side, or the two of line-aligned text. Without splits, the only key is None.
    parts: dict[str | None, list[Side]]

    @property
    def training_sides(self) -> list[Side]:
        return self.parts.get(TRAIN) or self.parts[None]


def find_corpus(source: str, target: str | None) -> Corpus:
    sides = [_side(source)] if target is None else [_side(source), _side(target)]
    if target is None:
        sides = _paired(sides[0])
    elif structured := [file for side in sides for file in side.files if suffix(file) in FORMATS]:
        raise ConfigError(
            f"SOURCE and TARGET are two line-aligned text files, but {structured[0]} is "
            f"{suffix(structured[0]).upper()}. Give only one such file, or their folder."
        )
    elif sides[0].files == sides[1].files:
        raise ConfigError(f"SOURCE and TARGET are both {source}. Leave TARGET out for a single text.")
    place = locate(source if locate(source).is_folder() else sides[0].files[0])
    name = re.sub(r"[^\w-]+", "_", place.name.partition(".")[0]) or "dataset"
    return Corpus(name, _by_split(sides))


def suffix(file: str) -> str:
    return _without_compression(os.path.basename(file)).rpartition(".")[2].lower()


def _without_compression(file: str) -> str:
    return re.sub(r"\.(gz|bz2|xz|zst)$", "", file)


def as_pattern(path: str) -> str:
    """`{name}` in a path is a capture, even where a file is called just that."""
    return glob.escape(path).replace("{", "[{]") if capture_names(path) and locate(path).exists() else path


def _side(path: str) -> Side:
    if is_remote(path):
        raise ConfigError(
            f"init reads local files, not {path}. Copy a part of the data here, then edit the path."
        )
    place = locate(path)
    spell = str if os.path.isabs(path) else os.path.relpath
    found = [spell(file.path) for file in list_files(as_pattern(path), None)]
    if place.is_file():
        return Side(found, path)
    files = [file for file in found if not _NOT_DATA.match(os.path.basename(file))]
    if place.is_folder():
        files = _without_subfolders(path, files)
    if not files:
        problem = "holds no data files" if found or place.is_folder() else "does not exist"
        raise DataError(f"{path} {problem}. Relative paths start at {os.getcwd()}.")
    if len({FORMATS.get(suffix(file)) for file in files}) > 1:
        kinds = ", ".join(sorted({suffix(file) for file in files})[:8])
        raise DataError(f"{path} holds files of several formats ({kinds}). Name a file, or give a glob.")
    return Side(files, path if len(files) == len(found) else files)


def _without_subfolders(path: str, files: list[str]) -> list[str]:
    tops = {file: os.path.relpath(file, locate(path).path).partition("/") for file in files}
    if names := sorted({top for top, slash, _ in tops.values() if slash}):
        _log.warning(
            "the subfolders of %s are left out (%s). To read them too, give the glob '%s'.",
            path,
            ", ".join(names[:8] + ["..."] * (len(names) > 8)),
            os.path.join(glob.escape(path), "**"),
        )
    return [file for file in files if not tops[file][1]]


def _paired(side: Side) -> list[Side]:
    """Two sides, if all files come as NAME.x and NAME.y. English, if it is one of them, is the input."""
    endings = sorted(
        {suffix(file) for file in side.files}, key=lambda each: (each not in ("en", "eng"), each)
    )
    if len(endings) != 2 or endings[0] in FORMATS:
        return [side]
    groups = [[file for file in side.files if suffix(file) == ending] for ending in endings]
    first, second = ([_without_compression(file).rpartition(".")[0] for file in group] for group in groups)
    return [Side(group, group) for group in groups] if first == second else [side]


def _by_split(sides: list[Side]) -> dict[str | None, list[Side]]:
    """Splits, if every file's name gives one, and there is both training and held-out data."""
    names = [[_split_of(file) for file in side.files] for side in sides]
    found = set(names[0])
    if None in found or TRAIN not in found or len(found) == 1 or any(set(each) != found for each in names):
        return {None: sides}
    return {
        split: [Side(files := [f for f in side.files if _split_of(f) == split], files) for side in sides]
        for split in _SPLIT_WORDS
        if split in found
    }


def _split_of(file: str) -> str | None:
    words = [word.lower() for word in re.findall("[A-Z]?[a-z]+|[A-Z]+", os.path.basename(file))]
    named = [
        split
        for split, pattern in _SPLIT_WORDS.items()
        if any(re.fullmatch(f"({pattern})(set)?", word) for word in words)
    ]
    return named[0] if len(named) == 1 else None
