"""Files that a folder or a glob brings in, though they are likely not meant."""

from __future__ import annotations

import itertools
import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence

from sparkseq.columns import SPLIT, SPLIT_WORDS, TRAIN, words_of
from sparkseq.dataset.format.attempts import SCRATCH, current_manifest, is_owned
from sparkseq.dataset.format.commit import ATTEMPT, DATA
from sparkseq.dataset.format.manifest import listed_files
from sparkseq.engine.read.listing import InputFile
from sparkseq.engine.read.table_folders import TableFolders
from sparkseq.engine.read.twins import (
    RECORDS_NAME,
    ends_of,
    made_of_the_others,
    twins_among,
    without_compression,
)
from sparkseq.errors import DataError
from sparkseq.findings import Finding
from sparkseq.storage.glob import names_spelled_out, split_pattern

_NAMES_SHOWN = 3
_INSIDE_DATASET = re.compile(rf"(.*)/((?:{DATA}|{SCRATCH})/{ATTEMPT.pattern}/.+)")
_DATA_NAME = re.compile(r"\.(txt|jsonl?|[ct]sv|gz|bz2|xz|zst)$", re.IGNORECASE)
_UNFINISHED = re.compile(
    r".*\.((gs)?tmp|(file)?part|partial|(cr)?download|incomplete|_COPYING_|aria2|(txt|jsonl?|[ct]sv)\.(?!\d{8})[0-9a-f]{8})",
    re.IGNORECASE,
)
_FIRST_PIECE = re.compile(r"(.*(?:/x|[._-]|part))(aa|00)")  # as the program split names it
_DIRECTION = re.compile(r"(?<![a-z])(?=([a-z]{2,3})[-_2]([a-z]{2,3})(?![a-z]))")
_IN_OTHER_LANGUAGES = {
    split: re.compile(rf"{unspaced}|(?<![^\W\d_])({words})(?![^\W\d_])", re.IGNORECASE)
    for split, unspaced, words in (
        (TRAIN, "训练集|訓練|훈련", "trainingsdaten|entra[iî]nement|entrenamiento|trein(ament)?o|обуч\\w+"),
        (
            "validation",
            "验证集|驗證集|検証|검증",
            "validierung(sdaten)?|validaci[oó]n|valida[cç][aã]o|валидац\\w+",
        ),
        ("test", "测试集|測試集|テスト|테스트", "testdaten|pruebas?|teste|тест(ов\\w+)?"),
    )
}
_SHARD = re.compile(r"(.*?)(?<!\d)(\d+)[-_.]?of[-_.]?(\d+)(?:-[0-9a-f]{7,64})?([^/]*)")
# Words that could also name a corpus count only in capitals.
_ABOUT_THE_DATA = re.compile(
    r"((?i:readme)|LICEN[CS]E|COPYING|CHANGELOG)([._-].*)?"
    r"|((?i:licen[cs]e|copying|changelog)|NOTICE|CITATION|AUTHORS|COPYRIGHT)(\.\w+)?"
    r"|(?i:(md5|sha\d+|check)sums?(\.txt)?|.*\.(md5|sha\d+)|dataset_infos?\.json|desktop\.ini)"
    r"|wget-log(\.\d+)?|nohup\.out|.*\.log|(meta(data)?|manifest|stats)\.json"
    r"|(vocab|merges)\.txt|(vocab\.[a-z]{2}|dict\.[a-z]{2}\.txt)|(vocab|tokenizer(_config)?)\.json"
    r"|.*\.[a-z]{2,3}-[a-z]{2,3}\.(xml|ids|scores)"  # of OPUS
)


def splits_named_in(name: str) -> set[str]:
    """Also in names such as `newstest2019`, `devset`, `testb` and `TrainingSet`."""
    words = {
        re.sub("^news|(sets?|data|(?<=test)[ab])$", "", word)
        for word in words_of(name) + words_of(name.lower())
    }
    found = {split for split, spellings in SPLIT_WORDS.items() if words.intersection(spellings)}
    return found | {split for split, pattern in _IN_OTHER_LANGUAGES.items() if pattern.search(name)}


def opposite_directions(names: Iterable[str]) -> str | None:
    """Says which two are named as `a.de-en.tsv` and `b.en-de.tsv` are."""
    named = {pair: name for name in names for pair in _DIRECTION.findall(name)}
    pair = next((pair for pair in named if named.get(pair[::-1], named[pair]) != named[pair]), None)
    return f"{named[pair]} and {named[pair[::-1]]} are named for opposite directions" if pair else None


def is_named(pattern: str, files: Sequence[InputFile]) -> bool:
    """Whether the pattern is one file's own name, and no folder or glob."""
    return len(files) == 1 and not split_pattern(pattern)[1] and pattern.endswith(files[0].location.name)


