"""Gets the bytes of a run's input files to the parsers: those of all local sources in one job."""

from __future__ import annotations

import re

from sparkseq.engine.execute.run import Run
from sparkseq.engine.read.blocks import CHANGED
from sparkseq.engine.read.listing import InputFile, list_files
from sparkseq.engine.read.relay import scan_through_spark
from sparkseq.engine.read.scan import BLOCK_BYTES, Scan, is_direct, is_read_in_place, scan_directly
from sparkseq.engine.spark.session import setting
from sparkseq.errors import DataError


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
            block_bytes = _block_bytes(run)
            together = self.planned.items() if is_direct(run, scan) else [(step, scan)]
            scans = {}
            for number, each in together:
                if not each.folder and (each is scan or is_direct(run, each)):
                    each.block_bytes = block_bytes
                    if found := run.stages.find_source(number, direct=is_direct(run, each)):
                        each.folder, (each.only_counted, each.reports) = found
                    else:
                        scans[number] = each
            if scans:
                with run.record.working("reading the files"):
                    self._read(scans)
        assert scan.folder is not None
        run.stages.note_layout(scan.only_counted, is_direct(run, scan), run.cluster.reaches(scan.folder))
        return scan

    def _read(self, scans: dict[int, Scan]) -> None:
        run, first = self._run, next(iter(scans.values()))
        if direct := is_direct(run, first):
            for scan in scans.values():
                scan.only_counted = is_read_in_place(run, scan)
            scan_directly(run, list(scans.values()))
            if spoilt := [scan for scan in scans.values() if scan.only_counted and _has_gaps(scan)]:
                for scan in spoilt:
                    scan.only_counted, scan.reports = False, []
                scan_directly(run, spoilt)
        else:
            scan_through_spark(run, first)
        self._check_unchanged({file.path for scan in scans.values() for file in scan.files})
        for number, scan in scans.items():
            # What kept a file from being read may pass.
            if scan.folder and not any(report.failure for report in scan.reports):
                title, notes = (
                    f"the files of {run.record.ledger.entries[number].node}",
                    (scan.only_counted, scan.reports),
                )
                run.stages.keep_source(number, title, scan.folder, notes, direct=direct)

    def _check_unchanged(self, paths: set[str]) -> None:
        """Lists again, which on an object store is much faster than asking for each file."""
        for pattern, listed in self._listings.items():
            if read := [file for file in listed if file.path in paths]:
                files = list_files(pattern, self._run.settings.spark)
                now = {file.path: (file.size, file.modified) for file in files}
                for file in read:
                    if now.get(file.path) != (file.size, file.modified):
                        raise DataError(f"{file.name} {CHANGED}")


def _has_gaps(scan: Scan) -> bool:
    return scan.quarantine and any(report.problems for report in scan.reports)


def _block_bytes(run: Run) -> int:
    """Smaller if Spark is set to cut files smaller."""
    match = re.fullmatch(
        r"(\d+)([km]?)b?", (setting(run.cluster.spark, "spark.sql.files.maxPartitionBytes") or "").lower()
    )
    return min(int(match[1]) << {"": 0, "k": 10, "m": 20}[match[2]], BLOCK_BYTES) if match else BLOCK_BYTES
