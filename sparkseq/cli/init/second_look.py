"""Signs that a corpus holds more than the chosen way of reading it will see."""

from __future__ import annotations

import contextlib
import os
import re
from collections import defaultdict
from collections.abc import Sequence

from sparkseq.cli.init.files import Corpus
from sparkseq.cli.init.notes import doubt, named
from sparkseq.cli.init.reading import READ_BYTES, opened
from sparkseq.engine.read.listing import InputFile
from sparkseq.engine.read.twins import start_of
from sparkseq.errors import DataError
from sparkseq.formats.base import Block
from sparkseq.formats.csv.dialect import Dialect, find_dialect, fold, starts_with_names
from sparkseq.formats.decoding import Decoded
from sparkseq.formats.json.values import read_values
from sparkseq.formats.parquet import first_schema

_FILES_SEEN = 20
_TAGGED_WORD = re.compile(r"(\S+[ \t])+(O|[BIELSU]-[\w.-]+)\s*|[\d.-]+\t(\S+\t){8}\S+\s*")
_AS_TABLE = "If it is a table, give the file the ending"
_STRUCTURES = {
    r"^\s*<[A-Za-z/?].*>\s*$": "are markup, whose tags are read as text. To avoid that, extract the text",
    r" \|\|\| ": "hold ' ||| '. If that parts the sides of a pair, save each side as a file of its own",
    "^__label__": "start with a label, which is read as text. To avoid that, part the two with `compute`",
    r"\S\t": f"hold a tab, which is read as text. {_AS_TABLE} .tsv",
}


def doubt_plain_text(file: str, head: str, notes: list[str]) -> None:
    lines = [line for line in head.splitlines() if line.strip()]
    structures = dict(_STRUCTURES)
    if header := re.match(r"[^\W\d]\w*([,;|])\w+(\1\w+)*\r?\n", head):
        structures[re.escape(header[1])] = f"hold {header[1]!r}, below what may be a header. {_AS_TABLE} .csv"
    for pattern, finding in structures.items():
        if sum(bool(re.search(pattern, line)) for line in lines) > 0.8 * len(lines):
            notes.append(doubt(f"Most lines of {file} {finding}."))
            return
    if sum(not re.search(r"[^\W\d]", line) for line in lines) > len(lines) / 4:
        note = (
            f"Many lines of {file} hold no letter, as the times of subtitles do, but each is read as a text."
        )
        notes.append(doubt(f"{note} To drop them, add a step `where`."))


def doubt_target(file: InputFile, notes: list[str]) -> None:
    """`train.id` may be Indonesian, or the numbers of the sentences."""
    words = start_of(file).split()
    if sum(bool(re.fullmatch(rb"[\d.,:_-]+", word)) for word in words) > 0.8 * len(words):
        note = f"{file.name} holds mostly numbers, but is taken for what the model writes."
        notes.append(doubt(f"{note} If they are ids or scores, give init only the other file."))


def doubt_tagged_words(file: str, head: str, notes: list[str]) -> None:
    """As CoNLL has them. Such a file passes for a table, or for text with one sentence to a line."""
    lines = [line for line in head.splitlines() if line.strip() and not line.startswith("# ")]
    if sum(bool(_TAGGED_WORD.fullmatch(line)) for line in lines) > 0.8 * len(lines):
        note = (
            f"Most lines of {file} hold one word with its tags, and each is read as an example. To keep "
            "sentences whole, use read_text with unit: paragraph, and part the words from their tags with "
            "`compute`."
        )
        notes.append(doubt(note))


def doubt_unpaired(files: Sequence[InputFile], encoding: str, notes: list[str]) -> None:
    """The names of two sides may be any words, as those of `article.txt` and `title.txt` are."""
    folders: defaultdict[str, list[str]] = defaultdict(list)
    for file in files:
        folders[os.path.dirname(file.name)].append(file.base_name)
    first, *others = folders.values()
    sides = list(folders) if others == [first] else []
    if len(files) == 2 and len({count_lines(file, encoding) for file in files}) == 1:
        sides = [file.name for file in files]
    if len({re.sub("[0-9]+", "", side) for side in sides}) == 2:
        note = (
            f"{named(sides)} are alike enough to be the two sides of pairs, but are read as single texts. "
            "For pairs, give init the two as SOURCE and TARGET."
        )
        notes.append(doubt(note))
    elif 1 < len({re.sub("[0-9]+", "", folder) for folder in folders}) <= _FILES_SEEN:
        note = f"The names of the folders {named(folders)} are not read. If they are labels, put {{label}}"
        notes.append(doubt(f"{note} in their place in `path`."))


def count_lines(file: InputFile, encoding: str) -> int | None:
    """None if there is too much to read."""
    lines = size = 0
    with opened(file) as stream:
        for chunk in Decoded(stream, Block(file.name), encoding).chunks:
            lines, size = lines + chunk.count(b"\n"), size + len(chunk)
            if size > READ_BYTES:
                return None
    return lines


def doubt_other_fields(corpus: Corpus, first: InputFile, kind: str, encoding: str) -> None:
    """The fields are chosen from the first file alone."""
    splits = [sides[0].files for sides in corpus.parts.values()]
    seen = (file for files in splits for file in files[:: 1 + len(files) // _FILES_SEEN])
    others = [file for file in seen if file is not first and file.size]
    if kind == "csv" and others:
        _doubt_widths(first, others, encoding, corpus.notes)
    for file in others if others and (known := _names(first, kind, encoding)) else ():
        names = _names(file, kind, encoding)
        # Without a header, the first rows of two tables have nothing in common.
        if (more := names - known) and (kind != "csv" or names & known):
            note = (
                f"{file.name} has fields that {first.name} starts without: {named(sorted(more))}. Check "
                "that `columns` reads those that hold a split or a part of the text."
            )
            corpus.notes.append(doubt(note))
            return


def _doubt_widths(first: InputFile, others: Sequence[InputFile], encoding: str, notes: list[str]) -> None:
    """Each split gets a source of its own, so no run compares them."""
    ours = _dialect(first, encoding)
    if not ours or starts_with_names(ours):
        return
    for file in others:
        if (theirs := _dialect(file, encoding)) and theirs.width != ours.width:
            note = (
                f"The fields go by number, but {first.name} has {ours.width} and {file.name} has "
                f"{theirs.width}. Check that `columns` picks the right ones in each."
            )
            notes.append(doubt(note))
            return


def _dialect(file: InputFile, encoding: str) -> Dialect | None:
    with contextlib.suppress(DataError), opened(file) as stream:
        dialect = find_dialect(file.name, Decoded(stream, Block(file.name), encoding).head)
        return dialect if dialect.rows else None
    return None


def _names(file: InputFile, kind: str, encoding: str) -> set[str]:
    """The fields of the first record. What is wrong with a file is for the survey to say."""
    if kind == "csv":
        dialect = _dialect(file, encoding)
        return {*map(fold, dialect.rows[0].cells)} if dialect and starts_with_names(dialect) else set()
    with contextlib.suppress(DataError), opened(file) as stream:
        if kind == "parquet":
            return set(first_schema(stream, None).names)
        block = Block(file.name)
        source = Decoded(stream, block, encoding)
        for _, _, value in read_values(source, block, READ_BYTES):
            return set(value) if isinstance(value, dict) else set()
    return set()