def doubts_about_named(files: Sequence[InputFile]) -> Iterator[Finding]:
    """A list of names may come from a table's log, and be right, or from a shell's glob."""
    try:
        TableFolders().check((file.folder, file.base_name) for file in files if len(files) > 1)
    except DataError as error:
        yield Finding("repeated_files", f"the files are read, as each is named, but {error}")


def doubts_about_choices(pattern: str, files: Sequence[InputFile]) -> Iterator[Finding]:
    """In `{2023,2024}.txt`, each name is meant."""
    if wanted := list(names_spelled_out(pattern)):
        found = {name for file in files for name in file.path.split("/")}
        if found.intersection(wanted) and (missing := [name for name in wanted if name not in found]):
            yield Finding(
                "missing_shards",
                f"{_some(missing)} named in the braces of 'path', but gives no file. If that is expected, "
                "set allow_empty: true.",
            )


def check_dataset_files(pattern: str, files: Sequence[InputFile]) -> Iterator[str]:
    """Refuses files inside a dataset that are no part of it, and warns where its splits would be lost."""
    if is_named(pattern, files):
        return
    by_root: defaultdict[str, dict[str, InputFile]] = defaultdict(dict)
    for file in files:
        if inside := _INSIDE_DATASET.fullmatch(file.path):
            by_root[inside[1]][inside[2]] = file
    for found in by_root.values():
        path, file = next(iter(found.items()))
        root = file.location
        for _ in path.split("/"):
            root = root.parent
        if not is_owned(root):
            continue
        manifest = current_manifest(root)
        listed = {entry["path"] for entry in listed_files(manifest)} if manifest else set()
        strays = [file.name for path, file in found.items() if path not in listed]
        if strays or not manifest:
            raise DataError(
                f"{_some(strays)} left in the dataset {root.shown} by a run or task that was replaced or did "
                "not finish. Read the dataset with ss.load, or name the files that its manifest.json lists."
            )
        splits = [
            name
            for name, split in sorted(manifest["splits"].items())
            if any(shard["path"] in found for shard in split["files"])
        ]
        if len(splits) > 1 and SPLIT not in file.captures:
            yield (
                f"the splits {', '.join(splits)} of the dataset {root.shown} are all read as train. "
                f"To keep them apart, put {{{SPLIT}}} in 'path' in the place of their folders."
            )


def doubts_about(files: Sequence[InputFile]) -> Iterator[Finding]:
    """Warnings about the files that folders and globs brought in."""
    about = [file.name for file in files if _is_about_the_data(file)]
    scripts = [file.name for file in files if file.base_name.endswith((".sh", ".py", ".ipynb", ".bat"))]
    if 0 < len(scripts) <= _NAMES_SHOWN and _DATA_NAME.search(max(files, key=lambda file: file.size).path):
        about += scripts
    known = set(about)
    records = [file.name for file in files if RECORDS_NAME.search(file.base_name) and file.name not in known]
    if len(records) <= sum(file.base_name.endswith(".txt") and file.name not in known for file in files):
        about += records
    if 0 < len(about) < len(files):
        yield Finding(
            "stray_files",
            f"{_some(about)} read as data too. If that is not meant, narrow 'path', as with *.txt.",
        )
    if unfinished := [file.name for file in files if _UNFINISHED.fullmatch(file.base_name)]:
        yield Finding(
            "stray_files",
            f"{_some(unfinished)} named as unfinished, but read. Finish the transfer, or narrow 'path'.",
        )
    if twins := [" and ".join(names) for names in twins_among(files)]:
        more = f" (and {len(twins) - _NAMES_SHOWN:,} more)" if len(twins) > _NAMES_SHOWN else ""
        yield Finding(
            "repeated_files",
            f"these look like copies of one file, and each is read: {'; '.join(twins[:_NAMES_SHOWN])}{more}. "
            "Narrow 'path', or remove the copies.",
        )
    strays = set(about)
    yield from _sum_among({file.name: file.size for file in files if file.name not in strays})
    yield from _broken_sets(files)
    yield from _cut_lines(files)


def doubts_about_contents(contents: Sequence[tuple[InputFile, int, int]]) -> Iterator[Finding]:
    """Takes the rows and the parsed bytes of each file, on which headers and compression have no effect."""
    data = {file.name: (rows, size) for file, rows, size in contents if rows and not _is_about_the_data(file)}
    counts = [rows for rows, _ in data.values()]
    # Rows of one width add up whenever their numbers do.
    if len({size / rows for rows, size in data.values()}) > 1 and 2 * max(counts) == sum(counts):
        yield from _sum_among({name: size for name, (_, size) in data.items()})


