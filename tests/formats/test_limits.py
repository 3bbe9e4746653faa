"""Endless input is refused after a bounded read, and long input is read in bounded memory."""

import contextlib
import io
import itertools
import tracemalloc

import pytest

from sparkseq.formats import batches, compression
from sparkseq.formats.base import DETAIL, Block, UnreadableError
from sparkseq.formats.csv.parser import CsvParser
from sparkseq.formats.json.parser import JsonParser
from sparkseq.formats.text import TextParser
from tests.formats.reading import COMPRESSORS

LIMIT = 1 << 18
CAP = 16 * LIMIT


class Generated(io.RawIOBase):
    def __init__(self, pieces):
        self._pieces = iter(pieces)
        self._left = b""

    def readable(self):
        return True

    def readinto(self, buffer):
        piece = self._left or next(self._pieces, b"")
        piece, self._left = piece[: len(buffer)], piece[len(buffer) :]
        buffer[: len(piece)] = piece
        return len(piece)


@contextlib.contextmanager
def under_the_cap(cap=CAP):
    tracemalloc.start()
    try:
        yield
        assert tracemalloc.get_traced_memory()[1] < cap
    finally:
        tracemalloc.stop()


@pytest.fixture(autouse=True)
def small_buffers(monkeypatch):
    monkeypatch.setattr(compression, "CHUNK_BYTES", 1 << 16)
    monkeypatch.setattr(batches, "BATCH_BYTES", 1 << 16)


def first_refusal(parser, stream):
    try:
        details = (
            detail for batch in parser.parse(stream, Block("file")) for detail in batch[DETAIL].to_pylist()
        )
        return next(filter(None, details))
    except UnreadableError as error:
        return str(error)


@pytest.mark.parametrize(
    ("parser", "start", "repeated", "message"),
    [
        (TextParser(max_line_bytes=LIMIT), b"a\n", b"x", "max_line_bytes"),
        (
            TextParser(max_line_bytes=LIMIT, unit_name="paragraph"),
            b"a\n",
            b"x" * 99 + b"\n",
            "max_line_bytes",
        ),
        (TextParser(max_line_bytes=LIMIT, unit_name="file"), b"a\n", b"x\n", "max_line_bytes"),
        (JsonParser(max_line_bytes=LIMIT), b'{"a": "', b"x", "max_line_bytes"),
        (JsonParser(max_line_bytes=LIMIT), b'[{"a": "', b"x", "max_line_bytes"),
        (JsonParser(max_line_bytes=LIMIT), b"[", b"[", "100 levels deep"),
        (CsvParser(max_line_bytes=LIMIT), b"a,b\n1,", b"x", "max_line_bytes"),
        (CsvParser(max_line_bytes=LIMIT), b'a,b\n1,"', b"x" * 99 + b"\n", "max_line_bytes"),
    ],
)
def test_a_record_without_end_is_refused(parser, start, repeated, message):
    pieces = itertools.chain([start], itertools.repeat(repeated * (4000 // len(repeated)), 10_000))
    with under_the_cap():
        assert message in first_refusal(parser, io.BufferedReader(Generated(pieces)))
    assert sum(1 for _ in pieces) > 9_000, "it should stop reading at the limit"


@pytest.mark.parametrize("name", COMPRESSORS)
def test_a_compression_bomb_is_never_held_whole(name):
    bomb = io.BytesIO(COMPRESSORS[name](b"x" * (3 * CAP) + b"\nafter"))
    with under_the_cap(2 * CAP):  # bzip2 has tables of its own
        parsed = list(TextParser(max_line_bytes=LIMIT).parse(bomb, Block("file")))
    assert [text for batch in parsed for text in batch["text"].to_pylist()] == [None, "after"]


def test_a_json_array_streams():
    item = b'{"text": "' + b"x" * 4000 + b'"},'
    count = 3 * CAP // len(item)
    stream = io.BufferedReader(Generated(itertools.chain([b"["], itertools.repeat(item, count), [b"{}]"])))
    with under_the_cap():
        assert sum(batch.num_rows for batch in JsonParser().parse(stream, Block("file"))) == count + 1
