import json
import os
import shutil
import signal
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import sparkseq as ss
from sparkseq.dataset.format import attempts
from sparkseq.engine.outputs.cleanup import gc
from sparkseq.engine.spark.paths import locate_for_spark
from sparkseq.kernels.base import Kernel
from sparkseq.plan.node import Node
from sparkseq.plan.op import BuiltinOp
from sparkseq.storage.location import Location
from tests.support.pipelines import assert_balances, contents, made_up_pairs, paired, source, write_lines
from tests.support.sessions import settings


def texts(dataset):
    return [row["text"] for row in dataset.rows()]


def files_in(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_only_train_is_shuffled_and_by_the_seed(spark, tmp_path):
    lines = [f"line {n}" for n in range(3000)]
    plan = source(tmp_path / "a", lines).split(test=0.5)
    first, other = (plan.write(tmp_path / f"out{seed}", seed=seed, shard_bytes=40_000) for seed in (0, 1))
    held_out = [row["text"] for row in first.rows("test")]
    assert held_out == [line for line in lines if line in set(held_out)]
    assert sorted(texts(first) + held_out) == sorted(lines)
    assert texts(first) != texts(other) and sorted(texts(first)) == sorted(texts(other))
    assert abs(np.corrcoef(range(len(texts(first))), [int(text[5:]) for text in texts(first)])[0, 1]) < 0.1
    assert all(len(split["files"]) == 2 for split in first.manifest["splits"].values())


@pytest.mark.tunes_spark
def test_a_run_repeats_whatever_the_partitioning_and_leaves_the_settings(spark, tmp_path):
    encoder, decoder = made_up_pairs(1500)
    plan = paired(tmp_path, encoder + encoder[:50], decoder + decoder[:50]).dedup().split(test=0.05)
    plan = plan.train_vocab(vocab_size=400, model_type="bpe").tokenize(extra_ids=4).pack(length=64)
    before = spark.sql("SET").collect()
    first = plan.write(tmp_path / "first", shard_bytes=200_000)
    assert spark.sql("SET").collect() == before
    tiny = {
        "spark.sql.files.maxPartitionBytes": "70000",
        "spark.sql.execution.arrow.maxRecordsPerBatch": "37",
        "spark.sql.adaptive.enabled": "false",
    }
    with settings(spark, tiny):
        second = plan.write(tmp_path / "second", shard_bytes=200_000)
    assert contents(first) == contents(second)
    assert [first.trace("train", row) for row in range(20)] == [
        second.trace("train", row) for row in range(20)
    ]
    assert plan.vocab() == first.vocab()
    assert_balances(first)


def test_the_ledger_is_exact_when_a_task_fails_once(spark, tmp_path):
    failures = tmp_path / "failures"

    class FailsOnce(Kernel):
        def run(self, batches, tally):
            from pyspark import TaskContext

            yield from batches  # by now rows are counted and written
            if TaskContext.get().attemptNumber() == 0:
                with open(failures, "a") as file:
                    file.write("x")
                raise RuntimeError("on purpose")

    @dataclass(frozen=True, kw_only=True)
    class Shaky(BuiltinOp):
        is_kernel: ClassVar[bool] = True

        def compile(self, step, frame):
            return step.kernel(frame, FailsOnce())

    def shaky(plan):
        return ss.Pipeline(Node(Shaky(), plan._node))

    lines = [f"line {n % 70}" for n in range(100)]
    plan = shaky(shaky(source(tmp_path / "a", lines).where("text != 'line 0'")).dedup())
    dataset = plan.write(tmp_path / "out", shuffle=False)
    assert len(failures.read_text()) >= 2
    assert texts(dataset) == lines[1:70]
    assert [sum(entry["dropped"].values()) for entry in dataset.manifest["ledger"]] == [0, 2, 0, 29, 0]
    assert len(list((tmp_path / "out").glob("data/*/train/*"))) == 1


def test_rows_lost_without_a_word_stop_the_commit(spark, tmp_path):
    class Loses(Kernel):
        def run(self, batches, tally):
            return (batch.slice(1) for batch in batches)

    @dataclass(frozen=True, kw_only=True)
    class Faulty(BuiltinOp):
        def compile(self, step, frame):
            return step.kernel(frame, Loses())

    with pytest.raises(ss.SparkseqError, match="expects 2 rows but 1 came out"):
        ss.Pipeline(Node(Faulty(), source(tmp_path / "a", ["x", "y"])._node)).write(tmp_path / "out")
    assert not (tmp_path / "out/manifest.json").exists()


def test_reruns_overwrite_and_gc(spark, tmp_path):
    out = tmp_path / "odd [1] %20 {x}"
    plan = source(tmp_path / "a", ["one"])
    old = plan.write(out)
    stored = files_in(out)
    assert plan.write(out, overwrite=True).manifest == old.manifest
    assert files_in(out) == stored

    for changed, options in [(plan.dedup(), {}), (plan, {"seed": 1}), (plan, {"version": "2"})]:
        with pytest.raises(ss.ConfigError, match="overwrite"):
            changed.write(out, **options)
    write_lines(tmp_path / "a", ["two"])
    with pytest.raises(ss.ConfigError, match="an input file"):
        plan.write(out)
    assert files_in(out) == stored

    new = plan.write(out, overwrite=True)
    assert (texts(old), texts(new)) == (["one"], ["two"])
    (out / "data/notes.txt").write_text("the user's")
    assert gc(str(out))["removed"] == [str(out / old.manifest["attempt"])]
    assert texts(ss.load(out)) == ["two"] and (out / "data/notes.txt").exists()

    (out / new.manifest["splits"]["train"]["files"][0]["path"]).unlink()
    assert texts(plan.write(out)) == ["two"]


def test_a_changed_vocabulary_file_is_another_run(spark, tmp_path):
    plan = source(tmp_path / "a", made_up_pairs(100)[0])
    model = tmp_path / "v.model"
    plan.train_vocab(vocab_size=300, model_type="bpe").vocab().save(model)
    tokenized = plan.tokenize(vocab=model)
    tokenized.write(tmp_path / "out")
    plan.train_vocab(vocab_size=310, model_type="bpe").vocab().save(model)
    with pytest.raises(ss.ConfigError, match="supplied vocabulary"):
        tokenized.write(tmp_path / "out")
    assert len(tokenized.write(tmp_path / "out", overwrite=True).vocab()) == 310


@pytest.mark.parametrize("name", ["notes.txt", "manifest.json", "data/20200101T000000-00000000/x"])
def test_a_folder_of_the_users_is_never_touched(tmp_path, name):
    write_lines(tmp_path / "out" / name, ['{"format_version": 1}'])
    before = files_in(tmp_path / "out")
    for overwrite in (False, True):
        with pytest.raises(ss.ConfigError, match="did not write"):
            source(tmp_path / "a", ["x"]).write(tmp_path / "out", overwrite=overwrite)
    with pytest.raises(ss.DataError, match="nothing was removed"):
        gc(str(tmp_path / "out"))
    assert files_in(tmp_path / "out") == before


def test_an_output_path_below_a_file_is_refused(tmp_path):
    with pytest.raises(ss.ConfigError, match=r"cannot be made, as .*a is a file"):
        source(tmp_path / "a", ["x"]).write(tmp_path / "a" / "deep" / "out")


def test_an_output_name_that_is_too_long_is_refused(tmp_path):
    with pytest.raises(ss.ConfigError, match="longer than 255 bytes"):
        source(tmp_path / "a", ["x"]).write(tmp_path / ("語" * 90) / "out")


def test_gc_spares_an_attempt_until_its_lease_has_gone_silent(tmp_path):
    root, attempt = locate_for_spark(str(tmp_path)), "20260101T000000-0000abcd"
    attempts.claim(root)
    (tmp_path / "data" / attempt).mkdir(parents=True)
    with attempts.lease(root, attempt, None):
        assert gc(str(tmp_path), 0)["kept_running"] == [attempt]
    lease = tmp_path / "_scratch" / f"{attempt}.lease"
    lease.write_text(json.dumps({"machine": "another", "pid": 1, "work": None}))
    assert gc(str(tmp_path))["removed"] == []
    os.utime(lease, (0, 0))
    assert len(gc(str(tmp_path))["removed"]) == 2


def test_two_runs_at_once_both_stay_whole(spark, tmp_path):
    lines = {name: [f"{name}{n}" for n in range(50)] for name in "ab"}
    plans = [source(tmp_path / name, own).dedup() for name, own in lines.items()]
    with ThreadPoolExecutor(2) as pool:
        list(
            pool.map(
                lambda plan: plan.write(tmp_path / "out", spark=spark, overwrite=True, shuffle=False), plans
            )
        )
    winner = ss.load(tmp_path / "out")
    assert texts(winner) in lines.values()
    assert winner.manifest["attempt"] in (tmp_path / "out/README.md").read_text()
    assert len(list((tmp_path / "out").glob("data/*/train/*.parquet"))) == 2


@pytest.mark.parametrize("page", ["README.md", "report.html"])
def test_pages_that_are_overtaken_by_another_commit_are_written_again(spark, tmp_path, monkeypatch, page):
    out, publish = tmp_path / "out", Location.publish
    source(tmp_path / "a", ["slow"]).write(out)
    (out / page).unlink()

    def overtaken(file, content):
        if file.name == page:
            monkeypatch.undo()
            source(tmp_path / "b", ["quick"]).write(out, overwrite=True)
        publish(file, content)

    monkeypatch.setattr(Location, "publish", overtaken)
    ss.read_text(tmp_path / "a").write(out)
    winner = ss.load(out)
    assert texts(winner) == ["quick"]
    for name in ("README.md", "report.html"):
        assert winner.manifest["attempt"] in (out / name).read_text("utf-8")


def test_a_dataset_can_be_moved_and_holds_no_text_if_asked(spark, tmp_path):
    plan = source(tmp_path / "a", ["secret", "secret"]).dedup().compute("n", "length(text)").select(["n"])
    plan.write(tmp_path / "out", report_examples=False, work_dir=tmp_path / "work")
    shutil.move(tmp_path / "out", tmp_path / "moved")
    assert list(ss.load(tmp_path / "moved").rows()) == [{"n": 6}]
    assert not any(b"secret" in content for content in files_in(tmp_path / "moved").values())
    assert not list((tmp_path / "work").iterdir())


def test_a_rerun_says_that_the_versions_differ(spark, tmp_path, caplog):
    plan = source(tmp_path / "a", ["a b"]).train_vocab(vocab_size=263, model_type="char").tokenize()
    first = plan.write(tmp_path / "out").manifest
    plan.write(tmp_path / "out")
    assert "versions differ" not in caplog.text
    older = {**first, "versions": {**first["versions"], "sparkseq": "0.0.1", "sentencepiece": "0.1.9"}}
    (tmp_path / "out/manifest.json").write_text(json.dumps(older))
    assert plan.write(tmp_path / "out").manifest == older
    assert "made by sparkseq 0.0.1 (now" in caplog.text and "sentencepiece 0.1.9" in caplog.text
    again = plan.write(tmp_path / "out", force=True).manifest
    assert again["versions"]["sparkseq"] == ss.__version__


def test_a_split_cannot_take_the_name_of_a_stored_file(spark, tmp_path):
    with pytest.raises(ss.ConfigError, match=r"not index, vocabs, quarantine or sources\.parquet"):
        ss.read_text("a").assign_split("sources.parquet")
    with pytest.raises(ss.DataError, match=r"a:1: column 'split' holds 'sources\.parquet'"):
        source(tmp_path / "a", ["sources.parquet"]).compute("split", "text").write(tmp_path / "out")


def test_a_line_break_within_a_row_stays_within_its_exported_line(spark, tmp_path):
    dataset = source(tmp_path / "a", ["a\rb", "c"]).normalize().write(tmp_path / "out", shuffle=False)
    dataset.export("jsonl", tmp_path / "rows")
    assert (tmp_path / "rows").read_text().splitlines() == ['{"text":"a\\nb"}', '{"text":"c"}']


def test_a_killed_worker_is_named(spark, tmp_path):
    @dataclass(frozen=True, kw_only=True)
    class Dies(ss.Op):
        def apply(self, df):
            return df.mapInArrow(lambda batches: os.kill(os.getpid(), signal.SIGKILL), df.schema)

    with pytest.raises(ss.SparkseqError, match="a worker of Spark was killed or crashed"):
        source(tmp_path / "a", ["x"]).then(Dies()).write(tmp_path / "out")


def test_a_time_that_python_cannot_hold_is_named(spark, tmp_path):
    times = pa.array([1_700_000_000_000_000], pa.timestamp("ms"))
    pq.write_table(pa.table({"text": ["a"], "seen": times}), tmp_path / "a.parquet")
    dataset = ss.read_parquet(tmp_path / "a.parquet").write(tmp_path / "out")
    with pytest.raises(ss.DataError, match="'seen' holds a time outside"):
        list(dataset.rows("train"))
