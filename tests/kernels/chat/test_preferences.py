import os

import pytest

from sparkseq.arrays.rows import RowError
from tests.kernels.chat.forms import PAIRINGS, TEMPLATES, expected
from tests.kernels.chat.running import assistant, call, column, text_of, tokenize, user
from tests.kernels.chat.test_masks import conversations


def pairs(given, *arguments):
    prompts, chosen, rejected = zip(*given, strict=True)
    replies = {"chosen": column(chosen), "rejected": column(rejected)}
    return tokenize(prompts, *arguments, columns=replies, preferences=True)


@pytest.mark.parametrize(("name", "kind"), PAIRINGS)
def test_prompt_and_reply_make_up_the_whole(name, kind):
    whole = [each for each in conversations(name, 12) if each[-1]["role"] == "assistant"]
    given = [(each[:-1], each[-1:], [assistant("\nno")]) for each in whole]
    rows, _ = pairs(given, name, kind)
    for row, (prompt, *replies) in zip(rows, given, strict=True):
        starts, wholes = [], []
        for side, reply in zip(("chosen_ids", "rejected_ids"), replies, strict=True):
            ids, mask = expected(TEMPLATES[name], kind, prompt + reply, turns=[-1])
            assert row["prompt_ids"] + row[side] == ids
            starts.append(mask.index(1))
            wholes.append(ids)
        assert len(row["prompt_ids"]) == min(*starts, len(os.path.commonprefix(wholes)))  # noqa: RUF071


def test_equal_replies_are_dropped_and_counted():
    given = [([user("q")], [assistant("a")], [assistant(text)]) for text in ("a", " a\n", "b<|im_end|>")]
    (row,), tally = pairs(given, "trims")
    assert tally.dropped == {"equal_answers": 2}
    assert text_of(row["prompt_ids"]) == "<|im_start|>user\nq<|im_end|>\n<|im_start|>assistant\n"
    assert text_of(row["chosen_ids"]) == "a<|im_end|>\n"
    assert row["rejected_ids"].count(4) == 1


def test_a_prompt_that_is_written_in_two_ways_is_dropped():
    prompt = [{"role": "system", "content": "s"}, user("q")]
    given = [(prompt, [assistant("a")], [assistant("b"), user("c"), assistant("d")])]
    assert pairs(given, "moves the system prompt")[1].dropped == {"unclear_turns": 1}
    assert len(pairs(given, "chatml")[0]) == 1


def test_a_missing_reply_is_an_error():
    with pytest.raises(RowError, match="two replies"):
        pairs([([user("q")], [assistant("a")], None)])


def test_a_reply_of_which_the_template_prints_nothing_is_not_preferred():
    calling = [assistant("", tool_calls=call("add", x=3))]
    given = [([user("q")], calling, [assistant("a")]), ([user("q")], [assistant("")], [assistant("a")])]
    (row,), tally = pairs(given, "chatml")
    assert tally.dropped == {"no_loss": 1}
    assert text_of(row["chosen_ids"]) == "<|im_end|>\n"
