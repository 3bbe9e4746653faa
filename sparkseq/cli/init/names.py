"""What the names of files and fields say: a format, a language, a split."""

from __future__ import annotations

import os
import re
from collections.abc import Collection

from sparkseq.columns import is_answer, words_of
from sparkseq.engine.read.file_checks import splits_named_in
from sparkseq.engine.read.listing import InputFile
from sparkseq.engine.read.twins import start_of
from sparkseq.language_names import CODES, LANGUAGE, SPELLINGS

FORMATS = {
    **dict.fromkeys(("jsonl", "ndjson", "json"), "json"),
    **dict.fromkeys(("csv", "tsv", "tab"), "csv"),
    "parquet": "parquet",
    "tmx": "tmx",
}
# Words of names, the most telling first.
INPUTS = (
    "encoder source src prompt instruction question problem input query "
    "dialogue dialog article document context"
)

# Endings such as `pl`, `cs` and `ts` are languages too, so files are paired before this is asked.
_CODE = (
    "py pyi js jsx mjs ts tsx java kt scala c h cc cpp hpp cs go rs rb php pl lua swift sh sql r jl hs "
    "html css md rst tex"
)
_SIDE = re.compile(rf"(?<![A-Za-z0-9])(?:{LANGUAGE}|source|src|target|tgt|trg)(?![A-Za-z0-9])")
_ROLE = re.compile(
    r"(?<![A-Za-z0-9])(?:source|target|input|output|question|answer|prompt|response)s?(?![A-Za-z0-9])"
)
_STATEMENT = re.compile(r"(\);|[{}])\s*$|^(using|use|my) .*;\s*$| :-")
_NOT_DATA = re.compile(
    r"(licen[cs]e|readme|copying|notice|citation|changelog)(\.(md|txt|rst|cff|html))?"
    r"|(?-i:LICEN[CS]E|README)[-_.].*"
    r"|(md5|sha\d+)sums?(\.txt)?|.*\.(md5|sha\d+)|dataset_(infos?|dict)\.json"
    rf"|vocab(\.\w+)*\.({LANGUAGE}|src|tgt)|dict\.{LANGUAGE}\.txt",
    re.IGNORECASE,
)


def without_compression(file: str) -> str:
    return re.sub(r"\.(gz|bz2|xz|zst)$", "", file)


def suffix(file: str) -> str:
    _, dot, ending = without_compression(os.path.basename(file)).rpartition(".")
    return ending.lower() if dot else ""


def is_code(file: str) -> bool:
    """Source code or markup, whose lines mean little alone."""
    return suffix(file) in _CODE.split()


def holds_code(file: InputFile) -> bool:
    """`.pl` and `.cs` are Polish and Czech too, so for those the text decides."""
    if not is_code(file.name) or suffix(file.name) not in SPELLINGS.split():
        return is_code(file.name)
    lines = start_of(file).decode(errors="ignore").replace("\0", "").splitlines()
    return sum(bool(_STATEMENT.search(line)) for line in lines) > len(lines) / 20


def is_data(file: str) -> bool:
    return not _NOT_DATA.fullmatch(os.path.basename(file))


def side_of(file: str) -> tuple[str, str] | None:
    """The last language in a name, or a word such as `src`; and the name with a `*` in its place."""
    name = without_compression(file)
    found = list(_SIDE.finditer(name)) or list(_ROLE.finditer(name))
    if not found or (is_code(name) and found[-1].end() < len(name)):
        return None
    return found[-1][0], f"{name[: found[-1].start()]}*{name[found[-1].end() :]}"


def input_first(side: str) -> tuple[bool, bool, str]:
    """A sort key for two sides. A word such as `src`, or else English, makes the input."""
    word = next(iter(words_of(side)), "")
    return (
        is_answer(word),
        word not in ("en", "eng", "english", *INPUTS.split()),
        side,
    )


def names_direction(name: str, given: str, output: str) -> bool:
    """As `train.de-en.json` and `de_to_en.csv` do for `de` and `en`, or for `german` and `english`."""
    first, second = (f"({re.escape(side)}|{re.escape(CODES.get(side, side))})" for side in (given, output))
    return bool(re.search(rf"(?<![a-z]){first}([-_2]|[-_]to[-_]){second}(?![a-z])", name))


def split_of(name: str, shared: Collection[str] = ()) -> str | None:
    """The one split that a name such as `newstest2019` or `TrainingSet` speaks of.

    Of several, those that it has `shared` with all other names tell nothing.
    """
    found = splits_named_in(name)
    found = found.difference(shared) or found
    if found == {"validation", "test"}:  # held out in any case
        return "test"
    return found.pop() if len(found) == 1 else None
