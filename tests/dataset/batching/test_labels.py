"""Where the loss lies in each layout: by a stored mask, or by the user's own labels."""

import pyarrow as pa
import pytest

import sparkseq as ss
from tests.dataset.builder import as_lists, build, table

NO = -100
PLAIN = {"sequence": True}
WITHOUT_VOCAB = {"input_ids": PLAIN, "labels": PLAIN}
MASK = pa.list_(pa.int8())


def first(root, rows, entries, **options):
    dataset = ss.load(build(root, rows, entries=entries))
    return as_lists(next(iter(dataset.batches("train", batch_size=9, shuffle=False, **options))))


def chat(root, **options):
    rows = table(c_ids=[[5, 6, 7], [8, 9]], c_loss=pa.array([[0, 1, 0], [0, 1]], MASK))
    return first(root, rows, {"c_ids": {"loss": True}}, **options)


@pytest.mark.parametrize(
    ("layout", "name", "expected"),
    [
        ("hf", "labels", [[NO, 6, NO], [NO, 9, NO]]),
        ("causal", "labels", [[NO, 6, NO], [NO, 9, NO]]),
        ("t5x", "decoder_loss_weights", [[0, 1, 0], [0, 1, 0]]),
        ("plain", "c_loss", [[0, 1, 0], [0, 1, 0]]),
        ("ragged", "c_loss", [0, 1, 0, 0, 1]),
    ],
)
def test_every_layout_follows_the_mask(tmp_path, layout, name, expected):
    assert chat(tmp_path / "a", layout=layout)[name] == expected
    assert chat(tmp_path / "b", layout=layout, columns=["c", "c_loss"])[name] == expected


def test_a_mask_is_packed_and_padded_with_its_ids(tmp_path):
    rows = table(c_ids=[[5, 6, 7, 8]], c_loss=pa.array([[0, 1, 1, 1]], MASK), c_segment_lengths=[[2, 2]])
    assert first(tmp_path / "a", rows, {"c_ids": {"loss": True, "packed_length": 8}}, layout="hf") == {
        "input_ids": [[5, 6, 7, 8, 0, 0, 0, 0]],
        "position_ids": [[0, 1, 0, 1, 0, 1, 2, 3]],
        "labels": [[NO, 6, NO, 8, NO, NO, NO, NO]],
    }
    assert ss.load(tmp_path / "a").manifest["splits"]["train"]["loss_tokens"] == {"c_ids": 3}
    rows = table(c_ids=[[0, 5, 6, 7]], c_loss=pa.array([[0, 0, 0, 1]], MASK), c_length=[3])
    batch = first(tmp_path / "b", rows, {"c_ids": {"loss": True, "padded": "left"}}, layout="hf")
    assert batch["labels"] == [[NO, NO, NO, 7]]


@pytest.mark.parametrize(("layout", "expected"), [("hf", [[NO, NO, 9]]), ("causal", [[NO, NO, 9]])])
def test_a_decoder_can_have_a_mask(tmp_path, layout, expected):
    rows = table(encoder_ids=[[5, 1]], decoder_ids=[[3, 8, 9]], decoder_loss=pa.array([[0, 0, 1]], MASK))
    assert (
        first(tmp_path, rows, {"decoder_ids": {"loss": True, "bos": True}}, layout=layout)["labels"]
        == expected
    )


def test_datasets_read_as_one_sum_their_loss_and_must_agree_on_it(tmp_path):
    chat(tmp_path / "a"), chat(tmp_path / "b")
    assert ss.load([tmp_path / "a", tmp_path / "b"]).manifest["splits"]["train"]["loss_tokens"] == {
        "c_ids": 4
    }
    build(tmp_path / "c", table(c_ids=[[5]], c_loss=pa.array([[1]], MASK)))
    with pytest.raises(ss.DataError, match="has loss True in one"):
        ss.load([tmp_path / "a", tmp_path / "c"])


