"""Files that Python cannot open: Spark reads them, with its credentials, and hands them to the parsers."""

from __future__ import annotations

import functools
import io
import itertools
import re
import tempfile
from collections import Counter, defaultdict
from collections.abc import Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import IO, Any
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from sparkseq.engine.execute.run import Run
from sparkseq.engine.execute.tasks import Batches, TaskFiles, run_tasks
from sparkseq.engine.read.blocks import CHANGED, BlockParser, BlockReport, Opener, Piece
from sparkseq.engine.read.listing import read_together
from sparkseq.engine.read.routes import Route, route_of
from sparkseq.engine.read.scan import Scan, file_numbers
from sparkseq.engine.spark.sql import DataFrame, F, SparkSession, column
from sparkseq.engine.spark.types import spark_schema
from sparkseq.errors import DataError, SparkseqError
from sparkseq.formats.arrow_types import spark_type
from sparkseq.formats.base import Block, UnreadableError
from sparkseq.formats.compression import as_stream
from sparkseq.storage.spark_bytes import cut_at, literal, reader_of, stays_whole, whole

_FILES_IN_A_JOB = 20_000  # Spark's driver holds a few KB for each
_THREADS = 16
_LOST_MARK = 3  # the bytes of a byte-order mark


def scan_through_spark(run: Run, scan: Scan) -> None:
    scan.folder = run.stages.new_folder()
    numbers = [number for number in file_numbers(run, scan) if scan.files[number].size]
    if len({scan.files[number].path for number in numbers}) < len(numbers):
        raise DataError("'path' names a file twice. To repeat rows on this scheme, use concat or mix.")
    stored: defaultdict[str, list[int]] = defaultdict(list)  # an archive has several
    for number in itertools.chain(*read_together(scan.files, numbers)):
        stored[scan.files[number].stored.uri].append(number)
    large = [uri for uri, own in stored.items() if scan.files[own[0]].stored_size > scan.block_bytes]
    with ThreadPoolExecutor(_THREADS) as pool:
        found = pool.map(lambda uri: route_of(scan.files[stored[uri][0]], scan.parser), large)
        routes = dict(zip(large, found, strict=True))
    by_route: defaultdict[Route, list[str]] = defaultdict(list)
    for uri in stored:
        by_route[routes[uri][0] if uri in routes else Route("whole")].append(uri)
    for route, uris in by_route.items():
        for first in range(0, len(uris), _FILES_IN_A_JOB):
            _relay(run, scan, route, {uri: stored[uri] for uri in uris[first : first + _FILES_IN_A_JOB]})
    _check_all_came(run, scan, {stored[uri][0]: rows for uri, (_, rows) in routes.items() if rows})


def _relay(run: Run, scan: Scan, route: Route, stored: dict[str, list[int]]) -> None:
    assert scan.folder is not None
    work = _Relayed(
        scan.block_parser("", run.settings.preview_rows),
        {_without_scheme(uri): list(map(scan.piece, own)) for uri, own in stored.items()},
        route,
        first_task=max((report.task for report in scan.reports), default=-1) + 1,
    )
    for reports in run_tasks(
        run.cluster, _carried(run.cluster.spark, route, list(stored)), work, scan.folder
    ):
        scan.reports += reports


def _check_all_came(run: Run, scan: Scan, rows_expected: dict[int, int]) -> None:
    rows: Counter[int] = Counter()
    for report in scan.reports:
        rows[report.file] += report.rows
    ended_early = {r.file for r in scan.reports if r.failure or r.first_problem or r.cut_short}
    for number in file_numbers(run, scan):
        file = scan.files[number]
        if not file.size:
            scan.reports.append(BlockReport(number, 0, -1, 0, Block(file.path)))
        elif number not in rows:
            cause = (
                "is still being copied, or its copy broke off: wait for it, or remove it"
                if file.path.endswith("._COPYING_")
                else "is passed over if its name starts with _ or a dot: rename the file"
            )
            raise DataError(f"Spark gave no bytes for {file.path}. On this scheme such a file {cause}.")
        elif number not in ended_early and rows[number] != rows_expected.get(number, rows[number]):
            raise DataError(f"{file.path} {CHANGED}")


