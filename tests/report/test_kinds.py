"""Reports of datasets that are not tokenized pairs."""

import datetime
import tracemalloc

import pytest

import sparkseq as ss
from tests.report.reading import find, manifest_of, page_of, parse, render, text, texts


def first_sample(page):
    values = find(page, ".samples .values")[0]
    return dict(zip(texts(values, "dt bdi"), texts(values, "dd"), strict=True))


def test_integers_without_a_vocabulary_padded_and_as_tensors(spark, tmp_path):
    rows = [(n, list(range(1, 4 + 20 * n)), {"a": n}, b"\xff", datetime.date(2020, 1, 2)) for n in range(3)]
    frame = spark.createDataFrame(rows, "n int, v array<int>, m map<string,int>, b binary, d date")
    padded = ss.from_dataframe(frame, key="n").truncate(length=6, columns=["v"])
    padded = padded.pad(length=8, side="left", columns=["v"]).tensors(inputs={"mask": {"mask_of": "v"}})
    padded.write(tmp_path / "out", spark=spark, shuffle=False)
    page = page_of(tmp_path / "out")
    assert first_sample(page) == {
        "n": "0",
        "v": "[1, 2, 3]",
        "m": "[{key: 'a', value: 0}]",
        "b": r"b'\xff'",
        "d": "2020-01-02",
        "mask": "{values: [0, 0, 0, 0, 0, 1, 1, 1], shape: [8]}",
    }
    assert texts(page, "text.cut") == ["truncate 6", "pad 8"]
    assert texts(page, ".column td") == ["15", "62%"]
    assert "cut off 54 tokens, about 78% of all" in texts(page, ".warnings li")[0]


def test_an_empty_dataset(spark, tmp_path):
    (tmp_path / "in.txt").write_text("one\ntwo\n")
    ss.read_text(str(tmp_path / "in.txt")).filter_length(min=9).write(tmp_path / "out", spark=spark)
    page = page_of(tmp_path / "out")
    assert "filter_length: no row came out, so the dataset is empty" in texts(page, ".warnings li")[0]
    assert texts(page, ".reason .text") == ["one", "two"]
    assert not find(page, ".samples")


@pytest.mark.slow
def test_a_hundred_steps_of_text_alone(spark, tmp_path):
    (tmp_path / "in.txt").write_text("".join("x" * n + "\n" for n in range(1, 201)))
    plan = ss.read_text(str(tmp_path / "in.txt")).normalize()
    for longest in range(199, 101, -1):
        plan = plan.filter_length(max=longest)
    plan.write(tmp_path / "out", spark=spark, shuffle=False)
    page = page_of(tmp_path / "out")
    assert texts(page, ".step .rows") == ["200", *map(str, range(200, 101, -1))]
    assert texts(page, ".what code")[2:] == [f"max: {longest}" for longest in range(199, 101, -1)]
    assert first_sample(page) == {"text": "x"}
    assert not find(page, ".column")


@pytest.mark.slow
def test_a_ten_megabyte_document_with_windows_makes_a_small_page_in_little_memory(spark, example, tmp_path):
    (tmp_path / "in.txt").write_text("The train is late. " * 530_000)
    (tmp_path / "test.txt").write_text("The train is late.")
    test = ss.read_text(str(tmp_path / "test.txt")).assign_split(name="test")
    both = ss.concat(nodes=[ss.read_text(str(tmp_path / "in.txt")).assign_split(name="train"), test])
    plan = both.tokenize(vocab=str(example), keep_text=True)
    plan.sequence_enumerate(win_size=2).write(tmp_path / "out", spark=spark)
    manifest = manifest_of(tmp_path / "out")
    tracemalloc.start()
    html = render(tmp_path / "out", manifest)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert len(html) < 30_000
    assert peak < 8 << 20
    sample = first_sample(parse(html))
    assert sample["text"].startswith("The train is late.") and sample["text"].endswith("…")
    assert sample["text_ids"].startswith("The train is late.")
    (windows,) = texts(parse(html), ".samples .literal")  # those of the short row alone
    assert windows == str(next(ss.load(tmp_path / "out").rows("test"))["text_windows"])


@pytest.mark.slow
def test_corrupted_blocks_show_sentinels_and_dropped_ids_as_text(spark, example, tmp_path):
    (tmp_path / "in.txt").write_text("Hello.\n" + "The train is late.\n" * 50)
    ids = ss.read_text(str(tmp_path / "in.txt")).tokenize(vocab=str(example), extra_ids=20)
    blocks = ids.filter_length(unit="tokens", min=6).pack(length=64, strategy="concat").span_corrupt()
    blocks.write(tmp_path / "out", spark=spark, shuffle=False)
    page = page_of(tmp_path / "out")
    assert texts(page, ".reason .text") == ["Hello."]
    assert "<extra_id_0>" in first_sample(page)["encoder_ids"]
    assert text(find(page, ".samples .from")[0]).startswith("row 0in.txt:2in.txt:3and ")
