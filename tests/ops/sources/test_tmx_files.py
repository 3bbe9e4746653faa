import pytest

import sparkseq as ss
from tests.ops.sources.files import rows, write_files
from tests.support.archives import pack
from tests.support.pipelines import assert_balances, pairs_of, step_of
from tests.support.tmx import memory, unit


def test_a_multilingual_memory_in_an_archive(spark, tmp_path):
    units = [unit(EN_GB="one", NO="en", DE="eins"), unit(EN_GB="R&D", NO="FoU"), unit(EN_GB="two", DE="zwei")]
    files = {
        "train.tmx": memory(*units, unit(NO="tre", EN_US="three")).encode("utf-16"),
        "other.tmx": memory(*[unit(EN_GB="four", FR="quatre")] * 5),
        "test.tmx": memory(unit(EN_GB="five", NO="fem")),
    }
    archive = pack(tmp_path / "dgt.zip", files)
    options = f"path: '{archive}/{{split}}.tmx', encoder: en, decoder: no, on_error: quarantine"
    (tmp_path / "job.yaml").write_text(f"nodes:\n  a: {{read_tmx: {{{options}}}}}\n")
    for name in ("first", "again"):
        dataset = ss.from_yaml(tmp_path / "job.yaml").write(
            tmp_path / name, shuffle=False, cache=tmp_path / "c"
        )
    assert "the files of a" in dataset.manifest["reused"]
    assert {split: pairs_of(dataset.rows(split)) for split in dataset.splits} == {
        "train": [("one", "en"), ("three", "tre")],
        "test": [("five", "fem")],
    }
    assert dataset.trace("train", 1) == [{"file": f"{archive}/train.tmx", "line": 7}]
    assert [(bad["line"], bad["reason"]) for bad in dataset.quarantined()] == [(5, "invalid_xml")]
    assert step_of(dataset, "read_tmx")["dropped"] == {"invalid_xml": 1, "missing_language": 6}
    assert_balances(dataset)
    warnings = dict(zip(dataset.manifest["warning_codes"], dataset.manifest["warnings"], strict=True))
    assert "'en' matches en-gb (2), en-us (1)" in warnings["parsing"]
    assert "fr (5)" in warnings["most_dropped"]


def test_files_without_pairs(spark, tmp_path):
    write_files(tmp_path, {"a.tmx": memory(unit(en="one", de="eins")), "b.tmx": memory(), "c.tmx": ""})
    with pytest.raises(ss.DataError, match=r"a\.tmx has both 'en' and 'deu'. The texts are in en \(1\), de"):
        rows(ss.read_tmx(tmp_path / "a.tmx", "en", "deu"), spark)
    with pytest.raises(ss.DataError, match=r"b\.tmx holds no rows"):
        rows(ss.read_tmx(tmp_path, "en", "de"), spark)
    assert pairs_of(rows(ss.read_tmx(tmp_path, "de", "en", allow_empty=True), spark)) == [("eins", "one")]


@pytest.mark.parametrize(("codes", "words"), [(("en", "EN"), "both 'en'"), (("en", " "), "language code")])
def test_codes_that_cannot_be_meant(codes, words):
    with pytest.raises(ss.ConfigError, match=words):
        ss.read_tmx("a.tmx", *codes)
