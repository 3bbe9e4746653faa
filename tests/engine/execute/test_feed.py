"""Rows that Python reads itself give the dataset that they give on their way through the JVM."""

import json

import pytest

import sparkseq as ss
from sparkseq.engine.execute.frame import Frame
from sparkseq.engine.outputs import write
from sparkseq.engine.step import Step
from sparkseq.ops.shared import places
from tests.support.pipelines import contents, made_up_pairs, paired, source, write_lines

ENCODER, DECODER = made_up_pairs(1500)
ENCODER[200:300], DECODER[200:250] = ENCODER[:100], DECODER[:50]
ENCODER[400:700], DECODER[400:700] = DECODER[900:1200], ENCODER[900:1200]  # mirrors
ENCODER[5:10] = ["", "?!", "ΟΔΟΣ, 日本語。", "οδος 日本語", ENCODER[11].upper() + "."]


def pairs(folder):
    return paired(folder, ENCODER, DECODER)


def records(folder):
    lines = [{"text": text, "title": [None, "", "a"][n % 3]} for n, text in enumerate(ENCODER * 2)]
    path = write_lines(folder / "a.jsonl", map(json.dumps, lines))
    return ss.read_jsonl(path, columns=["text", "title"], optional=["title"])


def with_test_rows(folder):
    held_out = source(folder / "test", ENCODER[:30] * 2).assign_split("test")
    return ss.concat([source(folder / "train", ENCODER), held_out]).normalize()


PLANS = {
    "pairs": lambda folder: pairs(folder).dedup().split(validation=0.1, test=0.2, seed=3),
    "split first": lambda folder: (
        pairs(folder).split(test=0.3, by=["decoder", "encoder"]).dedup(columns=["encoder"])
    ),
    "twice": lambda folder: pairs(folder).dedup().dedup(columns=["encoder"]).split(test_rows=40),
    "nulls": lambda folder: (
        records(folder).dedup(columns=["title", "text"]).split(test=0.4, by=["title", "text"])
    ),
    "held out": lambda folder: with_test_rows(folder).dedup().split(validation=0.2),
}


@pytest.mark.parametrize("name", PLANS)
def test_dedup_and_split_are_the_same_without_a_feed(spark, tmp_path, monkeypatch, name):
    def written(out):
        dataset = PLANS[name](tmp_path).write(tmp_path / out, shard_bytes=40_000, keep_dropped=True)
        return contents(dataset), sorted(dataset.manifest["warnings"]), sorted(map(repr, dataset.dropped()))

    fed = written("fed")
    monkeypatch.setattr(Frame, "feed", None)
    assert fed == written("joined") and fed[2]


def test_plain_files_are_not_staged_for_dedup_and_split(spark, tmp_path, monkeypatch):
    fed, run_rows = [], write.run_rows
    monkeypatch.setattr(
        write,
        "run_rows",
        lambda run, frame, *more, **how: fed.append(frame.feed) or run_rows(run, frame, *more, **how),
    )
    dataset = PLANS["pairs"](tmp_path).write(tmp_path / "out")
    staged = [each["stage"] for each in dataset.manifest["timings"] if each["stage"].startswith("staging")]
    assert staged == ["staging the places of the later copies"] and fed[0] is not None
    assert "mirror" in " ".join(dataset.manifest["warnings"])


def test_a_key_without_copies_drops_nothing(spark, tmp_path):
    path = write_lines(tmp_path / "a.jsonl", (json.dumps({"url": url, "text": "same"}) for url in "ab"))
    assert [row["url"] for row in ss.read_jsonl(path).dedup(columns=["url"]).iterator()] == ["a", "b"]


def test_copies_among_more_rows_than_a_bitmap_holds_are_found_by_a_join(spark, tmp_path, monkeypatch):
    fed = contents(PLANS["pairs"](tmp_path).write(tmp_path / "fed"))
    monkeypatch.setattr(places, "_MOST_BITS", len(ENCODER) - 1)
    monkeypatch.delattr(Step, "drop_from_feed")
    assert contents(PLANS["pairs"](tmp_path).write(tmp_path / "joined")) == fed
