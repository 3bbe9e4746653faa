import lzma
import os
import shutil
from pathlib import Path
from uuid import UUID

import pyarrow as pa
import pytest

import sparkseq as ss
from sparkseq.engine.read.blocks import Piece, open_piece
from sparkseq.engine.read.file_checks import (
    check_dataset_files,
    doubt_about_splits,
    doubts_about,
    doubts_about_choices,
    splits_named_in,
)
from sparkseq.engine.read.listing import explain_no_match, list_files
from sparkseq.formats.base import UnreadableError
from tests.ops.sources.files import write_files


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        ("a.txt|a.txt.gz|README.md", ["README.md is read as data", "a.txt and a.txt.gz"]),
        ("a.txt|LICENSE|sub/Licence.txt|a.txt.md5|NOTICE", ["LICENSE, NOTICE, a.txt.md5 and 1 more are"]),
        ("a.txt.gz|a.txt.xz|b.txt|b.txt~", ["a.txt.gz and a.txt.xz; b.txt and b.txt~"]),
        ("a.json|a.jsonl.gz|b.jsonl", [": a.json and a.jsonl.gz."]),
        ("a.txt|b.txt.crdownload", ["b.txt.crdownload is named as unfinished"]),
        ("a.txt|a (1).txt|a - Copy.txt", ["a (1).txt and a - Copy.txt and a.txt"]),
        ("a.txt|b.txt.gz|sub/a.txt|a.de|authors.txt|licenses.txt", []),
        ("README.md|sub/README.md", []),
        ("a.txt|metadata.json|run.log|wget-log", ["metadata.json, run.log, wget-log are read as data"]),
        ("a.log|b.log", []),
        ("a.txt|b.txt|extra.jsonl|list.csv", ["extra.jsonl, list.csv are read as data"]),
        ("a.jsonl|README.txt", ["README.txt is read as data"]),
        (
            "a.txt.20240101|b.txt_.gstmp|c.txt.6Fa3bC1d",
            ["b.txt_.gstmp, c.txt.6Fa3bC1d are named as unfinished"],
        ),
        ("c.txt.partaa|c.txt.partab", ["c.txt.partaa ends inside a line"]),
        ("a.txt|merges.txt|vocab.txt", ["merges.txt, vocab.txt are read as data"]),
        ("train.en|vocab.en", ["vocab.en is read as data"]),
        ("News.de-en.en|News.de-en.xml", ["News.de-en.xml is read as data"]),
        ("a.txt|get.sh|prepare.py", ["get.sh, prepare.py are read as data"]),
        ("a.js|get.sh|prepare.py", []),
        (f"part-0-{UUID(int=1)}-c000.txt|part-0-{UUID(int=2)}-c000.txt", ["look like copies"]),
        (f"part-0-{UUID(int=1)}-c000.txt|part-1-{UUID(int=1)}-c000.txt", []),
        ("a.txt|backup/a.txt", [": a.txt and backup/a.txt."]),
        ("a.jsonl|a_old.jsonl|b_v2.jsonl", [": a.jsonl and a_old.jsonl."]),
        ("a.en|a.tok.bpe.32000.en|a.tok.de|b.tokyo.en|b.en", [": a.en and a.tok.bpe.32000.en."]),
        (
            "a.txt|a_dedup.txt|a-checkpoint.txt|b.txt|b_true.txt",
            [": a-checkpoint.txt and a.txt and a_dedup.txt."],
        ),
        ("a.txt|a.txt.1|b.1|b.2|license_plates.txt", [": a.txt and a.txt.1."]),
        (
            "a-0-of-3.txt|a-2-of-3.txt|b-0-of-1.txt",
            ["a-0-of-3.txt is one of 3 shards, but its folder holds only 2"],
        ),
        ("a_00_of_03.txt|a_02_of_03.txt", ["is one of 3 shards"]),
        ("a-0-of-2.txt|a-1-of-2.txt|a-0-of-1.txt", ["two sets of shards"]),
        ("a-1-of-2.en|a-2-of-2.en|a-1-of-1.de|sub/a-0-of-1.en", []),
    ],
)
def test_twins_and_files_about_the_data(tmp_path, monkeypatch, names, expected):
    monkeypatch.chdir(tmp_path)
    write_files(tmp_path, dict.fromkeys(names.split("|"), "x"))
    found = [text for _, text in doubts_about(list_files(str(tmp_path), None))]
    assert len(found) == len(expected) and all(map(str.__contains__, found, expected))


