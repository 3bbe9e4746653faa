"""Rows that are added to a table keep their values, or the run says that they do not."""

import uuid

import pytest

import sparkseq as ss
from tests.support.pipelines import source


@pytest.fixture
def add(spark, tmp_path):
    name = f"t_{uuid.uuid4().hex}"

    def add(value, **options):
        source(tmp_path / "a", ["a"]).compute("v", value).write_table(name, **options)
        return [row.v for row in spark.table(name).collect()]

    return add


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("1L", "0.7D"),
        ("array(1L)", "array(1D, 0.5D)"),
        ("named_struct('a', 'x', 'b', array(1))", "named_struct('b', array(0.5D), 'a', 'x')"),
        ("map('a', 1)", "map('a', 0.5D)"),
    ],
)
def test_fractions_are_not_cut(add, first, second):
    before = add(first)
    with pytest.raises(ss.DataError, match=r"column 'v' is .* cannot hold all its values"):
        add(second, mode="append")
    assert add(first, mode="ignore") == before


def test_a_partition_takes_whole_numbers_of_any_type(add):
    add("1L", partition={"day": 1})
    with pytest.raises(ss.DataError, match="is double, but bigint"):
        add("0.7D", mode="overwrite", partition={"day": 2})
    assert sorted(add("2D", mode="overwrite", partition={"day": 2})) == [1, 2]


@pytest.mark.parametrize(
    ("first", "second", "is_said"),
    [
        ("1.5BD", "1.25D", True),
        ("1D", "9007199254740993L", True),
        ("date'2024-01-01'", "timestamp'2024-01-01 12:00:00'", True),
        ("1F", "0.1D", False),
    ],
)
def test_rounding_that_may_be_meant(add, caplog, first, second, is_said):
    add(first)
    assert len(add(second, mode="append")) == 2
    assert ("cannot hold all its values" in caplog.text) == is_said
