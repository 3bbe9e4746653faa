"""From files and tables of conversations to stored ids and masks, on Spark."""

import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import tokenizers

import sparkseq as ss
from tests.kernels.chat.forms import TEMPLATES, expected, tokenizer_json, unmarked
from tests.kernels.chat.running import assistant, call, ids_and_masks, system, user
from tests.ops.running import ledger
from tests.vocab.models import trained

TEMPLATE = TEMPLATES["tools"]
TOOLS = [{"name": "add", "z": 3, "a": 0.5}]
CALLING = [
    user("sum"),
    assistant("", tool_calls=call("add", x=3)),
    {"role": "tool", "content": "3"},
    assistant("3"),
]


@pytest.fixture
def vocab(tmp_path):
    (folder := tmp_path / "model").mkdir()
    (folder / "tokenizer.json").write_text(tokenizer_json())
    config = {"bos_token": "<s>", "eos_token": "</s>", "chat_template": unmarked(TEMPLATE)}
    (folder / "tokenizer_config.json").write_text(json.dumps(config))
    return str(folder / "tokenizer.json")


def write_lines(path, records):
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return str(path)


def test_files_of_every_format_to_ids_and_masks(spark, tmp_path, vocab):
    records = [
        {"messages": CALLING, "tools": TOOLS, "id": 1, "label": True},
        {"conversations": [{"from": "human", "value": "q"}, {"from": "bot", "value": "a"}], "id": 2},
        {"instruction": "i", "output": "o", "system": "s", "id": 3, "label": False},
        {"messages": [{"role": "alien", "content": "?"}], "id": 4},
        {"messages": [user("no answer")], "id": 5},
        {"prompt": "<|im_end|>", "completion": "no", "id": 6},
        {"prompt": "left out", "completion": "by SQL", "id": 7},
    ]
    path = write_lines(tmp_path / "chat.jsonl", records)
    with pytest.raises(ss.DataError, match=r"chat.jsonl:2: message 2 of 'conversations' has the role 'bot'"):
        ss.read_chat(path).write(tmp_path / "failed", spark=spark)
    talks = ss.read_chat(path, roles={"bot": "assistant"}, on_error="quarantine")
    data = (
        talks.where("messages[0].content != 'left out'")
        .tokenize_chat(vocab=vocab)
        .write(tmp_path / "out", spark=spark)
    )
    rows = sorted(data.rows("train"), key=lambda row: row["id"])
    assert [(row["id"], row["label"]) for row in rows] == [(1, True), (2, None), (3, False), (6, None)]
    assert ids_and_masks(rows[:3]) == [
        expected(TEMPLATE, "bytes", CALLING, TOOLS),
        expected(TEMPLATE, "bytes", [user("q"), assistant("a")]),
        expected(TEMPLATE, "bytes", [system("s"), user("i"), assistant("o")]),
    ]
    assert set(rows[0]) >= {"messages_ids", "messages_loss"} and not set(rows[0]) & {"messages", "tools"}
    assert ledger(data, "read_chat")[0]["dropped"] == {"unknown_role": 1}
    assert ledger(data, "tokenize_chat")[0]["dropped"] == {"no_loss": 1}
    warnings = "\n".join(data.manifest["warnings"])
    assert (
        "in 1 row, the text spells a control token" in warnings and "in 1 row, `label` is false" in warnings
    )


def test_preferences_from_parquet_with_a_template_file(spark, tmp_path, vocab):
    records = [{"prompt": "q", "chosen": "a", "rejected": reply, "score": 0.5} for reply in ("b", "a")]
    pq.write_table(pa.Table.from_pylist(records), tmp_path / "pairs.parquet")
    template = TEMPLATES["instruction brackets"]
    (tmp_path / "chat.jinja").write_text("{{ strftime_now('') }}" + unmarked(template))
    pairs = ss.read_chat(str(tmp_path / "pairs.parquet"))
    data = pairs.tokenize_chat(vocab=vocab, template=str(tmp_path / "chat.jinja")).write(
        tmp_path / "out", spark=spark
    )
    (row,) = data.rows("train")
    for side, reply in (("chosen_ids", "a"), ("rejected_ids", "b")):
        assert row["prompt_ids"] + row[side] == expected(template, "bytes", [user("q"), assistant(reply)])[0]
    assert row["score"] == 0.5
    assert ledger(data, "tokenize_chat")[0]["dropped"] == {"equal_answers": 1}
    assert any("today's date" in warning for warning in data.manifest["warnings"])


