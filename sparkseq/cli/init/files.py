"""Which files were meant, and whether their names pair them or give them splits."""

from __future__ import annotations

import glob
import os
import re
from collections import defaultdict
from dataclasses import dataclass, field

from sparkseq.cli.init import names
from sparkseq.cli.init.names import FORMATS, holds_code, is_code, split_of, suffix
from sparkseq.cli.init.notes import doubt, named
from sparkseq.columns import SPLIT_WORDS, TRAIN
from sparkseq.engine.read.file_checks import splits_named_in
from sparkseq.engine.read.listing import InputFile, explain_no_match, list_files
from sparkseq.engine.read.twins import before_processing
from sparkseq.errors import ConfigError, DataError
from sparkseq.storage.archive import cut_after_archives
from sparkseq.storage.glob import capture_names
from sparkseq.storage.paths import is_remote, locate

_MOST_LISTED = 4
_PART_NUMBER = re.compile(r"[0-9a-f]{8,}|(20[0-9]{2})(?![0-9])|[0-9]+")  # a year names a set
_MOST_SETS = 20  # more held-out files are documents


@dataclass(frozen=True)
class Side:
    files: list[InputFile]
    path: str | list[str]  # what the config says, which gives just these files
    records: str | None = None  # where each split is a list of its own inside one JSON object


@dataclass(frozen=True)
class Corpus:
    name: str
    # Each split's one side, or the two of line-aligned text. Training data comes first. Without splits,
    # the only key is None.
    parts: dict[str | None, list[Side]]
    notes: list[str] = field(default_factory=list)

    @property
    def training_sides(self) -> list[Side]:
        return next(iter(self.parts.values()))


def find_corpus(source: str, target: str | None) -> Corpus:
    notes: list[str] = []
    paths = [source] if target is None else [source, target]
    groups = [_data_files(path, notes) for path in paths]
    if target is None:
        groups = _paired(groups[0], notes) or [_of_one_format(source, groups[0], notes)]
        paths *= len(groups)
    elif structured := [file.name for files in groups for file in files if suffix(file.name) in FORMATS]:
        raise ConfigError(
            f"SOURCE and TARGET are two line-aligned text files, but {structured[0]} is "
            f"{suffix(structured[0]).upper()}. Give only one such file, or for splits their folder. "
            "To pair two, use `merge` in a config."
        )
    elif [file.path for file in groups[0]] == [file.path for file in groups[1]]:
        raise ConfigError(f"SOURCE and TARGET are both {source}. Leave TARGET out for a single text.")
    else:
        _doubt_sides(groups[0][0].name, groups[1][0].name, notes)
    parts = {
        split: [Side(files, _path_of(files, path)) for files, path in zip(part, paths, strict=True)]
        for split, part in _by_split(groups, notes).items()
    }
    place = locate(source) if locate(source).is_folder() else groups[0][0].stored
    return Corpus(re.sub(r"[^\w-]+", "_", place.name.partition(".")[0]) or "dataset", parts, notes)


def _doubt_sides(source: str, target: str, notes: list[str]) -> None:
    """Two parts of one corpus may well have as many lines as each other."""
    sides = {side[0] if (side := names.side_of(name)) else "" for name in (source, target)}
    endings = {suffix(name).strip("0123456789") for name in (source, target)}
    splits = {split_of(os.path.basename(name)) for name in (source, target)} - {None}
    if len(splits) > 1 or len(sides) == len(endings) == 1:
        note = (
            f"The names do not tell whether {source} and {target} are the two sides of pairs, but this "
            "config pairs them line by line. If they are parts or splits of one corpus, give init their "
            "folder or one glob in quotes."
        )
        notes.append(doubt(note))
    is_output = [names.input_first(side[0])[0] for name in (source, target) if (side := names.side_of(name))]
    if is_output == [True, False]:
        notes.append(doubt(f"The model reads {source} and writes {target}. If that is a slip, swap the two."))


def _data_files(path: str, notes: list[str]) -> list[InputFile]:
    if is_remote(path):
        raise ConfigError(
            f"init reads local files, not {path}. Copy a part of the data here, then edit the path."
        )
    place, found = locate(path), list_files(_as_pattern(path), None)
    if [file.path for file in found] == [place.path]:
        return found
    if not found and any(cut_after_archives(path)[1:]):
        raise DataError(explain_no_match(path))
    files = [file for file in found if names.is_data(file.name)]
    if not files:
        problem = "holds no data files" if found or place.exists() else "does not exist"
        raise DataError(f"{path} {problem}. Relative paths start at {os.getcwd()}.")
    _leave_out(found, files, "as they do not look like data", notes)
    inside = [file for file in files if file.location.parent.path == place.path]
    if 0 < len(inside) < len(files):
        below = {os.path.relpath(file.path, place.path).partition("/") for file in files}
        note = (
            f"The subfolders of {path} are left out ({named(sorted({top for top, _, rest in below if rest}))}"
            f"). To read them too, give the glob '{os.path.join(glob.escape(path), '**')}'."
        )
        notes.append(doubt(note))
        files = inside
    first_forms = {names.without_compression(file.path): file for file in reversed(files)}
    kept = list(reversed(first_forms.values()))
    return _one_version(
        _leave_out(files, kept, "as their names are those of other files, compressed", notes), notes
    )


