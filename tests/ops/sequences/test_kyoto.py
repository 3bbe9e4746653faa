"""Packing a whole corpus, read back with nothing but pyarrow."""

import gzip
import math
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

import sparkseq as ss

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def files(corpora):
    return {"encoder": corpora / "bench/kyoto/kyoto.en.gz", "decoder": corpora / "bench/kyoto/kyoto.ja.gz"}


@pytest.fixture(scope="module")
def packed_pairs(spark, files, tmp_path_factory):
    path = tmp_path_factory.mktemp("kyoto") / "pairs"
    pairs = ss.merge(**{side: [ss.read_text(file)] for side, file in files.items()})
    plan = pairs.train_vocab(vocab_size=16_000, model_type="bpe", sample_bytes=2_000_000)
    plan.tokenize().pack(length=128).write(path, spark=spark)
    return path


@pytest.fixture(scope="module")
def unpacked(files, packed_pairs):
    vocab = ss.load(packed_pairs).vocab()
    lines = {
        side: gzip.decompress(file.read_bytes()).decode().split("\n")[:-1] for side, file in files.items()
    }
    return {side: vocab.encode(pa.array(texts), add_eos=True) for side, texts in lines.items()}


def read_back(path):
    """The stored rows, and the pack step's ledger entry."""
    manifest = ss.load(path).manifest
    shards = [pq.read_table(path / file["path"]) for file in manifest["splits"]["train"]["files"]]
    assert len(shards) > 1
    return pa.concat_tables(shards), manifest["ledger"][-1]


def as_bytes(ids, lengths):
    """Each example's ids as one string of bytes, which is quick to sort."""
    content, edges = pc.list_flatten(ids).to_numpy().tobytes(), (np.cumsum([0, *lengths]) * 4).tolist()
    assert edges[-1] == len(content)
    return [content[start:stop] for start, stop in pairwise(edges)]


def stored_examples(table, name):
    return as_bytes(table[f"{name}_ids"], pc.list_flatten(table[f"{name}_segment_lengths"]).to_numpy())


def given_examples(ids):
    return as_bytes(ids, pc.list_value_length(ids).to_numpy())


def check_tight(table, names, length):
    lengths = [pc.list_value_length(table[f"{name}_ids"]).to_numpy() for name in names]
    assert max(side.max() for side in lengths) <= length
    least = math.ceil(max(side.sum() for side in lengths) / length)
    print(f"{len(table):,} rows, {len(table) / least - 1:.3%} above the least possible")
    assert len(table) <= least * 1.005


def test_pairs_fill_their_rows_and_unpack_exactly(packed_pairs, unpacked):
    table, ledger = read_back(packed_pairs)
    check_tight(table, list(unpacked), 128)
    pairs = list(zip(*map(given_examples, unpacked.values()), strict=True))
    kept = [pair for pair in pairs if max(map(len, pair)) <= 128 * 4]
    assert sorted(zip(*(stored_examples(table, side) for side in unpacked), strict=True)) == sorted(kept)
    assert (ledger["rows_in"], ledger["dropped"]) == (len(pairs), {"too_long": len(pairs) - len(kept)})
    assert ledger["merged"] == len(kept) - len(table)


def test_english_fills_its_rows_and_loses_no_token(spark, files, packed_pairs, unpacked, tmp_path):
    plan = ss.read_text(files["encoder"]).tokenize(vocab=packed_pairs).pack(length=512)
    plan.write(tmp_path / "text", spark=spark)
    table, ledger = read_back(tmp_path / "text")
    check_tight(table, ["text"], 512)
    lines, size = given_examples(unpacked["encoder"]), 512 * 4
    chunks = [line[start : start + size] for line in lines for start in range(0, len(line), size)]
    assert sorted(stored_examples(table, "text")) == sorted(chunks)
    assert (ledger["dropped"], ledger["added"], ledger["tokens_cut"]) == ({}, len(chunks) - len(lines), 0)
