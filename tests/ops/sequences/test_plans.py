"""What is refused before any data is read, and what the plan knows after each op."""

import pytest

import sparkseq as ss
from sparkseq.arrays.sequence_column import SequenceColumn
from sparkseq.plan.schema import Kind

TEXT = ss.read_text("a.txt").train_vocab(vocab_size=500, extra_ids=10).tokenize()
PAIRS = (
    ss.merge(encoder=[ss.read_text("a.txt")], decoder=[ss.read_text("b.txt")])
    .train_vocab(vocab_size=500, extra_ids=10)
    .tokenize()
)
UNSEEN = ss.read_parquet("a.parquet")


def schema_of(plan):
    return plan._as_ref().node.schema


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: TEXT.pack(length=8).truncate(length=4), "rows are packed"),
        (lambda: TEXT.pack(length=8).window(size=4), "rows are packed"),
        (lambda: TEXT.pack(length=8).pad(length=8), "reader pads packed rows itself"),
        (lambda: TEXT.pack(length=8).pack(length=16), "packed before"),
        (lambda: TEXT.pack(length=8).span_corrupt().pack(length=16), "packed before"),
        (lambda: UNSEEN.pack(length=8, columns="a").window(size=2, columns="b"), "rows are packed"),
        (lambda: PAIRS.pack(length=8).span_corrupt(columns="encoder_ids"), "packed pairs"),
        (lambda: TEXT.pack(length=8).tensors(inputs={"m": {"mask_of": "text_ids"}}), "attend to each other"),
        (lambda: TEXT.pad(length=8).pack(length=8), "'text_ids' is padded"),
        (lambda: TEXT.pad(length=8).pad(length=9), "is padded"),
        (lambda: TEXT.pad(length=8).truncate(length=4), "is padded"),
        (lambda: TEXT.pad(length=8).window(size=4), "is padded"),
        (lambda: TEXT.pad(length=8).span_corrupt(), "is padded"),
        (lambda: TEXT.pad(length=8).sequence_enumerate(win_size=2), "is padded"),
        (lambda: TEXT.sequence_enumerate(win_size=2).truncate(length=4), "'text_windows' would no longer"),
        (lambda: TEXT.sequence_enumerate(win_size=2).window(size=4), "would no longer"),
        (lambda: TEXT.sequence_enumerate(win_size=2).pack(length=4), "would no longer"),
        (lambda: TEXT.sequence_enumerate(win_size=2).span_corrupt(), "would no longer"),
        (lambda: TEXT.sequence_enumerate(win_size=2).sequence_enumerate(win_size=3), "there already"),
        (lambda: TEXT.compute(column="text_length", expression="1").pad(length=4), "there already"),
        (lambda: PAIRS.span_corrupt(columns="encoder_ids"), "'decoder_ids', which is there already"),
        (lambda: TEXT.tensors(inputs={"text_ids": {"mask_of": "text_ids"}}), "there already"),
    ],
)
def test_an_order_that_would_corrupt_data_is_refused(build, message):
    with pytest.raises(ss.ConfigError, match=message):
        build()


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: ss.read_text("a.txt").pack(length=8), "Tokenize first"),
        (lambda: ss.read_text("a.txt").window(size=8, columns="text"), "must be an array of integers"),
        (lambda: TEXT.sequence_enumerate(win_size=0), "'win_size' must be at least 1"),
        (lambda: TEXT.sequence_enumerate(win_size=2, pad_value=2**63), "pad_value is"),
        (lambda: TEXT.window(size=4, stride=5), "would skip tokens"),
        (lambda: TEXT.window(size=4, stride=0), "at least 1"),
        (lambda: TEXT.window(size=4, drop_short=True, splits="tset"), "no split 'tset'"),
        (lambda: PAIRS.window(size=4), "Name the one to cut"),
        (lambda: TEXT.truncate(), "either 'length' or 'total'"),
        (lambda: PAIRS.truncate(length=4, total=8), "either 'length' or 'total'"),
        (lambda: PAIRS.truncate(length=4, trim="encoder"), "'trim' goes with 'total'"),
        (lambda: PAIRS.truncate(total=1), "at least 2"),
        (lambda: PAIRS.truncate(total=8, trim="encodr"), "Did you mean 'encoder'"),
        (lambda: TEXT.truncate(total=8), "sum of two columns"),
        (lambda: PAIRS.truncate(length={"encodr": 4}), "Did you mean 'encoder_ids'"),
        (lambda: PAIRS.truncate(length=4, side={"text": "left"}), "'side' names 'text'"),
        (lambda: PAIRS.pad(length={"encoder": 0}), "at least 1"),
        (lambda: PAIRS.pad(length={}), "is empty"),
        (lambda: PAIRS.pad(length=4, value={"encoder": 0, "encoder_ids": 1}), "twice"),
        (lambda: TEXT.pack(length=2**31), "at most"),
        (lambda: PAIRS.pack(length={"encoder": 8}), "no value for 'decoder_ids'"),
        (lambda: PAIRS.pack(length=8, overflow="chunk"), "overflow chunk takes one column"),
        (lambda: PAIRS.pack(length=8, strategy="concat"), "strategy concat takes one column"),
        (lambda: TEXT.pack(length=8, strategy="concat", overflow="drop"), "overflow cannot be drop"),
        (lambda: TEXT.span_corrupt(density=1), "between 0 and 1"),
        (lambda: TEXT.span_corrupt(mean_span=0.5), "at least 1"),
        (lambda: PAIRS.span_corrupt(), "takes one column"),
        (lambda: UNSEEN.span_corrupt(columns="a"), "must come from tokenize"),
        (
            lambda: ss.read_text("a.txt").train_vocab(vocab_size=500).tokenize().span_corrupt(),
            "extra_ids: 100",
        ),
        (lambda: TEXT.tensors(inputs={}), "is empty"),
        (lambda: TEXT.tensors(inputs={"x": {}}), "input 'x': give either"),
        (lambda: TEXT.tensors(inputs={"x": {"colum": "text_ids"}}), "Did you mean 'column'"),
        (lambda: TEXT.tensors(inputs={"x": {"column": "text"}}), "turned it into 'text_ids'"),
        (
            lambda: TEXT.tensors(inputs={"x": {"column": "text_ids", "dtype": "INT64"}}),
            "Did you mean 'int64'",
        ),
        (lambda: TEXT.tensors(inputs={"x": {"column": "text_ids", "shape": [-1, -1]}}), "not a shape"),
    ],
)
def test_bad_options_are_refused(build, message):
    with pytest.raises(ss.ConfigError, match=message):
        build()


