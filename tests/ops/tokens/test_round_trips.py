"""Text, ids and labels that part ways after `tokenize`."""

import pytest

import sparkseq as ss
from tests.ops.running import table
from tests.support.pipelines import write_lines
from tests.vocab.models import trained

TEXTS = ["a cat", "a dog barks"]
SHORTER = "slice(text_ids, 1, 2)"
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


@pytest.mark.parametrize(
    ("later", "said"),
    [
        (
            lambda ids: ids.tensors(inputs={"x": {"column": "text_ids"}}).truncate(length=3),
            "'x' is made from",
        ),
        (lambda ids: ids.truncate(length=3).tensors(inputs={"x": {"column": "text_ids"}}), None),
        (lambda ids: ids.sequence_enumerate(2).compute("text_ids", SHORTER), "'text_windows' is made from"),
        (lambda ids: ids.compute("labels", "text_ids").compute("text_ids", SHORTER), "'labels' had an item"),
        (lambda ids: ids.compute("labels", "text_ids").compute("text_ids", "reverse(text_ids)"), None),
        (
            lambda ids: (
                ids.compute("labels", "text_ids").compute("text_ids", SHORTER).compute("labels", "text_ids")
            ),
            None,
        ),
        (
            lambda ids: ids.compute("text_ids", "concat(text_ids, array(5))").truncate(length=3),
            "in 2 rows, a bos or an eos was cut",
        ),
    ],
)
def test_what_was_made_from_ids_that_then_change(spark, texts, caplog, later, said):
    assert len(list(later(texts.tokenize()).iterator(spark=spark))) == 2
    warnings = [record.getMessage() for record in caplog.records if record.levelname == "WARNING"]
    warnings = [warning for warning in warnings if "truncate: cut off" not in warning]
    assert [said in warning for warning in warnings] == [True] if said else not warnings


@pytest.mark.parametrize("value", [5, 999])
def test_padding_that_the_vocabulary_lacks(spark, texts, caplog, value):
    list(texts.tokenize().pad(20, value=value).iterator(spark=spark))
    assert ("has no id" in caplog.text) == (value == 999)


@pytest.mark.parametrize(
    ("edit", "is_said"),
    [
        (lambda rows: rows.redact(), True),
        (lambda rows: rows.normalize(), True),
        (lambda rows: rows.filter_documents(rules=["c4"]), True),
        (lambda rows: rows.redact().compute("answer_start", "instr(text, 'Paris') - 1"), False),
        (lambda rows: rows.compute("other", "upper(text)"), False),
    ],
)
def test_offsets_beside_a_text_that_changes(spark, caplog, edit, is_said):
    rows = table(spark, "text string, answer_start int", [("Mail a@example.com about Paris.", 25)])
    list(edit(rows).iterator(spark=spark))
    assert ("'answer_start' was left as it is" in caplog.text) == is_said


@pytest.mark.parametrize("extra_ids", [4, 6])
def test_another_number_of_sentinels_than_the_model_has(spark, texts, tmp_path, caplog, extra_ids):
    (folder := tmp_path / "t5").mkdir()
    texts.vocab().save(folder / "spiece.model")
    (folder / "tokenizer_config.json").write_text('{"tokenizer_class": "T5Tokenizer", "extra_ids": 4}')
    rows = table(spark, "text string", [("a cat",)])
    list(rows.tokenize(vocab=str(folder), extra_ids=extra_ids).iterator(spark=spark))
    assert ("the model has 4 sentinels" in caplog.text) == (extra_ids != 4)


def test_a_given_vocabulary_of_records_whose_columns_only_the_data_shows(spark, tmp_path):
    vocab = trained()
    plan = ss.read_jsonl(write_lines(tmp_path / "a", ['{"text": "hi"}'])).tokenize(vocab=vocab)
    assert plan.vocab().encode("The train") == vocab.encode("The train")
    with pytest.raises(ss.ConfigError, match=r"no vocabulary 'other'.*shared"):
        plan.vocab("other")
