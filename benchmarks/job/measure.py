"""Times a whole process, watches its memory, and reduces its output to a checksum."""

import contextlib
import json
import subprocess
import tempfile
import time
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import psutil
import pyarrow.parquet as pq


@dataclass
class Measurement:
    seconds: float
    peak_mb: dict[str, float] = field(default_factory=dict)  # of the driver, the JVM and the largest worker
    cpu_seconds: dict[str, float] = field(default_factory=dict)  # of the driver, the JVM and all workers

    def describe(self, out: Path) -> str:
        """With the stages of a dataset in `out`."""
        roles = [f"{role} {mb:,.0f} MB, {self.cpu_seconds[role]:.0f} s" for role, mb in self.peak_mb.items()]
        manifest = out / "manifest.json"
        timings = json.loads(manifest.read_text())["timings"] if manifest.exists() else []
        stages = [f"{each['stage']} {each['seconds']:.1f} s" for each in timings]
        return "\n    ".join(filter(None, [f"{self.seconds:.1f} s ({'; '.join(roles)})", "; ".join(stages)]))


def measure(command: list, folder: Path | None = None) -> Measurement:
    peaks: dict[str, float] = {}
    used: defaultdict[str, dict[int, float]] = defaultdict(dict)
    with tempfile.TemporaryFile() as log:
        started = time.perf_counter()
        process = psutil.Popen(list(map(str, command)), stdout=log, stderr=log, cwd=folder)
        family = [process]
        while True:
            with contextlib.suppress(psutil.Error):
                family = [process, *process.children(recursive=True)]
            for member in family:
                with contextlib.suppress(psutil.Error, OSError, IndexError):
                    role = "driver" if member == process else "jvm" if member.name() == "java" else "worker"
                    used[role][member.pid] = sum(member.cpu_times()[:2])
                    peaks[role] = max(peaks.get(role, 0), _peak_mb(member.pid))
            with contextlib.suppress(psutil.TimeoutExpired):
                code = process.wait(0.5)
                break
        seconds = time.perf_counter() - started
        psutil.wait_procs(family[1:], timeout=30)
        if code:
            log.seek(0)
            raise subprocess.SubprocessError(f"{command} failed:\n{log.read().decode()[-3000:]}")
    return Measurement(seconds, peaks, {role: sum(each.values()) for role, each in used.items()})


def _peak_mb(pid: int) -> float:
    """The kernel's own high-water mark, which no polling interval can miss."""
    return int(Path(f"/proc/{pid}/status").read_text().split("VmHWM:")[1].split()[0]) / 1024


def checksum(out: Path) -> tuple[int, int, int]:
    """Rows, tokens, and a sum that depends on each pair's ids and their order, but not on the rows' order."""
    if (out / "manifest.json").exists():
        splits = json.loads((out / "manifest.json").read_text())["splits"].values()
        paths = [out / file["path"] for split in splits for file in split["files"]]
    else:
        paths = sorted(out.glob("*.parquet"))
    rows = tokens = total = 0
    for path in paths:
        for batch in pq.ParquetFile(path).iter_batches(columns=["encoder_ids", "decoder_ids"]):
            pair = np.zeros(len(batch), np.uint64)
            for column in batch.columns:
                pair = _mixed(pair + row_sums(column.flatten().to_numpy(), column.value_lengths().to_numpy()))
                tokens += len(column.flatten())
            rows, total = rows + len(batch), (total + int(pair.sum())) % 2**64
    return rows, tokens, total


def row_sums(ids: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """For each row, 64 bits that depend on its ids and their order. No row may be empty."""
    starts = np.cumsum(lengths) - lengths
    places = (np.arange(len(ids)) - np.repeat(starts, lengths)).astype(np.uint64)
    return _mixed(np.add.reduceat(_mixed(ids.astype(np.uint64) + (places << np.uint64(32))), starts))


def _mixed(values: np.ndarray) -> np.ndarray:
    values = values * np.uint64(0x9E3779B97F4A7C15)
    return values ^ (values >> np.uint64(29))
