"""Padding that was stored does not count as tokens when a dataset is read or exported."""

import pytest

import sparkseq as ss
from tests.ops.running import lists, table


@pytest.mark.parametrize("others", [[], ["w"]])
def test_lists_that_were_padded_along_are_no_tokens(spark, tmp_path, others):
    rows = [([n] * 10, [n] * 10, [0.5] * 10) for n in range(30)]
    plan = table(spark, "input_ids array<int>, labels array<int>, w array<double>", rows)
    padded = plan.select(["input_ids", "labels", *others]).pad(length={"input_ids": 12})
    padded.write(tmp_path / "padded", spark=spark)
    read = ss.read_dataset(tmp_path / "padded")
    for each in (padded, read):
        mixed = ss.mix(nodes=[each], weights=[1], unit="tokens", tokens=120)
        assert len(list(mixed.iterator(spark=spark))) == 12
    if not others:
        assert (
            read.pack(total=40).write(tmp_path / "packed", spark=spark).manifest["splits"]["train"]["rows"]
            == 8
        )
        assert all(row["labels"] == row["input_ids"] for row in read.window(4).iterator(spark=spark))


def test_padded_labels_of_a_decoder_stay_tokens(spark, tmp_path):
    plan = lists(spark, input_ids=[1, 2, 3], labels=[4, 5]).pad(length={"input_ids": 4, "labels": 4}, value=0)
    plan.write(tmp_path / "padded", spark=spark)
    (row,) = ss.read_dataset(tmp_path / "padded").truncate(total=2).iterator(spark=spark)
    assert (row["input_ids"], row["labels"]) == ([1], [4])


def test_megatron_warns_of_another_tools_padding(spark, tmp_path, caplog):
    data = lists(spark, input_ids=[5, 6, 0], attention_mask=[1, 1, 0]).write(tmp_path / "a", spark=spark)
    data.export("megatron", tmp_path / "m")
    assert "'attention_mask' marks 1 token as padding" in caplog.text


def test_ragged_takes_the_padding_off_all_that_follows_the_ids(spark, tmp_path, caplog):
    rows = [([5, 6, 7], [False, True, True], [1.0, 2.0, 3.0]), ([8, 9], [False, True], [4.0, 5.0])]
    plan = table(spark, "input_ids array<int>, loss_mask array<boolean>, x array<double>", rows)
    data = plan.pad({"input_ids": 5}, side="left").write(tmp_path / "a", shuffle=False, spark=spark)
    (batch,) = data.batches(batch_size=4, layout="ragged")
    assert batch["loss_mask"].tolist() == [mask for _, mask, _ in rows]
    assert "'x' is as long as the padded input_ids" in caplog.text
