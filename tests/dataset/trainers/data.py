"""The same examples in each form in which a trainer gets them. What they should give is worked out here."""

import random
from itertools import chain

import pyarrow as pa

import sparkseq as ss
from tests.dataset.builder import EOS, build, table

NO_LOSS = -100
KINDS = ("text", "pairs", "conversation")


def examples(count, seed=0):
    """Prompts and answers. A prompt starts with 10 plus its number."""
    rng = random.Random(seed)

    def some():
        return [rng.randrange(4, 100) for _ in range(rng.randrange(1, 6))]

    return [([10 + number, *some()], [*some(), EOS]) for number in range(count)]


def expected(kind, prompt, answer):
    return {
        "input_ids": prompt + answer,
        "labels": (prompt if kind == "text" else [NO_LOSS] * len(prompt)) + answer,
    }


def stored(root, kind, pairs, per_row=None, **options):
    """With `per_row`, that many examples are packed in a row."""
    if kind == "pairs":
        columns = {"encoder_ids": [[*p, EOS] for p, _ in pairs], "decoder_ids": [a for _, a in pairs]}
    else:
        columns = {f"{'text' if kind == 'text' else 'messages'}_ids": [p + a for p, a in pairs]}
    entries = {name: {} for name in columns}
    if kind == "conversation":
        columns["messages_loss"] = [[0] * len(p) + [1] * len(a) for p, a in pairs]
        entries["messages_ids"] = {"loss": True, "role": "conversation", "eos": False}
    for name, lists in list(columns.items()) if per_row else []:
        rows = [lists[start : start + per_row] for start in range(0, len(lists), per_row)]
        columns[name] = [list(chain(*row)) for row in rows]
        if name in entries:
            columns[name.replace("_ids", "_segment_lengths")] = [list(map(len, row)) for row in rows]
            entries[name]["packed_length"] = max(map(len, columns[name])) + 3
    if kind == "conversation":
        columns["messages_loss"] = pa.array(columns["messages_loss"], pa.list_(pa.int8()))
    return ss.load(build(root, table(**columns), entries=entries, **options))


def preferences(root, pairs):
    columns = {
        "prompt_ids": [prompt for prompt, _ in pairs],
        "chosen_ids": [answer for _, answer in pairs],
        "rejected_ids": [[99, 98, *answer] for _, answer in pairs],
    }
    entries = {name: {"role": name.removesuffix("_ids"), "eos": False} for name in columns}
    return ss.load(build(root, table(**columns), entries=entries))
