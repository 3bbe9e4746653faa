"""Datasets that released versions wrote. They are never written again: each must open for ever.

Their text is model-written.
"""

import itertools
import json
from pathlib import Path

import pytest

import sparkseq as ss
from sparkseq.dataset.format.manifest import FORMAT_VERSION

HERE = Path(__file__).parent


def line(origin):
    return (HERE / "input" / Path(origin["file"]).name).read_bytes().split(b"\n")[origin["line"] - 1].decode()


def test_format_1_opens_whole():
    dataset = ss.load(HERE / "format_1")
    dataset.verify()
    found = []
    for split in dataset.splits:
        for number, row in enumerate(dataset.rows(split)):
            ends = list(itertools.accumulate(row["encoder_segment_lengths"], initial=0))
            texts = dataset.vocab().decode([row["encoder_ids"][a:b] for a, b in itertools.pairwise(ends)])
            assert texts == [line(origin) for origin in dataset.trace(split, number)]
            found += texts
    assert (
        len(found)
        == dataset.manifest["ledger"][-1]["rows_in"] - sum(dataset.manifest["ledger"][-1]["dropped"].values())
        > 50
    )
    assert [(bad["line"], bad["raw"]) for bad in dataset.quarantined()] == [(42, b"Caf\xe9")]
    assert next(iter(dataset.batches("train", layout="t5x")))["decoder_target_tokens"].shape == (4, 96)


def test_format_2_opens_with_the_loss_on_the_answers():
    dataset = ss.load(HERE / "format_2")
    dataset.verify()
    examples = 0
    for split in dataset.splits:
        loss_tokens = 0
        for number, batch in enumerate(dataset.batches(split, batch_size=1, layout="hf", shuffle=False)):
            talks = [json.loads(line(origin))["messages"] for origin in dataset.trace(split, number)]
            answers = [turn["content"] for talk in talks for turn in talk if turn["role"] == "assistant"]
            runs = itertools.groupby(batch["labels"][0].tolist(), lambda label: label != -100)
            trained = [list(run) for has_loss, run in runs if has_loss]
            assert dataset.vocab().decode([run[:-1] for run in trained]) == answers
            examples, loss_tokens = examples + len(talks), loss_tokens + sum(map(len, trained))
        assert dataset.manifest["splits"][split]["loss_tokens"] == {"messages_ids": loss_tokens}
    assert examples == 12


def test_format_3_opens_with_its_shards_in_a_second_level():
    dataset, lines = ss.load(HERE / "format_3"), (HERE / "input/count.txt").read_text().splitlines()
    assert dataset.verify()["files"] == 10 and len(dataset.manifest["splits"]["train"]["files"]) == 4
    texts = [row["text"] for row in dataset.rows()]
    assert sorted(texts) == sorted(lines)
    assert texts == [line(dataset.trace("train", row)[0]) for row in range(len(lines))]


def test_each_format_has_a_stored_dataset():
    for version in range(1, FORMAT_VERSION + 1):
        assert ss.load(HERE / f"format_{version}").manifest["format_version"] == version


@pytest.mark.parametrize(("config", "folder"), [("pipeline.yaml", "format_1"), ("talks.yaml", "format_2")])
def test_this_stack_gives_the_stored_rows_from_the_stored_vocabulary(spark, tmp_path, config, folder):
    ss.run(HERE / config, {"input": str(HERE / "input"), "vocab": str(HERE / folder), "out": str(tmp_path)})
    stored, again = ss.load(HERE / folder), ss.load(tmp_path)
    assert again.manifest["format_version"] == stored.manifest["format_version"]
    assert list(again.splits) == list(stored.splits)
    for split in stored.splits:
        assert list(again.rows(split)) == list(stored.rows(split))
