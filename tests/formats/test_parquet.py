import datetime
import io
import json
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from sparkseq.formats.base import UnreadableError
from sparkseq.formats.parquet import ParquetParser, first_schema
from tests.formats.reading import read


def stored(columns, **options):
    pq.write_table(pa.table(columns), buffer := io.BytesIO(), **options)
    return buffer.getvalue()


def read_parquet(data, columns=None, *, first=None, **options):
    columns = columns and tuple(columns.items())
    target = first_schema(io.BytesIO(first or data), columns)
    return read(ParquetParser(target=target, columns=columns, **options), data, seekable=True)


def test_types_that_spark_lacks_keep_their_values():
    moment = datetime.datetime(2024, 1, 2, 3, 4, 5, 6)
    pairs = pa.list_(pa.struct([("id", pa.uint8()), ("word", pa.large_string())]))
    columns = {
        "large": pa.array(["a", None, "c"], pa.large_string()),
        "category": pa.array(["x", "y", "x"]).dictionary_encode(),
        "ids": pa.array([[1, 65535], None, []], pa.large_list(pa.uint16())),
        "fixed": pa.array([[1, 2], [3, 4], [5, 6]], pa.list_(pa.int8(), 2)),
        "pairs": pa.array([[{"id": 255, "word": "w"}, None], [], None], pairs),
        "hash": pa.array([2**64 - 1, 0, None], pa.uint64()),
        "when": pa.array([moment, None, moment], pa.timestamp("ns")),
        "map": pa.array([[("k", 1)], None, []], pa.map_(pa.large_string(), pa.uint8())),
        "nothing": pa.nulls(3),
    }
    result = read_parquet(stored(columns, row_group_size=2))
    assert (result.rows, result.lines, result.line_count) == (pa.table(columns).to_pylist(), [1, 2, 3], 3)
    assert result.rows[0]["hash"] == Decimal(2**64 - 1)


def test_fields_are_found_by_path():
    data = stored(
        {
            "translation": [{"en": "one", "de": "eins"}, None],
            "answers": [[{"text": "a"}, {"text": "b"}], []],
            "meta.id": [1, 2],
            "meta": [{"id": 8}, {"id": 9}],
        }
    )
    columns = {"en": "translation.en", "a": "answers[0].text", "b": "answers[-1].text", "id": "meta.id"}
    assert read_parquet(data, columns).rows == [
        {"en": "one", "a": "a", "b": "b", "id": 1},
        {"en": None, "a": None, "b": None, "id": 2},
    ]
    with pytest.raises(UnreadableError, match=r"no field 'translation\.eng'. Did you mean 'en'"):
        read_parquet(data, {"text": "translation.eng"})


def test_a_row_without_its_text_or_with_too_much_is_bad():
    result = read_parquet(stored({"text": ["a", None, "too long"], "id": [1, 2, 3]}), max_line_bytes=5)
    assert result.rows == [{"text": "a", "id": 1}]
    assert [(row, problem, json.loads(raw)) for row, problem, raw in result.bad] == [
        (2, "missing_field", {"text": None, "id": 2}),
        (3, "too_long", {"text": "too long", "id": 3}),
    ]


def test_numbers_and_bytes_in_a_text_column_become_text():
    assert read_parquet(stored({"encoder": [42], "decoder": ["é".encode()]})).rows == [
        {"encoder": "42", "decoder": "é"}
    ]
    with pytest.raises(UnreadableError, match="not UTF-8") as raised:
        read_parquet(stored({"text": [b"a", b"\xe9"]}))
    assert raised.value.line == 2


def test_a_later_file_may_differ_where_nothing_is_lost():
    first = stored({"id": [1], "pair": [{"a": "x", "b": 0.5}], "note": ["n"]})
    later = {
        "note": [None],
        "pair": [{"b": 2, "a": "y"}],
        "id": pa.array([7], pa.int8()),
        "__index_level_0__": [3],
    }
    assert read_parquet(stored(later), first=first).rows == [
        {"id": 7, "pair": {"a": "y", "b": 2.0}, "note": None}
    ]