def _one_version(files: list[InputFile], notes: list[str]) -> list[InputFile]:
    """With a corpus and its tokenized copy, one sentence could be both held out and trained on."""
    plainest = {
        before_processing(file.path): file.path for file in sorted(files, key=lambda file: -len(file.path))
    }
    paths = set(plainest.values())
    if others := [file.name for file in files if file.path not in paths]:
        note = f"These files look like processed versions of others, and are not read: {named(others)}."
        notes.append(doubt(f"{note} To read those instead, give init a glob."))
    return [file for file in files if file.path in paths]


def _leave_out(files: list[InputFile], kept: list[InputFile], why: str, notes: list[str]) -> list[InputFile]:
    paths = {file.path for file in kept}
    if others := [file.name for file in files if file.path not in paths]:
        notes.append(f"These files are not read, {why}: {named(others)}.")
    return kept


def _of_one_format(path: str, files: list[InputFile], notes: list[str]) -> list[InputFile]:
    code = [file for file in files if holds_code(file)]
    if len(code) > len(files) / 2:
        return _leave_out(files, code, "as the others are source code", notes)
    endings = sorted({suffix(file.name) for file in files})
    if len({FORMATS.get(ending) for ending in endings}) > 1:
        kinds = ", ".join(ending or "no ending" for ending in endings[:8])
        raise DataError(f"{path} holds files of several formats ({kinds}). Name a file, or give a glob.")
    sides = sorted({side[0] for name in _own_names(files) if (side := names.side_of(name))})
    if len(sides) > 1 and endings[0] not in FORMATS:
        note = (
            f"The files' names speak of {named(sides)}, but do not make just one pair, so all are read as "
            "single texts. For pairs, give init the two sides as SOURCE and TARGET; each may be a glob. "
            "For many languages at once, see the recipe conf/multilingual.yaml."
        )
        notes.append(doubt(note))
    elif len(sides) > 1:
        note = (
            f"The files' names speak of {named(sides)}, but all their records are read alike. If they are "
            "two sides, read each in a node of its own, and `merge` those. If they are several languages or "
            "directions, give init one, or see the recipe conf/multilingual.yaml."
        )
        notes.append(doubt(note))
    elif len(endings) > 1 and endings[0] not in FORMATS:
        notes.append(doubt(f"Files that end in {named(endings)} are all read as text. If not, give a glob."))
    return files


def _own_names(files: list[InputFile]) -> list[str]:
    """The files' paths below the folder that holds them all."""
    shared = os.path.commonpath([os.path.dirname(file.path) for file in files])
    return [os.path.relpath(file.path, shared) for file in files]


def _paired(files: list[InputFile], notes: list[str]) -> list[list[InputFile]] | None:
    """Two sides, if the names come in twos that differ in a language, or else in their ending."""
    by_language: dict[str, dict[str, InputFile]] = defaultdict(dict)
    by_ending: dict[str, dict[str, InputFile]] = defaultdict(dict)
    for file, name in zip(files, _own_names(files), strict=True):
        if suffix(name) in FORMATS:
            continue
        # OPUS keeps the sentences' ids in `News.de-en.xml` or `.ids`, whose last language is no side.
        if (side := names.side_of(name)) and suffix(name) not in ("xml", "ids", "scores"):
            by_language[side[1]][side[0]] = file
        if not is_code(name):
            by_ending[names.without_compression(name).rpartition(".")[0]][suffix(name)] = file
    # Up to half of the files may be something else, such as an alignment or text in one language.
    for groups, least in ((by_language, len(files) / 2), (by_ending, len(files))):
        twos = [group for group in groups.values() if len(group) > 1]
        sides = sorted({side for group in twos for side in group}, key=names.input_first)
        if len(sides) == 2 and 2 * len(twos) >= least:
            first, second = ([group[side] for group in twos] for side in sides)
            note = (
                f"The files are paired by their names, from {named(sides[:1])} to {named(sides[1:])}. "
                "For the other direction, exchange `encoder` and `decoder` in `merge`."
            )
            has_rival = any(suffix(file.name) in ("pe", "ref") for file in files)  # a human's translation
            is_named_otherwise = names.names_direction(first[0].name, sides[1], sides[0])
            is_plain = all(map(names.side_of, sides)) and not has_rival and not is_named_otherwise
            notes.append(note if is_plain else doubt(note))
            _leave_out(files, first + second, "as they belong to no pair", notes)
            lone = [g[side].name for g in groups.values() for side in sides if side in g and len(g) == 1]
            if lone:
                notes.append(doubt(f"The other side of {named(lone)} was not found. Check its name."))
            return [first, second]
    return None


