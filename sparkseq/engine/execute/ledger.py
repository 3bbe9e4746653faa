"""Where every row went, step by step."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa

from sparkseq.columns import MATCH
from sparkseq.engine.execute.drop_log import DropLog, DropRules
from sparkseq.engine.execute.frame import ADDED_BY, DROPPED_BY, MARK_PREFIX, VALUES_AT
from sparkseq.engine.execute.gauges import Gauge
from sparkseq.engine.execute.source_groups import GroupCounter, SourceGroup
from sparkseq.engine.execute.tasks import TaskFiles
from sparkseq.errors import SparkseqError
from sparkseq.figures import count
from sparkseq.findings import Finding
from sparkseq.kernels.base import Tally

_OF_DROPPED = (MATCH, VALUES_AT)  # marks that tell of a dropped row


@dataclass
class Entry:
    number: int
    node: str
    step: int
    op: str
    where: str  # how an error names the step
    inputs: list[Entry]
    rows_read: int = 0  # by a source
    groups: list[SourceGroup] = field(default_factory=list)  # of a source's inputs
    makes_pairs: bool = False  # every two rows that are not dropped become one
    tally: Tally = field(default_factory=Tally)
    limits: dict[str, int] = field(default_factory=dict)
    # For a step that says which rows are held out: the earlier ones that took those rows for `train`,
    # each with whether the rows that it adds are mere copies.
    too_early: list[tuple[Entry, bool]] = field(default_factory=list)

    @property
    def title(self) -> str:
        return f"{self.node}, step {self.step}, {self.op}"


class Counts:
    """What one task saw, for all steps. Only tasks that Spark accepted report theirs."""

    def __init__(
        self, reasons: list[tuple[int, str]], gauges: dict[str, Gauge], rules: DropRules | None
    ) -> None:
        self._reasons, self._gauges, self._rules = reasons, gauges, rules
        self._logs: dict[int, DropLog] = {}
        self.tallies: defaultdict[int, Tally] = defaultdict(Tally)
        self.sums: dict[str, np.ndarray] = {}

    def fresh(self) -> Counts:
        return Counts(self._reasons, self._gauges, self._rules)

    def tally(self, step: int) -> Tally:
        """One whose dropped rows are gathered, if the run keeps them."""
        if self._rules and step not in self._logs:
            self._logs[step] = DropLog(self._rules, step)
            self.tallies[step].on_drop = self._logs[step].add
        return self.tallies[step]

    def store_dropped(self, files: TaskFiles, name: str) -> None:
        for step in sorted(self._logs):
            self.tallies[step].absorb(self._logs.pop(step).store(files, name))

    def finish(self) -> None:
        """Leaves only the figures, and the dropped rows until `store_dropped`."""
        self._reasons, self._gauges, self._rules = [], {}, None
        for tally in self.tallies.values():
            tally.on_drop = None

    def take_marks(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        """Counts the batch's marks, and returns its live rows without them."""
        names = batch.schema.names
        for name in self._gauges.keys() & names:
            measured = self._gauges[name].measure(batch[name].drop_null().to_numpy())
            self.sums[name] = self._gauges[name].combine(self.sums.get(name), measured)
        if ADDED_BY in names:
            steps, counts = np.unique(batch[ADDED_BY].drop_null().to_numpy(), return_counts=True)
            for step, rows in zip(steps.tolist(), counts.tolist(), strict=True):
                self.tallies[step].added += rows
        live = batch.select([n for n in names if not n.startswith(MARK_PREFIX) or n.startswith(_OF_DROPPED)])
        if DROPPED_BY in names and batch[DROPPED_BY].null_count < len(batch):
            codes = batch[DROPPED_BY].fill_null(-1).to_numpy()
            for code in np.unique(codes[codes >= 0]).tolist():
                step, reason = self._reasons[code]
                live, codes = self.tally(step).drop(live, codes == code, reason), codes[codes != code]
        return live.select([name for name in live.schema.names if not name.startswith(_OF_DROPPED)])


