"""The settings of a local Spark that sparkseq launches itself."""

from __future__ import annotations

import contextlib
import os
import sys
from pathlib import Path

from sparkseq.engine.spark.class_archive import class_archive_option
from sparkseq.engine.spark.java import Java

_SHORT_JOB_BYTES = 64 << 20
_MOST_COMPRESSED_HEAP_MB = 30_000  # above this the JVM's own archive, on which ours builds, does not fit
# Forty times the usual counts: loops over rows still get there at once, but Spark's planner does not.
_LATE_OPTIMISING = (
    "-XX:Tier4InvocationThreshold=200000 -XX:Tier4MinInvocationThreshold=24000 "
    "-XX:Tier4CompileThreshold=600000 -XX:Tier4BackEdgeThreshold=1600000"
)


def local_settings(master: str | None, input_bytes: int | None, java: Java | None) -> dict[str, str]:
    """`java` says that Spark is just as pip installed it. Its classes then come from an archive."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    asked = (master or "").partition("[")[2].rstrip("]").partition(",")[0]
    cores = int(asked) if asked.isdigit() else cores
    # Tasks are of a fixed size, so the heap follows the cores and not the input.
    heap_mb = max(1024, min(512 + 640 * cores, _memory_bytes() >> 21))
    # A young generation of fixed size keeps memory flat; room for Spark's classes spares full collections.
    java_options = f"-XX:+UseParallelGC -Xms{heap_mb}m -Xmn{heap_mb // 6}m -XX:MetaspaceSize=256m"
    if input_bytes is not None and input_bytes < _SHORT_JOB_BYTES:
        java_options += " -XX:TieredStopAtLevel=1"  # the job would end before the optimising compiler pays
    else:
        java_options += f" {_LATE_OPTIMISING}"
    if java and heap_mb < _MOST_COMPRESSED_HEAP_MB:
        jars = Path(sys.modules["pyspark"].__path__[0], "jars")
        java_options += f" {class_archive_option(java.version, jars)}"
    has_own_workers = java and os.environ.get("PYSPARK_PYTHON", sys.executable) == sys.executable
    return {
        **({"spark.python.daemon.module": "sparkseq.engine.spark.daemon"} if has_own_workers else {}),
        "spark.app.name": "sparkseq",
        "spark.driver.memory": f"{heap_mb}m",
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.driver.extraJavaOptions": java_options.strip(),
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.python.sql.dataFrameDebugging.enabled": "false",  # spares some calls to the JVM a column
        "spark.sql.execution.arrow.maxBytesPerBatch": "8m",  # or a task holds several copies of a shard
        "spark.buffer.pageSize": "4m",
        "spark.sql.shuffle.partitions": str(4 * cores),
    }


def _memory_bytes() -> int:
    """The machine's memory, or the container's if that is less."""
    limits = [os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") if hasattr(os, "sysconf") else 8 << 30]
    for name in ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"):
        with contextlib.suppress(OSError, ValueError):
            limits.append(int(Path(name).read_text()))
    return min(limits)
