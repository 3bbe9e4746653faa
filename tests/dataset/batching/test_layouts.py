import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import sparkseq as ss
from tests.dataset.builder import as_lists, build, edit_manifest, table, tensors

X = -100
PAIRS = table(
    encoder_ids=[[5, 6, 1], [7, 1]], decoder_ids=[[8, 1], [9, 10, 11, 1]], lang=["de", "fr"], n=[4, 2]
)
PACKED_PAIRS = table(
    encoder_ids=[[5, 6, 1, 7, 1], [4, 1]],
    encoder_segment_lengths=[[3, 2], [2]],
    decoder_ids=[[8, 1, 9, 10, 1], [11, 1]],
    decoder_segment_lengths=[[2, 3], [2]],
    lang=[["de", "fr"], ["it"]],
)
SIX = {"encoder_ids": {"packed_length": 6}, "decoder_ids": {"packed_length": 6}}
PACKED_TEXT = table(text_ids=[[5, 6, 1, 7, 1]], text_segment_lengths=[[3, 2]])
SEVEN = {"text_ids": {"packed_length": 7}}


@pytest.fixture
def first(tmp_path):
    def batch(rows, entries=None, vocab=None, **options):
        data = ss.load(build(tmp_path, rows, entries=entries, vocab=vocab))
        return as_lists(next(data.batches(**{"batch_size": 9, **options})))

    return batch


def test_plain_pads_ids_and_carries_the_other_columns(first):
    assert first(PAIRS) == {
        "encoder_ids": [[5, 6, 1], [7, 1, 0]],
        "encoder_mask": [[1, 1, 1], [1, 1, 0]],
        "decoder_ids": [[8, 1, 0, 0], [9, 10, 11, 1]],
        "decoder_mask": [[1, 1, 0, 0], [1, 1, 1, 1]],
        "lang": ["de", "fr"],
        "n": [4, 2],
    }
    assert first(PAIRS, columns=["encoder"], pad_value=-1) == {
        "encoder_ids": [[5, 6, 1], [7, 1, -1]],
        "encoder_mask": [[1, 1, 1], [1, 1, 0]],
    }


def test_a_vocabulary_without_pad_pads_with_eos_and_keeps_the_loss_on_the_real_one(first):
    assert first(table(text_ids=[[5, 6, 1], [7, 1]]), vocab={"pad_id": None}, layout="hf") == {
        "input_ids": [[5, 6, 1], [7, 1, 1]],
        "attention_mask": [[1, 1, 1], [1, 1, 0]],
        "labels": [[5, 6, 1], [7, 1, X]],
    }


def test_plain_gives_packed_rows_their_full_width_with_segments(first):
    assert first(PACKED_TEXT, SEVEN) == {
        "text_ids": [[5, 6, 1, 7, 1, 0, 0]],
        "text_mask": [[1, 1, 1, 1, 1, 0, 0]],
        "text_segment_ids": [[1, 1, 1, 2, 2, 0, 0]],
        "text_positions": [[0, 1, 2, 0, 1, 0, 0]],
    }


def test_ragged_is_flat_and_takes_packed_rows_apart(first):
    assert first(PACKED_PAIRS, SIX, layout="ragged") == {
        "encoder_ids": [5, 6, 1, 7, 1, 4, 1],
        "encoder_lengths": [3, 2, 2],
        "decoder_ids": [8, 1, 9, 10, 1, 11, 1],
        "decoder_lengths": [2, 3, 2],
        "lang": ["de", "fr", "it"],
    }


def test_windows_follow_their_tokens(first):
    rows = table(text_ids=[[], [5, 6], [7]], text_windows=[[], [[5, 6], [6, 9]], [[7, 9]]])
    assert first(rows, layout="ragged") == {
        "text_ids": [5, 6, 7],
        "text_lengths": [0, 2, 1],
        "text_windows": [[5, 6], [6, 9], [7, 9]],
    }
    assert first(rows)["text_windows"] == [[[0, 0], [0, 0]], [[5, 6], [6, 9]], [[7, 9], [0, 0]]]
    assert first(rows, batch_size=1)["text_windows"] == [[[0, 0]]]
    with pytest.raises(ss.DataError, match="one window of 2 for each token"):
        first(table(text_ids=[[5]], text_windows=[[[5, 6], [6, 9]]]))


@pytest.mark.parametrize("windows", [[[5, 1], [1, 0]], [[9, 5], [5, 1], [1, 0]]])
def test_windows_of_a_padded_column_leave_its_padding_out(first, windows):
    rows = table(text_ids=[[9, 5, 1]], text_length=[2], text_windows=[windows])
    assert first(rows, {"text_ids": {"padded": "left"}}, layout="ragged")["text_windows"] == [[5, 1], [1, 0]]


def test_hf_pairs(first):
    assert first(PAIRS, layout="hf") == {
        "input_ids": [[5, 6, 1], [7, 1, 0]],
        "attention_mask": [[1, 1, 1], [1, 1, 0]],
        "labels": [[8, 1, X, X], [9, 10, 11, 1]],
    }
    assert first(PAIRS, layout="hf", columns=["decoder", "n", "encoder"])["n"] == [4, 2]