class Ledger:
    def __init__(self) -> None:
        self.entries: list[Entry] = []
        self.gauges: dict[str, tuple[Entry, Gauge]] = {}
        self._reasons: list[tuple[int, str]] = []

    def open_entry(self, node: str, step: int, op: str, where: str, inputs: list[Entry]) -> Entry:
        self.entries.append(Entry(len(self.entries), node, step, op, where, inputs))
        return self.entries[-1]

    def code_for(self, entry: Entry, reason: str) -> int:
        self._reasons.append((entry.number, reason))
        return len(self._reasons) - 1

    def mark_for(self, entry: Entry, gauge: Gauge) -> str:
        """The name of the column that takes the gauge's values."""
        name = f"{MARK_PREFIX}gauge_{len(self.gauges)}"
        self.gauges[name] = (entry, gauge)
        return name

    def blank_counts(self, rules: DropRules | None) -> Counts:
        return Counts(list(self._reasons), {name: gauge for name, (_, gauge) in self.gauges.items()}, rules)

    def group_counter(self) -> GroupCounter:
        return GroupCounter(group for entry in self.entries for group in entry.groups)

    def absorb(self, counts: Iterable[Counts]) -> list[Finding]:
        """Adds the counts of one stage's tasks, and returns what its gauges and kernels warn of."""
        sums: dict[str, Any] = {}
        for task in counts:
            for number, tally in task.tallies.items():
                self.entries[number].tally.absorb(tally)
            for name, measured in task.sums.items():
                sums[name] = self.gauges[name][1].combine(sums.get(name), measured)
        findings = [each.at(entry.title) for entry in self.entries for each in entry.tally.take_warnings()]
        return findings + [
            warning.at(entry.title)
            for name, (entry, gauge) in self.gauges.items()
            if name in sums
            for warning in gauge.review(sums[name])
        ]

    def check(self, rows_stored: int) -> None:
        """Rows read, less those accounted for on the way, must be the rows that were stored."""
        *_, (_, last) = self._balances()
        if last["rows_out"] != rows_stored:
            raise SparkseqError(
                f"the ledger expects {last['rows_out']:,} rows but {rows_stored:,} came out, so nothing was "
                "published. Check that no other program changes the work folder, and that SQL expressions "
                "give the same result each time. Otherwise this is a fault in sparkseq: please report it."
            )

    def early_losses(self) -> Iterator[str]:
        """Warnings of rows that were dropped or repeated before anything said that they are held out."""
        for entry in self.entries:
            for earlier, copies in entry.too_early:
                lost, added = earlier.tally.dropped.total(), earlier.tally.added * copies
                if lost or added:
                    changes = [f"dropped {count(lost, 'row')}"] * bool(lost) + [f"added {added:,}"] * bool(
                        added
                    )
                    yield (
                        f"{earlier.title}: {' and '.join(changes)} while all rows still counted as train, so "
                        f"held-out rows may be among them. Move it after {entry.op} (step {entry.step})."
                    )

    def to_json(self, show_example: Callable[[dict[str, Any]], dict[str, Any]]) -> list[dict[str, Any]]:
        return [
            {
                "node": entry.node,
                "step": entry.step,
                "op": entry.op,
                **balance,
                "tokens_cut": int(entry.tally.tokens_cut),
                "counted": {what: int(n) for what, n in sorted(entry.tally.counted.items()) if n},
                "limits": entry.limits,
                "examples": {
                    reason: [show_example(example) for example in examples]
                    for reason, examples in sorted(entry.tally.examples.items())
                },
            }
            for entry, balance in self._balances()
        ]

    def _balances(self) -> Iterator[tuple[Entry, dict[str, Any]]]:
        rows_out: list[int] = []
        for entry in self.entries:
            rows_in = entry.rows_read + sum(rows_out[source.number] for source in entry.inputs)
            dropped = {reason: int(rows) for reason, rows in sorted(entry.tally.dropped.items()) if rows}
            kept, added = rows_in - sum(dropped.values()), int(entry.tally.added)
            merged = (kept + 1) // 2 if entry.makes_pairs else int(entry.tally.merged)
            rows_out.append(kept + added - merged)
            counts = {"rows_in": rows_in, "dropped": dropped, "added": added, "merged": merged}
            yield entry, {**counts, "rows_out": rows_out[-1]}
