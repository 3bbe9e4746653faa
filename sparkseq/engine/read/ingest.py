"""Turns a scan's blocks into a frame: positions, origins, and the records that could not be read."""

from __future__ import annotations

import functools
import itertools
import posixpath
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from sparkseq.columns import BRANCH, ORIGIN, POSITION, TRAIN
from sparkseq.dataset.format.checked import CheckedFile
from sparkseq.engine.dropped import list_dropped
from sparkseq.engine.execute import staging
from sparkseq.engine.execute.feed import Feed
from sparkseq.engine.execute.frame import Extent, Frame, Part
from sparkseq.engine.execute.ledger import Entry
from sparkseq.engine.execute.row_tasks import store_rows
from sparkseq.engine.execute.run import Run
from sparkseq.engine.execute.scratch import TASK
from sparkseq.engine.execute.sharding import PlannedShard
from sparkseq.engine.execute.source_groups import MOST_GROUPS, SourceGroup, grouped
from sparkseq.engine.execute.tasks import TaskFiles
from sparkseq.engine.read.blocks import SKIPPED, SKIPPED_FOLDER, SLOT, BlockReport
from sparkseq.engine.read.file_checks import doubts_about_contents
from sparkseq.engine.read.listing import InputFile
from sparkseq.engine.read.reread import Reread, staged_rows
from sparkseq.engine.read.scan import Scan, is_direct
from sparkseq.engine.spark.sql import Column, DataFrame, F, column, lookup
from sparkseq.errors import DataError
from sparkseq.formats.base import DETAIL, LINE, PROBLEM, RAW
from sparkseq.kernels.base import Tally
from sparkseq.storage.location import Location

_QUARANTINE = pa.schema(
    [(ORIGIN, pa.int64()), ("reason", pa.string()), ("detail", pa.string()), ("raw", pa.binary())]
)
_MOST_WARNINGS = 5


@dataclass(frozen=True)
class BlockFacts:
    """What the parser noted in `Block.facts`."""

    file: InputFile
    lines_before: int
    facts: Any
    unit: str  # what the parser's lines count

    def place(self, line: int | None) -> str:
        """A line of the block, for messages."""
        if line is None:
            return self.file.name
        number = self.lines_before + line
        return (
            f"{self.file.name}:{number}" if self.unit == "line" else f"{self.file.name}, {self.unit} {number}"
        )


@dataclass(frozen=True)
class Ingested:
    frame: Frame  # the parser's columns and the captures, without the bad records
    blocks: list[BlockFacts]  # in source order
    scan: Scan


