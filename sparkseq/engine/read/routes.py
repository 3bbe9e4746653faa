"""By which of Spark's readers a file that Python cannot open travels to its parser."""

from __future__ import annotations

from codecs import BOM_UTF8
from collections import Counter
from dataclasses import dataclass
from typing import BinaryIO, Literal

import pyarrow as pa
import pyarrow.parquet as pq

from sparkseq.engine.read.listing import InputFile
from sparkseq.formats.arrow_types import is_plain
from sparkseq.formats.base import HEAD_BYTES, Parser, UnreadableError
from sparkseq.storage.spark_bytes import ending_of

# Hadoop unpacks these by their names. It takes a damaged bz2 file for a short one, refuses padding after
# gzip data, and often lacks zstd.
_UNPACKED = (".gz", ".gzip", ".bz2", ".zst", ".zstd", ".lz4", ".snappy", ".deflate", ".lzo")
_CODECS = ("UNCOMPRESSED", "SNAPPY", "GZIP", "ZSTD")  # that every Spark reads in Parquet
_SEPARATORS = b'\n}>", '
# Spark holds a row group whole, and hands over 10,000 rows at once.
_LARGEST_GROUP, _LARGEST_ROW = 256 << 20, 16 << 10


@dataclass(frozen=True)
class Route:
    """`whole` is one row. `lines` and `rows` come in blocks to many tasks, and `stream` in order to one."""

    kind: Literal["whole", "lines", "stream", "rows"]
    separator: bytes = b""
    ending: str = ""
    start: bytes = b""  # that Spark leaves out
    columns: pa.Schema | None = None  # that Spark's own Parquet reader is asked for


def route_of(file: InputFile, parser: Parser) -> tuple[Route, int | None]:
    """For a file that is too large for one row. With the number of rows that must arrive, if known."""
    with file.stored.open() as stream:
        head, ending = stream.read(HEAD_BYTES), ending_of(file.stored.name)
        if not file.member and head.startswith(b"PAR1") and (found := _as_rows(stream, file, parser)):
            return found
        is_plain_text = not file.member and ending.lower() not in _UNPACKED
        if is_plain_text and parser.can_split(file.path, head) and not _ends_with_mark(stream, file):
            return Route("lines", b"\n"), None
    return Route("stream", _separator(head), ending, BOM_UTF8 * head.startswith(BOM_UTF8)), None


def _ends_with_mark(stream: BinaryIO, file: InputFile) -> bool:
    """As `cat` leaves it after an empty file. Among Spark's lines it would look like an empty line."""
    if _is_slow_to_seek(file):
        return False
    stream.seek(max(file.size - len(BOM_UTF8), 0))
    return stream.read(len(BOM_UTF8)) == BOM_UTF8


def _is_slow_to_seek(file: InputFile) -> bool:
    """Through Spark Connect a file's end costs a pass over all of it."""
    return file.stored.filesystem.type_name == "py::spark-connect"


def _as_rows(stream: BinaryIO, file: InputFile, parser: Parser) -> tuple[Route, int] | None:
    """Only where Spark's reader gives just what pyarrow's does."""
    if not parser.parquet or _is_slow_to_seek(file):
        return None
    try:
        footer = pq.ParquetFile(stream)
        stored = footer.schema_arrow
        columns = pa.schema([stored.field(name) for name in parser.parquet.fields_needed(stored)])
    except (UnreadableError, pa.ArrowException):  # the parser will say what is wrong
        return None
    groups = [footer.metadata.row_group(index) for index in range(footer.num_row_groups)]
    is_small = all(
        group.total_byte_size <= min(_LARGEST_GROUP, _LARGEST_ROW * max(group.num_rows, 1))
        for group in groups
    )
    is_distinct = len({"_metadata", *map(str.lower, stored.names)}) > len(stored)  # to Spark
    chunks = (group.column(index) for group in groups for index in range(group.num_columns))
    is_usual = all(
        each.compression in _CODECS and "BYTE_STREAM_SPLIT" not in each.encodings for each in chunks
    )
    if (
        is_small
        and is_distinct
        and is_usual
        and all(map(is_plain, columns.types))
        and footer.metadata.num_rows
    ):
        return Route("rows", columns=columns), footer.metadata.num_rows
    return None


def _separator(head: bytes) -> bytes:
    """A byte that is likely to come again and again, so that no row is large."""
    counts = Counter(head)
    return bytes(
        [next((byte for byte in _SEPARATORS if counts[byte] >= 16), max(counts, key=counts.__getitem__))]
    )
