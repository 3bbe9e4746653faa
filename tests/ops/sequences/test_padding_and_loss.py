"""Padding, lengths and loss that a step would spoil are kept, or warned of."""

from dataclasses import dataclass

import pytest
from pyspark.sql import functions as F

import sparkseq as ss
from tests.ops.running import lists, table
from tests.support.pipelines import write_lines


@pytest.mark.parametrize("first", [0, 1])
def test_packing_rows_that_another_tool_padded_gets_a_warning(spark, caplog, first):
    rows = [([0, 0, 5], [first, first, 1]), ([7, 8], [1, 1])]
    padded = table(spark, "input_ids array<int>, attention_mask array<int>", rows)
    list(padded.pack(length=8, columns="input_ids").iterator(spark=spark))
    assert ("in 1 row, 'attention_mask' marks padding" in caplog.text, "marks padding" in caplog.text) == (
        not first,
    ) * 2


@pytest.mark.parametrize("kind", ["int", "boolean"])
@pytest.mark.parametrize(
    ("op", "options", "harmed"),
    [
        ("truncate", {"length": 2}, "in 1 row"),
        ("truncate", {"length": 2, "side": "left"}, "in 2 rows"),
        ("truncate", {"length": 3}, None),
        ("window", {"size": 2}, "in 3 rows"),
        ("filter_length", {"unit": "tokens", "min": 3}, "in 3 rows"),
    ],
)
def test_padding_that_is_kept_or_counted_as_text_gets_a_warning(spark, caplog, kind, op, options, harmed):
    rows = [[0, 0, 5], [6, 0, 0], [7, 8, 0], [9, 9, 9], []]
    rows = [(ids, [(bool if kind == "boolean" else int)(each > 0) for each in ids]) for ids in rows]
    padded = table(spark, f"input_ids array<int>, attention_mask array<{kind}>", rows)
    list(getattr(padded, op)(columns="input_ids", **options).iterator(spark=spark))
    assert (
        f"{harmed}, 'attention_mask' marks padding" in caplog.text if harmed else "padding" not in caplog.text
    )


def test_padding_is_known_by_a_mask_with_a_prefix(spark, caplog):
    rows = lists(spark, chosen_input_ids=[1, 0, 0], chosen_attention_mask=[1, 0, 0])
    list(rows.truncate(length=2, side="left", columns="chosen_input_ids").iterator(spark=spark))
    assert "'chosen_attention_mask' marks padding" in caplog.text


@pytest.mark.parametrize(("value", "filled"), [(None, 0), ({"labels": -100}, -100)])
def test_labels_that_are_named_and_get_no_value(spark, caplog, value, filled):
    rows = lists(spark, input_ids=[1, 2], labels=[-100, 2])
    (row,) = rows.pad(length=3, columns=["input_ids", "labels"], value=value).iterator(spark=spark)
    assert row["labels"] == [-100, 2, filled] and ("padded with 0" in caplog.text) == (not value)


@pytest.mark.parametrize("own", [{"labels": [-100, -100, 3, 4]}, {"completion_mask": [0, 0, 1, 1]}])
@pytest.mark.parametrize("op", ["truncate", "window", "pack"])
def test_a_row_that_is_left_with_nothing_to_learn_gets_a_warning(spark, caplog, own, op):
    for length in (4, 2):
        options = {"size" if op == "window" else "length": length, "columns": "input_ids"}
        cut = getattr(lists(spark, input_ids=[1, 2, 3, 4], **own), op)(**options)
        assert list(cut.iterator(spark=spark))
        assert (f"in 1 row, {next(iter(own))!r} is" in caplog.text) == (length == 2)


SHAPES = [lambda p: p.pad(length=4, columns="input_ids"), lambda p: p.pack(length=4, columns="input_ids")]


@dataclass(frozen=True, kw_only=True)
class Rewrite(ss.Op):
    sql: str

    def apply(self, df):
        return df.withColumn("input_ids", F.expr(self.sql))


@pytest.mark.parametrize("shaped", SHAPES)
def test_ids_that_lose_their_shape_get_a_warning(spark, caplog, shaped):
    rows = shaped(lists(spark, input_ids=[5, 6]))
    list(rows.then(Rewrite(sql="transform(input_ids, id -> id + 1)")).iterator(spark=spark))
    list(rows.select({"ids": "input_ids"}).iterator(spark=spark))
    assert not caplog.text
    list(rows.then(Rewrite(sql="concat(array(2), input_ids)")).iterator(spark=spark))
    assert "the op changed the length of 'input_ids'" in caplog.text
    list(rows.compute("ids", "cast(input_ids as array<bigint>)").select(["ids"]).iterator(spark=spark))
    assert "not known to be padded or packed" in caplog.text


@pytest.mark.parametrize("shaped", SHAPES)
def test_labels_that_are_made_after_pad_or_pack_are_used(spark, tmp_path, shaped):
    rows = shaped(table(spark, "input_ids array<int>", [([5, 6],), ([7, 8],)]))
    rows = rows.compute("labels", "transform(input_ids, id -> if(id = 8, 9, -100))")
    (batch,) = rows.write(tmp_path / "out").batches("train", batch_size=2, layout="hf")
    assert batch["input_ids"][batch["labels"] != -100].tolist() == [8] and 9 in batch["labels"]