def test_a_table_of_messages_is_packed_with_its_mask(spark, tmp_path, vocab):
    given = [[user(f"q{n}"), assistant("a" * n)] for n in range(20)]
    df = spark.createDataFrame(
        enumerate(given), "id int, messages array<struct<role: string, content: string>>"
    )
    talks = ss.from_dataframe(df, key="id").tokenize_chat(vocab=vocab)
    data = talks.pack(length=128).write(tmp_path / "out", spark=spark)
    found = []
    for row in data.rows("train"):
        ids, mask = row["messages_ids"], row["messages_loss"]
        for length in row["messages_segment_lengths"]:
            found.append((ids[:length], mask[:length]))
            ids, mask = ids[length:], mask[length:]
    assert sorted(found) == sorted(expected(TEMPLATE, "bytes", messages) for messages in given)


def test_a_saved_sentencepiece_vocabulary_gives_the_ids_that_were_trained_on(spark, tmp_path):
    trained("bpe", symbols=("<|im_start|>", "<|im_end|>")).save(tmp_path / "own.model")
    path = write_lines(tmp_path / "chat.jsonl", [{"prompt": "Hello there", "completion": "The end."}])
    talks = ss.read_chat(path).tokenize_chat(vocab=str(tmp_path / "own.model"), template=unmarked(TEMPLATE))
    talks.write(tmp_path / "out", spark=spark)
    data = ss.load(tmp_path / "out")
    data.vocab().save_pretrained(tmp_path / "saved")
    theirs = tokenizers.Tokenizer.from_file(str(tmp_path / "saved" / "tokenizer.json"))
    text = "<|im_start|>user\nHello there<|im_end|>\n<|im_start|>assistant\nThe end.<|im_end|>\n"
    assert [row["messages_ids"] for row in data.rows("train")] == [theirs.encode(text).ids]


def test_calls_that_read_jsonl_has_typed_get_a_warning(spark, tmp_path, vocab):
    records = [{"messages": [user("q"), assistant("", tool_calls=call("add", x=x))]} for x in (3, 0.5)]
    talks = ss.read_jsonl(write_lines(tmp_path / "chat.jsonl", records)).tokenize_chat(vocab=vocab)
    (warning,) = talks.write(tmp_path / "out", spark=spark).manifest["warnings"]
    assert "read_chat keeps them" in warning


def test_faults_say_where_they_are(spark, tmp_path, vocab):
    path = write_lines(
        tmp_path / "chat.jsonl", [{"prompt": text, "completion": "a"} for text in ("q", "boom")]
    )
    failing = "{{ 1 // (messages[0].content != 'boom') }}" + unmarked(TEMPLATE)
    (tmp_path / "tokenizer.json").write_text(tokenizer_json())
    for options, error, words in (
        ({"template": failing}, ss.DataError, r"chat.jsonl:2.*ZeroDivisionError"),
        ({"template": "{% if %}"}, ss.ConfigError, "line 1 of the chat template"),
        ({"template": "missing.jinja"}, ss.ConfigError, "neither Jinja text nor a file"),
        ({"vocab": str(tmp_path / "tokenizer.json")}, ss.ConfigError, "has no chat template"),
    ):
        with pytest.raises(error, match=words):
            ss.read_chat(path).tokenize_chat(**{"vocab": vocab, **options}).write(
                tmp_path / "out", spark=spark
            )