@pytest.mark.parametrize(
    "name",
    [
        "a - Copy.txt",
        "Copy of a.txt",
        "a_old.txt",
        "a_v2.txt",
        "#a.txt#",
        "a (laptop's conflicted copy 2024-03-01).txt",
        "a.sync-conflict-20240301-101500-ABCDEFG.txt",
        "backup/a.txt",
        "v2/a.txt",
        "backup/a_old.txt",
    ],
)
def test_a_copy_that_was_edited(tmp_path, name):
    write_files(tmp_path, {"a.txt": "x", name: "xy"})
    assert [code for code, _ in doubts_about(list_files(str(tmp_path), None))] == ["repeated_files"]


def test_pieces_that_were_cut_between_lines(tmp_path):
    write_files(tmp_path, {"xaa": "a\n", "xab": "b"})
    assert list(doubts_about(list_files(str(tmp_path), None))) == []


def test_a_copy_under_any_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_files(tmp_path, {"a.txt": "x" * 2000, "b.txt": "x" * 1999 + "y", "c.txt": "x" * 2000})
    ((code, text),) = doubts_about(list_files(str(tmp_path), None))
    assert code == "repeated_files" and ": a.txt and c.txt." in text


def test_shards_that_a_pattern_leaves_out_are_not_missing(tmp_path):
    write_files(tmp_path, {f"a-{n}-of-3.txt": "x" for n in range(3)})
    assert list(doubts_about(list_files(f"{tmp_path}/a-[01]*", None))) == []


@pytest.mark.parametrize(
    ("names", "pattern", "is_doubted"),
    [
        ("train.en|dev.en|README", "", True),
        ("train/0.txt|Test/0.txt", "*/*", True),
        ("c.train.en|c.valid.en", "c.{part}.en", False),
        ("train/a.txt|train/b.txt", "", False),
        ("dev.txt|test.txt", "", False),
        ("MTS-Dialog-TrainingSet.csv|MTS-Dialog-ValidationSet.csv", "", True),
        ("TrainSet.txt|TestSet.txt", "", True),
        ("trainset.txt|devset.txt", "", True),
        ("eng.train|eng.testa|eng.testb", "", True),
        ("europarl.cs|commoncrawl.cs|newstest2019.cs", "", True),
        ("europarl.txt|contest.txt|latest.txt|device.txt|news.txt", "", False),
        ("|".join(["nuclear_test.txt", *(f"{n}.txt" for n in range(20))]), "", False),
        ("train.py|test_a.py|a.py|b.py", "", False),
    ],
)
def test_names_that_tell_splits_apart(tmp_path, names, pattern, is_doubted):
    write_files(tmp_path, dict.fromkeys(names.split("|"), "x"))
    assert bool(doubt_about_splits(list_files(str(tmp_path / pattern), None), bool)) == is_doubted


