"""Mistakes that are caught before any data is read."""

import pytest

import sparkseq as ss

TEXT = ss.read_text("a.txt")
PAIRS = ss.merge(encoder=[TEXT], decoder=[ss.read_text("b.txt")])
SPLIT = PAIRS.split(test=0.1)
TOKENS = PAIRS.train_vocab(vocab_size=500).tokenize()

MISTAKES = {
    "no column 'txet'. Did you mean 'text'": lambda: TEXT.select(columns=["txet"]),
    "'columns' is empty": lambda: TEXT.select(columns=[]),
    "named twice": lambda: TEXT.select(columns=["text", "text"]),
    "cannot be empty or start with": lambda: TEXT.select(columns={"_ss_position": "text"}),
    "must be an array, but is text": lambda: TEXT.explode(column="text"),
    "'condition' is empty": lambda: TEXT.where(condition=" "),
    "no split 'tset'": lambda: SPLIT.where(condition="true", splits=["tset"]),
    "'expression' is empty": lambda: TEXT.compute(column="a", expression=""),
    "stray '}' at character 8": lambda: TEXT.format(column="a", template="{text} }"),
    "stray '{' at character 1": lambda: TEXT.format(column="a", template="{}"),
    "no column 'text.__class__'": lambda: TEXT.format(column="a", template="{text.__class__}"),
    "no column 'encoder'": lambda: TEXT.swap(),
    "Move it before tokenize": lambda: TOKENS.swap(),
    "trained on one side": lambda: PAIRS.train_vocab(vocab_size=500, columns=["encoder"]).swap(both=True),
    "must be one of NFC": lambda: TEXT.normalize(form="NFX"),
    "no row could pass": lambda: PAIRS.filter_length(min=5, max={"decoder": 4}),
    "'max' must be at least 0": lambda: PAIRS.filter_length(max={"decoder": -1}),
    "Did you mean 'decoder'": lambda: PAIRS.filter_length(max={"decodr": 4}),
    "compares two columns": lambda: TEXT.filter_length(max_ratio=2),
    "'max_ratio' must be at least 1": lambda: PAIRS.filter_length(max_ratio=0.5),
    "Set unit: tokens": lambda: TOKENS.filter_length(max=5),
    "Tokenize first": lambda: PAIRS.filter_length(unit="tokens"),
    "the rows are packed": lambda: TOKENS.pack(length=8).filter_length(unit="tokens", max=5),
    "names of scripts": lambda: PAIRS.filter_pairs(script="Japanese"),
    "which is not a side": lambda: PAIRS.filter_pairs(script={"target": "Latin"}),
    "'repeats' must be at least 2": lambda: PAIRS.filter_pairs(repeats=1),
    "must name two columns": lambda: PAIRS.filter_pairs(columns=["encoder"]),
    "no rows are held out yet": lambda: PAIRS.decontaminate(),
    "'ngram' must be at least 1": lambda: SPLIT.decontaminate(ngram=0),
    "Name the one to compare with": lambda: TEXT.decontaminate(against=[TEXT.select(columns={"q": "text"})]),
    "not both": lambda: ss.mix(nodes=[TEXT, TEXT], weights=[1, 1], temperature=2),
    "nothing to mix": lambda: TEXT.mix(temperature=2),
    "a split's name is": lambda: TEXT.assign_split(name="../test"),
    "give 'weights' or 'temperature'": lambda: TEXT.mix(by="text"),
    "a list of 2 numbers": lambda: ss.mix(nodes=[TEXT, TEXT], weights=[1]),
    "must map each value": lambda: TEXT.mix(by="text", weights=[1]),
    "at least 0": lambda: ss.mix(nodes=[TEXT, TEXT], weights=[1, -1]),
    "finite and above 0": lambda: TEXT.mix(by="text", temperature=0),
    "cannot be the split": lambda: SPLIT.mix(by="split", temperature=2),
    "has no column": lambda: ss.mix(nodes=[TEXT, PAIRS], temperature=2),
    "after mix": lambda: TEXT.mix(by="text", temperature=2).split(test=0.1),
}


@pytest.mark.parametrize("message", MISTAKES)
def test_a_mistake_is_explained(message):
    with pytest.raises(ss.ConfigError) as caught:
        MISTAKES[message]()
    assert message in str(caught.value)


@pytest.mark.parametrize(
    ("op", "options"),
    [
        ("assign_split", {"name": "train"}),
        ("compute", {"column": "split", "expression": "'train'"}),
        ("format", {"column": "split", "template": "train"}),
        ("select", {"columns": {"split": "encoder"}}),
        ("normalize", {"columns": ["split"]}),
    ],
)
def test_no_op_replaces_a_split(op, options):
    with pytest.raises(ss.ConfigError, match="already have a split"):
        getattr(SPLIT, op)(**options)


def test_select_keeps_the_lengths_of_a_packed_column():
    packed = TOKENS.pack(length=8).select(columns={"text_ids": "decoder_ids"})
    assert list(packed._node.schema.columns) == ["text_ids", "text_segment_lengths"]


def test_select_leaves_room_for_a_split_that_only_the_data_can_show():
    plan = ss.read_jsonl("a.jsonl").select(columns=["text"]).filter_length(splits=["test"]).decontaminate()
    assert "decontaminate" in plan.explain()
