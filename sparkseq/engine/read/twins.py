"""Files that look like copies or versions of each other."""

from __future__ import annotations

import itertools
import os
import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence

import numpy as np

from sparkseq.engine.read.listing import InputFile
from sparkseq.formats.base import UnreadableError
from sparkseq.formats.compression import plain_start

_TELLING_SIZE = 1000  # smaller files may add up by chance
_FILES_COMPARED, _BYTES_COMPARED = 200, 1 << 16
_BZIP2_FILES_COMPARED = 20  # their first byte costs a block of 900 KB
_COMPRESSED = re.compile(r"\.(gz|bz2|xz|zstd?)$", re.IGNORECASE)
_BACKUP = re.compile(
    r"(~|\.(tmp|part|crdownload))$|"
    r"(( -)? (copy|kopie|copie|copia)|[-_.](old|orig|bak|backup|copy|v\d+))(?=(\.\w+)*$)"
    r"| \([^()/]*conflicted copy[^()/]*\)|\.sync-conflict-[\w-]+"
    r"|[._-](snappy|zstd|gzip|gz|lz4|brotli|uncompressed)(?=\.parquet$)"
    r"|(?<=/)copy of |(?<=/)#(?=.*#$)|#$|/(backups?|bak|old|orig|v\d+)(?=/)",
    re.IGNORECASE,
)
RECORDS_NAME = re.compile(r"\.(jsonl?|ndjson|[ct]sv)$", re.IGNORECASE)
_COPY = re.compile(
    r"( \(\d+\)|( -)? copy( \(?\d+\)?)?|[-_.](old|new|orig|bak|backup|copy|final|v\d+))(?=(\.\w+)*$)",
    re.IGNORECASE,
)
# A folder of copies, or the id of the Spark job that wrote a part.
_OF_COPIES = re.compile(
    r"/(backups?|bak|old|orig|copy|archive)(?=/)|-[0-9a-f-]{36}(?=[-.]c\d{3}\.)", re.IGNORECASE
)
_PROCESSED = re.compile(
    r"(\.((de)?tok|bpe|spm?|tc|true|lc|lower|norm|clean|filtered|dedup|shuf)(\.?\d+k?)?"
    r"|[._-]((de)?tok(enized)?|bpe|clean(ed)?|filtered|dedup(ed|licated)?|shuf(fled)?|(pre)?processed"
    r"|normali[sz]ed|checkpoint|sample))+(?=\.|$)"
)
_DOWNLOADED_AGAIN = re.compile(r"\.[1-9]$")


def without_compression(path: str) -> str:
    return _COMPRESSED.sub("", path)


def before_processing(path: str) -> str:
    """`train.en` for `train.tok.bpe.32000.en`."""
    folder, _, name = without_compression(path).rpartition("/")
    return f"{folder}/{_PROCESSED.sub('', name)}"


def twins_among(files: Sequence[InputFile]) -> list[tuple[str, ...]]:
    paths = {file.path for file in files}
    groups = _alike(files, lambda file: RECORDS_NAME.sub("", before_processing(_BACKUP.sub("", file.path))))
    filled = [file for file in files if file.size]
    groups += _alike(filled, lambda file: (_COPY.sub("", _OF_COPIES.sub("", file.path)), file.size))
    groups += _alike(
        filled,
        lambda file: (
            first if (first := _DOWNLOADED_AGAIN.sub("", file.path)) in paths else file.path,
            file.size,
        ),
    )
    for perhaps_linked in _alike([f for f in filled if f.folder.is_local], lambda f: (f.size, f.modified)):
        groups += _alike(perhaps_linked, lambda file: os.path.realpath(file.path))
    large = [file for file in filled if file.size >= _TELLING_SIZE and file.folder.is_local]
    as_large = itertools.chain(*_alike(large, lambda file: file.size))
    groups += _alike([*itertools.islice(as_large, _FILES_COMPARED)], lambda file: (file.size, ends_of(file)))
    if not groups and len(large) > 1:
        most = _BZIP2_FILES_COMPARED if large[0].path.endswith(".bz2") else _FILES_COMPARED
        starts = sorted(((start_of(file), file) for file in large[:most]), key=lambda each: each[0])
        groups = [
            [a, b]
            for (start, a), (other, b) in itertools.pairwise(starts)
            if start and other.startswith(start)
        ]
    return sorted({tuple(file.name for file in group) for group in groups})


def made_of_the_others(sizes: Mapping[str, int]) -> str | None:
    filled = [size for size in sizes.values() if size]
    is_sum = len(filled) > 2 and 2 * max(filled) == sum(filled) and max(filled) >= _TELLING_SIZE
    return max(sizes, key=sizes.__getitem__) if is_sum else None


def start_of(file: InputFile) -> bytes:
    """A later export that holds all of an earlier one starts as that does."""
    try:
        with file.location.open() as stream:
            return plain_start(stream, _BYTES_COMPARED)
    except (OSError, UnreadableError):  # which the scan reports, with its place
        return b""


def ends_of(file: InputFile) -> bytes | str:
    try:
        with file.location.open() as stream:
            start = stream.read(_BYTES_COMPARED)
            stream.seek(max(0, file.size - _BYTES_COMPARED))
            return start + stream.read()
    except (OSError, UnreadableError):  # which the scan reports, with its place
        return file.path


def _alike(files: Sequence[InputFile], key: Callable[[InputFile], Hashable]) -> list[list[InputFile]]:
    """The groups of two or more. Of a file that is alone it keeps only a number."""
    hashes = np.fromiter((hash(key(file)) for file in files), np.int64, len(files))
    _, places, counts = np.unique(hashes, return_inverse=True, return_counts=True)
    groups = defaultdict(list)
    for number in np.flatnonzero(counts[places] > 1).tolist():
        groups[key(files[number])].append(files[number])
    return [group for group in groups.values() if len(group) > 1]
