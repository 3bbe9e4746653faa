"""Dropped rows are stored once, whatever becomes of the tasks, and also where they have no origin."""

import json
from collections import Counter
from dataclasses import dataclass
from typing import ClassVar

import pytest

import sparkseq as ss
from sparkseq.engine import dropped
from sparkseq.engine.execute.source_groups import MOST_GROUPS, SourceGroup, grouped
from sparkseq.kernels.base import Kernel
from sparkseq.plan.node import Node
from sparkseq.plan.op import BuiltinOp
from tests.support.pipelines import source, write_lines
from tests.support.sessions import settings


def test_tasks_that_fail_once_before_and_after_the_shuffle(spark, tmp_path, monkeypatch):
    failures = tmp_path / "failures"

    class DropsAndFails(Kernel):
        def __init__(self, digit, late):
            self.digit, self.needs_order = digit, late

        def run(self, batches, tally):
            import pyarrow.compute as pc
            from pyspark import TaskContext

            for batch in batches:
                mask = pc.ends_with(batch["text"], self.digit).to_numpy(zero_copy_only=False)
                yield tally.drop(batch, mask, self.digit)
            if TaskContext.get().attemptNumber() == 0:
                with open(failures, "a") as file:
                    file.write(self.digit)
                raise RuntimeError("on purpose")

    @dataclass(frozen=True, kw_only=True)
    class Shaky(BuiltinOp):
        is_kernel: ClassVar[bool] = True
        digit: str
        late: bool = False

        def compile(self, step, frame):
            return step.kernel(frame, DropsAndFails(self.digit, self.late))

    def shaky(plan, **options):
        return ss.Pipeline(Node(Shaky(**options), plan._node))

    lines = [f"line {n}" for n in range(300)]
    plan = shaky(source(tmp_path / "a", lines), digit="1").where("text not like '%2'")
    plan = shaky(shaky(plan, digit="3"), digit="4", late=True)
    monkeypatch.setattr(dropped, "_FEW_FILES", 0)
    with settings(spark, {"spark.sql.files.maxPartitionBytes": "7000"}):
        dataset = plan.write(
            tmp_path / "out", keep_dropped=True, shard_bytes=7000, work_dir=tmp_path / "a [b] %"
        )
    assert set(failures.read_text()) == set("134") and len(dataset.manifest["dropped"]["files"]) > 6
    assert [(row["step"], row["line"], row["values"]) for row in dataset.dropped()] == [
        (digit + 1, n + 1, {"text": lines[n]}) for digit in (1, 2, 3, 4) for n in range(digit, 300, 10)
    ]
    assert dataset.verify()["files"] == sum(path.is_file() for path in (tmp_path / "out/data").rglob("*"))


def test_keys_of_a_table_and_rows_without_an_origin(spark, tmp_path):
    @dataclass(frozen=True, kw_only=True)
    class Forgets(ss.Op):
        def apply(self, df):
            return df.select("text").where("text != 'b'")

    table = spark.createDataFrame([(7, "a"), (8, "no"), (9, "b")], "id int, text string")
    records = [{"items": [{"text": "c"}, {"text": "no"}]}, {"items": []}]
    nested = ss.read_jsonl(write_lines(tmp_path / "a.jsonl", map(json.dumps, records)), records="items")
    plan = ss.concat(nodes=[ss.from_dataframe(table, key="id"), nested]).where("text != 'no'").then(Forgets())
    dataset = plan.where("text != 'c'").write(tmp_path / "out")
    assert [
        (r["reason"], r["line"], r.get("unit"), r.get("key"), "values" in r) for r in dataset.dropped()
    ] == [
        ("empty_list", None, None, None, False),
        ("condition", 2, "row", "8", False),
        ("condition", 2, "record", None, False),
        ("removed", None, None, None, False),
        ("condition", None, None, None, False),
    ]
    assert dataset.find("a.jsonl", 1) == []


def test_redact_reaches_rows_that_went_before_it_also_from_the_cache(spark, tmp_path):
    path = write_lines(tmp_path / "a", ["one", "spam from secret@example.com"])
    plan = ss.read_text(path).compute("extra", "map('to', text)").compute("text_ids", "array(7)")
    plan = plan.where("text not like 'spam%'").select(columns=["text"]).dedup()
    options = {"keep_dropped": True, "cache": tmp_path / "cache"}
    (plain,) = plan.write(tmp_path / "plain", **options).dropped()
    assert str(plain["values"]).count("secret@") == 2 and plain["values"]["text_ids"] == [7]
    (redacted,) = plan.redact().write(tmp_path / "redacted", **options).dropped()
    assert redacted["values"] == {"text": "spam from <EMAIL>", "extra": None, "text_ids": None}


def test_a_table_has_no_place_for_dropped_rows():
    with pytest.raises(ss.ConfigError, match="'keep_dropped' is for a 'path'"):
        ss.read_text("a").write_table("t", keep_dropped=True)


def test_a_name_with_too_many_values_is_left_out():
    files = [
        SourceGroup({"lang": "ab"[n // 2 % 2], "page": str(n)}, [(n, n + 1)], 1, Counter(blank_line=1))
        for n in range(MOST_GROUPS + 4)
    ]
    first, second = grouped(files)
    assert (first.captures, second.captures) == ({"lang": "a"}, {"lang": "b"})
    assert second.spans == [(n, n + 2) for n in range(2, len(files), 4)]
    assert (first.read, first.lost) == (len(files) // 2, {"blank_line": len(files) // 2})
    assert len(grouped(files[:MOST_GROUPS])) == MOST_GROUPS
