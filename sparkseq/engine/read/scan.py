"""Gets the bytes of input files to the parsers on the executors.

Python opens local files itself, for all sources in one job. Files on other schemes are read by
Spark, with its credentials, and handed to the same parsers.
"""

from __future__ import annotations

import functools
import io
import itertools
import pickle
import re
import zlib
from collections.abc import Generator, Iterator
from dataclasses import dataclass, field, replace
from typing import Any
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.compute as pc

from sparkseq.engine.execute.run import Run
from sparkseq.engine.execute.tasks import TaskFiles, run_tasks
from sparkseq.engine.read.blocks import CHANGED, BlockParser, BlockReport, Opener, Piece, open_piece
from sparkseq.engine.read.listing import InputFile, list_files, read_together
from sparkseq.engine.spark.paths import literal
from sparkseq.engine.spark.session import setting
from sparkseq.engine.spark.sql import F
from sparkseq.errors import DataError, SparkseqError
from sparkseq.formats.base import HEAD_BYTES, Block, Parser
from sparkseq.formats.compression import as_stream, plain_chunks
from sparkseq.storage.location import Location

_BLOCK_BYTES = 32 << 20
_PIECES = 4  # to a block that is only counted: a later task starts reading at one of them
_COST_OF_OPENING = 16 << 10  # in bytes that could be parsed meanwhile
_MOST_IN_ONE_ROW = (1 << 31) - (1 << 20)
_PREVIEW_FILES = 32

Blocks = Iterator[tuple[Piece, Opener]]


@dataclass
class Scan:
    """One source's files. Once it has run, `folder` holds their rows, unless they were `only_counted`."""

    files: list[InputFile]
    parser: Parser
    captures: tuple[str, ...]
    quarantine: bool
    folder: Location | None = None
    reports: list[BlockReport] = field(default_factory=list)
    only_counted: bool = False
    block_bytes: int = _BLOCK_BYTES

    def block_parser(self, folder: str = "", most_rows: int | None = None) -> BlockParser:
        return BlockParser(self.parser, self.captures, self.quarantine, folder, most_rows, self.only_counted)

    def piece(self, number: int, start: int = 0, stop: int | None = None) -> Piece:
        file = self.files[number]
        captures = tuple(file.captures[name] for name in self.captures)
        return Piece(number, file.path, file.size, captures, start, stop, file.member)


