"""On an executor: parses blocks of input files, and counts their rows or stages them."""

from __future__ import annotations

import contextlib
import os
import sys
from collections import Counter, deque
from collections.abc import Callable, Generator, Iterable, Iterator
from dataclasses import dataclass, field
from typing import BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import xxhash

from sparkseq.arrays.sizes import even_batches, row_bytes
from sparkseq.columns import HIDDEN_PREFIX, POSITION
from sparkseq.engine.execute.scratch import TASK, ScratchFile, ScratchWriter
from sparkseq.engine.execute.tasks import TaskFiles
from sparkseq.formats.base import BOOKKEEPING, DETAIL, LINE, PROBLEM, Block, Parser, UnreadableError
from sparkseq.formats.compression import as_stream
from sparkseq.storage.archive import Member
from sparkseq.storage.paths import local

SLOT = HIDDEN_PREFIX + "slot"  # the block's number within its task
CHANGED = "changed while it was read. Run again when nothing writes to it."
_BUFFER_BYTES = 1 << 20

SKIPPED = pa.schema([(PROBLEM, pa.string()), (TASK, pa.int32()), (SLOT, pa.int32()), (LINE, pa.int64())])
SKIPPED_FOLDER = "_skipped/lines"  # which Spark passes over when it reads the rows

Opener = Callable[[], contextlib.AbstractContextManager[BinaryIO]]


@dataclass(frozen=True, slots=True)
class Piece:
    """The lines of a file that start at a byte in [start, stop)."""

    file: int
    path: str
    size: int
    captures: tuple[str, ...]
    start: int = 0
    stop: int | None = None  # None: the whole file
    member: Member | None = None  # if the file is inside an archive
    by_groups: bool = False  # of Parquet, in the place of lines

    @property
    def span(self) -> range | None:
        if not self.by_groups or self.stop is None:
            return None
        return range(self.start, self.stop if self.stop < self.size else sys.maxsize)


@dataclass(slots=True)
class BlockReport:
    file: int
    start: int
    task: int
    slot: int
    block: Block
    rows: int = 0
    bytes: int = 0
    problems: Counter[str] = field(default_factory=Counter)
    first_problem: tuple[int, str] | None = None  # line and detail
    failure: tuple[int | None, str] | None = None
    listed: Counter[str] = field(default_factory=Counter)  # by reason: the lines in SKIPPED_FOLDER
    gaps: int = 0  # as in Part
    cut_short: bool = False
    stop: int | None = None
    checksum: int = 0  # of the bytes of a block that was only counted
    stored: list[ScratchFile] = field(default_factory=list)  # of the whole task, in its first block


@dataclass(frozen=True)
class BlockParser:
    parser: Parser
    captures: tuple[str, ...]
    quarantine: bool
    folder: str
    most_rows: int | None  # of a block, for a preview
    only_counts: bool = False

    @property
    def schema(self) -> pa.Schema:
        numbers = [(POSITION, pa.int64()), (TASK, pa.int32()), (SLOT, pa.int32())]
        captures = [(name, pa.string()) for name in self.captures]
        return pa.schema([*self.parser.schema, *captures, *BOOKKEEPING, *numbers])

    def stage(
        self, blocks: Iterable[tuple[Piece, Opener]], files: TaskFiles, task: int
    ) -> Generator[None, None, list[BlockReport]]:
        reports: list[BlockReport] = []
        skipped = ScratchWriter(files, f"{self.folder}{SKIPPED_FOLDER}/{task:05d}", SKIPPED)

        def rows() -> Iterator[pa.RecordBatch]:
            for slot, (piece, opener) in enumerate(blocks):
                block = Block(piece.path, piece.start == 0, piece.span)
                reports.append(BlockReport(piece.file, piece.start, task, slot, block, stop=piece.stop))
                ahead: list[int] = []
                for batch in self._parse(piece, opener, reports[-1]):
                    yield batch
                    ahead = _add_gaps(reports[-1], batch, ahead + _list_skipped(reports[-1], skipped))
                _list_skipped(reports[-1], skipped)
            skipped.close()

        if self.only_counts:
            deque(rows(), maxlen=0)
            return reports
        writer = ScratchWriter(files, f"{self.folder}rows-{task:05d}", self.schema)
        for batch in even_batches(rows()):
            writer.write(batch)
            yield
        writer.close()
        for report in reports[:1]:
            report.stored = writer.written
        return reports

    def _parse(self, piece: Piece, opener: Opener, report: BlockReport) -> Iterator[pa.RecordBatch]:
        try:
            with opener() as stream:
                read = as_stream(_summed(stream, report)) if self.only_counts else stream
                for batch in filter(len, self.parser.parse(read, report.block)):
                    if self.most_rows is not None and report.rows + len(batch) > self.most_rows:
                        report.cut_short = True
                        report.block.lines = batch[LINE][self.most_rows - report.rows].as_py()
                        yield self._numbered(batch.slice(0, self.most_rows - report.rows), piece, report)
                        return
                    yield self._numbered(batch, piece, report)
                    if report.first_problem and not self.quarantine:
                        return
        except UnreadableError as error:
            report.failure = (error.line, str(error))
        except (FileNotFoundError, PermissionError) as error:
            report.failure = (None, f"an executor cannot open it ({error.strerror}).")

    def _numbered(self, batch: pa.RecordBatch, piece: Piece, report: BlockReport) -> pa.RecordBatch:
        count, width = len(batch), len(self.parser.schema)
        arrays = [
            *batch.columns[:width],
            *(pa.repeat(pa.scalar(value, pa.string()), count) for value in piece.captures),
            *batch.columns[width:],
            pa.array(np.arange(report.rows, report.rows + count, dtype=np.int64)),
            *(pa.array(np.full(count, number, np.int32)) for number in (report.task, report.slot)),
        ]
        numbered = pa.RecordBatch.from_arrays(arrays, schema=self.schema)
        report.rows += count
        report.bytes += int(row_bytes(numbered).sum())
        if batch[PROBLEM].null_count < count:
            bad = batch.filter(pc.is_valid(batch[PROBLEM]))
            report.problems.update(bad[PROBLEM].to_pylist())
            report.first_problem = report.first_problem or (bad[LINE][0].as_py(), bad[DETAIL][0].as_py())
        return numbered


