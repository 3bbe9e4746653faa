"""Files that Python cannot open: Spark reads them, with its credentials, and hands them to the parsers."""

from __future__ import annotations

import functools
import io
import itertools
import re
from collections.abc import Generator, Iterator
from dataclasses import dataclass, replace
from typing import Any
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.compute as pc

from sparkseq.engine.execute.run import Run
from sparkseq.engine.execute.tasks import TaskFiles, run_tasks
from sparkseq.engine.read.blocks import BlockParser, BlockReport, Opener, Piece
from sparkseq.engine.read.listing import InputFile, read_together
from sparkseq.engine.read.scan import Scan, file_numbers, head_of
from sparkseq.engine.spark.paths import literal
from sparkseq.engine.spark.sql import F
from sparkseq.errors import DataError, SparkseqError
from sparkseq.formats.base import Block, Parser
from sparkseq.formats.compression import as_stream

_MOST_IN_ONE_ROW = (1 << 31) - (1 << 20)

Blocks = Iterator[tuple[Piece, Opener]]


def scan_through_spark(run: Run, scan: Scan) -> None:
    scan.folder = run.stages.new_folder()
    by_line: dict[bool, list[int]] = {False: [], True: []}
    for number in file_numbers(run, scan):
        file = scan.files[number]
        if not file.size:
            scan.reports.append(BlockReport(number, 0, -1, 0, Block(file.path)))
        else:
            by_line[_streams_by_line(scan.parser, file, scan.block_bytes)].append(number)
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
        for reports in run_tasks(run.cluster, df, work, scan.folder):
            scan.reports += reports
    for number in set(file_numbers(run, scan)) - {report.file for report in scan.reports}:
        raise DataError(
            f"Spark gave no bytes for {scan.files[number].path}. On this scheme it passes over files whose "
            "names start with _ or a dot: rename the file."
        )


def _streams_by_line(parser: Parser, file: InputFile, block_bytes: int) -> bool:
    """Otherwise the file travels as one row."""
    hadoop_unpacks = file.path.endswith((".gz", ".bz2"))
    is_large = file.size > 4 * block_bytes and not file.member
    if is_large and parser.can_split(file.path, head_of(file, decompressed=hadoop_unpacks)):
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
