import functools
import importlib
import json
import os
import subprocess
import sys
import threading

import pytest

import sparkseq as ss
from sparkseq.ops.shared.user_code import digest_of_code, shipped
from tests.ops.running import values
from tests.support.pipelines import source

TEXT = ss.read_text("a.txt")
TOKENS = TEXT.train_vocab(vocab_size=500).tokenize()
SCORERS = """
import dataclasses, functools, json, os, re
import own_helpers
from own_helpers import clipped

STOP = {"the", "a", "an", "of"}
WORD = re.compile("[a-z]+")
UNUSED = 1

@functools.cache
def weight():
    return 2

def is_stop(word):
    return word in STOP or (len(word) > 9 and is_stop(word[1:]))

class Base:
    SHIFT = 0

    @property
    def scale(self):
        return 1

@dataclasses.dataclass
class Score(Base):
    floor: int = 0

    def __call__(self, texts):
        # counts
        words = (sum(map(is_stop, WORD.findall(text))) for text in texts)
        return [clipped(n * weight() * self.scale + self.SHIFT + own_helpers.BONUS) for n in words]

class Logged:
    def __init__(self, log):
        self.log = open(os.path.join(log, str(os.getpid())), "x", buffering=1)

    def __call__(self, texts, numbers):
        print(json.dumps(numbers), file=self.log)
        return [clipped(len(text)) / (text != "bad") for text in texts]
"""
HELPERS = "BONUS = 0\ndef clipped(n, most=10):\n    return min(n, most)\n"


def lengths(texts):
    return list(map(len, texts))


def times(factor):
    return lambda texts: [factor * len(text) for text in texts]


@pytest.fixture
def edited(tmp_path, monkeypatch):
    """Imports the user's modules afresh, with one edit. The workers cannot import them."""
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def load(old="", new=""):
        assert old in SCORERS + HELPERS
        for name, text in (("own_scorers", SCORERS), ("own_helpers", HELPERS)):
            (tmp_path / f"{name}.py").write_text(text.replace(old, new))
            sys.modules.pop(name, None)
        importlib.invalidate_caches()
        return importlib.import_module("own_scorers")

    yield load
    del sys.modules["own_scorers"], sys.modules["own_helpers"]


@pytest.mark.parametrize(
    ("message", "build"),
    [
        ("must look like package.module:name", lambda: TEXT.map("lengths", "text", "n")),
        ("cannot import nowhere:f", lambda: TEXT.map("nowhere:f", "text", "n")),
        ("neither a function nor a class", lambda: TEXT.map("os:sep", "text", "n")),
        ("neither a function nor a class", lambda: TEXT.map(threading.Event, "text", "n")),
        ("cannot take a list for each", lambda: TEXT.map(lengths, "text", "n", args={"scale": 2})),
        ("no column 'txet'", lambda: TEXT.map(lengths, "txet", "n")),
        ("'inputs' is empty", lambda: TEXT.map(lengths, [], "n")),
        ("Did you mean 'string'", lambda: TEXT.map(lengths, "text", "n", "str")),
        ("already have a split", lambda: TEXT.split(test=0.1).map(lengths, "text", "split", "string")),
        ("trained on held-out rows", lambda: TOKENS.map(lengths, "text_ids", "split", "string")),
        ("belongs to the tokens", lambda: TOKENS.map(lengths, "text_ids", "text_ids", "array<int>")),
        ("must be text", lambda: TEXT.map(lengths, "text", "text").normalize()),
        ("cannot import .*lambda", lambda: TEXT.map(times(2), "text", "n").to_yaml()),
    ],
)
def test_a_mistake_is_explained(message, build):
    with pytest.raises(ss.ConfigError, match=message):
        build()


def test_functions_of_one_name_are_different_steps_and_yaml_gives_the_same(tmp_path):
    functions = [times(2), times(3), functools.partial(map, len), functools.partial(map, int), lengths]
    assert len({TEXT.map(function, "text", "n") for function in [*functions, times(2)]}) == len(functions)
    plan = TEXT.map(json.dumps, "text", "n", "string", args={"indent": 2})
    (tmp_path / "job.yaml").write_text(plan.to_yaml())
    assert ss.from_yaml(tmp_path / "job.yaml") == plan


