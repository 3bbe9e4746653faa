"""One source's files, and the tasks in which Python opens and parses them."""

from __future__ import annotations

import functools
import itertools
import pickle
import zlib
from collections.abc import Generator, Iterator
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa

from sparkseq.engine.execute.run import Run
from sparkseq.engine.execute.tasks import TaskFiles, run_tasks
from sparkseq.engine.read.blocks import BlockParser, BlockReport, Piece, open_piece
from sparkseq.engine.read.listing import InputFile, read_together
from sparkseq.formats.base import HEAD_BYTES, Parser
from sparkseq.storage.location import Location

BLOCK_BYTES = 32 << 20
_PIECES = 4  # to a block that is only counted: a later task starts reading at one of them
_COST_OF_OPENING = 16 << 10  # in bytes that could be parsed meanwhile
_PREVIEW_FILES = 32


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
    block_bytes: int = BLOCK_BYTES

    def block_parser(self, folder: str = "", most_rows: int | None = None) -> BlockParser:
        return BlockParser(self.parser, self.captures, self.quarantine, folder, most_rows, self.only_counted)

    def piece(self, number: int, start: int = 0, stop: int | None = None) -> Piece:
        file = self.files[number]
        captures = tuple(file.captures[name] for name in self.captures)
        return Piece(
            number, file.path, file.size, captures, start, stop, file.member, bool(self.parser.parquet)
        )


def is_direct(run: Run, scan: Scan) -> bool:
    return all(run.cluster.reaches(file.folder) for file in scan.files)


def is_read_in_place(run: Run, scan: Scan) -> bool:
    """Whether tasks had better parse the files again than read stored rows."""
    if run.settings.preview_rows or not scan.parser.is_quick or any(file.member for file in scan.files):
        return False
    telling = [*scan.files[:1], *(file for file in scan.files if file.size > scan.block_bytes // _PIECES)]
    return all(_can_split(scan, file) for file in telling)


def file_numbers(run: Run, scan: Scan) -> range:
    return range(min(len(scan.files), _PREVIEW_FILES) if run.settings.preview_rows else len(scan.files))


def scan_directly(run: Run, scans: list[Scan]) -> None:
    folder = run.stages.new_folder()
    parsers = [
        scan.block_parser(f"{number}/", run.settings.preview_rows) for number, scan in enumerate(scans)
    ]
    # Largest first, so that one big gzip file is not the last to start. Paths compress well.
    tasks = [
        (
            sum((piece.stop or piece.size) - piece.start for piece in task),
            zlib.compress(pickle.dumps((n, task)), 1),
        )
        for n, scan in enumerate(scans)
        for task in _plan_tasks(run, scan)
    ]
    packed = [task for _, task in sorted(tasks, key=lambda task: -task[0])]

    def work(batches: Iterator[pa.RecordBatch], files: TaskFiles) -> Generator[None, None, Any]:
        reports = []
        for task in (task for batch in batches for task in batch["id"].to_pylist()):
            number, pieces = pickle.loads(zlib.decompress(packed[task]))
            blocks = ((piece, functools.partial(open_piece, piece)) for piece in pieces)
            reports.append((number, (yield from parsers[number].stage(blocks, files, task))))
        return reports

    numbers = run.cluster.spark.range(0, len(tasks), 1, max(len(tasks), 1))
    results = run_tasks(run.cluster, numbers, work, folder) if tasks else ()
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
    for group in read_together(scan.files, file_numbers(run, scan)):
        file = scan.files[group[0]]
        if file.size > step and not run.settings.preview_rows and _can_split(scan, file):
            starts = range(0, file.size, step)
            yield from ([scan.piece(group[0], start, min(start + step, file.size))] for start in starts)
        else:
            yield [scan.piece(number) for number in group]


def _can_split(scan: Scan, file: InputFile) -> bool:
    return not file.member and bool(scan.parser.parquet or scan.parser.can_split(file.path, _head_of(file)))


def _head_of(file: InputFile) -> bytes:
    with file.location.open() as stream:
        return stream.read(HEAD_BYTES)
