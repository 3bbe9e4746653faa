"""A large job on HDFS and a standalone cluster that loses a worker: `python -m benchmarks.hdfs FOLDER`.

It needs `scripts/setup-stores`, and free space of four times the input.
"""

import argparse
import csv
import itertools
import json
import os
import random
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import sentencepiece

import sparkseq as ss
from benchmarks.job.corpora import read_kyoto
from sparkseq.dataset.read.shard_reader import ShardReader
from sparkseq.engine.spark.session import get_session
from tests.deploy.cluster import spark_events, standalone_cluster
from tests.support.processes import JOBS
from tests.support.stores import INSTALLED, hdfs_server

COPIES_IN_A_FILE = 4  # about 440 MB
SIDES = ("encoder", "decoder")


def pairs_of(kyoto, file):
    """Each line gets the number of its copy, so that no pair repeats."""
    copies = range(file * COPIES_IN_A_FILE, (file + 1) * COPIES_IN_A_FILE)
    return [[f"{line} {copy}" for copy in copies for line in lines] for lines in kyoto]


def write_input(path, sides):
    with path.open("w", newline="") as file:
        if path.suffix == ".csv":
            csv.writer(file).writerows(itertools.chain([SIDES], zip(*sides, strict=True)))
        elif path.suffix == ".json":
            records = [dict(zip(SIDES, pair, strict=True)) for pair in zip(*sides, strict=True)]
            file.write(json.dumps(records, ensure_ascii=False))
        else:
            pq.write_table(pa.table(sides, SIDES), path, row_group_size=100_000, compression="none")


def upload(folder, hdfs, kyoto, gigabytes):
    """One CSV file, one JSON array on a single line, and the rest as Parquet. Returns the number of files."""
    shell = [INSTALLED / "programs/bin/java", "-cp", f"{folder}/hdfs:{INSTALLED}/hadoop/*"]
    size = 0
    for number in itertools.count():
        path = folder / f"{number:03d}.{['csv', 'json', 'parquet'][min(number, 2)]}"
        write_input(path, pairs_of(kyoto, number))
        size += path.stat().st_size
        subprocess.run([*shell, "org.apache.hadoop.fs.FsShell", "-put", path, f"{hdfs}/"], check=True)
        path.unlink()
        if size >= gigabytes * 1e9 and number >= 2:
            print(f"{number + 1} files, {size / 1e9:.1f} GB", flush=True)
            return number + 1


def run(folder, hdfs):
    sources = [
        ss.read_csv(f"{hdfs}/*.csv"),
        ss.read_jsonl(f"{hdfs}/*.json"),
        ss.read_parquet(f"{hdfs}/*.parquet"),
    ]
    plan = ss.concat(sources).tokenize(vocab=str(folder / "vocab.model"))
    (folder / "job.yaml").write_text(f"{plan.to_yaml()}output: {{path: '{hdfs}/out'}}\n")
    (folder / "cluster").mkdir()
    settings = ["spark.hadoop.dfs.replication=1", "spark.executor.extraJavaOptions=-XX:+UseSerialGC"]
    flags = [
        part for each in [*settings, f"spark.pyspark.python={sys.executable}"] for part in ("--conf", each)
    ]
    with standalone_cluster(folder / "cluster", Path(sys.executable)) as cluster:
        started = time.monotonic()
        with cluster.submit(*flags, JOBS / "run_pipeline.py", "job.yaml", cwd=folder) as job:
            job.wait_until(lambda: "shuffle, tokenize" in job.output, patience=7200)
            time.sleep((time.monotonic() - started) / 5)
            cluster.kill_a_worker()
            cluster.have_two_workers()
            status = job.finish(patience=7200)
            print(job.output, f"exit code {status} after {time.monotonic() - started:.0f} s", flush=True)
    ends = (event for event in spark_events(folder) if event["Event"] == "SparkListenerTaskEnd")
    print(
        "tasks that did not succeed:", sum(event["Task End Reason"]["Reason"] != "Success" for event in ends)
    )


def check(folder, hdfs, kyoto, files):
    get_session()
    dataset, started = ss.load(f"{hdfs}/out"), time.monotonic()
    print(dataset.verify(), f"verified in {time.monotonic() - started:.0f} s", flush=True)
    shards = dataset._shards("train")
    origins = np.sort(np.concatenate([ShardReader(shard).sides()[0].to_numpy() for shard in shards]))
    # The CSV file's header has a number too, and all records of the JSON array have that of its one line.
    in_a_file = COPIES_IN_A_FILE * len(kyoto[0])
    expected = [
        range(1, in_a_file + 1),
        [in_a_file + 1] * in_a_file,
        np.arange(2 + in_a_file, 2 + (files - 1) * in_a_file),
    ]
    assert np.array_equal(origins, np.concatenate(expected))
    oracle = sentencepiece.SentencePieceProcessor(str(folder / "vocab.model"))
    for shard in random.Random(0).sample(list(shards), min(len(shards), 20)):
        reader = ShardReader(shard)
        rows = reader.read([0], [f"{side}_ids" for side in SIDES]).to_pylist()
        for row, origin in zip(rows, reader.sides()[0].to_numpy(), strict=False):
            if origin == in_a_file + 1:
                continue
            copy, line = divmod(origin - 1 if origin <= in_a_file else origin - 2 + in_a_file, len(kyoto[0]))
            assert [ids[:-1] for ids in row.values()] == oracle.encode([f"{s[line]} {copy}" for s in kyoto])
    print(f"{len(origins):,} pairs in {len(shards)} shards; the origins and sampled ids are right")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--gigabytes", type=float, default=10)
    args = parser.parse_args()
    work = args.folder.resolve()
    (work / "hdfs").mkdir(parents=True)
    corpora = Path(os.environ.get("SPARKSEQ_CORPORA", "../shared/data"))
    text = [[line.decode() for line in lines] for lines in read_kyoto(corpora)]
    with (work / "vocab.model").open("wb") as model:
        sample = iter(text[0][::20] + text[1][::20])
        options = {"vocab_size": 16_000, "pad_id": 3, "byte_fallback": True, "minloglevel": 2}
        sentencepiece.SentencePieceTrainer.train(sentence_iterator=sample, model_writer=model, **options)
    with hdfs_server(work / "hdfs") as uri:
        count = upload(work, uri, text, args.gigabytes)
        run(work, uri)
        check(work, uri, text, count)
