"""Runs a parser over bytes as the engine would, without Spark."""

import bz2
import gzip
import io
import lzma
import zipfile
from collections import Counter
from dataclasses import dataclass, field
from unittest import mock

import pyarrow as pa

from sparkseq.formats import compression
from sparkseq.formats.base import ALL_FIELDS, DETAIL, HEAD_BYTES, LINE, PROBLEM, RAW, Block

COMPRESSORS = {
    "gzip": gzip.compress,
    "bzip2": bz2.compress,
    "xz": lambda data: lzma.compress(data, preset=0),
    "zstd": lambda data: pa.compress(data, "zstd", asbytes=True),
}


def zipped():
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        archive.writestr("a.txt", "text")
    return buffer.getvalue()


@dataclass
class Reading:
    rows: list = field(default_factory=list)  # the good ones
    lines: list = field(default_factory=list)  # of the good rows
    bad: list = field(default_factory=list)  # (line, problem, raw)
    details: list = field(default_factory=list)
    warnings: list = field(default_factory=list)
    line_count: int = 0
    skipped: Counter = field(default_factory=Counter)
    warning_if_alone: str = field(default=None, compare=False)
    facts: list = field(default_factory=list, compare=False)

    @property
    def texts(self):
        return [row["text"] for row in self.rows]


class Unseekable(io.RawIOBase):
    def __init__(self, data):
        self._data = io.BytesIO(data)

    def readable(self):
        return True

    def readinto(self, buffer):
        return self._data.readinto(buffer)


def read(parser, data, *, name="file", block_bytes=None, chunk_bytes=compression.CHUNK_BYTES, seekable=False):
    """`block_bytes` cuts the file where the parser allows it, and `chunk_bytes` sizes the read buffers."""
    data = data.encode() if isinstance(data, str) else data
    can_split = block_bytes and parser.can_split(name, data[:HEAD_BYTES])
    result = Reading()
    with mock.patch.object(compression, "CHUNK_BYTES", chunk_bytes):
        for index, piece in enumerate(cut(data, block_bytes) if can_split else [data]):
            block = Block(name, is_first=index == 0)
            stream = io.BytesIO(piece) if seekable else io.BufferedReader(Unseekable(piece))
            for batch in parser.parse(stream, block):
                assert batch.schema.names[:-4] == parser.schema.names
                assert batch.schema.types[:-4] == parser.schema.types
                batch.validate(full=True)
                for row in batch.to_pylist():
                    add_row(result, row)
            result.line_count += block.lines
            result.warnings += block.warnings
            result.skipped += block.skipped
            result.warning_if_alone = result.warning_if_alone or block.warning_if_alone
            result.facts.append(block.facts)
    return result


def add_row(result, row):
    line = result.line_count + row.pop(LINE)
    problem, detail, raw = row.pop(PROBLEM), row.pop(DETAIL), row.pop(RAW)
    if problem:
        assert all(value in (None, []) for value in row.values())
        result.bad.append((line, problem, raw))
        result.details.append(detail)
    else:
        result.rows.append(dict(row[ALL_FIELDS.name]) if list(row) == [ALL_FIELDS.name] else row)
        result.lines.append(line)


def cut(data, size):
    start = 0
    while start < len(data):
        end = data.find(b"\n", start + size - 1) + 1 or len(data)
        yield data[start:end]
        start = end
