"""Scalars and variables mean what was written."""

from pathlib import Path

import pytest

import sparkseq as ss
from sparkseq.config.job import read_job

START = "nodes:\n  a:\n    - read_text: {path: a.txt}\n"
TEXT = ss.read_text("a.txt")


def tagged(option, value):
    return START + f"    - then:\n        op: tests.config.own_ops:Tag\n        {option}: {value}\n"


def options_of(pipeline):
    return vars(pipeline._node.op._instance)


@pytest.mark.parametrize(
    "text", ["no", "NO", "on", "y", "007", "0x1F", "0o7", "12:30", "2026-01-02", ".nan", "="]
)
def test_text_that_yaml_1_1_would_convert_stays_text(load, text):
    assert load(f"nodes:\n  a:\n    read_text:\n      path: {text}") == ss.read_text(text)


def test_keys_stay_text(load):
    pipeline = load(
        "nodes:\n  no: {read_text: {path: a}}\n  007: {read_text: {path: b}}\n"
        "  p: {merge: {encoder: [no], decoder: [007]}}"
    )
    assert pipeline == ss.merge(encoder=[ss.read_text("a")], decoder=[ss.read_text("b")])


@pytest.mark.parametrize(
    ("option", "text", "expected"),
    [
        ("lang", "no", "no"),
        ("lang", "'1e3'", "1e3"),
        ("lang", "!!str 12", "12"),
        ("loud", "no", False),
        ("loud", "On", True),
        ("loud", "true", True),
        ("rate", "1e-3", 0.001),
        ("rate", ".5", 0.5),
        ("anything", "007", "007"),
        ("anything", "2026-01-02", "2026-01-02"),
        ("anything", "[1, 1.5, true, null, 'no', 1.0e-05]", [1, 1.5, True, None, "no", 0.00001]),
    ],
)
def test_the_option_decides(load, option, text, expected):
    assert repr(options_of(load(tagged(option, text)))[option]) == repr(expected)


@pytest.mark.parametrize(
    ("option", "text", "words"),
    [
        ("lang", "1e3", "put quotes"),
        ("lang", "1.10", "put quotes"),
        ("lang", "true", "put quotes"),
        ("rate", "007", "must be a number"),
        ("rate", "'1'", "must be a number"),
        ("loud", "1", "true or false"),
        ("anything", "no", "Write false or 'no'"),
        ("anything", "1e3", "Write 1000 or '1e3'"),
    ],
)
def test_what_could_be_misread_is_refused(refusal, option, text, words):
    message = refusal(tagged(option, text))
    assert message.startswith("job.yaml:6 ")
    assert words in message


@pytest.mark.parametrize("text", ["1000", "1_000", "1e3", "+1000"])
def test_whole_numbers(load, text):
    assert load(START + f"    - filter_length: {{max: {text}}}") == TEXT.filter_length(max=1000)


@pytest.mark.parametrize("text", ["010", "1.5", "1e-1", "1:30", "true"])
def test_not_whole_numbers(refusal, text):
    assert "must be a whole number" in refusal(START + f"    - filter_length:\n        max: {text}")


WITH_VARS = """
    vars: {lang: no, run: 007, size: 1.10, file: "${size}/${run}.${lang}",
           max: 50, columns: [text], lower: false}
    nodes:
      a:
        - read_text: {path: "${file}"}
        - filter_length: {max: "${max}", columns: "${columns}"}
        - normalize: {lowercase: "${lower}"}
    output: {path: out, version: "${size}"}
"""


def expected(path="1.10/007.no", most=50, lowercase=False):
    return ss.read_text(path).filter_length(max=most, columns=["text"]).normalize(lowercase=lowercase)


def test_a_variable_is_spelled_as_written_in_text_and_keeps_its_type_alone(load):
    assert load(WITH_VARS) == expected()
    assert read_job("job.yaml").output.version == "1.10"


@pytest.mark.parametrize(
    ("given", "pipeline"),
    [
        ({"max": "7", "lower": "true"}, expected(most=7, lowercase=True)),
        ({"max": 7, "lower": True, "columns": ("text",)}, expected(most=7, lowercase=True)),
        ({"max": "null"}, expected(most=None)),
        ({"max": None, "columns": "[text]"}, expected(most=None)),
        ({"run": "010", "lang": "de"}, expected("1.10/010.de")),
        ({"file": "2026"}, expected("2026")),
        ({"file": "null"}, expected("null")),
        ({"file": "[a]: #b $${c}"}, expected("[a]: #b $${c}")),
        ({"file": Path("x/y")}, expected("x/y")),
        ({"file": ["x", "y"]}, expected(["x", "y"])),
    ],
)
def test_the_callers_variables(load, given, pipeline):
    assert load(WITH_VARS, **given) == pipeline


def test_a_variable_need_not_be_declared(load):
    assert load("nodes: {a: {read_text: {path: '${day}.txt'}}}", day="2026-01-02") == ss.read_text(
        "2026-01-02.txt"
    )


def test_a_variable_may_choose_among_outputs(load):
    text = "nodes:\n  a: {read_text: {path: a}}\n  b: {read_text: {path: b}}\noutput: {node: '${which}'}"
    assert [load(text, which=name) for name in "ab"] == [ss.read_text("a"), ss.read_text("b")]


def test_setting_a_variable_that_nothing_uses_warns(load, caplog):
    load(WITH_VARS, file="x", lang="de")
    assert caplog.messages == ["the variable 'lang' is set, but nothing uses it."]


@pytest.mark.parametrize(
    ("declared", "used", "given", "words"),
    [
        ("{data: x}", "${dta}", {}, "job.yaml:2: unknown variable ${dta}. Did you mean 'data'?"),
        ("{data: x}", "${data}", {"date": "1"}, "no variable 'date' to set. Did you mean 'data'?"),
        ("{a: '${b}', b: 'x${a}'}", "${a}", {}, "job.yaml:1: the variables form a cycle: a -> b -> a"),
        ("{a: [x]}", "${a}/b", {}, "job.yaml:2: ${a} is a list"),
        ("{a: }", "${a}/b", {}, "job.yaml:2: the variable 'a' has no value"),
        ("{a: x}", "${a", {}, "For the text, write $${"),
        ("{a: x}", "${env:HOME}", {}, "For the text, write $${"),
    ],
)
def test_a_mistake_in_variables(refusal, declared, used, given, words):
    assert words in refusal(f"vars: {declared}\nnodes: {{a: {{read_text: {{path: '{used}'}}}}}}", **given)