@pytest.mark.parametrize(
    ("mask", "message"), [([1], "has 1 for 2"), ([1, 2], "holds 2, where 0 or 1"), ([1, None], "holds nan")]
)
def test_a_spoilt_mask_is_not_stored(tmp_path, mask, message):
    with pytest.raises(ss.DataError, match=message):
        build(
            tmp_path, table(c_ids=[[5, 6]], c_loss=pa.array([mask], MASK)), entries={"c_ids": {"loss": True}}
        )


def test_preferences_have_no_one_target(tmp_path):
    rows = table(prompt_ids=[[5, 6]], chosen_ids=[[7]], rejected_ids=[[8]])
    entries = {f"{role}_ids": {"role": role} for role in ("prompt", "chosen", "rejected")}
    with pytest.raises(ss.ConfigError, match="these are preferences"):
        first(tmp_path / "a", rows, entries, layout="hf")
    batch = first(tmp_path / "b", rows, entries, layout="causal", columns=["prompt", "chosen"])
    assert (batch["input_ids"], batch["labels"]) == ([[5, 6, 7]], [[NO, NO, 7]])


OWN = {"labels": PLAIN, "attention_mask": PLAIN}


@pytest.mark.parametrize("layout", ["hf", "causal"])
def test_the_users_labels_and_attention_mask_are_taken(tmp_path, layout):
    ids, labels = [[5, 6, 0], [8, 9]], [[NO, 6, NO], [NO, 4]]
    assert first(tmp_path / "a", table(input_ids=ids, labels=labels), OWN, layout=layout) == {
        "input_ids": [[5, 6, 0], [8, 9, 0]],
        "attention_mask": [[1, 1, 1], [1, 1, 0]],
        "labels": [[NO, 6, NO], [NO, 4, NO]],
    }
    batch = first(
        tmp_path / "b", table(input_ids=ids, attention_mask=[[1, 1, 0], [1, 1]]), OWN, layout=layout
    )
    assert batch["attention_mask"] == [[1, 1, 0], [1, 1, 0]]
    assert batch["labels"] == [[5, 6, NO], [8, 9, NO]]


def test_labels_of_another_length_are_a_decoders_only_beside_input_ids(tmp_path):
    batch = first(tmp_path / "a", table(input_ids=[[5, 6, 7]], labels=[[8, NO]]), OWN, layout="hf")
    assert batch["labels"] == [[8, NO]]
    batch = first(tmp_path / "b", table(text_ids=[[5, 6, 7]], labels=[[0, 4]]), OWN, layout="hf")
    assert batch["labels"] == [[5, 6, 7]]


def test_the_users_labels_are_taken_from_packed_rows(tmp_path):
    shared = {"input_ids": [[5, 6, 7, 8]], "input_segment_lengths": [[2, 2]]}
    packed = {"packed_length": 5, "sequence": True}
    nested = first(
        tmp_path / "a", table(**shared, labels=[[[NO, 6], [7, NO]]]), {"input_ids": packed}, layout="hf"
    )
    rows = table(**shared, labels=[[NO, 6, 7, NO]], labels_segment_lengths=[[2, 2]])
    assert nested == first(tmp_path / "b", rows, {"input_ids": packed, "labels": packed}, layout="hf")
    assert nested["labels"] == [[NO, 6, NO, NO, NO]]


@pytest.mark.parametrize("layout", ["hf", "causal"])
@pytest.mark.parametrize("name", ["completion_mask", "assistant_masks", "loss_mask"])
@pytest.mark.parametrize("kind", [int, bool, float])
def test_a_stored_mask_of_a_usual_name_keeps_the_loss_off_the_prompt(tmp_path, layout, name, kind):
    off, on = kind(0), kind(1)
    rows = table(input_ids=[[5, 6, 7], [8, 9]], **{name: [[off, on, on], [off, on]]})
    entries = {"input_ids": PLAIN, **({name: PLAIN} if kind is int else {})}
    for n, columns in enumerate([None, ["input_ids", name]]):
        batch = first(tmp_path / str(n), rows, entries, layout=layout, columns=columns)
        assert batch["labels"] == [[NO, 6, 7], [NO, 9, NO]]


