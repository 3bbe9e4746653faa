"""What an op can ask of the engine while it compiles."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa

from sparkseq.columns import BRANCH, BRANCH_DIGITS, HIDDEN_PREFIX, ORIGIN, is_hidden
from sparkseq.dataset.read.store import Store
from sparkseq.engine.dropped import list_dropped
from sparkseq.engine.execute import staging
from sparkseq.engine.execute.feed import Columns
from sparkseq.engine.execute.frame import ADDED_BY, DROPPED_BY, VALUES_AT, Frame, Part
from sparkseq.engine.execute.gauges import FedGauge, Gauge, Marking, RowsGauge
from sparkseq.engine.execute.ledger import Entry
from sparkseq.engine.execute.run import Run
from sparkseq.engine.execute.sharding import RoutePlan
from sparkseq.engine.read.datasets import read_datasets
from sparkseq.engine.read.ingest import Ingested, ingest
from sparkseq.engine.read.listing import InputFile
from sparkseq.engine.read.scan import Scan
from sparkseq.engine.read.scans import Scans
from sparkseq.engine.read.shifts import ShiftGauge
from sparkseq.engine.read.stored import Stored, find_datasets
from sparkseq.engine.read.tables import ingest_table
from sparkseq.engine.spark.sql import Column, DataFrame, F, SparkSession, column
from sparkseq.findings import Code, Finding
from sparkseq.kernels.base import Concealer, Kernel, Tally
from sparkseq.plan.later import LaterSteps
from sparkseq.plan.schema import SIDES, Schema

ITEM = HIDDEN_PREFIX + "item"
_MOST_BROADCAST = 1_000_000
_ITEM_NUMBER = HIDDEN_PREFIX + "item_number"
_Values = TypeVar("_Values")
Chooser = Callable[[pa.RecordBatch], np.ndarray]  # gives a mask


class Step:
    """Ops drop and add rows only through these methods, which keep the ledger.

    The engine puts the step's place before the message of any sparkseq error that the op raises,
    and gives the returned frame `schema`: the result of the op's `check`, which the op may amend.
    """

    def __init__(
        self,
        run: Run,
        scans: Scans,
        found: dict[str, Any],
        entry: Entry,
        schema: Schema,
        later: LaterSteps,
        *,
        consulted: bool = False,
    ) -> None:
        self._run, self._scans, self._found, self._entry = run, scans, found, entry
        self.schema = schema
        self.shifts_get_mended = False  # by a later step
        self.later = later
        self.consulted = consulted  # other steps only compare with its rows, which never reach the output
        self._datasets: dict[str, list[tuple[Store, Mapping[str, str]]]] = {}

    @property
    def spark(self) -> SparkSession:
        return self._run.cluster.spark

    @property
    def previewing(self) -> bool:
        """Only the first rows were read, so an op should not insist on sizes (of a vocabulary, say)."""
        return self._run.settings.preview_rows is not None

    @property
    def input_names(self) -> list[str]:
        """The node of each input, as the report calls it."""
        return [entry.node for entry in self._entry.inputs]

    def list_files(self, pattern: str) -> list[InputFile]:
        return self._scans.list_files(pattern)

    def plan_scan(self, scan: Scan) -> None:
        """Says in `prepare` what `read_files` will read, so that all sources can share one Spark job."""
        self._scans.planned[self._entry.number] = scan

    def read_files(self) -> Ingested:
        ingested = ingest(self._run, self._entry, self._scans.finished(self._entry.number))
        self.schema = replace(self.schema, dropped=not ingested.frame.gapless)
        return ingested

    def read_table(self, df: DataFrame, name: str) -> Frame:
        """Numbers the rows by the struct column KEY, if there is one, and then by their content."""
        frame = ingest_table(self._run, self._entry, df, name)
        self.schema = replace(self.schema, ordered=self.schema.ordered and frame.schema.ordered)
        return frame

    def find_datasets(self, pattern: str) -> list[tuple[Store, Mapping[str, str]]]:
        """Listed once, so that the fingerprint describes the datasets that are read."""
        if pattern not in self._datasets:
            self._datasets[pattern] = list(find_datasets(self._run, self._entry, pattern))
        return self._datasets[pattern]

    def read_datasets(self, datasets: Sequence[Stored], columns: pa.Schema) -> Frame:
        return read_datasets(self._run, self._entry, datasets, columns, consulted=self.consulted)

    def drop_from_feed(self, frame: Frame, reason: str, chosen: Chooser) -> Columns:
        """For `Frame.fed_from` after `drop`, on rows that are all live."""
        assert DROPPED_BY not in frame.df.columns
        shown = [name for name in frame.df.columns if not is_hidden(name)]
        keeps_values = self._run.settings.dropped_detail == "values" and shown
        values = {f"{VALUES_AT}{self._entry.number}": shown} if keeps_values else {}
        return partial(_drop_marks, chosen, self._run.record.ledger.code_for(self._entry, reason), values)

    def drop(self, frame: Frame, reasons: Mapping[str, Column], splits: Sequence[str] | None = None) -> Frame:
        """Drops each row for the first reason that is true of it, in these splits (None: all)."""
        code = _mark(frame, DROPPED_BY)
        marked = F.when(code.isNotNull(), code)
        if splits is not None:
            marked = marked.when(~frame.split.isin(*splits), code)
        codes = [self._run.record.ledger.code_for(self._entry, reason) for reason in reasons]
        for own, condition in zip(codes, reasons.values(), strict=True):
            marked = marked.when(condition, own)
        frame = replace(frame.with_columns({DROPPED_BY: marked}), gapless=False)
        shown = [column(name).alias(name) for name in frame.df.columns if not is_hidden(name)]
        if self._run.settings.dropped_detail != "values" or not shown:
            return frame
        # Later steps may change or leave out the columns, before a stage stores the row.
        name = f"{VALUES_AT}{self._entry.number}"
        values = F.when(F.col(DROPPED_BY).isin(*codes), F.struct(*shown))
        return frame.with_columns(
            {name: values.otherwise(F.col(name)) if name in frame.df.columns else values}
        )

    def expand(self, frame: Frame, items: Column, growth: float = 1) -> Frame:
        """One row for each item of an array, which lands in the column ITEM; remove that when done.

        A null or empty array leaves its row, with a null item: `drop` such rows first.
        `growth` estimates how many times the bytes there will be.
        """
        df = frame.df.select("*", F.posexplode_outer(frame.if_live(items)).alias(_ITEM_NUMBER, ITEM))
        number = F.coalesce(F.col(_ITEM_NUMBER), F.lit(0))
        grown = frame.with_df(df, extents={name: e.scaled(growth) for name, e in frame.extents.items()})
        grown = grown.with_columns(
            {
                BRANCH: F.concat(F.col(BRANCH), F.lpad(F.hex(number), BRANCH_DIGITS, "0")),
                ADDED_BY: F.when(number > 0, self._entry.number).otherwise(_mark(frame, ADDED_BY)),
            }
        )
        return grown.with_df(grown.df.drop(_ITEM_NUMBER))

    def kernel(self, frame: Frame, kernel: Kernel) -> Frame:
        """Adds a kernel to those that the next stage runs. `frame.arrow` is its input's schema."""
        return replace(frame, kernels=(*frame.kernels, (self._entry.number, kernel)), staged=False)

    def stage(self, frame: Frame) -> Frame:
        """Computes and stores the live rows, for an op that reads them twice or needs exact extents."""
        return staging.stage(self._run, frame, f"rows for {self._entry.op}")

    def stage_by_route(self, helper: Frame, route: str, rows: int, name: str) -> Frame:
        """Stages narrow rows, which the ledger ignores. A kernel that needs order gets them by `route`."""
        return staging.stage(self._run, helper, name, RoutePlan(route, rows))

    def renumber(self, frame: Frame, order: Sequence[Column], name: str) -> Frame:
        """Stages the live rows with the positions 0, 1, 2... in this order."""
        return staging.number(self._run, frame, order, name)

    def save(self, df: DataFrame, name: str) -> tuple[DataFrame, int]:
        """Computes and stores a helper table, and counts its rows. Build it from staged frames."""
        return staging.save(self._run, df, name)

    def is_small(self, rows: int) -> bool:
        """Whether so many hashes or places can be sent to every executor."""
        return rows <= _MOST_BROADCAST

    def broadcast_if_small(self, df: DataFrame, rows: int) -> DataFrame:
        """A saved table of hashes, to be broadcast in a join if it is small enough."""
        return df.hint("broadcast") if self.is_small(rows) else df

    def gauge(self, frame: Frame, value: Column, gauge: Gauge) -> Frame:
        """Has the next stage measure `value` over all rows, at no job of its own."""
        name = self._run.record.ledger.mark_for(self._entry, gauge)
        marked = frame.with_columns({name: value})
        return marked.fed_from(frame, partial(gauge.marks, name)) if isinstance(gauge, FedGauge) else marked

    def watch_for_shifts(self, frame: Frame, partners: Sequence[Part] | None = None) -> Frame:
        """Warns if the sides, as text or ids, are out of line. `partners` are the decoder's own files."""
        if self.shifts_get_mended:
            return frame
        gauge = ShiftGauge(frame.parts, frame.total.bytes, partners)
        if frame.kernels or any(dict(frame.df.dtypes).get(side) != "string" for side in SIDES):
            return self.kernel(frame, Marking(self._run.record.ledger.mark_for(self._entry, gauge), gauge))
        # This gauge bears being read more than once, so it is no reason to store the rows again.
        return replace(self.gauge(frame, gauge.value(), gauge), staged=frame.staged)

    def working(self, name: str) -> AbstractContextManager[None]:
        """Shows and times a piece of work, such as a collect."""
        return self._run.record.working(name)

    def once(self, key: str, find: Callable[[], _Values]) -> _Values:
        """One answer for all steps of this run, so that the fingerprint describes what they read."""
        if key not in self._found:
            self._found[key] = find()
        return self._found[key]

    def remember(self, name: str, compute: Callable[[], _Values]) -> _Values:
        """Plain values from a query of staged rows, which the stage cache keeps."""
        return self._run.stages.remember(name, compute)

    def reuse(self, key: str, compute: Callable[[], bytes]) -> bytes:
        """Reuses costly bytes within this process and after a crash. `key` is a hex digest of all inputs."""
        return self._run.workspace.reuse(key, compute)

    def warn(self, code: Code, message: str) -> None:
        """A new code goes into `findings.py`, and into the table in docs/report.md."""
        self._run.record.warn(code, message, self._entry)

    def warn_of(self, frame: Frame, rows: Column, origin: Column, code: Code, finding: str) -> Frame:
        """Warns if the condition `rows` holds for any: "in 12 rows, first at FILE:LINE, " and the finding."""
        if dict(frame.df.dtypes).get(ORIGIN, "").startswith("array"):  # packed rows have several
            origin = F.try_element_at(origin, F.lit(1))
        origins = F.when(rows, F.coalesce(origin, F.lit(-1)))
        return self.gauge(frame, origins, RowsGauge(Finding(code, finding), self.describe_origin))

    def note(self, message: str) -> None:
        """For the report: something to know that is not a sign of a fault."""
        for conceal in self._run.record.concealers.values():
            message = conceal(message)
        self._run.record.notes.append(f"{self._entry.title}: {message}")

    def conceal(self, concealer: Concealer) -> None:
        """Says in `prepare` that whatever the run quotes of any step's rows must pass through this."""
        self._run.record.concealers[self._entry.number] = concealer

    def limit(self, column: str, length: int) -> None:
        """Notes a cut-off in tokens, for the report's histograms."""
        self._entry.limits[column] = length

    def describe_origin(self, origin: int | None) -> list[str]:
        """The file and line, if they are known."""
        return self._run.record.describe_origins({ORIGIN: origin})

    def count(self, *, dropped: Mapping[str, int], added: int, gone: Mapping[str, DataFrame] = {}) -> None:
        """For rows that went or came by other means than `drop` and `expand`.

        `gone` has the dropped rows by reason, with their hidden columns. Others cannot be traced.
        """
        unlisted = Counter({reason: rows for reason, rows in dropped.items() if reason not in gone})
        self._entry.tally.absorb(Tally(Counter(dropped), added, unlisted=unlisted))
        for reason, df in gone.items():
            if dropped[reason]:
                self._entry.tally.absorb(list_dropped(self._run, self._entry, df, F.lit(reason)))

    def count_as_pairs(self) -> None:
        """Every two rows that are not dropped become one."""
        self._entry.makes_pairs = True

    def count_inputs(self, indexes: Sequence[int]) -> None:
        """Only these inputs' rows flow through the step; it merely consults the others."""
        self._entry.inputs = [self._entry.inputs[index] for index in indexes]


def _mark(frame: Frame, name: str) -> Column:
    return F.col(name) if name in frame.df.columns else F.lit(None).cast("int")


def _drop_marks(
    chosen: Chooser, code: int, values: Mapping[str, list[str]], batch: pa.RecordBatch
) -> dict[str, pa.Array]:
    stays = ~chosen(batch)
    marks = {DROPPED_BY: pa.array(np.full(len(batch), code, np.int32), mask=stays)}
    for mark, names in values.items():
        marks[mark] = pa.StructArray.from_arrays([batch[n] for n in names], names, mask=pa.array(stays))
    return marks