def _carried(spark: SparkSession, route: Route, uris: list[str]) -> DataFrame:
    """`path`, the `start` of the block, and `value`."""
    if route.kind == "whole":
        return whole(spark, uris)
    if route.columns is not None:
        wanted = spark_schema(pa.schema([(field.name, spark_type(field.type)) for field in route.columns]))
        reader = reader_of(spark).option("parquet.page.verify-checksum.enabled", True).schema(wanted)
        return reader.parquet(*map(literal, uris)).select(
            F.col("_metadata.file_path").alias("path"),
            F.col("_metadata.file_block_start").alias("start"),
            F.struct(*map(column, route.columns.names)).alias("value"),
        )
    df = cut_at(spark, uris, route.separator, route.ending)
    if route.kind == "stream" and not stays_whole(route.ending):
        numbered = df.withColumn("number", F.monotonically_increasing_id()).repartition(len(uris), "path")
        df = (
            numbered.sortWithinPartitions("path", "start", "number")
            .withColumn("start", F.lit(0))
            .drop("number")
        )
    return df


def _without_scheme(uri: str) -> str:
    return re.sub(r"^([A-Za-z][\w+.-]*:)?/+", "", uri)


@dataclass
class _Relayed:
    parser: BlockParser
    pieces: dict[str, list[Piece]]
    route: Route
    first_task: int

    def __call__(self, batches: Batches, files: TaskFiles) -> Generator[None, None, Any]:
        return self.parser.stage(self._blocks(batches), files, self.first_task + files.task)

    def _blocks(self, batches: Batches) -> Iterator[tuple[Piece, Opener]]:
        for (path, start), runs in itertools.groupby(_runs(batches), lambda run: run[0]):
            pieces = self.pieces.get(_without_scheme(unquote(path))) or self.pieces.get(_without_scheme(path))
            if pieces is None:
                raise SparkseqError(f"Spark read {path}, which was not among the files that were listed.")
            with tempfile.NamedTemporaryFile(prefix="sparkseq-") as spool:
                opener = self._opener(pieces[0], (values for _, values in runs), spool)
                for piece in pieces:
                    own = functools.partial(piece.member.open, opener) if piece.member else opener
                    yield replace(piece, start=start), own

    def _opener(self, piece: Piece, values: Iterator[pa.Array], spool: IO[bytes]) -> Any:
        kind, separator = self.route.kind, self.route.separator
        if kind == "whole":
            return functools.partial(io.BytesIO, next(values)[0].as_py())
        if kind == "lines":
            return lambda: as_stream(_joined(each, separator) + separator for each in values)
        if kind == "stream":
            chunks = self._stream(values, piece.member.archive.size if piece.member else piece.size)
            if not piece.member and not self.parser.parser.parquet:
                return functools.partial(as_stream, chunks)

        @functools.cache
        def fill() -> None:
            """What has to seek gets a file on the executor's disk."""
            _write_rows(values, spool) if kind == "rows" else spool.writelines(chunks)
            spool.flush()

        return lambda: fill() or open(spool.name, "rb")

    def _stream(self, values: Iterator[pa.Array], size: int) -> Iterator[bytes]:
        before, missing = self.route.start, size
        for each in values:
            chunk, before = before + _joined(each, self.route.separator), self.route.separator
            missing -= len(chunk)
            yield chunk
        # A listing through Spark Connect does not show the mark, which says nothing new of UTF-8.
        is_utf8 = self.parser.parser.encoding == "utf-8"
        if (missing := missing - _LOST_MARK * (is_utf8 and missing >= _LOST_MARK)) not in (0, 1):
            raise UnreadableError(f"Spark gave {size - missing:,} of its {size:,} bytes, as if it {CHANGED}")
        yield self.route.separator * missing  # Spark does not tell whether the file ends with one


def _runs(batches: Batches) -> Iterator[tuple[tuple[str, int], pa.Array]]:
    """The values of each run of rows from one block."""
    for batch in filter(len, batches):
        path, start = batch["path"], batch["start"]
        changes = pc.or_(pc.not_equal(path[1:], path[:-1]), pc.not_equal(start[1:], start[:-1]))
        edges = [0, *(edge + 1 for edge in pc.indices_nonzero(changes).to_pylist()), len(batch)]
        for first, stop in itertools.pairwise(edges):
            yield (path[first].as_py(), start[first].as_py()), batch["value"][first:stop]


def _joined(values: pa.Array, separator: bytes) -> bytes:
    one_list = pa.ListArray.from_arrays([0, len(values)], values)
    return pc.binary_join(one_list, pa.scalar(separator, values.type))[0].as_py()


def _write_rows(values: Iterator[pa.Array], file: IO[bytes]) -> None:
    """As Parquet again, so that the one parser checks and converts them."""
    batches = map(pa.RecordBatch.from_struct_array, values)
    first = next(batches)
    with pq.ParquetWriter(file, first.schema, compression="none", use_dictionary=False) as writer:
        for batch in itertools.chain([first], batches):
            writer.write_batch(batch)
