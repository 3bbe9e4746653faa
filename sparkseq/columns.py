"""Column names that mean the same in every layer."""

import re
from collections.abc import Collection

SPLIT = "split"
TRAIN = "train"
# How corpora spell the usual splits.
SPLIT_WORDS = {
    TRAIN: ("train", "training", "trn"),
    "validation": ("validation", "valid", "val", "dev", "development", "eval", "evaluation"),
    "test": ("test", "testing", "tst", "devtest", "heldout", "holdout"),
}
# Words in the names of fields that may hold it.
SPLIT_FIELDS = frozenset(("split", "splits", "splitset", "set", "subset", "partition", "fold"))
# Words in the names of what a model should write, the most telling first.
ANSWER_WORDS = (
    "decoder target tgt trg completion response output answer solution summary highlights abstract "
    "reference ref"
)
REQUEST_WORDS = "prompt instruction question problem query"
PASSAGES = ("context", "passage", "paragraph", "article", "document", "story")  # that questions share
# A split names a folder, beside the files and folders that the stored format has already.
SPLIT_NAME = re.compile(r"(?!(?:index|vocabs|quarantine|sources\.parquet)$)[A-Za-z0-9][A-Za-z0-9_.-]{0,63}")
SPLIT_NAME_RULE = (
    "up to 64 letters, digits and ._- "
    "(not index, vocabs, quarantine or sources.parquet), such as 'validation'"
)

# Hidden columns travel with each row and stay out of what users read.
HIDDEN_PREFIX = "_ss_"

FIELDS = "_ss_fields"  # a record's values, until it is known which columns they make

# (POSITION, BRANCH) is unique, and sorting by it gives source order.
POSITION = "_ss_position"  # int64
BRANCH = "_ss_branch"  # string: empty, plus 8 hex digits each time that a row became several
BRANCH_DIGITS = 8

# The lines of all sources of a run are numbered in one sequence, so an origin is one integer.
ORIGIN = "_ss_origin"  # int64, null if unknown; a list of them once packed
PARTNER = "_ss_partner"  # as ORIGIN, for the decoder side of a merge
KEY = "_ss_key"  # string, only in rows from a table with a `key`; a list once packed
ORIGINS = (ORIGIN, PARTNER, KEY)
# int64: on a row that is marked as dropped, the origin of the row that it is a copy of. It is a mark, so
# the next stage removes it.
MATCH = "_ss_mark_match"

# Lists with an item for each segment, from a pack that cuts chunks, so that an export can join them again.
DOCUMENT = "_ss_document"  # int64: the same for all chunks of an example, and 0 for one that is whole
CHUNK_START = "_ss_chunk_start"  # int64: the tokens of the example before this chunk
CHUNKS = (DOCUMENT, CHUNK_START)


def is_hidden(name: str) -> bool:
    return name.startswith(HIDDEN_PREFIX)


def words_of(name: str) -> list[str]:
    return [word.lower() for word in re.findall("[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)]


def stem(column: str) -> str:
    """`encoder_ids` to `encoder`: what the names of its companions start with."""
    return column.removesuffix("_ids")


def is_tag(name: str) -> bool:
    """Whether a column's name says that it holds what is put before many texts, such as a system prompt."""
    return not {"system", "lang", "language", "task", "prefix", "persona"}.isdisjoint(words_of(name))


def is_answer(name: str) -> bool:
    """Whether a column's name says that it holds what a model should write."""
    return any({word, word.removesuffix("s")} & {*ANSWER_WORDS.split()} for word in words_of(name))


def are_sides(names: Collection[str]) -> bool:
    """Such as `de` and `fr`, `q` and `a`, or `English` and another."""
    return "english" in map(str.lower, names) or all(len(name) <= 3 for name in names)


def is_request(name: str) -> bool:
    return name.lower() in REQUEST_WORDS.split()