def test_a_length_that_is_replaced_after_pad(spark, tmp_path, caplog):
    rows = lists(spark, text_ids=[5, 6]).compute("n", "1").pad(length=4, columns="text_ids")
    for plan in (rows.compute("text_length", "n"), rows.select({"text_ids": "text_ids", "text_length": "n"})):
        list(plan.iterator(spark=spark))
    assert caplog.text.count("the reader will go by its new value") == 2
    with pytest.raises(ss.DataError, match="larger than a row"):
        rows.compute("text_length", "9").write(tmp_path / "out")


def test_the_lengths_of_rows_that_another_tool_packed_are_not_left_in_silence(spark, caplog):
    rows = table(spark, "input_ids array<int>, seq_lengths array<int>", [([5, 6, 7], [1, 2])])
    list(rows.truncate(length=2, columns="input_ids").iterator(spark=spark))
    assert "'seq_lengths' was left as it is" in caplog.text


@pytest.mark.parametrize(
    ("side", "ids"), [("right", "concat(text_ids, array(1))"), ("left", "concat(array(3), text_ids)")]
)
def test_an_end_that_tokenize_did_not_add_is_not_cut_in_silence(spark, caplog, side, ids):
    texts = table(spark, "text string", [("a",), ("a b c d e f",), ("b c d e f g",)])
    vocab = texts.train_vocab(40, model_type="char", byte_fallback=False, params={"hard_vocab_limit": False})
    bare = vocab.tokenize(add_eos=False)
    list(bare.truncate(length=5, side=side).iterator(spark=spark))
    assert "was cut off" not in caplog.text
    list(bare.compute("text_ids", ids).truncate(length=5, side=side).iterator(spark=spark))
    assert "in 2 rows, a bos or an eos was cut off 'text_ids'" in caplog.text


def test_labels_that_merge_leaves_out_are_named(spark, tmp_path, caplog):
    sides = [
        ss.read_text(write_lines(tmp_path / name, [name])).compute("labels", "array(1)") for name in "ab"
    ]
    list(ss.merge(encoder=sides[:1], decoder=sides[1:]).iterator(spark=spark))
    assert "both sides have a column 'labels'" in caplog.text


def test_stored_padding_does_not_become_real_tokens_in_silence(spark, caplog):
    rows = table(spark, "input_ids array<int>, attention_mask array<int>", [([5, 0], [1, 0]), ([7], [1])])
    for plan in (rows.tensors(inputs={"m": {"mask_of": "input_ids"}}), rows.pad(3, columns="input_ids")):
        caplog.clear()
        list(plan.iterator(spark=spark))
        assert "in 1 row, 'attention_mask' marks padding" in caplog.text


@pytest.mark.parametrize(
    ("side", "positions", "words"),
    [("right", [0, 1, 0, 1, 2], [None, 0, None, None, None]), ("left", [0, 1, 2, 0, 1], [None] * 4 + [0])],
)
def test_positions_and_words_are_padded_as_models_expect(spark, tmp_path, side, positions, words):
    schema = "input_ids array<int>, position_ids array<int>, word_ids array<int>"
    rows = table(spark, schema, [([5, 6], [0, 1], [None, 0]), ([5, 6, 7], [0, 1, 2], [None, 0, 1])])
    dataset = rows.pad(5, side=side, columns="input_ids").write(tmp_path / "out", shuffle=False)
    first = next(iter(dataset.rows()))
    assert (first["position_ids"], first["word_ids"]) == (positions, words)
    (batch,) = dataset.batches("train", batch_size=2, shuffle=False)
    assert (batch["position_ids"][0].tolist(), batch["word_ids"][0]) == (positions, words)


def test_padding_counts_as_a_special_token(spark, tmp_path):
    rows = table(
        spark, "input_ids array<int>, special_tokens_mask array<int>", [([5], [0]), ([5, 1], [0, 1])]
    )
    for number, plan in enumerate([rows, rows.pad(2, columns="input_ids")]):
        (batch,) = plan.write(tmp_path / str(number)).batches("train", batch_size=2)
        assert batch["special_tokens_mask"].tolist() == [[0, 1], [0, 1]]


@pytest.mark.parametrize("mask", ["input_mask", "padding_mask", "loss_mask"])
def test_padding_under_a_mask_of_another_name(spark, caplog, mask):
    rows = table(spark, f"input_ids array<int>, {mask} array<int>", [([5, 6, 0], [1, 1, 0])])
    list(rows.truncate(length=2, side="left", columns="input_ids").iterator(spark=spark))
    assert ("marks padding" in caplog.text) == (mask != "loss_mask")


@pytest.mark.parametrize(
    ("labels", "is_target"),
    [
        *(([8, 9, 1], True), ([9000, 1, -100], True)),
        *(([5, 1, 3], False), ([5, 1, -100], False), ([-100, 9000, -100], False), ([1, 9000, -100], False)),
    ],
)
def test_a_padded_target_is_not_cut_with_its_source_in_silence(spark, caplog, labels, is_target):
    schema = "input_ids array<int>, attention_mask array<int>, labels array<int>"
    rows = table(spark, schema, [([5, 1, 3], [1, 1, 0], labels)])
    list(rows.truncate(length={"input_ids": 2}).iterator(spark=spark))
    assert ("as a decoder's do" in caplog.text) == is_target
    (row,) = rows.truncate(length={"input_ids": 2, "labels": 3}).iterator(spark=spark)
    assert row["labels"] == labels