@pytest.mark.parametrize(
    ("old", "new", "is_change"),
    [
        ("# counts", "# counts\n\n        # the stop words", False),
        ("UNUSED = 1", "UNUSED = 2", False),
        ("n * weight()", "n + weight()", True),
        ('"of"', '"in"', True),
        ("[a-z]+", "[a-y]+", True),
        ("return 2", "return 3", True),
        ("> 9", "> 8", True),
        ("SHIFT = 0", "SHIFT = 1", True),
        ("return 1", "return 1.5", True),
        ("floor: int = 0", "floor: int = 1", True),
        ("BONUS = 0", "BONUS = 1", True),
        ("most=10", "most=11", True),
    ],
)
def test_what_counts_as_a_change(edited, old, new, is_change):
    before, after = digest_of_code(edited().Score), digest_of_code(edited(old, new).Score)
    assert before and after and (before != after) == is_change


def test_the_digest_is_the_same_in_another_process_and_covers_an_instance(edited, tmp_path):
    score = edited().Score
    program = (
        "import own_scorers, sparkseq.ops.shared.user_code as u; print(u.digest_of_code(own_scorers.Score))"
    )
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path), "PYTHONHASHSEED": "1"}
    printed = subprocess.check_output([sys.executable, "-c", program], env=environment, text=True)
    assert printed.strip() == digest_of_code(score)
    assert (
        len({digest_of_code(each) for each in (score(0), score(1), score(0).__call__, score(1).__call__)})
        == 4
    )


def test_what_cannot_be_pickled_has_no_digest_and_is_not_sent():
    function = times(threading.Lock())
    assert digest_of_code(function) is None
    with pytest.raises(ss.ConfigError, match=r"cannot be sent to the executors.*in __init__"):
        shipped(function, {})


def test_a_class_sees_each_row_once_and_an_edit_is_a_new_run(spark, tmp_path, edited):
    texts = ["bad" if number == 7 else "x" * (number % 13) for number in range(40)]
    rows = [{"n": n, "text": text, "split": "test" if n > 35 else "train"} for n, text in enumerate(texts)]
    (tmp_path / "rows.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    (log := tmp_path / "log").mkdir()

    def written(module):
        good = ss.read_jsonl(tmp_path / "rows.jsonl").where(condition="text != 'bad'")
        scored = good.map(module.Logged, ["text", "n"], "score", args={"log": str(log)}, batch_size=5)
        return scored.keep_top(by="score", rows=4).write(tmp_path / "out", spark=spark, shuffle=False)

    dataset = written(edited())
    assert values(dataset, "train", "n", "score") == [(10, 10), (11, 10), (12, 10), (23, 10)]
    assert values(dataset, "test", "score") == [10, 10, 10, 0]
    written(edited("UNUSED = 1", "UNUSED = 2"))
    calls = [json.loads(line) for path in log.iterdir() for line in path.read_text().splitlines()]
    assert sorted(calls) == [[n for n in range(at, at + 5) if n != 7] for at in range(0, 40, 5)]
    with pytest.raises(ss.ConfigError, match="your own code"):
        written(edited("most=10", "most=11"))


def test_an_exception_names_the_file_and_line(spark, tmp_path):
    plan = source(tmp_path / "a.txt", ["1", "2", "three", "four"])
    plan = plan.map(lambda texts: map(int, texts), "text", "text", "bigint", batch_size=3)
    with pytest.raises(ss.DataError, match=r"a.txt:3: the function raised ValueError.*'three'"):
        plan.to_dataframe(spark)


def test_a_function_that_exits_is_named(spark, tmp_path):
    plan = source(tmp_path / "a.txt", ["1"]).map(lambda texts: sys.exit(3), "text", "text", "bigint")
    with pytest.raises(ss.DataError, match=r"a.txt:1: the function raised SystemExit"):
        plan.to_dataframe(spark)