def _list_skipped(report: BlockReport, writer: ScratchWriter) -> list[int]:
    """Their origins are known only once all blocks are counted."""
    listed: list[int] = []
    while report.block.all_skipped:
        reason, lines = report.block.all_skipped.popitem()
        report.listed[reason] += len(lines)
        same = zip((reason, report.task, report.slot), SKIPPED.types, strict=False)
        arrays = [*(pa.repeat(pa.scalar(*each), len(lines)) for each in same), pa.array(np.array(lines))]
        writer.write(pa.RecordBatch.from_arrays(arrays, schema=SKIPPED))
        listed += lines
    return listed


def _add_gaps(report: BlockReport, batch: pa.RecordBatch, skipped: list[int]) -> list[int]:
    """`skipped` has the lines that no earlier batch went past. Gives those that this one does not either."""
    report.gaps += (report.listed.total() - len(skipped)) * len(batch)
    if skipped and len(batch):
        skipped.sort()
        before = np.searchsorted(skipped, batch[LINE].to_numpy())
        report.gaps += int(before.sum())
        return skipped[before[-1] :]
    return skipped


def _summed(stream: BinaryIO, report: BlockReport) -> Iterator[bytes]:
    summed = xxhash.xxh3_64()
    while chunk := stream.read(_BUFFER_BYTES):
        summed.update(chunk)
        report.checksum = summed.intdigest()
        yield chunk


@contextlib.contextmanager
def open_piece(piece: Piece) -> Iterator[BinaryIO]:
    stored = piece.member.archive if piece.member else piece
    with local(stored.path).open() as file:
        before = os.fstat(file.fileno())
        if before.st_size != stored.size:
            raise UnreadableError(
                f"it has {before.st_size:,} bytes on an executor but had {stored.size:,} when the driver "
                "listed it. Wait until it is completely written, and keep it on storage that all machines "
                "share."
            )
        if piece.member:
            yield piece.member.open(local(stored.path).open)
        else:
            yield (
                file
                if piece.stop is None or piece.by_groups
                else as_stream(_whole_lines(file, piece.start, piece.stop))
            )
        # The driver looks again too, but a shared mount may show it the file as it was for a while.
        after = os.fstat(file.fileno())
        if (after.st_size, after.st_mtime_ns) != (before.st_size, before.st_mtime_ns):
            raise UnreadableError(f"it {CHANGED}")


def _whole_lines(file: BinaryIO, start: int, stop: int) -> Iterator[bytes]:
    end = _next_line_start(file, stop)
    file.seek(_next_line_start(file, start))
    while chunk := file.read(min(_BUFFER_BYTES, end - file.tell())):
        yield chunk


def _next_line_start(file: BinaryIO, offset: int) -> int:
    if offset == 0:
        return 0
    file.seek(offset - 1)
    while (line := file.readline(_BUFFER_BYTES)) and not line.endswith(b"\n"):
        pass
    return file.tell()