def test_the_plan_knows_how_each_column_is_shaped():
    packed = schema_of(PAIRS.sequence_enumerate(win_size=2).pack(length={"encoder": 8, "decoder_ids": 4}))
    assert packed.tokens == {
        "encoder_ids": SequenceColumn("encoder_ids", "shared", eos=True, packed_length=8),
        "decoder_ids": SequenceColumn("decoder_ids", "shared", eos=True, packed_length=4),
    }
    assert packed.columns["decoder_segment_lengths"] is Kind.INTEGERS

    one_side = schema_of(PAIRS.pad(length={"encoder": 8}, side="left").truncate(length={"decoder": 4}))
    assert [tokens.padded for tokens in one_side.tokens.values()] == ["left", None]

    assert schema_of(UNSEEN.window(size=4, columns="a").pad(length=4)).tokens == {
        "a": SequenceColumn("a", padded="right")
    }
    assert list(schema_of(PAIRS.pack(length=8, columns="encoder_ids")).tokens) == ["encoder_ids"]

    corrupted = schema_of(TEXT.pack(length=64, strategy="concat").span_corrupt().truncate(length=32))
    assert corrupted.tokens == {
        name: SequenceColumn(name, "shared", eos=True) for name in ("encoder_ids", "decoder_ids")
    }
    assert list(corrupted.columns) == ["encoder_ids", "decoder_ids"]


def test_options_survive_yaml(tmp_path):
    plan = PAIRS.truncate(total=9, trim="encoder", side={"encoder": "left"}).pad(length={"encoder": 9})
    plan = plan.tensors(inputs={"ids": {"column": "encoder_ids", "shape": (1, -1)}})
    (tmp_path / "plan.yaml").write_text(plan.to_yaml())
    assert ss.from_yaml(tmp_path / "plan.yaml") == plan


def test_pack_takes_its_length_by_position_or_a_total_in_its_place():
    assert schema_of(PAIRS.pack(8)) == schema_of(PAIRS.pack(length=8)) != schema_of(PAIRS.pack(total=8))
    for options in ({}, {"length": 8, "total": 8}):
        with pytest.raises(ss.ConfigError, match="'total'"):
            PAIRS.pack(**options)
