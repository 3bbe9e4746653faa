"""The driver with a million shards or input files: `python -m benchmarks.million shards|files FOLDER`.

The shards are simulated. One is written, and Spark's tasks link it under a million names and report each as
the writer did. All that the driver and the reader then do is real. So are the input files.
"""

import argparse
import copy
import functools
import os
import resource
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import psutil
import pyarrow as pa

import sparkseq as ss
from sparkseq.columns import ORIGIN
from sparkseq.engine.execute import row_tasks, tasks
from sparkseq.engine.execute.sharding import PlannedShard
from sparkseq.engine.outputs import write
from sparkseq.engine.read import scan
from sparkseq.engine.spark.session import deferred_session

ROWS = 100  # of a shard, each of another length
SHARDS_IN_A_TASK = 100
MOST_FILES_READ = 100_000  # with more, the run stops once it is planned
FIRST_BATCH = """
import sys, time
started = time.monotonic()
import sparkseq as ss
next(iter(ss.load(sys.argv[1]).batches(batch_size=32, shuffle=True)))
peak = int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
print(f"first batch after {time.monotonic() - started:.2f} s; peak {peak >> 10} MB")
"""


def say(what, started):
    (jvm,) = (child for child in psutil.Process().children() if "java" in child.name())
    in_jvm = int(Path(f"/proc/{jvm.pid}/status").read_text().split("VmHWM:")[1].split()[0])
    in_python = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    seconds = time.monotonic() - started
    print(f"{what} after {seconds:.0f} s; peak of Python {in_python >> 10} MB, of the JVM {in_jvm >> 10} MB")


def linked_shards(root, attempt, blank, open_shard, batches, files):
    ids = pa.array([list(range(n + 1)) for n in range(ROWS)], pa.list_(pa.int32()))
    result = row_tasks.TaskResult(blank.fresh())
    for batch in batches:
        for index in batch["id"].to_pylist():
            shard = PlannedShard("train", index, shuffled=True)
            if not result.written:
                writer = open_shard(files, shard)
                writer.write(pa.RecordBatch.from_pydict({"ids": ids, ORIGIN: np.zeros(ROWS, np.int64)}))
                result.written.append((shard, writer.close()))
                continue
            first, summary = result.written[0][0], copy.deepcopy(result.written[0][1])
            summary["lengths"] = {name: bytes(bytearray(each)) for name, each in summary["lengths"].items()}
            for file in (summary["file"], summary["file"]["index"]):
                original, file["path"] = (
                    file["path"],
                    file["path"].replace(f"-{first.index:05d}-", f"-{index:05d}-"),
                )
                os.link(f"{root}/{original}", f"{root}/{file['path']}")
                files.sizes[file["path"].removeprefix(attempt)] = file["bytes"]
            result.written.append((shard, summary))
            yield
    result.counts.finish()
    return result


def shards(folder, count):
    def run_rows(run, frame, plan, open_shard, data, *, prefix):
        run.record.ledger.entries[0].rows_read = count * ROWS
        work = functools.partial(
            linked_shards, str(out), prefix, run.record.ledger.blank_counts(None), open_shard
        )
        numbers = run.cluster.spark.range(0, count, 1, count // SHARDS_IN_A_TASK)
        return tasks.run_tasks(run.cluster, numbers, work, data, prefix=prefix)

    out, started = folder / "out", time.monotonic()
    (folder / "in.jsonl").write_text('{"ids": [1]}')
    write.run_rows, write.shard_plan = run_rows, lambda *_: argparse.Namespace(counts={"train": count})
    plan = ss.read_jsonl(folder / "in.jsonl").compute("ids", "cast(ids AS array<int>)")
    plan.write(out)
    say(f"{count:,} shards committed", started)
    started = time.monotonic()
    plan.write(out)
    say("found up to date", started)
    print(f"manifest.json has {(out / 'manifest.json').stat().st_size:,} bytes")
    for _ in range(3):
        subprocess.run([sys.executable, "-c", FIRST_BATCH, out], check=True)


def files(folder, count):
    for number in range(count) if not (folder / "in").exists() else ():
        if not number % 1000:
            (day := folder / f"in/crawl-{number // 1000:04d}").mkdir(parents=True)
        (day / f"document-{number:07d}.txt").write_text(f"line {number}\n")

    def run_tasks(*arguments, original=scan.run_tasks):
        say(f"{count:,} files listed and planned", started)
        if count > MOST_FILES_READ:
            sys.exit()
        return original(*arguments)

    scan.run_tasks, started = run_tasks, time.monotonic()
    written = ss.read_text(f"{folder}/in/*/*.txt").write(folder / "out", force=True, overwrite=True)
    say(f"{written.manifest['splits']['train']['rows']:,} rows written", started)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["shards", "files"])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--count", type=int, default=1_000_000)
    args = parser.parse_args()
    args.folder.mkdir(parents=True, exist_ok=True)
    # The JVM runs the tasks too. Left alone, it would fill whatever heap it is given.
    with deferred_session(conf={"spark.driver.memory": "480m", "spark.driver.extraJavaOptions": ""}):
        {"shards": shards, "files": files}[args.what](args.folder.resolve(), args.count)
