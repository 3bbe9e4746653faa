"""The rows and the cache, which need `datasets` but no torch."""

import pickle
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from itertools import chain

import numpy as np
import pyarrow as pa
import pytest

import sparkseq as ss
from tests.dataset.builder import EOS, build, pairs, table
from tests.dataset.trainers.data import KINDS, NO_LOSS, examples, expected, preferences, stored
from tests.support.disks import small_disk


@pytest.mark.parametrize("kind", KINDS)
def test_rows_hold_ids_and_labels_without_padding(tmp_path, kind):
    data = stored(tmp_path / "data", kind, examples(50), shard_rows=20, group_bytes=200)
    found = data.to_hf("train", "causal" if kind == "pairs" else None)
    assert found.to_list() == [expected(kind, *example) for example in examples(50)]


@pytest.mark.parametrize("kind", KINDS)
def test_packed_rows_say_where_each_example_begins(tmp_path, kind):
    found = stored(tmp_path / "data", kind, examples(20), per_row=3, shard_rows=4).to_hf()
    assert len(found) == 7
    for number, row in enumerate(found):
        parts = [expected(kind, *example) for example in examples(20)[3 * number : 3 * number + 3]]
        assert row == {
            "input_ids": list(chain(*(part["input_ids"] for part in parts))),
            "labels": list(chain(*([NO_LOSS, *part["labels"][1:]] for part in parts))),
            "position_ids": list(chain(*(range(len(part["labels"])) for part in parts))),
            "seq_lengths": [len(part["labels"]) for part in parts],
        }


def test_pairs_are_for_an_encoder_and_a_decoder_by_default(tmp_path):
    data = ss.load(build(tmp_path / "data", {"train": pairs(9), "test": pairs(0)}))
    assert data.to_hf().to_list() == pairs(9).rename_columns(["input_ids", "labels"]).to_pylist()
    assert list(data.to_hf(columns=["decoder", "encoder"])["labels"]) == pairs(9)["decoder_ids"].to_pylist()
    assert (len(data.to_hf("test")), data.to_hf("test").column_names) == (0, ["input_ids", "labels"])


def test_pairs_that_were_encoded_as_one_text_are_joined_by_default(tmp_path):
    rows = table(encoder_ids=[[5, 6]], decoder_ids=[[7, EOS]])
    entries = {"encoder_ids": {"joined": True, "eos": False}, "decoder_ids": {"joined": True}}
    (row,) = ss.load(build(tmp_path / "data", rows, entries=entries)).to_hf()
    assert row == expected("pairs", [5, 6], [7, EOS])


@pytest.mark.parametrize(("side", "ids"), [("right", [5, 0, EOS, 0]), ("left", [0, 5, 0, EOS])])
def test_stored_padding_is_left_out_but_not_a_token_like_it(tmp_path, side, ids):
    rows = table(text_ids=[ids], text_length=[3])
    data = ss.load(build(tmp_path / "data", rows, entries={"text_ids": {"padded": side}}))
    assert data.to_hf()[0]["input_ids"] == [5, 0, EOS]


def test_the_users_own_labels_and_mask_are_kept_to(tmp_path):
    rows = table(input_ids=[[5, 6, 7, 0]], labels=[[NO_LOSS, 6, 7, 0]], attention_mask=[[1, 1, 1, 0]])
    entries = {name: {"sequence": True} for name in rows.column_names}
    data = ss.load(build(tmp_path / "data", rows, entries=entries))
    assert data.to_hf().to_list() == [{"input_ids": [5, 6, 7], "labels": [NO_LOSS, 6, 7]}]


def test_preferences_come_as_they_are_stored(tmp_path):
    data = preferences(tmp_path / "data", examples(5))
    assert data.to_hf().to_list() == list(data.rows())
    chosen = data.to_hf(layout="causal", columns=["prompt", "chosen"])
    assert chosen.to_list() == [expected("pairs", *example) for example in examples(5)]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"layout": "t5x"}, "'hf' or 'causal'"),
        ({"split": "tran"}, "Did you mean 'train'"),
        ({"columns": ["text", "lang"]}, "'lang' holds none"),
    ],
)
def test_a_mistake_is_explained(tmp_path, options, words):
    with pytest.raises(ss.ConfigError, match=words):
        ss.load(build(tmp_path / "data", table(text_ids=[[5, EOS]], lang=["de"]))).to_hf(**options)


def test_the_cache_follows_the_rows_and_the_layout_and_not_the_path(tmp_path, cache):
    def file(name, rows, layout=None):
        return ss.load(build(tmp_path / name, rows)).to_hf(layout=layout).cache_files[0]["filename"]

    first = file("a", pairs(5))
    assert file("b", pairs(5)) == first and first.startswith(str(cache))
    assert len({first, file("a", pairs(5, seed=1)), file("a", pairs(5), "causal")}) == 3
    ss.load(tmp_path / "a").to_hf(cache_dir=tmp_path / "other")
    assert len(list(tmp_path.glob("other/sparkseq/*/examples.arrow"))) == 1


def test_of_many_who_ask_at_once_one_writes(tmp_path, cache):
    root = build(tmp_path / "data", pairs(3000), group_bytes=2000)

    def ask(_):
        rows = ss.load(root).to_hf()
        (file,) = cache.glob("*/examples.arrow")
        return len(rows), file.stat().st_mtime_ns

    with ThreadPoolExecutor(4) as threads:
        ((rows, _),) = set(threads.map(ask, range(4)))
    assert rows == 3000


def test_a_write_that_failed_leaves_nothing_to_be_found(tmp_path, cache):
    data = ss.load(build(tmp_path / "data", pairs(30), shard_rows=10))
    last = tmp_path / "data" / data.manifest["splits"]["train"]["files"][-1]["path"]
    last.rename(tmp_path / "away")
    with pytest.raises(ss.DataError, match="is missing"):
        data.to_hf()
    assert not list(cache.glob("*/*.arrow"))
    (tmp_path / "away").rename(last)
    assert len(data.to_hf()) == 30


def test_memory_holds_no_copy_of_the_rows_even_with_one_long_row_among_short_ones(tmp_path):
    lengths = np.r_[np.full(2000, 2), 40_000, np.full(16_000, 1000)]
    offsets = np.r_[0, lengths.cumsum()].astype(np.int32)
    ids = pa.ListArray.from_arrays(offsets, np.full(offsets[-1], 7, np.int32))
    data = ss.load(build(tmp_path / "data", pa.table({"text_ids": ids})))
    ss.load(build(tmp_path / "for the imports", pairs(1))).to_hf()
    before = pa.total_allocated_bytes()
    tracemalloc.start()
    try:
        rows = data.to_hf()
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert rows.data.nbytes > 128e6 and peak < 48e6 and pa.total_allocated_bytes() - before < 1e6
    assert (
        len(pickle.dumps(rows)) < 10_000 and len(pickle.loads(pickle.dumps(rows))[2000]["labels"]) == 40_000
    )


@pytest.mark.slow
def test_a_full_disk_names_cache_dir(tmp_path):
    data = ss.load(build(tmp_path / "data", table(text_ids=[[7] * 1000] * 1500)))
    with small_disk(tmp_path / "disk") as disk, pytest.raises(ss.SparkseqError, match="another cache_dir"):
        data.to_hf(cache_dir=disk)