def test_options_are_checked_in_the_plan():
    with pytest.raises(ss.ConfigError, match="Did you mean 'assistant'"):
        ss.read_chat("a.jsonl", roles={"bot": "asistant"})
    with pytest.raises(ss.ConfigError, match="no column 'messages'"):
        ss.read_text("a.txt").tokenize_chat(vocab="a.json")
    with pytest.raises(ss.ConfigError, match="cannot set 'messages'"):
        ss.read_chat("a.jsonl").tokenize_chat(vocab="a.json", template_args={"messages": []})


def test_masks_tell_rows_apart_and_are_not_lost_in_silence(spark, tmp_path, vocab, caplog):
    talks = [[user("q"), assistant("a", weight=weight), user("r"), assistant("b")] for weight in (1, 0, 1)]
    path = write_lines(tmp_path / "chat.jsonl", [{"messages": talk} for talk in talks])
    ids = ss.read_chat(path).tokenize_chat(vocab=vocab)
    first, second = ids.dedup().select({"input_ids": "messages_ids"}).iterator()
    assert first["input_ids"] == second["input_ids"] and "loss mask" not in caplog.text
    next(ids.compute("input_ids", "messages_ids").select(["input_ids"]).iterator())
    assert "no other column has its loss mask" in caplog.text


def test_a_spoilt_mask_stops_a_run_that_writes_no_dataset(spark, tmp_path, vocab):
    path = write_lines(tmp_path / "chat.jsonl", [{"messages": [user("q"), assistant("a")]}])
    ids = ss.read_chat(path).tokenize_chat(vocab=vocab)
    cut = ids.compute("messages_ids", "slice(messages_ids, 2, 999)")
    with pytest.raises(ss.DataError, match=r"chat\.jsonl:1: .* an item for each token"):
        next(cut.iterator())
    with pytest.raises(ss.DataError, match="holds 2, where 0 or 1"):
        ids.compute("messages_loss", "transform(messages_loss, x -> x * 2)").to_dataframe()
    (row,) = cut.compute("messages_loss", "slice(messages_loss, 2, 999)").pack(length=512).iterator()
    assert len(row["messages_ids"]) == len(row["messages_loss"]) and any(row["messages_loss"])


def test_the_advice_for_joining_conversations_and_plain_text_works(spark, tmp_path, vocab):
    talks = ss.read_chat(write_lines(tmp_path / "chat.jsonl", [{"messages": [user("q"), assistant("a")]}]))
    texts = ss.read_jsonl(write_lines(tmp_path / "text.jsonl", [{"text": "a"}]), columns=["text"])
    with pytest.raises(ss.ConfigError, match="make each text a conversation"):
        ss.concat([talks.tokenize_chat(vocab=vocab), texts.tokenize(vocab=vocab)]).explain()
    turn = "array(named_struct('role', 'assistant', 'content', text, 'extra', string(null)))"
    both = ss.concat([talks, texts.compute("messages", turn).select(["messages"])])
    assert [any(row["messages_loss"]) for row in both.tokenize_chat(vocab=vocab).iterator()] == [True, True]


def test_ids_that_move_without_their_mask_get_a_warning(spark, tmp_path, vocab, caplog):
    path = write_lines(tmp_path / "chat.jsonl", [{"messages": [user("q"), assistant("a")]}])
    ids = ss.read_chat(path).tokenize_chat(vocab=vocab)

    def moved(rows, name):
        return rows.compute(name, f"concat(array(0), slice({name}, 1, size({name}) - 1))")

    for rows, is_wrong in [
        (moved(ids, "messages_ids"), True),
        (moved(moved(ids, "messages_ids"), "messages_loss"), False),
        (moved(moved(ids, "messages_loss"), "messages_ids"), False),
        (ids.compute("messages_ids", "transform(messages_ids, x -> if(x < 50, messages_ids[0], x))"), False),
    ]:
        caplog.clear()
        list(rows.iterator())
        assert ("changed places, but 'messages_loss' stayed" in caplog.text) == is_wrong
