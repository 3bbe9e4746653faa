"""`init` on conversations, instructions and preferences."""

import json

import pytest
import yaml

import sparkseq as ss
from tests.cli.init.support import DATA, DE, EN, comments_of, objects, ops_of, plan_of, records, write
from tests.kernels.chat.forms import TEMPLATES, tokenizer_json, unmarked


@pytest.fixture
def model(cli):
    write("model/tokenizer.json", [tokenizer_json("bytes")])
    settings = {"chat_template": unmarked(TEMPLATES["chatml"]), "eos_token": "<|im_end|>"}
    write("model/tokenizer_config.json", [json.dumps(settings)])
    return "model"


def turns(*texts):
    return [{"role": ("user", "assistant")[at % 2], "content": text} for at, text in enumerate(texts)]


PAIR_FORMS = {
    "alpaca": lambda a, b, n: {"instruction": a, "input": "", "output": b},
    "dolly": lambda a, b, n: {"instruction": a, "context": "", "response": b, "category": "qa"},
    "completion": lambda a, b, n: {"prompt": a, "completion": b},
}
CHAT_FORMS = {
    "messages": lambda a, b, n: {"messages": turns(a, b)},
    "sharegpt": lambda a, b, n: {
        "conversations": [{"from": "human", "value": a}, {"from": "gpt", "value": b}]
    },
    "another name": lambda a, b, n: {"dialog": turns(a, b)},
    "completion as turns": lambda a, b, n: {"prompt": turns(a), "completion": turns(a, b)[1:]},
}
PREFERENCE_FORMS = {
    "explicit": lambda a, b, n: {"prompt": a, "chosen": b, "rejected": "No."},
    "implicit": lambda a, b, n: {"chosen": turns(a, b), "rejected": turns(a, "No.")},
}
FORMS = PAIR_FORMS | CHAT_FORMS | PREFERENCE_FORMS


@pytest.mark.parametrize("form", FORMS)
def test_each_format_gets_its_steps_and_a_length_by_the_template(cli, model, form):
    lines = [json.dumps(FORMS[form](a, b, 0)) for a, b in zip(EN, DE, strict=True)]
    text = cli("init", write("a.jsonl", lines), "--vocab", model).out
    last = "filter_length" if form in PREFERENCE_FORMS else "pack"
    assert [op.op_name() for op in ops_of(text)] == ["read_chat", "dedup", "split", "tokenize_chat", last]
    longest = max(map(len, ss.Vocab.load(model).encode([a + b for a, b in zip(EN, DE, strict=True)])))
    assert longest < int(text.partition("the longest ")[2].split()[0]) < longest + 30
    assert yaml.safe_load(text)["vars"]["vocab"] == model


@pytest.mark.parametrize("form", FORMS)
def test_without_a_vocabulary_it_says_what_to_pass(cli, form):
    printed = cli("init", write("a.jsonl", records(FORMS[form])), code=0 if form in PAIR_FORMS else 2)
    assert "--vocab hf:" in printed.err
    assert ("read_jsonl" in printed.out) == (form in PAIR_FORMS)


def test_a_vocabulary_without_a_template_suits_only_plain_text(cli):
    write("base/tokenizer.json", [tokenizer_json("bytes")])
    chats = write("a.jsonl", records(CHAT_FORMS["messages"]))
    assert "That vocabulary has none" in cli("init", chats, "--vocab", "base", code=2).err
    ops = ops_of(cli("init", DATA / "corpus.en", "--vocab", "base").out)
    assert [op.vocab for op in ops if op.op_name() in ("train_vocab", "tokenize")] == ["base"]


def test_conversations_that_cannot_be_used_are_refused(cli, model):
    wrapped = write("a.json", [json.dumps({"data": objects(CHAT_FORMS["messages"])})])
    assert "conversations inside 'data'" in cli("init", wrapped, "--vocab", model, code=3).err
    unanswered = write("b.jsonl", records(lambda a, b, n: {"messages": turns(a)}))
    assert "nothing to train on" in cli("init", unanswered, "--vocab", model, code=3).err


