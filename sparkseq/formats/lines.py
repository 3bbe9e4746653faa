"""UTF-8 chunks to lines. A line ends at LF alone, less one CR before it and byte-order marks at its start."""

from __future__ import annotations

import re
from codecs import BOM_UTF8
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from sparkseq.formats.base import Block, UnreadableError
from sparkseq.formats.batches import Fault
from sparkseq.formats.decoding import Decoded

KEPT_BYTES = 1 << 16  # how much of a record that is too long goes to quarantine

_MARKS = re.compile(rb"(?:\xef\xbb\xbf)*")
_MARKS_AFTER_LF = re.compile(rb"\n(?:\xef\xbb\xbf)+")


class Lines(NamedTuple):
    first: int  # the number of the first line, from 1 at the start of the block
    text: pa.Array  # null for a bad line
    faults: dict[int, Fault]  # by index into `text`


def read_lines(source: Decoded, block: Block, max_bytes: int) -> Iterator[Lines]:
    """All the block's lines, which it also counts in `block.lines`."""
    block.lines = 0
    for run in whole_lines(source, block, max_bytes):
        text, faults = _split(run, source, max_bytes)
        block.lines += len(text)
        yield Lines(block.lines - len(text) + 1, text, faults)


def whole_lines(source: Decoded, block: Block, max_bytes: int, end: bytes = b"\n") -> Iterator[bytes]:
    """Runs of lines that each finish with `end`. A line far over the limit is cut, but stays over it."""
    pending: list[bytes] = []
    size = 0
    is_skipping = False
    is_first_line = block.is_first and end == b"\n"
    for chunk in source.chunks:
        if is_skipping:
            _, found, chunk = chunk.partition(end)
            is_skipping = not found
        cut = chunk.rfind(end) + 1
        if cut:
            run = b"".join([*pending, memoryview(chunk)[:cut]])
            pending, size = [], 0
            if is_first_line:
                _warn_of_cr_ends(run, block)
                is_first_line = False
            yield run
        if cut < len(chunk):
            pending.append(chunk[cut:])
            size += len(chunk) - cut
        if size > max_bytes + KEPT_BYTES:
            run = b"".join([*pending, end])
            pending, size, is_skipping = [], 0, True
            if is_first_line:
                _refuse_cr_ends(run[: max_bytes + KEPT_BYTES])
                is_first_line = False
            yield run
    last = b"".join(pending).removesuffix(b"\n")  # an editor adds one even where lines end at CR
    if without_marks(last):
        if is_first_line:
            _refuse_cr_ends(last)
        yield last + end


def without_marks(data: bytes) -> bytes:
    return data[_MARKS.match(data).end() :]  # type: ignore[union-attr]


def without_crlf_and_marks(run: bytes) -> bytes:
    """Makes CRLF into LF, and drops the byte-order marks that `cat` leaves at the start of lines."""
    if b"\r" in run:
        run = run.replace(b"\r\n", b"\n")
    if BOM_UTF8[:1] in run:  # one byte is found many times as fast as three
        run = _MARKS_AFTER_LF.sub(b"\n", without_marks(run))
    return run


def too_long(record: bytes, source: Decoded, max_bytes: int, what: str = "line") -> Fault:
    detail = (
        f"the {what} is longer than max_line_bytes ({max_bytes:,}). "
        "Raise that limit if the text really is so long."
    )
    return Fault("too_long", detail, source.original(record[: min(max_bytes, KEPT_BYTES)]))


def _split(run: bytes, source: Decoded, max_bytes: int) -> tuple[pa.Array, dict[int, Fault]]:
    data = np.frombuffer(run, np.uint8)
    ends = np.flatnonzero(data == ord("\n"))
    # To search Japanese for marks takes as long as all the rest, so look only where lines start.
    starts = np.append(0, ends[:-1] + 1)
    if b"\r" in run or BOM_UTF8[1] in data[starts[data[starts] == BOM_UTF8[0]] + 1]:
        run = without_crlf_and_marks(run)
        ends = np.flatnonzero(np.frombuffer(run, np.uint8) == ord("\n"))
    offsets = np.zeros(len(ends) + 1, np.int32)
    offsets[1:] = ends - np.arange(len(ends))
    if np.diff(offsets).max() <= max_bytes and b"\0" not in run:
        buffers = [None, pa.py_buffer(offsets), pa.py_buffer(run.replace(b"\n", b""))]
        try:
            return pa.Array.from_buffers(pa.binary(), len(ends), buffers).cast(pa.string()), {}
        except pa.ArrowInvalid:
            pass  # not UTF-8: find the lines at fault
    lines = run.split(b"\n")[:-1]
    faults = {}
    for index, line in enumerate(lines):
        if fault := too_long(line, source, max_bytes) if len(line) > max_bytes else source.fault(line):
            faults[index] = fault
    return pa.array([None if i in faults else line for i, line in enumerate(lines)], pa.string()), faults


_CONVERT = r"Convert the file with: tr '\r' '\n' < old > new"


def _refuse_cr_ends(text_without_lf: bytes) -> None:
    if b"\r" in text_without_lf.rstrip(b"\r"):
        raise UnreadableError(
            f"its lines end in CR alone (old Mac style), but a line ends at LF. {_CONVERT}", 1
        )


def _warn_of_cr_ends(run: bytes, block: Block) -> None:
    if b"\r" in run[: run.index(b"\n")].rstrip(b"\r"):
        block.warnings.append(
            f"line 1 holds carriage returns (CR), which were kept as text. Are they line ends? {_CONVERT}"
        )