def doubt_about_splits(files: Sequence[InputFile], is_heeded: Callable[[str], bool]) -> str | None:
    """A warning, if the names of one pattern's files tell splits apart and no column that is heeded does."""
    files = [file for file in files if not _is_about_the_data(file)]
    if not files or _INSIDE_DATASET.fullmatch(files[0].path):
        return None
    named = _splits_named(files)
    held_out = _held_out(named)
    heeded = list(filter(is_heeded, files[0].captures))
    is_captured = any(splits_named_in(file.captures[name]) for file in files for name in heeded)
    # Among source code or many articles, a few files may have such names by chance.
    may_be_chance = len(files) > 20 or any(
        re.search(r"\.(py|[jt]s|java|go|rs|rb|c|cpp)$", n) for n in held_out
    )
    is_usual = 2 * len(named) > len(files) or not may_be_chance
    if is_captured or not is_usual or not 0 < len(held_out) < len(files):
        return None
    return (
        f"{_some(held_out)} named as held out, but read as train. Put {{{SPLIT}}} in 'path' in the place of "
        "the split's name, or read those files in a node of their own, with assign_split. If all are meant "
        "for training, give 'path' a list with an entry for each split."
    )


def named_as_held_out(files: Sequence[InputFile]) -> set[str]:
    return set(_held_out(_splits_named(files)))


def doubt_about_sources(firsts: Sequence[InputFile], parts: Sequence[str] = ()) -> str | None:
    """For the sources whose rows all go to train: the first file of each, or its name if it is no file."""
    named = _splits_named(firsts) | {name: found for name in parts if (found := splits_named_in(name))}
    held_out = _held_out(named)
    if not 0 < len(held_out) < len(named):
        return None
    return (
        f"{_some(held_out)} named as held out, but read as train, like a source that is named so. "
        "Follow each such source with assign_split, even if its split is to be train."
    )


def _is_about_the_data(file: InputFile) -> bool:
    return bool(_ABOUT_THE_DATA.fullmatch(without_compression(file.base_name)))


def _sum_among(sizes: dict[str, int]) -> Iterator[Finding]:
    if whole := made_of_the_others(sizes):
        yield Finding(
            "repeated_files",
            f"{whole} holds exactly as much as the other files together, and all are read. If it is made of "
            "them, narrow 'path'.",
        )


def _held_out(named: dict[str, set[str]]) -> list[str]:
    return [name for name, splits in named.items() if TRAIN not in splits]


def _splits_named(files: Sequence[InputFile]) -> dict[str, set[str]]:
    folder = os.path.commonprefix([file.path for file in files]).rfind("/")  # noqa: RUF071 (also of URIs)
    named = {file.name: found for file in files if (found := splits_named_in(file.path[folder + 1 :]))}
    shared = set.intersection(*named.values()) if named else set()  # as in `train` and `train_dev`
    return {name: found - shared or found for name, found in named.items()}


def _broken_sets(files: Sequence[InputFile]) -> Iterator[Finding]:
    """Names such as `train-00001-of-00004` say how many files belong together."""
    sets: defaultdict[tuple[str, str], defaultdict[int, list[InputFile]]]
    sets = defaultdict(lambda: defaultdict(list))
    for file in files:
        if shard := _SHARD.fullmatch(file.path):
            sets[shard[1], shard[4]][int(shard[3])].append(file)
    for (start, end), by_total in sets.items():
        (total, (first, *rest)), *others = by_total.items()
        if others:
            yield Finding(
                "repeated_files",
                f"{first.name} and {others[0][1][0].name} belong to two sets of shards, so rows may be read "
                "twice. Remove the older set, or narrow 'path'.",
            )
        elif 1 + len(rest) < total:
            # Where the others are in the folder, the pattern has left them out on purpose.
            folder = first.folder
            shards = (_SHARD.fullmatch((folder / entry.base_name).shown) for entry in folder.entries())
            there = sum(bool(shard and (shard[1], shard[4]) == (start, end)) for shard in shards)
            if there == 1 + len(rest):
                yield Finding(
                    "missing_shards",
                    f"{first.name} is one of {total:,} shards, but its folder holds only {there:,}. "
                    "Fetch the others. If a part is meant, list its files in 'path'.",
                )


def _cut_lines(files: Sequence[InputFile]) -> Iterator[Finding]:
    for file, following in itertools.pairwise(files):
        piece = _FIRST_PIECE.fullmatch(file.path)
        if piece and following.path in (f"{piece[1]}ab", f"{piece[1]}01") and file.folder.is_local:
            if isinstance(ends := ends_of(file), bytes) and not ends.endswith(b"\n"):
                yield Finding(
                    "parsing",
                    f"{file.name} ends inside a line, which may go on in {following.name}. If a file was cut "
                    "by bytes, join its pieces first.",
                )
            return


def _some(names: list[str]) -> str:
    more = f" and {len(names) - _NAMES_SHOWN:,} more" if len(names) > _NAMES_SHOWN else ""
    return f"{', '.join(names[:_NAMES_SHOWN])}{more} {'is' if len(names) == 1 else 'are'}"