@pytest.mark.parametrize(
    ("first", "later", "message"),
    [
        ({"a": [1]}, {"a": [1], "b": [2]}, "its columns are a, b, but the first file's are a"),
        ({"a": [1], "b": [2]}, {"a": [1]}, "its columns are a, but"),
        ({"a": [1]}, {"a": ["007"]}, "'a' cannot be read without loss"),
        ({"a": [1]}, {"a": [1.5]}, "without loss"),
        ({"a": [0.5]}, {"a": [2**53 + 1]}, "without loss"),
        ({"a": pa.array([1], pa.int8())}, {"a": [300]}, "without loss"),
        ({"a": [{"x": 1}]}, {"a": [{"x": 1, "y": 2}]}, "without loss"),
        ({"a": [[1]]}, {"a": [1]}, "without loss"),
    ],
)
def test_a_later_file_that_would_lose_data_is_refused(first, later, message):
    with pytest.raises(UnreadableError, match=message):
        read_parquet(stored(later), first=stored(first))


def test_a_damaged_file_is_refused():
    good = stored({"text": ["some text"] * 3})
    for data in [b"", b"plain text, not Parquet", good[:-9], good[:4] + bytes(20) + good[24:]]:
        with pytest.raises(UnreadableError, match="not a whole Parquet file"):
            read_parquet(data, first=good)


@pytest.mark.skipif(int(pa.__version__.split(".")[0]) < 15, reason="pyarrow checks pages from version 15")
def test_page_checksums_are_checked():
    good = stored({"text": ["some text"]}, compression="none", write_page_checksum=True)
    with pytest.raises(UnreadableError, match="checksum"):
        read_parquet(good.replace(b"some", b"same", 1))


@pytest.mark.parametrize("int96", [False, True])
def test_nanoseconds_are_cut_with_a_warning_and_only_then(int96):
    def times(nanoseconds):
        return {
            "at": pa.array([nanoseconds, None], pa.timestamp("ns")),
            "took": pa.array([[nanoseconds], []], pa.list_(pa.duration("ns"))),
        }

    options = {"row_group_size": 1, "use_deprecated_int96_timestamps": int96}
    exact, finer = (read_parquet(stored(times(n), **options)) for n in (1_000_002_000, 1_000_002_345))
    took = datetime.timedelta(seconds=1, microseconds=2)
    expected = [{"at": datetime.datetime(1970, 1, 1) + took, "took": [took]}, {"at": None, "took": []}]
    assert exact.rows == finer.rows == expected
    assert exact.warnings == []
    assert [warning.partition(" has times with nano")[0] for warning in finer.warnings] == [
        "field 'at'",
        "field 'took'",
    ]


def test_far_dates_as_spark_writes_them_do_not_wrap_around():
    dates = [datetime.datetime(9999, 12, 31), datetime.datetime(1600, 1, 1)]
    data = stored({"at": dates}, use_deprecated_int96_timestamps=True, store_schema=False)
    result = read_parquet(data)
    assert [row["at"] for row in result.rows] == dates and result.warnings == []


@pytest.mark.parametrize(("nanoseconds", "warnings"), [(5000, 0), (5001, 1)])
def test_old_timestamps_are_checked_at_any_depth(nanoseconds, warnings):
    kind = pa.struct([("by", pa.string()), ("at", pa.list_(pa.timestamp("ns")))])
    edits = pa.array([None, {"by": "a", "at": [0, None, nanoseconds]}], kind)
    result = read_parquet(stored({"edits": edits}, use_deprecated_int96_timestamps=True, store_schema=False))
    assert len(result.rows) == 2 and len(result.warnings) == warnings


def test_pandas_periods_get_a_warning():
    result = read_parquet(
        pd.DataFrame({"month": pd.period_range("1970-03", periods=1, freq="M")}).to_parquet()
    )
    assert result.rows == [{"month": 2}] and "pandas periods" in result.warnings[0]


def test_a_column_of_tensors_is_a_flat_list():
    tensors = pa.FixedShapeTensorArray.from_numpy_ndarray(np.arange(8).reshape(2, 2, 2))
    assert first_schema(io.BytesIO(stored({"t": tensors})), None).types == [pa.list_(pa.int64())]


@pytest.mark.parametrize(("name", "is_stored"), [("doc", None), ("doc", True), (None, None)])
def test_a_named_index_is_read_or_warned_of(name, is_stored):
    data = pd.DataFrame({"text": ["a", "b"]}).rename_axis(name).to_parquet(index=is_stored)
    result = read_parquet(data)
    assert ("doc" in result.rows[0]) + len(result.warnings) == bool(name)
    if result.warnings:
        with pytest.raises(UnreadableError, match="index=True"):
            read_parquet(data, {"id": "doc"})


def test_nan_is_no_text():
    result = read_parquet(stored({"text": [4.5, float("nan")]}))
    assert [row["text"] for row in result.rows if row and row["text"]] == ["4.5"]