def ingest(run: Run, entry: Entry, scan: Scan) -> Ingested:
    assert scan.folder is not None
    reports = sorted(scan.reports, key=lambda report: (report.file, report.start))
    # A preview stops where the first file was cut, as later rows would be out of place.
    cut = next((number for number, report in enumerate(reports) if report.cut_short), len(reports))
    used, unused = reports[: cut + 1], reports[cut + 1 :]

    blocks, parts, origins, warnings, counted, contents = [], [], [], [], [], []
    for number, group in itertools.groupby(used, lambda report: report.file):
        file, own = scan.files[number], list(group)
        before = [0, *itertools.accumulate(report.block.lines for report in own)]
        first_origin = run.record.sources.add(file.path, before[-1], scan.parser.unit)
        for report, lines_before in zip(own, before, strict=False):
            blocks.append(BlockFacts(file, lines_before, report.block.facts, scan.parser.unit))
            _raise_if_bad(report, blocks[-1], scan.quarantine)
            origins.append(first_origin + lines_before - 1)
            warnings += [f"{file.name}: {warning}" for warning in report.block.warnings]
        rows = sum(report.rows for report in own)
        contents.append((file, rows, sum(report.bytes for report in own)))
        counted.append(_counted(file, own, first_origin))
        if rows == 1 and own[0].block.warning_if_alone and not own[0].cut_short:
            warnings.append(f"{file.name}: {own[0].block.warning_if_alone}")
        unit = "line" if rows == before[-1] and scan.parser.unit == "line" else "row"
        parts.append(Part(file.name, rows, unit, _gaps(own)))
    entry.groups = grouped(counted) or [SourceGroup({}, [], 0)]
    for name in sorted({*scan.captures} - {*entry.groups[0].captures}) if counted else ():
        run.record.notes.append(
            f"{entry.title}: the rows are not counted by {{{name}}}, which makes over {MOST_GROUPS:,} groups."
        )
    for finding in () if run.settings.preview_rows else doubts_about_contents(contents):
        run.record.warn(*finding, entry)
    warnings = list(dict.fromkeys(warnings))
    if len(warnings) > _MOST_WARNINGS + 1:
        warnings[_MOST_WARNINGS:] = [
            f"{len(warnings) - _MOST_WARNINGS:,} more warnings about files are not shown."
        ]
    for warning in warnings:
        run.record.warn("parsing", warning, entry)

    positions = [0, *itertools.accumulate(report.rows for report in used)]
    entry.rows_read = rows = positions.pop()
    problems = sum((report.problems for report in used), Counter[str]())
    feed: Feed | None = None
    if scan.only_counted:
        feed = Reread(scan, used, origins)
        df = feed.to_df(run.cluster.spark)
    else:
        is_whole = rows and not problems and not run.settings.preview_rows
        if is_whole and is_direct(run, scan) and run.cluster.reaches(scan.folder):
            feed = staged_rows(scan, used, positions, origins)
        df = staging.read(run, scan.folder, scan.block_parser().schema, rows > 0)
        starts = _of_block(reports, [*positions, *[rows] * len(unused)])
        origin = F.col(LINE) + _of_block(reports, origins)
        df = df.withColumns({POSITION: F.col(POSITION) + starts, BRANCH: F.lit(""), ORIGIN: origin})
        if run.settings.dropped_detail and any(report.listed for report in reports):
            _list_skipped(run, entry, scan.folder, origin)
        if unused:
            df = df.where(F.col(POSITION) < rows)
        if problems:
            _quarantine(run, entry, df, problems)
            df = df.where(F.col(PROBLEM).isNull())
        df = df.select(*map(column, [*scan.parser.schema.names, *scan.captures, POSITION, BRANCH, ORIGIN]))
    for report, position, origin_before in zip(used, positions, origins, strict=True):
        entry.rows_read += report.block.skipped.total()
        entry.tally.absorb(_skipped(report, position, origin_before))
    frame = Frame(
        df,
        extents={TRAIN: Extent(rows - problems.total(), sum(r.bytes for r in used), 0, max(rows - 1, 0))},
        parts=tuple(parts),
        staged=not scan.only_counted,
        gapless=not problems,
        partial=cut < len(reports) or len(parts) < len(scan.files),
    )
    return Ingested(frame.with_feed(feed), blocks, scan)


def _of_block(reports: Sequence[BlockReport], values: Sequence[int]) -> Column:
    """Each row's value, given one for each report (0 for those past the end)."""
    padded = zip(reports, itertools.chain(values, itertools.repeat(0)), strict=False)
    stored = sorted((report.task, report.slot, value) for report, value in padded if report.task >= 0)
    tasks = [task for task, _, _ in stored]
    first_of_task = np.searchsorted(tasks, np.arange(max(tasks, default=0) + 1)).tolist()
    return lookup((value for _, _, value in stored), lookup(first_of_task, F.col(TASK)) + F.col(SLOT))


def _gaps(reports: Sequence[BlockReport]) -> int:
    earlier = itertools.accumulate((report.listed.total() for report in reports), initial=0)
    return sum(report.gaps + skipped * report.rows for report, skipped in zip(reports, earlier, strict=False))


def _counted(file: InputFile, reports: Sequence[BlockReport], first_origin: int) -> SourceGroup:
    span = (first_origin, first_origin + sum(report.block.lines for report in reports))
    read = sum(report.rows + report.block.skipped.total() for report in reports)
    lost = sum((report.problems + report.block.skipped for report in reports), Counter[str]())
    return SourceGroup(file.captures, [span], read, lost)