class Scans:
    """The file sources of one run."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self._listings: dict[str, list[InputFile]] = {}
        self.planned: dict[int, Scan] = {}  # by the number of the step

    def list_files(self, pattern: str) -> list[InputFile]:
        """Listed once, so that the fingerprint describes the files that are read."""
        if pattern not in self._listings:
            self._listings[pattern] = files = list_files(pattern, self._run.settings.spark)
            if files:
                self._run.cluster.expect_input(files[0].stored, sum(file.size for file in files))
        return self._listings[pattern]

    def finished(self, step: int) -> Scan:
        run, scan = self._run, self.planned[step]
        if scan.folder is None:
            with run.record.working("reading the files"):
                if _is_direct(run, scan):
                    scans = [s for s in self.planned.values() if not s.folder and _is_direct(run, s)]
                    for each in scans:
                        each.block_bytes = _block_bytes(run)
                        each.only_counted = _is_read_in_place(run, each)
                    _scan_directly(run, scans)
                    if spoilt := [each for each in scans if each.only_counted and _has_gaps(each)]:
                        for each in spoilt:
                            each.only_counted, each.reports = False, []
                        _scan_directly(run, spoilt)
                else:
                    scans = [scan]
                    _scan_through_spark(run, scan)
                self._check_unchanged({file.path for each in scans for file in each.files})
        return scan

    def _check_unchanged(self, paths: set[str]) -> None:
        """Lists again, which on an object store is much faster than asking for each file."""
        for pattern, listed in self._listings.items():
            if read := [file for file in listed if file.path in paths]:
                files = list_files(pattern, self._run.settings.spark)
                now = {file.path: (file.size, file.modified) for file in files}
                for file in read:
                    if now.get(file.path) != (file.size, file.modified):
                        raise DataError(f"{file.name} {CHANGED}")


def _is_direct(run: Run, scan: Scan) -> bool:
    return all(run.cluster.reaches(file.location) for file in scan.files)


def _is_read_in_place(run: Run, scan: Scan) -> bool:
    """Whether tasks had better parse the files again than read stored rows."""
    if run.settings.preview_rows or not scan.parser.is_quick or any(file.member for file in scan.files):
        return False
    telling = [*scan.files[:1], *(file for file in scan.files if file.size > scan.block_bytes // _PIECES)]
    return all(_can_split(scan, file) for file in telling)


def _has_gaps(scan: Scan) -> bool:
    return scan.quarantine and any(report.problems for report in scan.reports)


def _file_numbers(run: Run, scan: Scan) -> range:
    return range(min(len(scan.files), _PREVIEW_FILES) if run.settings.preview_rows else len(scan.files))


def _block_bytes(run: Run) -> int:
    """Smaller if Spark is set to cut files smaller."""
    match = re.fullmatch(
        r"(\d+)([km]?)b?", (setting(run.cluster.spark, "spark.sql.files.maxPartitionBytes") or "").lower()
    )
    return min(int(match[1]) << {"": 0, "k": 10, "m": 20}[match[2]], _BLOCK_BYTES) if match else _BLOCK_BYTES


def _scan_directly(run: Run, scans: list[Scan]) -> None:
    folder = run.workspace.stage_folder()
    parsers = [
        scan.block_parser(f"{number}/", run.settings.preview_rows) for number, scan in enumerate(scans)
    ]
    tasks = [(n, task) for n, scan in enumerate(scans) for task in _plan_tasks(run, scan)]
    # Largest first, so that one big gzip file is not the last to start. Paths compress well.
    tasks.sort(key=lambda task: -sum((piece.stop or piece.size) - piece.start for piece in task[1]))
    packed = [zlib.compress(pickle.dumps(task), 1) for task in tasks]

    def work(batches: Iterator[pa.RecordBatch], files: TaskFiles) -> Generator[None, None, Any]:
        reports = []
        for task in (task for batch in batches for task in batch["id"].to_pylist()):
            number, pieces = pickle.loads(zlib.decompress(packed[task]))
            blocks = ((piece, functools.partial(open_piece, piece)) for piece in pieces)
            reports.append((number, (yield from parsers[number].stage(blocks, files, task))))
        return reports

    results = (
        run_tasks(run.cluster, run.cluster.spark.range(0, len(tasks), 1, len(tasks)), work, folder)
        if tasks
        else []
    )
    for number, reports in itertools.chain.from_iterable(results):
        scans[number].reports += reports
    for number, scan in enumerate(scans):
        scan.folder = folder / str(number)


def _plan_tasks(run: Run, scan: Scan) -> Iterator[list[Piece]]:
    task: list[Piece] = []
    room = scan.block_bytes
    for pieces in _inseparable_pieces(run, scan):
        size = sum(each.stop - each.start if each.stop else each.size + _COST_OF_OPENING for each in pieces)
        if task and size > room:
            yield task
            task, room = [], scan.block_bytes
        task += pieces
        room -= size
    if task:
        yield task


def _inseparable_pieces(run: Run, scan: Scan) -> Iterator[list[Piece]]:
    step = max(scan.block_bytes // _PIECES, 1) if scan.only_counted else scan.block_bytes
    for group in read_together(scan.files, _file_numbers(run, scan)):
        file = scan.files[group[0]]
        if file.size > step and not run.settings.preview_rows and _can_split(scan, file):
            starts = range(0, file.size, step)
            yield from ([scan.piece(group[0], start, min(start + step, file.size))] for start in starts)
        else:
            yield [scan.piece(number) for number in group]


def _can_split(scan: Scan, file: InputFile) -> bool:
    return not file.member and scan.parser.can_split(file.path, _head(file))


def _head(file: InputFile, *, decompressed: bool = False) -> bytes:
    with file.location.open() as stream:
        return (as_stream(plain_chunks(stream)) if decompressed else stream).read(HEAD_BYTES)


def _scan_through_spark(run: Run, scan: Scan) -> None:
    scan.folder, block_bytes = run.workspace.stage_folder(), _block_bytes(run)
    by_line: dict[bool, list[int]] = {False: [], True: []}
    for number in _file_numbers(run, scan):
        file = scan.files[number]
        if not file.size:
            scan.reports.append(BlockReport(number, 0, -1, 0, Block(file.path)))
        else:
            by_line[_streams_by_line(scan.parser, file, block_bytes)].append(number)
    path = F.col("_metadata.file_path").alias("path")
    for lines, numbers in by_line.items():
        if not numbers:
            continue
        if len({scan.files[number].path for number in numbers}) < len(numbers):
            raise DataError("'path' names a file twice. To repeat rows on this scheme, use concat or mix.")
        pieces: dict[str, list[Piece]] = {}  # an archive has several
        for number in itertools.chain(*read_together(scan.files, numbers)):
            pieces.setdefault(scan.files[number].stored.uri, []).append(scan.piece(number))
        uris = list(map(literal, pieces))
        reader = run.cluster.spark.read.options(ignoreCorruptFiles=False, ignoreMissingFiles=False)
        if lines:
            start = F.col("_metadata.file_block_start").alias("start")
            df = reader.text(uris, lineSep="\n").select(path, start, F.col("value").cast("binary"))
        else:
            whole = reader.format("binaryFile").load(uris)
            df = whole.select(path, F.lit(0).cast("bigint").alias("start"), F.col("content").alias("value"))
        work = _Relayed(
            scan.block_parser("", run.settings.preview_rows),
            {_without_scheme(uri): own for uri, own in pieces.items()},
            b"\n" if lines else b"",
            first_task=max((report.task for report in scan.reports), default=-1) + 1,
        )
        for reports in run_tasks(run.cluster, df, work, scan.folder / ("lines" if lines else "files")):
            scan.reports += reports
    for number in set(_file_numbers(run, scan)) - {report.file for report in scan.reports}:
        raise DataError(
            f"Spark gave no bytes for {scan.files[number].path}. On this scheme it passes over files whose "
            "names start with _ or a dot: rename the file."
        )


def _streams_by_line(parser: Parser, file: InputFile, block_bytes: int) -> bool:
    """Otherwise the file travels as one row."""
    hadoop_unpacks = file.path.endswith((".gz", ".bz2"))
    is_large = file.size > 4 * block_bytes and not file.member
    if is_large and parser.can_split(file.path, _head(file, decompressed=hadoop_unpacks)):
        return True
    if (file.member.archive if file.member else file).size > _MOST_IN_ONE_ROW:
        raise DataError(
            f"{file.stored.shown} is over 2 GB and cannot be read line by line on this scheme. "
            "Cut it into several files, or put it on a mounted file system."
        )
    return False


def _without_scheme(uri: str) -> str:
    return re.sub(r"^([A-Za-z][\w+.-]*:)?/+", "", uri)


@dataclass
class _Relayed:
    parser: BlockParser
    pieces: dict[str, list[Piece]]
    separator: bytes
    first_task: int

    def __call__(self, batches: Iterator[pa.RecordBatch], files: TaskFiles) -> Generator[None, None, Any]:
        return self.parser.stage(self._blocks(batches), files, self.first_task + files.task)

    def _blocks(self, batches: Iterator[pa.RecordBatch]) -> Blocks:
        for (path, start), runs in itertools.groupby(self._runs(batches), lambda run: run[0]):
            pieces = self.pieces.get(_without_scheme(unquote(path))) or self.pieces.get(_without_scheme(path))
            if pieces is None:
                raise SparkseqError(f"Spark read {path}, which was not among the files that were listed.")
            chunks = (chunk for _, chunk in runs)
            opener: Any = (
                functools.partial(as_stream, chunks)
                if self.separator
                else functools.partial(io.BytesIO, b"".join(chunks))
            )
            for piece in pieces:
                own = functools.partial(piece.member.open, opener) if piece.member else opener
                yield replace(piece, start=start), own

    def _runs(self, batches: Iterator[pa.RecordBatch]) -> Iterator[tuple[tuple[str, int], bytes]]:
        """The bytes of each run of rows from one block."""
        for batch in filter(len, batches):
            path, start = batch["path"], batch["start"]
            changes = pc.or_(pc.not_equal(path[1:], path[:-1]), pc.not_equal(start[1:], start[:-1]))
            edges = [0, *(edge + 1 for edge in pc.indices_nonzero(changes).to_pylist()), len(batch)]
            for first, stop in itertools.pairwise(edges):
                content = self.separator.join(batch["value"][first:stop].to_pylist()) + self.separator
                yield (path[first].as_py(), start[first].as_py()), content