@pytest.mark.parametrize("own", [{"labels": [[NO, NO, 9, 1]]}, {"loss_mask": [[0, 0, 1, 1]]}])
@pytest.mark.parametrize("named", [False, True])
def test_the_users_labels_and_masks_go_with_the_decoder_of_a_pair(tmp_path, caplog, own, named):
    rows = table(encoder_ids=[[5, 6, 1]], decoder_ids=[[3, 8, 9, 1]], **own)
    entries = {"decoder_ids": {"bos": True}, **dict.fromkeys(own, PLAIN)}
    columns = ["encoder", "decoder", *own] if named else None
    hf, causal, t5x = (
        first(tmp_path / layout, rows, entries, layout=layout, columns=columns)
        for layout in ("hf", "causal", "t5x")
    )
    assert (hf["input_ids"], hf["labels"]) == ([[5, 6, 1]], [[NO, NO, 9, 1]])
    assert (causal["input_ids"], causal["labels"]) == ([[5, 6, 8, 9, 1]], [[NO, NO, NO, 9, 1]])
    assert (t5x["decoder_target_tokens"], t5x["decoder_loss_weights"]) == ([[3, 8, 9, 1]], [[0, 0, 1, 1]])
    assert not caplog.text


@pytest.mark.parametrize(
    ("own", "columns"),
    [
        ({"labels": [[NO, 6, 7]]}, None),
        ({"completion_mask": [[0, 1, 1]]}, None),
        ({"completion_mask": [[0, 1, 1]]}, ["text", "completion_mask"]),
    ],
)
def test_t5x_weighs_a_text_by_the_users_labels_or_mask(tmp_path, own, columns):
    rows = table(text_ids=[[5, 6, 7]], **own)
    batch = first(tmp_path, rows, dict.fromkeys(own, PLAIN), layout="t5x", columns=columns)
    assert "encoder_input_tokens" not in batch
    assert (batch["decoder_target_tokens"], batch["decoder_loss_weights"]) == ([[5, 6, 7]], [[0, 1, 1]])


def test_t5x_has_no_loss_where_a_target_of_labels_has_none(tmp_path):
    rows = table(input_ids=[[5, 6, 7]], labels=[[8, NO, 9]])
    batch = first(tmp_path, rows, OWN, layout="t5x", columns=["input_ids", "labels"])
    assert (batch["encoder_input_tokens"], batch["decoder_input_tokens"]) == ([[5, 6, 7]], [[0, 8, 0]])
    assert (batch["decoder_target_tokens"], batch["decoder_loss_weights"]) == ([[8, 0, 9]], [[1, 0, 1]])


@pytest.mark.parametrize("layout", ["hf", "causal", "t5x"])
@pytest.mark.parametrize(
    ("name", "value", "columns"),
    [
        ("labels", [NO, 6, 7], ["text"]),
        ("labels", 1, None),
        ("label", "spam", None),
        ("loss_mask", [0, 1], None),
        ("loss_mask", [0.0, 0.5, 1.0], None),
        ("loss_mask", [False, None, True], None),
        ("ner_tags", [0, 2, 0], None),
        ("train_on", [False, True, True], None),
        ("is_target", [0, 1, 1], ["text"]),
    ],
)
def test_labels_that_are_not_used_get_a_warning(tmp_path, caplog, layout, name, value, columns):
    batch = first(
        tmp_path, table(text_ids=[[5, 6, 7]], **{name: [value]}), {}, layout=layout, columns=columns
    )
    assert batch.get("labels", batch.get("decoder_target_tokens")) == [[5, 6, 7]]
    assert f"from text_ids, and does not use the stored {name!r}" in caplog.text