@pytest.mark.spark
def test_conversations_keep_their_split_and_lose_their_bad_answers(cli, spark, model):
    def record(a, b, n):
        return {"messages": turns(a, b), "split": "dev" if n < 5 else "train", "label": n < 30, "text": a}

    text = cli("init", write("a.jsonl", records(record)), "--vocab", model).out
    assert 'Other fields with text, not read: "text"' in comments_of(text)
    data = plan_of(text).write("out")
    lines = {
        split: sorted(
            each["line"] for row, _ in enumerate(data.rows(split)) for each in data.trace(split, row)
        )
        for split in data.splits
    }
    assert lines == {"train": list(range(6, 31)), "validation": list(range(1, 6))}
    row = next(iter(data.rows("validation")))
    first = zip(row["messages_ids"][: row["messages_segment_lengths"][0]], row["messages_loss"], strict=False)
    assert data.vocab().decode([token for token, loss in first if loss]) == DE[0]


@pytest.mark.spark
def test_preferences_in_a_file_for_each_split(cli, spark, model):
    lines = records(PREFERENCE_FORMS["implicit"])
    write("c/train.jsonl", lines[5:])
    write("c/test.jsonl", lines[:5])
    data = plan_of(cli("init", "c", "--vocab", model).out).write("out")
    chosen = {
        split: {data.vocab().decode(row["chosen_ids"]).strip() for row in data.rows(split)}
        for split in data.splits
    }
    assert chosen == {"train": set(DE[5:40]), "test": set(DE[:5])}


@pytest.mark.parametrize(
    ("name", "amount", "fields"),
    [
        ("alpaca", "999 conversations", ["instruction", "input", "output"]),
        ("dpo", "300 preferences", ["conversations", "chosen", "rejected"]),
        ("glaive_toolcall", "300 conversations", ["conversations", "tools"]),
        ("kto", "300 conversations", ["messages", "label"]),
    ],
)
def test_published_files(cli, corpora, model, name, amount, fields):
    text = cli("init", corpora / f"chat/{name}_en_demo.json", "--vocab", model).out
    assert f"for {amount}," in text
    assert list(ops_of(text)[0].columns) == fields


def test_a_context_that_a_conversation_leaves_out_is_warned_of(cli, model):
    lines = records(lambda a, b, n: {"messages": turns(a, b), "evidence": b, "source": "a web page"})
    assert 'The text in "evidence" is not read' in cli("init", write("a.jsonl", lines), "--vocab", model).err


@pytest.mark.parametrize(("field", "is_chat"), [("context", True), ("input", True), ("input", False)])
def test_records_that_share_a_passage_stay_in_one_split(cli, spark, model, field, is_chat):
    passages = [f"{DE[n // 4]} {EN[-1 - n // 4]}" * (n < 160) for n in range(200)]
    rows = ({"instruction": f"Ask {n} now", field: passages[n], "output": f"Say {n} now"} for n in range(200))
    config = cli("init", write("a.jsonl", map(json.dumps, rows)), *["--vocab", model] * is_chat).out
    lines = config.splitlines()
    last = next(number for number, line in enumerate(lines) if line.strip().startswith("- split:"))
    splits = {}
    for row in plan_of("\n".join(lines[: last + 1])).iterator(spark=spark):
        answer = row["messages"][-1]["content"] if is_chat else row["decoder"]
        splits.setdefault(passages[int(answer.split()[1])], set()).add(row["split"])
    assert len(splits.pop("")) > 1 and {len(each) for each in splits.values()} == {1}
    assert len(set().union(*splits.values())) > 1
    assert not [
        name for name in next(plan_of(config).iterator(spark=spark)) if "_field" in name or "key" in name
    ]
