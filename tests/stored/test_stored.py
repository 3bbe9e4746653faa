"""Datasets that released versions wrote. They are never written again: each must open for ever.

Their text is model-written, from the example corpus.
"""

import itertools
from pathlib import Path

import sparkseq as ss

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


def test_this_stack_gives_the_stored_rows_from_the_stored_vocabulary(spark, tmp_path):
    ss.run(
        HERE / "pipeline.yaml",
        {"input": str(HERE / "input"), "vocab": str(HERE / "format_1"), "out": str(tmp_path)},
    )
    stored, again = ss.load(HERE / "format_1"), ss.load(tmp_path)
    assert list(again.splits) == ["train", "validation", "test"]
    for split in stored.splits:
        assert list(again.rows(split)) == list(stored.rows(split))