@pytest.mark.parametrize("layout", ["hf", "causal", "t5x"])
@pytest.mark.parametrize("name", ["token_type_ids", "loss_mask"])
def test_a_mask_is_no_decoder(tmp_path, layout, name):
    rows = table(input_ids=[[5, 6, 7]], **{name: [[0, 1]]})
    with pytest.raises(ss.ConfigError, match=f"{name!r} holds no tokens"):
        first(tmp_path, rows, {name: PLAIN}, layout=layout, columns=["input_ids", name])


@pytest.mark.parametrize(("layout", "expected"), [("hf", [NO, 9, 1]), ("causal", [NO, NO, NO, 9, 1])])
def test_a_trainer_gets_the_users_labels_of_a_pair(tmp_path, layout, expected):
    pytest.importorskip("datasets")
    rows = table(encoder_ids=[[5, 6, 1]], decoder_ids=[[8, 9, 1]], labels=[[NO, 9, 1]])
    dataset = ss.load(build(tmp_path / "data", rows, entries=OWN))
    assert dataset.to_hf("train", layout, cache_dir=tmp_path / "cache")[0]["labels"] == expected


@pytest.mark.parametrize("layout", ["hf", "causal", "t5x"])
@pytest.mark.parametrize("name", ["position_ids", "token_type_ids"])
def test_stored_positions_and_segments_are_not_dropped_in_silence(tmp_path, caplog, layout, name):
    rows = table(input_ids=[[5, 6, 7]], **{name: [[0, 1, 0]]})
    batch = first(tmp_path, rows, {"input_ids": PLAIN, name: PLAIN}, layout=layout)
    assert name not in batch and f"does not give the stored {name!r}" in caplog.text


def test_causal_puts_no_padding_of_labels_among_the_ids(tmp_path):
    rows = pa.table({"input_ids": [[5, 6, 7, 1], [8, 1]], "labels": [[20, 1, NO], [20, 21, 1]]})
    batch = first(tmp_path, rows, WITHOUT_VOCAB, layout="causal")
    assert batch["input_ids"] == [[5, 6, 7, 1, 20, 1], [8, 1, 20, 21, 1, 0]]
    assert batch["labels"] == [[NO, NO, NO, NO, 20, 1], [NO, NO, 20, 21, 1, NO]]


def test_labels_that_have_fallen_out_of_step_are_not_taken_for_a_target_in_silence(tmp_path, caplog):
    rows = pa.table({"input_ids": [[1, 5, 6]], "labels": [[NO, 6]]})
    first(tmp_path / "a", rows, WITHOUT_VOCAB, layout="hf")
    assert "but they start with -100" in caplog.text
    with pytest.raises(ss.DataError, match="-100 before an id"):
        first(tmp_path / "b", rows, WITHOUT_VOCAB, layout="causal")


@pytest.mark.parametrize(("pad_value", "of_ids", "of_labels"), [(None, 0, NO), (1, 1, NO), (-1, -1, -1)])
def test_plain_fills_no_mask_and_no_labels_with_the_pad_id(tmp_path, pad_value, of_ids, of_labels):
    lists = {"input_ids": [5, 6], "labels": [NO, 6], "attention_mask": [1, 1], "tag_labels": [3, 4]}
    rows = pa.table({name: [items, items[:1]] for name, items in lists.items()})
    batch = first(tmp_path, rows, dict.fromkeys(lists, PLAIN), pad_value=pad_value)
    assert [batch[name][1][1] for name in lists] == [of_ids, of_labels, 0, of_ids]


@pytest.mark.parametrize(
    ("ids", "labels", "expected"),
    [
        ([8, 1, 0, 0], [7, 3, 5, 1], [7, 3, 5, 1]),
        ([8, 1, 0, 0], [7, 3, 1, NO], [7, 3, 1]),
        ([0, 0, 8, 1], [7, 3, 1, NO], [7, 3, 1]),
        ([8, 1, 0, 0], [8, 1, 0, 0], [8, 1]),
        ([0, 0, 8, 1], [NO, 8, 1, NO], [1, NO]),
    ],
)
def test_a_trainer_gets_the_whole_target_of_sides_padded_to_one_width(tmp_path, ids, labels, expected):
    pytest.importorskip("datasets")
    lists = {"input_ids": ids, "attention_mask": [int(each > 0) for each in ids], "labels": labels}
    rows = pa.table({name: [items] for name, items in lists.items()})
    dataset = ss.load(build(tmp_path / "data", rows, entries=dict.fromkeys(lists, PLAIN)))
    assert dataset.to_hf(cache_dir=tmp_path / "cache")[0] == {"input_ids": [8, 1], "labels": expected}