def _skipped(report: BlockReport, position: int, origin_before: int) -> Tally:
    block = report.block
    examples = {
        reason: [
            {"order": [position, ""], "origins": {ORIGIN: origin_before + line}, "values": {}}
            for line in lines
            if line <= block.lines  # a preview ends before the parser does
        ]
        for reason, lines in block.first_skipped.items()
    }
    return Tally(dropped=block.skipped, examples=examples, unlisted=block.skipped - report.listed)


def _list_skipped(run: Run, entry: Entry, folder: Location, origin: Column) -> None:
    own = sorted(
        name for name in set(map(posixpath.dirname, folder.sizes())) if name.endswith(SKIPPED_FOLDER)
    )
    df = functools.reduce(
        lambda a, b: a.union(b), (staging.read(run, folder / n, SKIPPED, True) for n in own)
    )
    lines = df.select(F.lit("").alias(BRANCH), origin.alias(ORIGIN), PROBLEM)
    entry.tally.files += list_dropped(run, entry, lines, F.col(PROBLEM)).files


def _raise_if_bad(report: BlockReport, block: BlockFacts, quarantine: bool) -> None:
    if report.failure:
        raise DataError(f"{block.place(report.failure[0])}: {report.failure[1]}")
    if report.first_problem and not quarantine:
        line, detail = report.first_problem
        raise DataError(
            f"{block.place(line)}: {detail}\nTo set such records aside and go on, use on_error: quarantine."
        )


def _quarantine(run: Run, entry: Entry, df: DataFrame, problems: Counter[str]) -> None:
    renamed = [F.col(PROBLEM).alias("reason"), F.col(DETAIL).alias("detail"), F.col(RAW).alias("raw")]
    if run.record.concealers:
        # In a broken record, private data may be cut, escaped or in another encoding, and so be missed.
        detail = F.lit("Its bytes and the details are left out, as the pipeline has a redact step.")
        renamed[1:] = [detail.alias("detail"), F.lit("").cast("binary").alias("raw")]
    bad = df.where(F.col(PROBLEM).isNotNull()).select(POSITION, BRANCH, ORIGIN, *renamed)
    folder, prefix = run.workspace.quarantine_folder(str(entry.number))
    with run.record.working("setting bad records aside"):
        in_order = Frame(bad.repartitionByRange(POSITION).sortWithinPartitions(POSITION))
        written = store_rows(run, in_order, _QuarantineWriter, folder, prefix=prefix)
    for file, tally in written:
        run.record.quarantined.append(file)
        entry.tally.absorb(tally)
    reasons = ", ".join(f"{reason} {rows:,}" for reason, rows in sorted(problems.items()))
    run.record.warn(
        "quarantined",
        f"{problems.total():,} of {entry.rows_read:,} records were quarantined ({reasons})",
        entry,
    )


class _QuarantineWriter:
    def __init__(self, files: TaskFiles, shard: PlannedShard) -> None:
        self._sink = CheckedFile(files.create(f"part-{shard.index:05d}"))
        self._writer = pq.ParquetWriter(self._sink, _QUARANTINE)
        self._tally = Tally()
        self._origins: list[int] = []  # the first and the last

    def write(self, batch: pa.RecordBatch) -> None:
        self._writer.write_batch(batch.select(_QUARANTINE.names))
        self._origins = [(self._origins or [batch[ORIGIN][0].as_py()])[0], batch[ORIGIN][-1].as_py()]
        reasons = batch["reason"].to_numpy(zero_copy_only=False)
        shown = batch.select([POSITION, BRANCH, ORIGIN, "detail", "raw"])
        for reason in set(reasons):
            self._tally.drop(shown, reasons == reason, reason)

    def close(self) -> tuple[dict[str, Any], Tally]:
        self._writer.close()
        facts = {"rows": self._tally.dropped.total(), "origins": [self._origins]}
        return {**self._sink.finish(), **facts}, self._tally
