import json

import pytest

from sparkseq.formats.base import UnreadableError
from sparkseq.formats.json.parser import JsonParser
from tests.formats.reading import read

QUESTIONS = "data[].paragraphs[].qas[]"


def squad(articles=3, paragraphs=30, questions=40):
    """Each outer field comes after its list, as in the published files."""

    def paragraph(a, p):
        qas = [{"question": f"q{a}.{p}.{q}", "answers": [{"text": f"a{q}"}]} for q in range(questions)]
        return {"qas": qas, "context": f"c{a}.{p}"}

    data = [
        {"paragraphs": [paragraph(a, p) for p in range(paragraphs)], "title": f"t{a}"}
        for a in range(articles)
    ]
    return {"data": data, "version": "1.1"}


def parser(records, optional=(), **columns):
    return JsonParser(records=records, columns=tuple(columns.items()) or None, optional=optional)


@pytest.mark.parametrize("indent", [None, 1])
def test_every_question_comes_with_the_fields_around_it(indent):
    whole = squad()
    fields = {
        "q": "question",
        "a": "answers[0].text",
        "c": "../context",
        "t": "../../title",
        "v": "../../../version",
    }
    result = read(parser(QUESTIONS, **fields), json.dumps(whole, indent=indent), block_bytes=100)
    assert result.rows == [
        {
            "q": qa["question"],
            "a": qa["answers"][0]["text"],
            "c": p["context"],
            "t": article["title"],
            "v": "1.1",
        }
        for article in whole["data"]
        for p in article["paragraphs"]
        for qa in p["qas"]
    ]
    assert (result.lines, result.line_count) == (list(range(1, 3601)), 3600)


@pytest.mark.parametrize(
    ("records", "data"),
    [
        ("data", '{"version": "1", "data": [{"q": "x"}, {"q": "y"}]}'),
        ("data[]", '{"data": [{"q": "x"}]}\n{"data": [{"q": "y"}]}\n'),
        ("data", '[{"data": [{"q": "x"}]}, {"data": [{"q": "y"}]}]'),
        ("hits.all", '{"hits": {"all": [{"q": "x"}, {"q": "y"}]}}'),
        ("a.b", '{"a.b": [{"q": "x"}, {"q": "y"}]}'),
        ("pages[][]", '{"pages": [[{"q": "x"}], [{"q": "y"}]]}'),
        ("sets[1].rows", '{"sets": [{"rows": [{"q": "no"}]}, {"rows": [{"q": "x"}, {"q": "y"}]}]}'),
        ("[]", '[{"q": "x"}]\n[{"q": "y"}]\n'),
    ],
)
def test_ways_to_wrap(records, data):
    assert read(parser(records), data).rows == [{"q": "x"}, {"q": "y"}]


def test_a_bad_record_keeps_its_number_and_says_where_it_is():
    whole = squad(1, 5, 2)
    first, second, third, fourth, _ = whole["data"][0]["paragraphs"]
    first["qas"][1]["question"] = "\ud83d"
    del second["context"]
    third["qas"], fourth["qas"] = {"id": 1}, []
    result = read(parser(QUESTIONS, q="question", c="../context"), "\n" + json.dumps(whole))
    assert [bad[:2] for bad in result.bad] == [
        (2, "lone_surrogate"),
        *((n, "missing_field") for n in (3, 4, 5)),
    ]
    assert json.loads(result.bad[0][2])["question"] == "\ud83d"
    assert "on line 2, at data[0].paragraphs[1].qas[0], field 'context' is missing" in result.details[1]
    assert 'at data[0].paragraphs[2], {"id":1} is not a list' in result.details[3]
    assert (result.lines, result.skipped) == ([1, 6, 7], {"blank_line": 1, "empty_list": 1})


@pytest.mark.parametrize(
    ("chosen", "hint"),
    [
        (parser(QUESTIONS, c="context"), "Did you mean '../context'?"),
        (parser(QUESTIONS, t="../title"), "Did you mean '../../title'?"),
        (parser("date"), "Did you mean 'data'?"),
        (parser(None, t="title"), "set `records: data`"),
    ],
)
def test_a_wrong_path_is_told_the_right_one(chosen, hint):
    result = read(chosen, json.dumps(squad(1, 1, 1)))
    assert result.rows == [] and hint in result.details[0]


def test_broken_syntax_is_placed_by_its_line():
    with pytest.raises(UnreadableError, match="on line 3, this is not valid JSON") as error:
        read(parser("data"), '{\n"data": [\n{"q": }]}')
    assert error.value.line is None


@pytest.mark.parametrize(
    ("record", "path"),
    [
        (squad(1, 1, 1), "data"),
        ({"took": 3, "hits": {"total": 2, "hits": [{"q": "one"}, {"q": "two"}]}}, "hits.hits"),
        ({"text": "a", "entities": [{"start": 0, "stop": 1}]}, None),
        ({"body": "a long enough article", "tags": [{"n": 1}]}, None),
        ({"words": ["a", "b"]}, None),
    ],
)
def test_a_wrapper_that_is_taken_for_a_record_is_noted(record, path):
    warning = read(JsonParser(), json.dumps(record)).warning_if_alone
    assert (f"`records: {path}`" in warning) if path else warning is None
