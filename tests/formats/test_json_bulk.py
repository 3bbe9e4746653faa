"""Arrow's parser may only be used where Python's would give the same rows, faults and types."""

import json
from unittest import mock

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sparkseq.formats.json.bulk import parse_in_bulk
from sparkseq.formats.json.parser import JsonParser
from tests.formats.reading import read

ALL = JsonParser(required=("text",))
SOME = JsonParser(columns=(("b", "meta.b"), ("text", "text"), ("n", "n")), optional=("b",))
FLAT = {"text": '"2024-01-01"', "n": "7", "ok": "true"}
NESTED = {**FLAT, "meta": '{"b": "é\\n"}', "scores": "[0.5]"}
CASES = [(ALL, FLAT), (SOME, NESTED)]
SPELLINGS = [
    *["null", "true", "false", "0", "-0", "01", "1.0", "1e2", "1.", ".5", "+1", "0x1", "-", "1e999"],
    *["NaN", "-NaN", "Inf", "-Inf", "Infinity", "[Inf]", "[]", "[1,]", "[null,1]", "[[1]]", '""', '"7"'],
    *[r'"\ud83d"', r'"\ude00"', r'"\ud83d\ude00"', r'"\ud83dx"', r'"\u0000"', r'"\x"', r'"\/"', r'"\u00e"'],
    *["{}", '"}"', '{"b":1}', '{"b":"x","b":"y"}', '{"b":null,"b":"y"}', '{"c":"x"}', '{"b":"x",}'],
    *map(str, [2**53 + 1, 2**63, -(2**63), "9" * 5000, f"[{'9' * 5000}]", "[" * 200 + "]" * 200]),
    *['"a\tb"', '"\x7f"', '"a" /* b */', '"a"} {"text": "b"', '"a", "meta.b": "c"', '"a", "text": "b"'],
]


def line(fields):
    return "{" + ", ".join(f'"{key}": {value}' for key, value in fields.items()) + "}"


def assert_same_as_in_python(parser, lines):
    found = read(parser, "\n".join([*lines, ""]))
    with mock.patch("sparkseq.formats.json.parser.parse_in_bulk", return_value=None):
        expected = read(parser, "\n".join([*lines, ""]))
    assert (found, repr(found.facts)) == (expected, repr(expected.facts))


def test_usual_records_are_parsed_in_bulk():
    def parsed(parser, fields):
        run = parse_in_bulk(parser.columns, parser.required, [1, 2], pa.array([line(fields)] * 2))
        return {name: values[1].as_py() for name, values in run.values.items()}

    assert parsed(ALL, FLAT) == json.loads(line(FLAT))
    assert parsed(SOME, NESTED) == {"b": "é\n", "text": "2024-01-01", "n": 7}


@pytest.mark.parametrize("spelling", SPELLINGS, ids=lambda spelling: ascii(spelling[:20]))
def test_any_value_in_any_field(spelling):
    for parser, usual in CASES:
        for key in [*usual, "other"]:
            odd = line({**usual, key: spelling})
            for lines in ([line(usual), odd], [odd, odd]):
                assert_same_as_in_python(parser, lines)


def test_a_line_of_two_records_does_not_make_up_for_a_record_of_two_lines():
    for halves in (['{"text": "a}', '{b"}'], ['{"text":', '"a"}'], ['{"text": "a"', "}"]):
        assert_same_as_in_python(ALL, ['{"text": "a"}', *halves, '{"text": "a"}{"text": "a"}'])


@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.sampled_from(CASES), st.data())
def test_damaged_lines(case, data):
    parser, usual = case
    text = "\n".join([line(usual)] * 3)
    at, cut = data.draw(st.integers(1, len(text))), data.draw(st.integers(0, 3))
    added = data.draw(st.text('{}[]",:\\ \n\r\t0e-.\ufeff\u00a0', max_size=2))
    assert_same_as_in_python(parser, [line(usual), text[:at] + added + text[at + cut :]])