def test_hf_packed_text_has_positions_and_no_loss_across_examples(first):
    assert first(PACKED_TEXT, SEVEN, layout="hf") == {
        "input_ids": [[5, 6, 1, 7, 1, 0, 0]],
        "position_ids": [[0, 1, 2, 0, 1, 0, 1]],
        "labels": [[X, 6, 1, X, 1, X, X]],
    }


def test_hf_refuses_packed_pairs_but_takes_held_out_ones_uncut(tmp_path):
    long = [4, 5, 6, 7, 8, 9, 10, 1]
    test = table(
        encoder_ids=[long],
        encoder_segment_lengths=[[8]],
        decoder_ids=[[8, 1]],
        decoder_segment_lengths=[[2]],
        lang=[["de"]],
    )
    data = ss.load(build(tmp_path, {"train": PACKED_PAIRS, "test": test}, entries=SIX))
    with pytest.raises(ss.ConfigError, match=r"attend to each other.*max_tokens"):
        data.batches("train", 2, layout="hf")
    batch = as_lists(next(data.batches("test", 2, layout="hf")))
    assert batch == {"input_ids": [long], "attention_mask": [[1] * 8], "labels": [[8, 1]]}
    assert next(data.batches("test", 2))["encoder_ids"].tolist() == [long]


def test_causal_joins_a_pair_with_one_bos_and_one_eos(first):
    framed = {"encoder_ids": {"bos": True}, "decoder_ids": {"bos": True}}
    rows = table(encoder_ids=[[3, 5, 6, 1], [3, 7, 1]], decoder_ids=[[3, 8, 1], [3, 1]])
    assert first(rows, framed, layout="causal") == {
        "input_ids": [[3, 5, 6, 8, 1], [3, 7, 1, 0, 0]],
        "attention_mask": [[1, 1, 1, 1, 1], [1, 1, 1, 0, 0]],
        "labels": [[X, X, X, 8, 1], [X, X, 1, X, X]],
    }


def test_t5x(first):
    assert first(PACKED_PAIRS, SIX, layout="t5x", batch_size=1) == {
        "encoder_input_tokens": [[5, 6, 1, 7, 1, 0]],
        "encoder_segment_ids": [[1, 1, 1, 2, 2, 0]],
        "encoder_positions": [[0, 1, 2, 0, 1, 0]],
        "decoder_input_tokens": [[0, 8, 0, 9, 10, 0]],
        "decoder_target_tokens": [[8, 1, 9, 10, 1, 0]],
        "decoder_loss_weights": [[1, 1, 1, 1, 1, 0]],
        "decoder_segment_ids": [[1, 1, 2, 2, 2, 0]],
        "decoder_positions": [[0, 1, 0, 1, 2, 0]],
    }
    assert all(key.startswith("decoder_") for key in first(PACKED_TEXT, SEVEN, layout="t5x"))


ids = st.lists(st.integers(4, 30), max_size=3).map(lambda body: [*body, 1]) | st.just([])


@settings(max_examples=40)
@given(st.lists(st.lists(st.tuples(ids, ids), min_size=1, max_size=3), min_size=1, max_size=3))
def test_packed_layouts_agree_with_plain_python(tmp_path_factory, rows):
    columns = {}
    for side, name in enumerate(("encoder", "decoder")):
        columns[f"{name}_ids"] = [[token for pair in row for token in pair[side]] for row in rows]
        columns[f"{name}_segment_lengths"] = [[len(pair[side]) for pair in row] for row in rows]
    data = ss.load(build(tmp_path_factory.mktemp("packed"), table(**columns), entries=SIX))
    causal, t5x = (as_lists(next(data.batches("train", 3, layout=name))) for name in ("causal", "t5x"))

    def check(batch, key, of_example, pad):
        for found, row in zip(batch[key], rows, strict=True):
            expected = [value for number, pair in enumerate(row, 1) for value in of_example(*pair, number)]
            room = len(found) - len(expected)
            assert found == expected + ([*range(room)] if key == "position_ids" else [pad] * room), key

    def labels(source, target, _):
        joined = [X] * len(source[:-1]) + target
        return [X, *joined[1:]] if joined else []

    check(causal, "input_ids", lambda source, target, _: source[:-1] + target, 0)
    check(causal, "position_ids", lambda source, target, _: range(len(source[:-1] + target)), 0)
    check(causal, "labels", labels, X)
    check(t5x, "encoder_segment_ids", lambda source, _, number: [number] * len(source), 0)
    check(t5x, "decoder_input_tokens", lambda _, target, __: [0, *target][:-1], 0)
    check(t5x, "decoder_positions", lambda _, target, __: range(len(target)), 0)