@pytest.mark.parametrize(
    "companion", [{"text_length": [2]}, {"text_segment_lengths": [[1, 2]]}, {"seq_lengths": [[1, 2]]}]
)
def test_ids_whose_shape_is_no_longer_known_get_a_warning(tmp_path, caplog, companion):
    rows = pa.table({"text_ids": [[5, 6, 0]], **companion})
    first(tmp_path, rows, {"text_ids": PLAIN}, layout="hf", columns=["text_ids"])
    assert f"{next(iter(companion))!r} suggests that text_ids was padded or packed" in caplog.text


@pytest.mark.parametrize("odd", [None, [4, 5]])
def test_one_odd_row_does_not_turn_labels_into_a_target_in_silence(tmp_path, caplog, odd):
    rows = pa.table({"input_ids": [[4, 5, 6]] * 20, "labels": [*[[4, 5, 6]] * 19, odd]})
    first(tmp_path / "a", rows, WITHOUT_VOCAB, layout="causal")
    assert "'labels' is as long as input_ids in all but 1 of the first 20 rows" in caplog.text
    dataset = ss.load(build(tmp_path / "b", rows, entries=WITHOUT_VOCAB, shard_rows=10))
    list(dataset.batches("train", batch_size=5, layout="hf"))
    assert caplog.text.count("in the first rows only") == 1


@pytest.mark.parametrize("layout", ["hf", "causal", "t5x"])
@pytest.mark.parametrize(
    ("labels", "is_target"), [([9, 8, 1, -100], True), ([-100, 6, 1, 0], False), ([6, 1, 0, -100], False)]
)
def test_a_target_that_was_padded_to_the_length_of_its_source(tmp_path, caplog, layout, labels, is_target):
    first(tmp_path, pa.table({"input_ids": [[5, 6, 1, 0]], "labels": [labels]}), WITHOUT_VOCAB, layout=layout)
    assert ("they hold other ids" in caplog.text) == (is_target and layout != "hf")
    assert ("shifted by one already" in caplog.text) == (labels[0] == 6)


def test_an_id_that_is_too_large_for_to_hf(tmp_path):
    pytest.importorskip("datasets")
    dataset = ss.load(
        build(tmp_path / "data", pa.table({"input_ids": [[1, 2**31]]}), entries={"input_ids": PLAIN})
    )
    with pytest.raises(ss.SparkseqError, match="the largest id"):
        dataset.to_hf(cache_dir=tmp_path / "cache")


@pytest.mark.parametrize("mask", [[1, 1, 0], [1, 2, 2]])
def test_a_mask_that_numbers_packed_examples(tmp_path, caplog, mask):
    pytest.importorskip("datasets")
    rows = pa.table({"input_ids": [[5, 6, 7]], "attention_mask": [mask]})
    dataset = ss.load(build(tmp_path / "data", rows, entries=dict.fromkeys(rows.column_names, PLAIN)))
    for layout in ("hf", "t5x"):
        dataset.batches("train", batch_size=1, layout=layout)
    dataset.to_hf(cache_dir=tmp_path / "cache")
    assert caplog.text.count("numbers the examples") == 2 * (2 in mask)


@pytest.mark.parametrize("mask", [[1, 1, 0], [1, 1, 1]])
@pytest.mark.parametrize("layout", ["plain", "ragged", "t5x", "hf"])
def test_padding_of_another_tool_that_a_layout_takes_for_text(tmp_path, caplog, layout, mask):
    rows = pa.table({"input_ids": [[5, 6, 0]], "attention_mask": [mask]})
    first(tmp_path, rows, dict.fromkeys(rows.column_names, PLAIN), layout=layout)
    assert ["marks padding" in each for each in caplog.messages] == [True] * (0 in mask and layout != "hf")


