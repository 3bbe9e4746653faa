"""Ids and masks against the oracle, for each form of template and tokenizer."""

import random

import pytest

from sparkseq.kernels.chat.template import ChatTemplate
from tests.kernels.chat.forms import PAIRINGS, TEMPLATES, chatml, expected
from tests.kernels.chat.running import (
    assistant,
    call,
    ids_and_masks,
    learnt,
    system,
    tokenize,
    user,
    warned,
)

WORDS = [
    "the",
    " the",
    "an",
    "a",
    " ",
    "  ",
    "\n",
    "\n\n",
    ".",
    "7",
    "é",
    "京都",
    "😀",
    "assistant",
    "<",
    "[/INST]",
]


def conversations(seed, count=40):
    draw = random.Random(seed)

    def text():
        return "".join(draw.choices(WORDS, k=draw.randrange(6)))

    def answer():
        return assistant(draw.choice(["", "", f"<think>{text()}</think>"]) + text())

    for _ in range(count):
        messages = [system(text())] * draw.randrange(2)
        for _ in range(draw.randint(1, 3)):
            messages += [user(text()), answer()]
        yield messages + [user(text())] * (draw.random() < 0.2)


@pytest.mark.parametrize(("name", "kind"), PAIRINGS)
def test_ids_and_mask_are_the_oracles(name, kind):
    given = list(conversations(name + kind))
    rows, tally = tokenize(given, name, kind, batch_size=17)
    assert not tally.dropped
    for messages, made in zip(given, ids_and_masks(rows), strict=True):
        assert made == expected(TEMPLATES[name], kind, messages), messages


def test_a_normalizer_that_changes_lengths_does_not_move_the_mask():
    # The first shrinks by as many bytes as the second grows.
    messages = [user("e\u0301e\u0301e\u0301"), assistant("an \u0958")]
    rows, _ = tokenize([messages], "no control tokens", "bytes, NFC")
    assert learnt(rows[0]) == " an \u0915\u093c\n\n"


@pytest.mark.parametrize("name", TEMPLATES)
def test_train_on_and_weights_choose_the_turns(name):
    plain = [user("a"), assistant("b"), user("c"), assistant("d"), user("e"), assistant("f")]
    weighted = [*plain[:3], assistant("d", weight=0), plain[4], assistant("f", weight=1)]
    template = TEMPLATES[name]
    assert ids_and_masks(tokenize([weighted], name)[0]) == [expected(template, "bytes", plain, turns=[0, 2])]
    last, everything = (tokenize([plain, weighted], name, train_on=mode)[0] for mode in ("last", "all"))
    assert ids_and_masks(last) == [expected(template, "bytes", plain, turns=[2])] * 2
    ids, second = expected(template, "bytes", plain, turns=[1])
    assert ids_and_masks(everything) == [(ids, [1] * len(ids)), (ids, [1 - loss for loss in second])]


def test_weight_0_on_a_user_turns_its_loss_off_when_all_is_trained():
    rows, _ = tokenize([[user("secret", weight=0), assistant("b")]], train_on="all")
    assert learnt(rows[0]) == "<|im_start|>user\n\n<|im_start|>assistant\nb<|im_end|>\n"


@pytest.mark.parametrize("kind", ["bytes", "mistral"])
def test_tools_and_calls_reach_the_template_as_written(kind):
    tools = [{"name": "add", "z": 3, "a": 3.0, "é": None}]
    result = {"role": "tool", "content": "5", "name": "add"}
    given = [
        [user("sum"), assistant("", tool_calls=call("add", b=2, a=3.0)), result, assistant("5")],
        [
            user("sum"),
            assistant("Wait.", tool_calls=call("add") + call("add", x=[1, None])),
            assistant("And"),
        ],
        [user("sum"), {"role": "assistant", "tool_calls": call("add", a=10**30)}],
    ]
    rows, tally = tokenize(given, "tools", kind, tools=tools)
    assert ids_and_masks(rows) == [expected(TEMPLATES["tools"], kind, messages, tools) for messages in given]
    assert not tally.warned


def test_reasoning_has_loss_where_the_template_keeps_it():
    messages = [user("a"), assistant("b", reasoning_content="old"), user("c"), assistant("d", thinking="new")]
    rows, _ = tokenize([messages], "drops old reasoning")
    assert learnt(rows[0]) == "b<|im_end|><think>new</think>d<|im_end|>"


def test_a_template_that_looks_at_the_end_of_a_content():
    template = chatml("⟦{{ m.content }}{% if not m.content.endswith('.') %}.{% endif %}<|im_end|>⟧")
    given = [[user("a"), assistant("b."), user("c"), assistant("d")], [user("a"), assistant("b")]]
    rows, _ = tokenize(given, template)
    assert ids_and_masks(rows) == [expected(template, "bytes", messages) for messages in given]


def test_turns_of_the_assistant_first_or_in_a_row():
    given = [[assistant("Hello"), user("a"), assistant("b"), assistant("c")]]
    for name in ("chatml", "default system", "eos after all", "another terminator at the end"):
        assert ids_and_masks(tokenize(given, name)[0]) == [expected(TEMPLATES[name], "bytes", given[0])]


def test_a_turn_that_cannot_be_placed_is_dropped_and_counted():
    twice = chatml("{{ m.content }}<|im_end|>", "{% for m in messages[1:-1] %}{{ m.content }}{% endfor %}")
    rows, tally = tokenize([[user("a"), assistant("b")], [user("a"), assistant("b")] * 2], twice)
    assert [learnt(row) for row in rows] == ["b<|im_end|>"]
    assert tally.dropped == {"unclear_turns": 1}
    assert warned(tally, "{% generation %}") == 1


def test_a_plain_conversation_is_rendered_once_however_long(monkeypatch):
    given = [[user(f"q{n}"), assistant(f" a{n}\n")] * 20 for n in range(30)]
    tokenize(given[:1], "trims")
    calls, render = [], ChatTemplate.render
    monkeypatch.setattr(
        ChatTemplate, "render", lambda *args, **keys: calls.append(1) or render(*args, **keys)
    )
    assert len(tokenize(given, "trims")[0]) == len(calls) == 30


def test_a_call_that_is_printed_in_place_of_its_text_has_the_loss():
    turn = "⟦{{ m.tool_calls[0].function | tojson if m.tool_calls else m.content }}<|im_end|>⟧"
    calling = assistant("Let me see.", tool_calls=call("add", x=3))
    talk = [user("sum"), calling, {"role": "tool", "content": "3"}, assistant("3")]
    rows, tally = tokenize([talk], chatml(turn))
    assert ids_and_masks(rows) == [expected(chatml(turn), "bytes", talk)]
    assert warned(tally, "the text beside a tool call") == 1
    (row,), _ = tokenize([talk], chatml("{{ '' if m.tool_calls else m.content }}<|im_end|>"))
    assert learnt(row) == "3<|im_end|>"


def test_arguments_that_the_template_quotes_once_more_are_counted():
    as_text = [{"function": {"name": "add", "arguments": '{"x": 3}'}}]
    talks = [[user("sum"), assistant("", tool_calls=calls)] for calls in (as_text, call("add", x=3))]
    assert warned(tokenize(talks, "tools")[1], "quotes once more") == 1
    plain = chatml(
        "{% for c in m.tool_calls %}{{ c.function.arguments }}{% endfor %}{{ m.content }}<|im_end|>"
    )
    assert warned(tokenize(talks, plain)[1], "quotes once more") == 0
