"""spark-submit on a master and two workers."""

import re

import pytest

import sparkseq as ss
from tests.deploy.cluster import spark_events, standalone_cluster
from tests.deploy.corpus import all_rows, joined_pairs, write_pairs
from tests.support.processes import JOBS

pytestmark = pytest.mark.slow

CONFIG = """
nodes:
  en: {read_text: {path: "${data}/corpus.en"}}
  de: {read_text: {path: "${data}/corpus.de"}}
  pairs:
    - merge: {encoder: [en], decoder: [de]}
    - filter_length: {unit: words, max: 20}
    - dedup: {}
    - split: {validation: 0.05, test: 0.05}
    - train_vocab: {vocab_size: 1000, model_type: bpe}
    - tokenize: {}
    - pack: {length: 128}
output: {path: "${out}", shard_bytes: 100000}
"""
SPARK_LOG_LINE = re.compile(r"\b(INFO|WARN|ERROR) [\w$]+: |log level|log4j|^\s+at \S+\(|Traceback")


@pytest.fixture(scope="module")
def cluster(tmp_path_factory, bare_python):
    with standalone_cluster(tmp_path_factory.mktemp("cluster"), bare_python) as started:
        yield started


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder = write_pairs(tmp_path_factory.mktemp("data"), joined_pairs(20_000))
    (folder / "job.yaml").write_text(CONFIG)
    return folder


@pytest.fixture(scope="module")
def local_run(spark, data):
    ss.run(data / "job.yaml", {"data": data, "out": data / "local"}, spark)
    return ss.load(data / "local")


def job(script, data, out):
    return [JOBS / script, data / "job.yaml", "--set", f"data={data}", "--set", f"out={out}"]


def spark_noise(output):
    """Spark's log lines after sparkseq's first."""
    _, started, rest = output.partition("] starting Spark\n")
    assert started, output
    return [line for line in rest.splitlines() if SPARK_LOG_LINE.search(line)]


def test_without_the_archive_the_run_stops_at_the_start_with_the_remedy(cluster, data, tmp_path):
    with cluster.submit(*job("run_pipeline.py", data, tmp_path / "out"), cwd=tmp_path) as run:
        assert run.finish() == 1, run.output
    assert "No module named 'pyarrow'" in run.output and "run `sparkseq pack-env`" in run.output
    assert spark_noise(run.output) == []
    assert [event["Event"] for event in spark_events(tmp_path)].count("SparkListenerJobStart") == 1
    with pytest.raises(ss.DataError):
        ss.load(tmp_path / "out")


def test_a_path_with_other_content_on_the_executors_is_found_at_the_start(cluster, packed, data, tmp_path):
    # Each process has its own /proc/self/cwd. --files puts a stale copy of equal size in the executors'.
    write_pairs(tmp_path, [("new text", "neuer Text")])
    stale = write_pairs(tmp_path / "stale", [("old text", "neuer Text")])
    files = ["--files", f"{stale / 'corpus.en'},{stale / 'corpus.de'}"]
    arguments = [*job("run_pipeline.py", data, tmp_path / "out"), "--set", "data=/proc/self/cwd"]
    with cluster.submit(*packed["flags"], *files, *arguments, cwd=tmp_path) as run:
        assert run.finish() == 2, run.output
    assert "/proc/self/cwd/corpus.en has other content on an executor than on the driver" in run.output
    assert spark_noise(run.output) == []
    assert [event["Event"] for event in spark_events(tmp_path)].count("SparkListenerJobStart") == 1


def test_with_a_worker_killed_rows_and_ledger_equal_a_local_run(cluster, packed, data, local_run, tmp_path):
    out = tmp_path / "out"
    with cluster.submit(*packed["flags"], *job("run_pipeline.py", data, out), cwd=tmp_path) as run:
        run.wait_until(lambda: len(list(out.glob("data/*/*/part-*.parquet"))) >= 4)
        cluster.kill_a_worker()
        assert run.finish() == 0, run.output

    assert cluster.worker_states() == ["ALIVE", "DEAD"]
    ends = [event for event in spark_events(tmp_path) if event["Event"] == "SparkListenerTaskEnd"]
    executors = {"Success": set(), "ExecutorLostFailure": set()}
    for end in ends:
        executors.setdefault(end["Task End Reason"]["Reason"], set()).add(end["Task Info"]["Executor ID"])
    assert len(executors["Success"]) == 2 and len(executors["ExecutorLostFailure"]) == 1
    noise = spark_noise(run.output)
    assert noise and all("Lost executor" in line for line in noise), run.output

    dataset = ss.load(out)
    dataset.verify()
    assert all_rows(dataset) == all_rows(local_run)
    assert dataset.manifest["ledger"] == local_run.manifest["ledger"]
    dropped = {entry["op"]: sum(entry["dropped"].values()) for entry in dataset.manifest["ledger"]}
    assert dropped["dedup"] > 0 and dropped["filter_length"] > 0
    shards = [
        [file["rows"] for file in one.manifest["splits"]["train"]["files"]] for one in (dataset, local_run)
    ]
    assert shards[0] == shards[1] and len(shards[0]) > 16
