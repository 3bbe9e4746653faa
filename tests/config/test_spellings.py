"""YAML, JSON and Python give equal pipelines."""

import json

import pytest
import yaml
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import sparkseq as ss
from tests.conftest import ROOT

AWKWARD = [
    "no",
    "007",
    "089",
    "1e3",
    "1.0e3",
    "null",
    "~",
    "${a}",
    "$${a}",
    "$$",
    "${",
    "a: b",
    "<<",
    "😀\x85\u2028",
]


def translation():
    sides = [[ss.read_text(f"examples/data/corpus.{lang}")] for lang in ("en", "de")]
    pairs = ss.merge(encoder=sides[0], decoder=sides[1]).dedup().split(validation=0.05, test=0.05)
    return pairs.train_vocab(vocab_size=1000).tokenize().pack(length=128)


def test_the_example_config():
    assert ss.from_yaml(ROOT / "conf/translate.yaml") == translation()
    assert ss.from_yaml(ROOT / "conf/translate.yaml", {"length": 64}) != translation()


def test_nodes_in_any_order_with_use_columns_aliases_and_bare_ops(load):
    pipeline = load("""
        nodes:
          pairs: {merge: {encoder: raw.v1.a.b, decoder: [clean.c]}}
          clean:
            - use: {node: raw.v1}
            - normalize: &on_c {columns: c}
            - normalize: {<<: *on_c, lowercase: true}
          raw.v1: {read_csv: {path: x.csv, columns: {a.b: A, c: 2}}}
          last: [use: {node: pairs}, dedup, normalize: ]
    """)
    raw = ss.read_csv("x.csv", columns={"a.b": "A", "c": 2})
    clean = raw.normalize(columns=["c"]).normalize(columns=["c"], lowercase=True)
    assert pipeline == ss.merge(encoder=[raw["a.b"]], decoder=[clean["c"]]).dedup().normalize()
    assert load(pipeline.to_yaml()) == pipeline


@pytest.mark.parametrize(
    "spelling", [{}, {"indent": "\t", "ensure_ascii": False}, {"separators": (",", ":")}]
)
def test_json(load, spelling):
    pipeline = ss.read_text(AWKWARD[:7] + AWKWARD[-3:]).train_vocab(vocab_size=500, params={"a": 1e-05})
    config = {"$schema": "sparkseq.schema.json", **yaml.safe_load(pipeline.to_yaml())}
    assert load(json.dumps(config, **spelling)) == pipeline


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows(load, encoding):
    assert load("nodes:\r\n  a: {read_text: {path: ü}}\r\n".encode(encoding)) == ss.read_text("ü")


def test_round_trip(load):
    assert load(translation().to_yaml()) == translation()


@pytest.mark.parametrize("text", AWKWARD)
def test_round_trip_of_awkward_text(load, text):
    pipeline = ss.read_csv("a.csv", columns={text: text}).train_vocab(
        vocab_size=500,
        columns=[text],
        user_defined_symbols=[text.replace(" ", "")],
        params={"unk_piece": text},
    )
    assert load(pipeline.to_yaml()) == pipeline


@settings(max_examples=60, suppress_health_check=list(HealthCheck))
@given(st.text(st.sampled_from("${}0.e-_ \n'\"#:") | st.characters(exclude_categories=["Cs"]), min_size=1))
def test_round_trip_of_any_text(load, text):
    pipeline = ss.read_csv("a.csv", columns={"text": "x" + text}).train_vocab(
        vocab_size=500, params={"p": text}
    )
    assert load(pipeline.to_yaml().encode()) == pipeline


def test_a_long_chain_of_nodes(load):
    nodes = "".join(f"  n{i}: {{use: {{node: n{i - 1}}}}}\n" for i in range(1, 1100))
    assert load("nodes:\n  n0: {read_text: {path: a}}\n" + nodes) == ss.read_text("a")
