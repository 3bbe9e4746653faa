"""What the reports of real runs say, against the input files and the stored rows."""

import re
import shutil
import statistics

import sentencepiece

import sparkseq as ss
from tests.conftest import ROOT
from tests.report import corpus
from tests.report.reading import find, manifest_of, page_of, parse, render, text, texts


def test_the_example_gives_no_warning(example):
    assert manifest_of(example)["warnings"] == []
    assert texts(page_of(example), ".status")[0].startswith("No warnings.")


def test_samples_are_the_lines_that_they_name_with_the_library_s_pieces(example):
    model = example / manifest_of(example)["vocabs"]["shared"]["path"]
    library = sentencepiece.SentencePieceProcessor(model_file=str(model))
    page = page_of(example)
    assert texts(page, "footer .origin") == [f"{ROOT}/examples/data/"]
    samples = find(page, ".samples .example")
    assert len(samples) == 7
    for sample in samples:
        origins = [origin.split(":") for origin in texts(sample, ".origin")]
        assert [name for name, _ in origins] == ["corpus.en", "corpus.de"]
        for (name, line), side in zip(origins, find(sample, "dd"), strict=True):
            original = (ROOT / "examples/data" / name).read_text("utf-8").splitlines()[int(line) - 1]
            assert texts(side, ".text") == [original]
            assert texts(side, ".pieces span") == [*library.encode(original, out_type=str), "</s>"]


def test_histograms_and_fill_agree_with_the_stored_rows(example):
    dataset = ss.load(example)
    for side, card in zip(("encoder", "decoder"), find(page_of(example), ".column"), strict=True):
        figures, table_rows = find(card, "figure"), find(card, "tbody tr")
        for split, figure, table_row in zip(dataset.splits, figures, table_rows, strict=True):
            rows = [row[f"{side}_segment_lengths"] for row in dataset.rows(split)]
            lengths = [length for row in rows for length in row]
            bars = [[int(n) for n in re.findall(r"\d+", tip)] for tip in texts(figure, "rect")]
            assert sum(examples for *_, examples in bars) == len(lengths)
            for first, last, examples in bars:
                assert examples == sum(first <= length <= last for length in lengths)
            assert f"median {statistics.median_low(lengths)} " in text(figure)
            assert f"longest {max(lengths)}" in text(figure)
            assert len(find(figure, "line.cut")) == 1
            tokens, *_, fill = texts(table_row, "td")
            assert tokens == f"{sum(lengths):,}"
            assert fill == (f"{sum(lengths) / len(rows) / 128:.0%}" if split == "train" else "one to a row")
        assert texts(card, "text.cut") == ["pack 128"]


def test_warnings_come_first_and_match_the_manifest(messy):
    _, first, *_ = find(page_of(messy), "main")[0]
    warnings = manifest_of(messy)["warnings"]
    codes = manifest_of(messy)["warning_codes"]
    assert texts(first, "li") == [f"{text} [{code}]" for text, code in zip(warnings, codes, strict=True)]
    assert codes[:2] == ["empty_split", "most_dropped"]
    findings = ("'test' is empty", "filter_length: dropped 5 of 8 rows", "encoder_ids: ", "decoder_ids: ")
    assert [finding in warning for finding, warning in zip(findings, warnings, strict=True)] == [True] * 4


def test_the_funnel_counts_rows_and_shows_each_drop_reason(messy):
    page = page_of(messy)
    assert texts(page, ".step .rows") == ["8", "8", "8", "8", "3", "3", "3"]
    too_long, too_short = find(page, ".reason")
    assert texts(page, ".reason summary") == ["−4 too_long 50%", "−1 too_short 12%"]
    assert texts(too_long, ".origin")[::2] == [f"{corpus.FILES[0]}:{line}" for line in (4, 5, 6)]
    assert r"a\x1b[31m b\u202e c" in texts(too_long, ".text")
    assert texts(too_short, "dd")[:2] == ["blank", "no source"]


def test_users_text_stays_text(messy):
    page = page_of(messy)
    assert not {element.tag for element in page.iter()} & {"script", "img", "a", "u"}
    assert not [name for element in page.iter() for name in element.attrib if name.startswith("on")]
    assert texts(page, "h1") == [corpus.DATASET]
    assert {corpus.SCRIPT, corpus.OPTION} <= set(texts(page, ".samples .text"))
    assert corpus.COLUMN in texts(page, "dt bdi")
    assert f"{corpus.FILES[1]}:1" in texts(page, ".origin")
    assert any("</code><img" in options for options in texts(page, ".what code"))


def test_the_page_needs_no_manifest_file_and_survives_a_lost_shard(messy, tmp_path):
    manifest, copy = manifest_of(messy), tmp_path / messy.name
    shutil.copytree(messy, copy, ignore=shutil.ignore_patterns("manifest.json"))
    assert len(find(parse(render(copy, manifest)), ".samples .example")) == 3
    (copy / manifest["splits"]["train"]["files"][0]["path"]).unlink()
    page = parse(render(copy, manifest))
    assert "No samples could be read" in texts(page, ".samples")[0]
    assert len(find(page, ".column")) == 2


def test_without_examples_no_text_nor_key_appears(spark, example, tmp_path):
    rows = [(f"key{n}zq", f"secret{n} " * (n + 1)) for n in range(6)]
    table = ss.from_dataframe(spark.createDataFrame(rows, "id string, text string"), key="id")
    plan = table.filter_length(max=35).tokenize(vocab=str(example), keep_text=True).pack(length=512)
    plan.write(tmp_path / "out", spark=spark, report_examples=False)
    for name in ("report.html", "manifest.json"):
        assert not re.search("secret|zq", (tmp_path / "out" / name).read_text("utf-8"))
    page = page_of(tmp_path / "out")
    assert texts(page, ".reason summary") == ["−2 too_long 33%"]
    assert not find(page, ".pieces")

    shown = parse(render(tmp_path / "out", {**manifest_of(tmp_path / "out"), "report_examples": True}))
    for sample in find(shown, ".samples .example"):
        key, original, decoded = texts(sample, ".text")
        assert (key, original) in rows
        assert decoded.strip() == original.strip()
        assert f"key {key}" in texts(sample, ".origin")
    assert len(find(shown, ".samples .example")) == 3
