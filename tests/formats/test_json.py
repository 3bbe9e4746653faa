import functools
import gzip
import json

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sparkseq.formats.base import UnreadableError
from sparkseq.formats.json.parser import MAX_FIELDS, JsonParser
from sparkseq.formats.json.shape import MAX_TYPED_DEPTH, MAX_TYPED_KEYS, Shape
from sparkseq.formats.json.values import MAX_DEPTH
from tests.formats.reading import read

TEXT = JsonParser(columns=(("text", "text"),))
RECORDS = [{"text": "Grüße\u2028🙂", "id": "007"}, {"text": "a\nb", "id": "null"}]


def jsonl(records, **options):
    return "".join(json.dumps(record, **options) + "\n" for record in records)


SAME_AS_CLEAN = {
    "escaped": jsonl(RECORDS),
    "raw line separator": jsonl(RECORDS, ensure_ascii=False),
    "blank lines": "\n" + jsonl(RECORDS).replace("\n", "\n \t\n\n"),
    "crlf": jsonl(RECORDS).replace("\n", "\r\n"),
    "no final newline": jsonl(RECORDS)[:-1],
    "marks after cat": "".join("\ufeff" + jsonl([record]) for record in RECORDS),
    "utf-16": jsonl(RECORDS, ensure_ascii=False).encode("utf-16"),
    "gzip": gzip.compress(jsonl(RECORDS).encode()),
    "array": json.dumps(RECORDS, ensure_ascii=False),
    "indented array": "\ufeff\n" + json.dumps(RECORDS, indent=2).replace("\n", "\r\n") + "\n\n",
    "array in utf-16": json.dumps(RECORDS, ensure_ascii=False).encode("utf-16"),
    "indented objects": jsonl(RECORDS, indent=2),
}


@pytest.mark.parametrize("form", SAME_AS_CLEAN)
@pytest.mark.parametrize("parser", [JsonParser(), JsonParser(columns=(("text", "text"), ("id", "id")))])
def test_forms_read_like_a_clean_file(form, parser):
    result = read(parser, SAME_AS_CLEAN[form], block_bytes=1, chunk_bytes=3)
    assert (result.rows, result.bad) == (RECORDS, [])


@pytest.mark.parametrize("data", ["", "\n \n", "[]", "[\n]\n"])
def test_a_file_without_records(data):
    result = read(TEXT, data, block_bytes=1)
    assert (result.rows, result.bad) == ([], [])