def test_an_unused_mask_is_named_if_padding_may_follow_the_first_rows(tmp_path, caplog):
    masks = [[1, 1, 1]] * 70_000 + [[1, 1, 0]]
    rows = pa.table({"input_ids": [[5, 6, 7]] * len(masks), "padding_mask": masks})
    dataset = ss.load(build(tmp_path / "data", rows, entries=dict.fromkeys(rows.column_names, PLAIN)))
    dataset.batches("train", batch_size=1, layout="hf", columns=["input_ids"])
    assert "does not use the stored 'padding_mask'" in caplog.text


@pytest.mark.parametrize("ids", ["c_ids", "copy_ids"])
def test_a_copy_of_masked_ids_gets_a_warning(tmp_path, caplog, ids):
    rows = table(c_ids=[[5, 6]], c_loss=pa.array([[0, 1]], MASK), copy_ids=[[5, 6]])
    first(tmp_path, rows, {"c_ids": {"loss": True}, "copy_ids": PLAIN}, layout="hf", columns=[ids])
    assert ("does not use the stored 'c_loss'" in caplog.text) == (ids == "copy_ids")


def test_packed_rows_whose_lengths_do_not_add_up_are_refused(tmp_path):
    rows = table(c_ids=[[5, 6, 7]], c_segment_lengths=[[1, 1]])
    with pytest.raises(ss.DataError, match="does not add up"):
        first(tmp_path, rows, {"c_ids": {"packed_length": 4}}, layout="hf")


@pytest.mark.parametrize("first_item", [NO, 5])
def test_unused_labels_of_any_name_get_a_warning(tmp_path, caplog, first_item):
    rows = table(c_ids=[[5, 6]], c_segment_lengths=[[2]], wanted=pa.array([[[first_item, 6]]]))
    first(tmp_path, rows, {"c_ids": {"packed_length": 4}}, layout="hf")
    assert ("does not use the stored 'wanted'" in caplog.text) == (first_item == NO)


def test_plain_pads_tags_with_no_loss(tmp_path):
    rows = pa.table({"input_ids": [[5, 6], [7]], "ner_tags": [[NO, 0], [1]]})
    assert first(tmp_path, rows, dict.fromkeys(rows.column_names, PLAIN))["ner_tags"] == [[NO, 0], [1, NO]]


@pytest.mark.parametrize("prompt", [[5, 1], [5, 1, 9]])
def test_an_eos_that_stays_inside_a_causal_row_gets_a_warning(tmp_path, caplog, prompt):
    rows, entry = table(encoder_ids=[prompt], decoder_ids=[[6, 1]]), {"eos": True}
    batch = first(tmp_path, rows, {"encoder_ids": entry, "decoder_ids": entry}, layout="causal")
    assert (1 in batch["input_ids"][0][:-1]) == ("beyond the eos" in caplog.text) == (9 in prompt)


@pytest.mark.parametrize("layout", ["hf", "t5x"])
@pytest.mark.parametrize(
    ("name", "values", "says"),
    [
        ("labels", [-1, 6, 7, 8], "hold -1, but only -100"),
        ("labels", [2360, 1, 0, 0, 0], "end in a run of one id"),
        ("loss_mask", [0, 3, 1, 1], "other numbers than 0 and 1"),
        ("labels", [2360, 1, NO, NO, NO], ""),
        ("labels", [NO, 6, 7, 8], ""),
    ],
)
def test_values_that_a_loss_would_misread(tmp_path, caplog, layout, name, values, says):
    rows = pa.table({"input_ids": [[5, 6, 7, 8]], name: [values]})
    first(tmp_path, rows, dict.fromkeys(rows.column_names, PLAIN), layout=layout)
    assert says in caplog.text and bool(caplog.messages) == bool(says)