def test_a_link_is_a_twin_and_a_numbered_file_of_another_size_is_none(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_files(tmp_path, {"a.txt": "x", "a (2).txt": "other"})
    os.symlink("a.txt", "latest")
    [warning] = doubts_about(list_files(str(tmp_path), None))
    assert warning.code == "repeated_files" and ": a.txt and latest." in warning.text


def test_only_a_datasets_current_files_may_be_matched(tmp_path):
    root = Path(shutil.copytree(Path(__file__).parents[2] / "stored/format_1", tmp_path / "out"))
    [current] = (root / "data").iterdir()

    def check(pattern):
        return list(check_dataset_files(str(pattern), list_files(str(pattern), None)))

    assert check(root / "data/*/train/*.parquet") == check(root / "data/*/{split}/part-00000-[0e]*") == []
    assert "test, train" in check(root / "data/*/t*/*.parquet")[0]
    dead = Path(shutil.copytree(current, root / "data/20270101T000000-00000000"))
    assert check(current / "train") == check(next(dead.glob("train/*"))) == []
    shutil.copy(next(current.glob("test/*")), current / "test/part-00000-retried.parquet")
    for pattern in [root / "data/*/train/*.parquet", root / "data", dead / "train", current / "test"]:
        with pytest.raises(ss.DataError, match=r"ss\.load"):
            check(pattern)
    (root / "manifest.json").unlink()
    with pytest.raises(ss.DataError, match="did not finish"):
        check(current / "train")


@pytest.mark.parametrize("stop", [None, 3_000_000])
def test_a_task_notices_that_its_file_gets_shorter(tmp_path, stop):
    path = tmp_path / "a.txt"
    path.write_bytes(b"line\n" * 1_000_000)
    piece = Piece(0, str(path), 5_000_000, (), 0, stop)
    with pytest.raises(UnreadableError, match="changed while it was read"), open_piece(piece) as stream:
        stream.read(10)
        os.truncate(path, 2_000_000)
        stream.read()


def test_a_partition_of_a_delta_table_is_refused(tmp_path):
    write_files(tmp_path, {"t/_delta_log/0.json": "x", "t/y=1/m=2/a": "x", "plain/y=1/a": "x"})
    assert len(list_files(f"{tmp_path}/plain/y=1", None)) == 1
    for pattern in ("t/y=1", "t/y=1/m=2/*"):
        with pytest.raises(ss.DataError, match="Delta table"):
            list_files(f"{tmp_path}/{pattern}", None)


@pytest.mark.parametrize(
    ("pattern", "missing"),
    [
        ("a/{2022,2024}.txt", "2024.txt is"),
        ("{a,b}/*", "b is"),
        ("a/{2022,2023}.txt", ""),
        ("a/*.{txt,xz}", ""),
    ],
)
def test_a_name_in_braces_that_gives_no_file(tmp_path, pattern, missing):
    write_files(tmp_path, dict.fromkeys(["a/2022.txt", "a/2023.txt", "a/2024.txt.gz"], "x"))
    found = doubts_about_choices(f"{tmp_path}/{pattern}", list_files(f"{tmp_path}/{pattern}", None))
    assert "".join(text.partition(" named")[0] for _, text in found) == missing


@pytest.mark.parametrize("first", [0, 1])
def test_an_export_that_holds_an_earlier_one(tmp_path, first):
    lines = [f"line {n}\n" for n in range(400)]
    write_files(tmp_path, {"jan.txt": "".join(lines[:300]), "feb.txt": "".join(lines[first:])})
    assert [code for code, _ in doubts_about(list_files(str(tmp_path), None))] == ["repeated_files"] * (
        not first
    )


@pytest.mark.parametrize("codec", ["gzip", "bz2", "zstd", "xz"])
@pytest.mark.parametrize(
    ("later", "is_twin"), [(range(900), True), (range(600), True), (range(1, 900), False)]
)
def test_compressed_exports_that_hold_each_other(tmp_path, codec, later, is_twin):
    for name, numbers in {"monday": range(600), "tuesday": later}.items():
        content = "".join(f"{n**7}\n" for n in numbers).encode()
        if codec == "xz":
            (tmp_path / name).write_bytes(lzma.compress(content))
        else:
            with pa.CompressedOutputStream(str(tmp_path / name), codec) as file:
                file.write(content)
    (tmp_path / "damaged").write_bytes((tmp_path / "monday").read_bytes()[:12] + bytes(2000))
    assert [code for code, _ in doubts_about(list_files(str(tmp_path), None))] == ["repeated_files"] * is_twin


def test_a_range_in_braces_is_named_as_the_cause(tmp_path):
    assert "and no range" in explain_no_match(f"{tmp_path}/s{{01..02}}.txt")


@pytest.mark.parametrize(("other", "is_twin"), [("a_zstd", True), ("a.zstd", True), ("b.snappy", False)])
def test_one_parquet_file_in_two_codecs(tmp_path, other, is_twin):
    write_files(tmp_path, {"a.snappy.parquet": "x", f"{other}.parquet": "xy"})
    assert [code for code, _ in doubts_about(list_files(str(tmp_path), None))] == ["repeated_files"] * is_twin


@pytest.mark.parametrize(
    "names",
    [
        "训练集.txt 検証.csv 测试集.txt 新闻.txt",
        "Trainingsdaten.csv Validierung.csv Testdaten.csv Proteste.csv",
        "entrenamiento.txt validación.txt datos_prueba.txt compruebas.txt",
        "обучение.txt валидация.txt тестовая_выборка.txt протест.txt",
    ],
)
def test_splits_that_are_named_in_other_languages(names):
    assert list(map(splits_named_in, names.split())) == [{"train"}, {"validation"}, {"test"}, set()]