@pytest.mark.parametrize(
    ("line", "problem", "detail"),
    [
        (b'{"text": "cut', "invalid_json", "Unterminated string"),
        (b"{'text': 'python'}", "invalid_json", "double quotes"),
        (b'{"text": "a"}{"text": "b"}', "invalid_json", "Extra data"),
        (b'{"txet": "a"}', "missing_field", "'text' is missing. Did you mean 'txet'"),
        (b'{"\\ud83d": "a"}', "missing_field", "'text' is missing"),
        (b'{"text": null}', "missing_field", "is null. If that is expected, set `optional: [text]`"),
        (b'{"text": NaN}', "missing_field", "is NaN"),
        (b'"bare"', "not_an_object", "not a JSON object"),
        (b'{"text": "cut \\ud83d"}', "lone_surrogate", "holds \\ud83d"),
        (b'{"text": ["\\udc00"]}', "lone_surrogate", "holds \\udc00"),
        (b'{"text": "caf\xe9"}', "invalid_utf8", "`encoding`"),
        (b'{"text": ' + b"[" * MAX_DEPTH + b"]" * MAX_DEPTH + b"}", "too_deep", "more than 100 levels"),
        (b'{"text": ' + b"[" * 200_000, "too_deep", "more than 100 levels"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_line_spoils_only_itself(line, problem, detail):
    result = read(TEXT, b'{"text": "a"}\n\n' + line + b'\n{"text": "b"}\n')
    assert (result.texts, result.lines, result.bad) == (["a", "b"], [1, 4], [(3, problem, line)])
    assert detail in result.details[0]


def test_a_fault_far_down_keeps_its_line():
    result = read(TEXT, b'{"text": "a"}\n' * 5000 + b'{"text": "\xe9"}\n{}\n')
    assert (result.lines, [bad[:2] for bad in result.bad]) == (
        list(range(1, 5001)),
        [(5001, "invalid_utf8"), (5002, "missing_field")],
    )


def test_the_depth_limit_counts_nesting_not_brackets():
    deepest = "[" * (MAX_DEPTH - 1) + "]" * (MAX_DEPTH - 1)
    data = f'{{"text": "{"[" * 500}", "deep": {deepest}, "wide": {[[]] * 500}}}'
    assert read(TEXT, data).texts == ["[" * 500]


def test_a_fault_in_a_field_that_is_not_read_does_no_harm():
    assert read(TEXT, '{"text": "a", "other": "\\ud83d"}').texts == ["a"]


def test_a_bad_record_adds_no_field():
    result = read(JsonParser(), '{"\\ud83d": null, "a": 1}\n[]\n{"b": "\\ud83d"}\n{"c": 1}')
    assert [problem for _, problem, _ in result.bad] == ["lone_surrogate", "not_an_object", "lone_surrogate"]
    assert (result.rows, list(result.facts[0])) == ([{"c": "1"}], ["c"])


def test_a_number_is_given_as_written():
    assert read(TEXT, '{"text": 42}\n{"text": 3.10}\n{"text": 1E5}\n').texts == ["42", "3.10", "1E5"]


def test_fields_are_found_by_path():
    paths = {
        "a": "translation.en",
        "b": "answers[0].text",
        "c": "answers[-1].text",
        "d": "meta.id",
        "e": "x[y",
    }
    parser = JsonParser(columns=tuple(paths.items()))
    record = {
        "translation": {"en": "1"},
        "answers": [{"text": "2"}, {"text": "3"}],
        "meta.id": "4",
        "x[y": "5",
    }
    result = read(parser, jsonl([record, {**record, "answers": []}]))
    assert result.rows == [dict(zip("abcde", "12345", strict=True))]
    assert "'answers[0].text' is missing: there is no [0] in []" in result.details[0]


def test_lines_may_be_lists():
    assert read(JsonParser(columns=(("text", "[1]"),)), '["a", "b"]\n["c", "d"]\n', block_bytes=1).texts == [
        "b",
        "d",
    ]


def test_an_optional_field_may_be_missing():
    parser = JsonParser(columns=(("text", "text"),), optional=("text",))
    assert read(parser, '{}\n{"text": null}\n{"text": "late"}').texts == [None, None, "late"]


def test_without_columns_only_required_fields_must_be_there():
    result = read(JsonParser(required=("text",)), '{"text": "a"}\n{"id": 1}\n{"text": "b", "late": 1}')
    assert (result.rows, result.bad[0][:2]) == (
        [{"text": "a"}, {"text": "b", "late": "1"}],
        (2, "missing_field"),
    )


def test_records_keyed_by_ids_are_refused():
    with pytest.raises(UnreadableError, match="different fields"):
        read(JsonParser(), jsonl({f"id{number}": 1} for number in range(MAX_FIELDS + 1)))


def test_an_array_item_is_placed_at_its_line():
    result = read(TEXT, b'[\n {"text": "a"},\n {\n "text": "caf\xe9"},\n 7,\n {"text": "b"}\n]')
    assert (result.texts, result.lines) == (["a", "b"], [2, 6])
    assert result.bad == [(3, "invalid_utf8", b'{\n "text": "caf\xe9"}'), (5, "not_an_object", b"7")]


def test_an_item_of_a_one_line_array_is_placed_by_its_number():
    assert "in record 3 of the file" in read(TEXT, '[{"text": "a"}, {"text": "b"}, {}]').details[0]


@pytest.mark.parametrize("chunk_bytes", [1, 1000])
@pytest.mark.parametrize(
    ("data", "message", "line"),
    [
        ('[{"text": "a"},\n{"text": "b"}', "never closed", 2),
        ('[{"text": "a"},\n{"text": "b', "Unterminated string", 2),
        ('[{"text": "a"}\n{"text": "b"}]', "stands where", 2),
        ('[{"text": "a"},\n\n]', "Expecting value", 3),
        ('[\n{"text": "a"}]\n[{"text": "b"}]', "more text after", 3),
        ('[\n{"text": "' + "x" * 5000 + '"}]', "max_line_bytes", 2),
        ('{"text": "a"}\r{"text": "b"}\r', "CR alone", 1),
    ],
    ids=lambda value: str(value)[-20:],
)
def test_a_broken_document_is_refused(data, message, line, chunk_bytes):
    with pytest.raises(UnreadableError, match=message) as caught:
        read(JsonParser(max_line_bytes=100), data, chunk_bytes=chunk_bytes)
    assert caught.value.line == line


def shape_of(values):
    shape = Shape()
    for value in values:
        shape.observe(value, 1)
    return shape


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([1, None, 2**63 - 1], pa.int64()),
        ([1, 0.5], pa.float64()),
        ([2**53 + 1, 0.5], pa.string()),
        ([2**63], pa.string()),
        ([True, 1], pa.string()),
        ([None], pa.string()),
        (["a", ["b"]], pa.string()),
        ([[], [1, 2], None], pa.list_(pa.int64())),
        ([[1, 2**64, 2]], pa.list_(pa.string())),
        ([{"a": 1}, {"b": [True]}], pa.struct([("a", pa.int64()), ("b", pa.list_(pa.bool_()))])),
        ([{}], pa.map_(pa.string(), pa.string())),
        ([{"a": 1, "A": 2}], pa.string()),
        ([{str(key): 1} for key in range(MAX_TYPED_KEYS + 1)], pa.string()),
        (
            [json.loads("[" * 50 + "]" * 50)],
            functools.reduce(lambda kind, _: pa.list_(kind), range(MAX_TYPED_DEPTH), pa.string()),
        ),
    ],
)
def test_the_type_that_holds_all_values(values, expected):
    assert shape_of(values).arrow_type() == expected


VALUES = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats(allow_nan=False)
    | st.text('a"\\\né🙂[', max_size=5),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from("abc"), inner, max_size=3),
    max_leaves=6,
)


@settings(max_examples=100)
@given(st.lists(VALUES, max_size=5), st.sampled_from(["lines", "array", "indented"]), st.integers(1, 40))
def test_records_and_types_do_not_depend_on_the_cuts(values, form, size):
    records = [{"v": value} for value in values]
    data = (
        jsonl(records) if form == "lines" else json.dumps(records, indent=1 if form == "indented" else None)
    )
    result = read(JsonParser(), data, block_bytes=size, chunk_bytes=size)
    assert result == read(JsonParser(), data)
    for row, value in zip(result.rows, values, strict=True):
        assert (row.get("v") if value is None or isinstance(value, str) else json.loads(row["v"])) == value
    merged = Shape()
    for shapes in result.facts:
        merged.absorb(shapes.get("v", Shape()))
    assert merged.arrow_type() == shape_of(values).arrow_type()


@pytest.mark.parametrize("block_bytes", [None, 1])
def test_blank_lines_are_counted(block_bytes):
    result = read(TEXT, SAME_AS_CLEAN["blank lines"], block_bytes=block_bytes)
    assert (result.lines, result.skipped) == ([2, 5], {"blank_line": 5})
