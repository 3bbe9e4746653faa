"""Masks and preferences from tokenize_chat, through the ops that come after it."""

import json

import pytest

import sparkseq as ss
from tests.kernels.chat.forms import TEMPLATES, expected, tokenizer_json, unmarked
from tests.kernels.chat.running import assistant, user
from tests.ops.running import ledger, values
from tests.support.pipelines import assert_balances, write_lines

TEMPLATE = TEMPLATES["chatml"]
TALKS = [[user("q" * (1 + 7 * n % 40)), assistant("x" * (3 * n % 25 + 1))] for n in range(20)]


def tokenized(folder, records):
    vocab = write_lines(folder / "tokenizer.json", [tokenizer_json()])
    source = ss.read_chat(write_lines(folder / "records.jsonl", map(json.dumps, records)))
    return source.tokenize_chat(vocab=str(vocab), template=unmarked(TEMPLATE))


def test_a_mask_follows_through_select_concat_truncate_and_pack(spark, tmp_path):
    talks = tokenized(tmp_path, [{"messages": talk} for talk in TALKS]).select(
        columns={"t_ids": "messages_ids"}
    )
    both = ss.concat(nodes=[talks.assign_split("train"), talks.assign_split("test")])
    dataset = both.truncate(length=50).pack(length=45).write(tmp_path / "out", spark=spark)
    cut = [tuple(side[:50] for side in expected(TEMPLATE, "bytes", talk)) for talk in TALKS]
    teaching = [pair for pair in cut if any(pair[1])]
    fitting = [pair for pair in teaching if len(pair[0]) <= 45]
    assert 0 < len(fitting) < len(teaching) < len(cut)
    assert sorted(values(dataset, "train", "t_ids", "t_loss")) == sorted(fitting)
    assert values(dataset, "test", "t_ids", "t_loss") == cut
    assert ledger(dataset, "truncate")[0]["dropped"] == {"no_loss": len(cut) - len(teaching)}
    assert ledger(dataset, "pack")[0]["dropped"] == {"too_long": len(teaching) - len(fitting)}
    assert dataset.manifest["splits"]["test"]["loss_tokens"] == {"t_ids": sum(sum(mask) for _, mask in cut)}
    assert dataset.manifest["format_version"] == 2
    assert_balances(dataset)


def test_a_mask_takes_its_sides_name_in_merge_and_is_padded(spark, tmp_path):
    talks = tokenized(tmp_path, [{"messages": talk} for talk in TALKS[:3]])
    pairs = ss.merge(encoder=[talks["messages"]], decoder=[talks["messages"]]).pad(length=99, value=0)
    dataset = pairs.write(tmp_path / "out", spark=spark, shuffle=False)
    (batch,) = dataset.batches("train", batch_size=3, layout="t5x", shuffle=False)
    masks = [expected(TEMPLATE, "bytes", talk)[1] for talk in TALKS[:3]]
    assert batch["decoder_loss_weights"].tolist() == [mask + [0] * (99 - len(mask)) for mask in masks]


def test_limits_on_preferences_count_the_prompt(spark, tmp_path):
    answers = [("xa", "xb"), ("x" * 30 + "a", "x" * 30 + "b"), ("y" * 30, "z"), ("y" * 60, "z")]
    pairs = tokenized(tmp_path, [{"prompt": "q", "chosen": one, "rejected": other} for one, other in answers])
    plan = pairs.filter_length(unit="tokens", max=70, max_ratio=99).truncate(
        length=40, side={"prompt": "right"}
    )
    dataset = plan.write(tmp_path / "out", spark=spark, shuffle=False)
    assert [
        (row["prompt_ids"] + row["chosen_ids"], row["prompt_ids"] + row["rejected_ids"])
        for row in dataset.rows("train")
    ] == [
        tuple(expected(TEMPLATE, "bytes", [user("q"), assistant(answer)])[0][:40] for answer in answers[row])
        for row in (0, 2)
    ]
    assert ledger(dataset, "filter_length")[0]["dropped"] == {"too_long": 1}
    assert ledger(dataset, "truncate")[0]["dropped"] == {"equal_answers": 1}
    assert dataset.manifest["format_version"] == 1


@pytest.mark.parametrize(
    ("step", "message"),
    [
        (lambda plan: plan.pack(length=99), "one prompt at a time"),
        (lambda plan: plan.window(size=9, columns="chosen_ids"), "a window of one is no preference"),
        (lambda plan: plan.truncate(length={"prompt": 9}), "between a prompt and its answer"),
        (lambda plan: plan.truncate(length={"chosen": 9}, side="left"), "between a prompt and its answer"),
        (lambda plan: plan.truncate(total=9, trim="prompt"), "between a prompt and its answer"),
        (lambda plan: plan.truncate(total=9, columns=["prompt_ids", "chosen_ids"]), "share a prompt"),
    ],
)
def test_what_would_spoil_a_preference_is_refused(step, message):
    source = ss.read_parquet("a.parquet").select(columns=["messages", "chosen", "rejected", "split"])
    with pytest.raises(ss.ConfigError, match=message):
        step(source.tokenize_chat(vocab="tokenizer.json"))
