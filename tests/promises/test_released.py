"""A program written against a release keeps working. The records are never edited: only added to."""

import json
import pickle
from pathlib import Path

import pytest

import sparkseq as ss
from sparkseq.cli import main
from tests.promises import surface

HERE = Path(__file__).parent
BY_POSITION = ("POSITIONAL_ONLY", "POSITIONAL_OR_KEYWORD")


@pytest.fixture(params=sorted(HERE.glob("release_*.json")), ids=lambda path: path.stem)
def released(request):
    return json.loads(request.param.read_text())


def takes_every_call(now, then):
    """New parameters are optional, and none moves or changes its default."""
    by_name = {each["name"]: each for each in now}
    positions = [[each["name"] for each in side if each["kind"] in BY_POSITION] for side in (now, then)]
    added = [each for each in now if each["name"] not in {old["name"] for old in then}]
    return (
        all(old.items() <= by_name.get(old["name"], {}).items() for old in then)
        and positions[0][: len(positions[1])] == positions[1]
        and all("default" in each or each["kind"].startswith("VAR_") for each in added)
    )


@pytest.mark.parametrize(
    ("now", "fits"),
    [
        (lambda a, b=1, c=2: None, True),
        (lambda a, c=2, b=1: None, False),
        (lambda a, b=2: None, False),
        (lambda a, *, b=1: None, False),
        (lambda a, b=1, *, c: None, False),
        (lambda a: None, False),
    ],
)
def test_the_comparison_of_signatures(now, fits):
    assert takes_every_call(surface.parameters(now), surface.parameters(lambda a, b=1: None)) == fits


def test_names_and_signatures(released):
    now = surface.python_names()
    assert released["python"].keys() - now.keys() == set()
    changed = [n for n, then in released["python"].items() if then and not takes_every_call(now[n], then)]
    assert changed == []


def test_yaml_keys(released):
    now = surface.yaml_keys()
    for op, keys in released["yaml"].items():
        # A key that was required, whose default is recorded as None, may become optional.
        assert {key: default and now[op][key] for key, default in keys.items() if key in now[op]} == keys, op
        assert [key for key, default in now[op].items() if default is None and key not in keys] == [], op


def test_flags(released):
    now = surface.flags()
    for command, flags in released["flags"].items():
        for flag, then in flags.items():
            assert set(then["choices"]) <= set(now[command][flag]["choices"]), (command, flag)
            assert {**now[command][flag], "choices": then["choices"]} == then, (command, flag)
        assert [flag for flag, new in now[command].items() if new["required"] and flag not in flags] == []


def test_plans_keep_their_digests(released):
    assert surface.plan_digests() == released["digests"]


def test_split_and_mix_choose_the_same_rows(released, spark, tmp_path):
    assert surface.chosen_rows(tmp_path) == released["rows"]


@pytest.mark.parametrize(
    ("failure", "code"),
    [
        (ss.ConfigError, 2),
        (ss.DataError, 3),
        (ss.SparkseqError, 1),
        (ss.ExhaustedError, 1),
        (RuntimeError, 1),
        (KeyboardInterrupt, 130),
    ],
)
def test_exit_codes_of_failures(failure, code, monkeypatch):
    def fail(self):
        raise failure("on purpose")

    monkeypatch.setattr(ss.Dataset, "verify", fail)
    assert main(["verify", str(surface.STORED / "format_1")]) == code


def test_exit_codes_of_commands(tmp_path):
    assert main(["verify", str(surface.STORED / "format_1")]) == 0
    assert main(["verify", "--no-such-flag"]) == 2
    assert main(["run", str(tmp_path / "absent.yaml")]) == 2
    assert main(["verify", str(tmp_path)]) == 3


def test_a_pickled_vocabulary_opens():
    vocab = ss.load(surface.STORED / "format_1").vocab()
    (model,) = (surface.STORED / "format_1").rglob("shared.model")
    facts = {name: getattr(vocab, name) for name in ("pad_id", "eos_id", "bos_id", "unk_id", "extra_ids")}
    arguments = pickle.dumps((model.read_bytes(), {"size": len(vocab), **facts}), 0)
    assert pickle.loads(b"csparkseq.vocab.vocab\nVocab\n" + arguments[:-1] + b"R.") == vocab
