"""Text, ids and labels that part ways after `tokenize`."""

import pytest

from tests.ops.running import table

TEXTS = ["a cat", "a dog barks"]
VOCAB = {
    "vocab_size": 40,
    "model_type": "char",
    "byte_fallback": False,
    "params": {"hard_vocab_limit": False},
}


@pytest.fixture
def texts(spark):
    return table(spark, "text string", [(text,) for text in TEXTS]).train_vocab(**VOCAB)


@pytest.mark.parametrize("side", ["left", "right"])
def test_padding_leaves_no_text(spark, texts, side):
    rows = list(texts.tokenize().pad(20, side=side, value=6).detokenize(keep_ids=True).iterator(spark=spark))
    assert sorted(row["text"] for row in rows) == TEXTS
    assert {len(row["text_ids"]) for row in rows} == {20}


def test_packed_examples_do_not_run_together_in_silence(spark, texts, caplog):
    assert len(list(texts.tokenize().pack(40).detokenize().tokenize().iterator(spark=spark))) == 1
    assert "run together in one text" in caplog.text
    assert "'text_segment_lengths' was left as it is" in caplog.text


def test_labels_of_earlier_ids(spark, texts, caplog):
    list(texts.compute("labels", "array(1)").tokenize().iterator(spark=spark))
    assert "may not fit the new ids" not in caplog.text
    list(texts.tokenize().compute("labels", "text_ids").detokenize().tokenize().iterator(spark=spark))
    assert "'labels' was left as it is, and may not fit the new ids" in caplog.text


@pytest.mark.parametrize(
    "edit",
    [
        lambda rows: rows.normalize(lowercase=True),
        lambda rows: rows.format("text", "a {text}"),
        lambda rows: rows.compute("text", "reverse(text)"),
    ],
)
def test_a_change_to_text_that_is_tokenized_already(spark, texts, caplog, edit):
    edited = edit(texts.tokenize(keep_text=True))
    list(edited.tokenize().iterator(spark=spark))
    assert "tokenized already" not in caplog.text
    list(edited.iterator(spark=spark))
    assert "'text' is tokenized already" in caplog.text
