"""Published files read to exactly what Python's own modules give."""

import csv
import json

import pytest

import sparkseq as ss
from tests.ops.sources.files import rows

pytestmark = pytest.mark.slow


def files_under(corpora, *suffixes):
    folders = [corpora / name for name in ("csv-spectrum", "pairs", "ntrex")]
    found = sorted(path for folder in folders for path in folder.rglob("*") if path.is_file())
    found = [path for path in found if not suffixes or path.suffix in suffixes]
    assert found
    return found


def lines_of(path):
    lines = path.read_bytes().decode().removesuffix("\n").split("\n")
    return [line.removesuffix("\r") for line in lines]


def test_every_file_as_lines(spark, corpora):
    paths = files_under(corpora)
    assert rows(ss.read_text(paths), spark) == [{"text": line} for path in paths for line in lines_of(path)]


def test_csv_and_tsv(spark, corpora):
    sources, expected = [], []
    for path in files_under(corpora, ".csv"):
        sources.append(ss.read_csv(path))
        with path.open(encoding="utf-8", newline="") as file:
            expected += csv.DictReader(file)
    for path in files_under(corpora, ".tsv"):
        sources.append(ss.read_csv(path, header=False))
        table = csv.reader(lines_of(path), delimiter="\t", quoting=csv.QUOTE_NONE)
        expected += [{str(number): cell for number, cell in enumerate(row)} for row in table]
    found = rows(ss.concat(nodes=sources), spark)
    assert [{name: value for name, value in row.items() if value is not None} for row in found] == expected


def test_json(spark, corpora):
    for path in files_under(corpora, ".jsonl"):
        assert rows(ss.read_jsonl(path), spark) == [json.loads(line) for line in lines_of(path)], path
    paths = files_under(corpora, ".json")
    found = rows(ss.read_jsonl(paths), spark)
    expected = [record for path in paths for record in json.loads(path.read_bytes())]
    assert [{name: value for name, value in row.items() if value is not None} for row in found] == expected