def _by_split(groups: list[list[InputFile]], notes: list[str]) -> dict[str | None, list[list[InputFile]]]:
    """Splits, if the names give both training and held-out data."""
    splits = [_splits_of_paths(_own_names(files)) for files in groups]
    found = set(splits[0])
    unnamed = [file.name for file, split in zip(groups[0], splits[0], strict=True) if split is None]
    if unnamed and holds_code(groups[0][0]):  # `test_parser.py` is a program like the others
        return {None: groups}
    if found == {None, TRAIN} and len(unnamed) <= _MOST_SETS:
        note = f"Other files are named for training, but these are not, and are read too: {named(unnamed)}."
        notes.append(doubt(f"{note} If they are held out, give them a node of their own, with assign_split."))
    if not found - {None, TRAIN}:
        return {None: groups}
    if not found & {None, TRAIN} or any(set(each) != found for each in splits):
        held_out = [file.name for file, split in zip(groups[0], splits[0], strict=True) if split != TRAIN]
        note = (
            f"By name, {named(held_out)} is held-out data, but no training data goes with it, so this config "
            "trains on it. If that is not meant, give init a folder that has the training files too."
        )
        notes.append(doubt(note))
        return {None: groups}
    if unnamed:
        if TRAIN in found:
            fate = "They are not read, as they may hold held-out rows. To train on them, add them to `train`."
        else:
            others = named([file.name for file, split in zip(groups[0], splits[0], strict=True) if split])
            fate = f"They are taken as the training data, and {others} as held out. If not, edit the config."
            splits = [[split or TRAIN for split in each] for each in splits]
        notes.append(doubt(f"These files' names give no one split: {named(unnamed)}. {fate}"))
    notes.append("The splits are those that the files' names give.")
    for held in sorted(filter(None, found - {TRAIN})):
        own = [name for name, split in zip(_own_names(groups[0]), splits[0], strict=True) if split == held]
        if len(own) <= _MOST_SETS and len({_PART_NUMBER.sub(r"\1", name) for name in own}) > 1:
            note = f"{named(own)} make one split, {held}. To score them apart, give each a node of its own."
            notes.append(doubt(note))
    return {
        split: [
            [file for file, its in zip(files, each, strict=True) if its == split]
            for files, each in zip(groups, splits, strict=True)
        ]
        for split in SPLIT_WORDS
        if split in splits[0]
    }


def _splits_of_paths(paths: list[str]) -> list[str | None]:
    """A folder such as `test/` says more than the name of a file inside it."""
    shared = set.intersection(*map(splits_named_in, paths))  # as in `web_dev.train` and `web_dev.test`
    return [next(filter(None, (split_of(part, shared) for part in path.split("/"))), None) for path in paths]


def _path_of(files: list[InputFile], given: str) -> str | list[str]:
    """The path as given if it finds just these files, or else a glob that does, or else their list."""
    spelled = [file.path if os.path.isabs(given) else os.path.relpath(file.path) for file in files]
    patterns = [_as_pattern(given)] if not capture_names(_as_pattern(given)) else []
    if len(files) > _MOST_LISTED:
        start = os.path.commonprefix(spelled)  # noqa: RUF071 (a glob may start inside a name)
        end = os.path.commonprefix([name[len(start) :][::-1] for name in spelled])[::-1]  # noqa: RUF071
        endings = ",".join(sorted({name.rpartition(".")[2] for name in spelled}))
        folder = _escaped(os.path.dirname(start))
        patterns += [
            f"{_escaped(start)}*{_escaped(end)}",
            os.path.join(folder, "**", f"*.{{{endings}}}" if "," in endings else f"*.{endings}"),
        ]
    for pattern in patterns:
        if [file.path for file in list_files(pattern, None)] == [file.path for file in files]:
            return pattern
    return _as_pattern(spelled[0]) if len(files) == 1 else list(map(_as_pattern, spelled))


def _as_pattern(path: str) -> str:
    """`{name}` in a path is a capture, even where a file is called just that."""
    return _escaped(path) if capture_names(path) and locate(path).exists() else path


def _escaped(path: str) -> str:
    return glob.escape(path).replace("{", "[{]")