def test_stored_padding_keeps_its_width_side_and_value_but_is_masked(tmp_path, first):
    rows = table(
        encoder_ids=[[2, 2, 5, 1], [2, 6, 2, 1]],
        encoder_length=[2, 3],
        decoder_ids=[[2, 8, 1], [2, 2, 1]],
        decoder_length=[2, 1],
    )
    entries = {"encoder_ids": {"padded": "left"}, "decoder_ids": {"padded": "left"}}
    assert first(rows, entries, layout="hf") == {
        "input_ids": [[2, 2, 5, 1], [2, 6, 2, 1]],
        "attention_mask": [[0, 0, 1, 1], [0, 1, 1, 1]],
        "labels": [[8, 1, X], [1, X, X]],
    }
    assert first(rows, entries, layout="ragged")["encoder_ids"] == [5, 1, 6, 2, 1]
    data = ss.load(tmp_path)
    counts = data.manifest["splits"]["train"]
    assert (counts["tokens"]["encoder_ids"], counts["unknown"]["encoder_ids"]) == (5, 1)
    assert [batch["encoder_ids"].shape for batch in data.batches(max_tokens=7)] == [(1, 4), (1, 4)]


@pytest.mark.parametrize("layout", ["plain", "ragged", "hf", "causal", "t5x"])
def test_filler_has_the_keys_and_types_of_a_batch_and_nothing_to_learn(tmp_path, layout):
    data = ss.load(build(tmp_path, PAIRS, vocab={"pad_id": 20}))
    real, filler = (next(data.batches("train", 2, layout=layout, rank=r, world_size=3)) for r in (0, 2))
    assert {k: (v.dtype, v.ndim) for k, v in filler.items()} == {
        k: (v.dtype, v.ndim) for k, v in real.items()
    }
    for key, array in filler.items():
        is_ids = key.endswith(("_ids", "_tokens")) and "segment" not in key
        assert set(array.ravel().tolist()) <= {20 if is_ids else {"labels": X, "lang": None}.get(key, 0)}, key
    assert all(array.flags.writeable for array in real.values())


def test_text_nulls_and_tensors_ride_along(tmp_path):
    rows = pa.table(
        {
            "a.b `c`": ["x", None],
            "a": [{"b `c`": 1}, None],
            "n": [2**60 + 1, None],
            "t": tensors(pa.float32(), [[1, 2]]).take([0, None]),
        }
    )
    data = ss.load(build(tmp_path, rows))
    batch = next(data.batches("train", 2))
    assert (batch["n"].tolist(), batch["a"].tolist()) == ([2**60 + 1, None], [{"b `c`": 1}, None])
    assert (batch["t"][0].tolist(), batch["t"][0].dtype, batch["t"][1]) == ([[1, 2]], np.float32, None)
    assert as_lists(next(data.batches("train", 2, columns=["a.b `c`"]))) == {"a.b `c`": ["x", None]}
    assert len(next(data.batches("train", 2, rank=2, world_size=3))["n"]) == 0
    for options in ({"max_tokens": 9}, {"batch_size": 2, "layout": "hf"}):
        with pytest.raises(ss.ConfigError, match="token ids"):
            data.batches(**options)


def test_a_null_sequence_is_empty_and_a_null_token_is_an_error(first):
    assert first(table(text_ids=[None, [5]])) == {"text_ids": [[0], [5]], "text_mask": [[0], [1]]}
    with pytest.raises(ss.DataError, match="null at index"):
        first(table(text_ids=[[5, None]]))


def test_integer_lists_without_a_vocabulary_keep_their_type(first):
    rows = pa.table({"clicks": [[2**62], [-1, 5]]})
    assert first(rows, {"clicks": {"sequence": True}})["clicks"] == [[2**62, 0], [-1, 5]]
    with pytest.raises(ss.ConfigError, match="does not fit"):
        first(PAIRS, pad_value=2**40)


def test_model_layouts_do_not_guess_sides_or_mix_vocabularies(tmp_path):
    data = ss.load(build(tmp_path, table(a_ids=[[5, 1]], b_ids=[[6, 1]]), entries={"b_ids": {"vocab": "b"}}))
    with pytest.raises(ss.ConfigError, match="SOURCE, TARGET"):
        data.batches("train", 1, layout="hf")
    assert next(data.batches("train", 1, layout="hf", columns=["b", "a"]))["labels"].tolist() == [[5, 1]]
    edit_manifest(tmp_path, lambda m: m["vocabs"].update(b={**m["vocabs"]["shared"], "sha256": "other"}))
    with pytest.raises(ss.ConfigError, match="different vocabularies"):
        ss.load(tmp_path).batches("train", 1, layout="causal", columns=["a", "b"])


def test_other_columns_are_neither_taken_for_tokens_nor_overwritten(first):
    rows = table(text_ids=[[5, 1]], spans=[[0, 9]], labels=[3])
    entries = {"spans": {"sequence": True}}
    assert first(rows, entries, layout="hf")["labels"] == [[5, 1]]
    with pytest.raises(ss.ConfigError, match="'labels' has the name of an array"):
        first(rows, entries, layout="hf", columns=["text", "labels"])


def test_max_tokens_bounds_the_joined_sequence_of_causal(tmp_path):
    data = ss.load(build(tmp_path, table(encoder_ids=[[5, 6, 1]] * 9, decoder_ids=[[7, 8, 1]] * 9)))
    assert {batch["input_ids"].shape for batch in data.batches(max_tokens=18, layout="causal")} == {(3, 5)}
