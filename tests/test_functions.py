import json

import pytest

from sparkseq import ConfigError
from sparkseq import functions as sf
from tests.vocab.models import ENGLISH, library, trained


def windows(values, size, pad):
    if values is None:
        return None
    return [[*values, *[pad] * size][start : start + size] for start in range(len(values))]


def test_tokenize_and_detokenize(spark, tmp_path):
    vocab, texts = trained(), [*ENGLISH[:20], "", None, "😀 龘"]
    vocab.save(tmp_path / "v.model")
    ids = sf.tokenize("text", tmp_path / "v.model")
    df = spark.createDataFrame([(text,) for text in texts], "text string").select(
        ids.alias("ids"),
        sf.tokenize("text", vocab, add_bos=True, add_eos=False, output="pieces").alias("pieces"),
        sf.detokenize(ids, vocab).alias("text"),
        sf.sequence_enumerate(ids, 2).alias("windows"),
    )
    assert [kind for _, kind in df.dtypes] == ["array<int>", "array<string>", "string", "array<array<int>>"]
    processor = library(vocab)
    for text, row in zip(texts, df.collect(), strict=True):
        expected = None if text is None else [*processor.encode(text), 1]
        pieces = None if text is None else ["<s>", *processor.encode(text, out_type=str)]
        assert tuple(row) == (expected, pieces, text, windows(expected, 2, 0))


def test_sequence_enumerate_keeps_types_extremes_and_nulls(spark):
    rows = [
        ([2**31 - 1, -(2**31), 3], [2**63 - 1, None, -(2**63), 2**53 + 1]),
        (None, []),
        ([], None),
        ([None], [7]),
    ]
    cases = [("small", 1, 0), ("small", 5, -(2**31)), ("large", 2, 0), ("large", 3, 2**63 - 1)]
    df = spark.createDataFrame(rows, "small array<int>, large array<bigint>")
    df = df.select(*(sf.sequence_enumerate(*case).alias(f"w{number}") for number, case in enumerate(cases)))
    assert [kind for _, kind in df.dtypes] == ["array<array<int>>"] * 2 + ["array<array<bigint>>"] * 2
    assert [list(row) for row in df.collect()] == [
        [windows(row[name == "large"], size, pad) for name, size, pad in cases] for row in rows
    ]


def test_sequence_enumerate_matches_the_reference_cases(spark, corpora):
    cases = [
        json.loads(line) for line in (corpora / "reference" / "enumerate.jsonl").read_text().splitlines()
    ]
    rows = []
    for number, case in enumerate(cases):
        values = iter(case["values"])
        for length in case["lengths"]:
            sequence = [next(values) for _ in range(length)]
            rows.append((number, *((sequence, None) if case["dtype"] == "int32" else (None, sequence))))
    df = spark.createDataFrame(rows, "number int, int32 array<int>, int64 array<bigint>").coalesce(1)
    columns = [sf.sequence_enumerate(case["dtype"], case["win_size"], case["pad_value"]) for case in cases]
    found = [[] for _ in cases]
    for number, *results in df.select("number", *columns).collect():
        found[number] += results[number]
    assert found == [case["expected"] for case in cases]


@pytest.mark.parametrize(
    ("kind", "pad", "message"), [("double", 0, "takes an array of integers"), ("int", 2**31, "pad_value")]
)
def test_sequence_enumerate_refuses_what_the_type_cannot_do(spark, kind, pad, message):
    df = spark.range(1).selectExpr(f"array(cast(id as {kind})) as values")
    with pytest.raises(Exception, match=f"ConfigError.*{message}"):
        df.select(sf.sequence_enumerate("values", 2, pad)).collect()


def test_bad_arguments_are_refused_at_once():
    with pytest.raises(ConfigError, match="win_size"):
        sf.sequence_enumerate("values", 0)
    with pytest.raises(ConfigError, match="pad_value"):
        sf.sequence_enumerate("values", 2, 2**63)
    with pytest.raises(ConfigError, match="'ids' or 'pieces'"):
        sf.tokenize("text", trained(), output="words")
    with pytest.raises(ConfigError, match="no bos id"):
        sf.tokenize("text", trained(bos_id=-1), add_bos=True)
