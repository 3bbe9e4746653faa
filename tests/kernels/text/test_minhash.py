"""Signatures against sets of word n-grams in plain Python."""

import random

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sparkseq.kernels.base import Tally
from sparkseq.kernels.text.minhash import SAMPLE_SIZE, SignatureKernel, banding, similarity
from tests.support.text_oracles import jaccard, shingle_set

PARTS = [
    "a",
    "B",
    "b",
    "Σ",
    "ς",
    "é",
    "7",
    "+",
    "😀",
    "京",
    "の",
    "カ",
    "ก",
    " ",
    "\n",
    ".",
    "\xad",
    "\u200b",
]
TEXTS = st.none() | st.lists(st.sampled_from(PARTS), max_size=14).map("".join)


def signatures(*columns, ngram=5, threshold=0.8, batch_rows=None):
    texts = {f"c{n}": pa.array(column, pa.string()) for n, column in enumerate(columns)}
    batches = pa.table({"row": range(len(columns[0])), **texts}).to_batches(batch_rows)
    signed = SignatureKernel(tuple(texts), ngram, threshold).run(iter(batches), Tally())
    return {row.pop("row"): row for batch in signed for row in batch.to_pylist()}


def similarities(signed, pairs):
    sides = (pa.array([signed[pair[side]]["sample"] for pair in pairs], pa.binary()) for side in (0, 1))
    return similarity(*sides).to_pylist()


def share_a_band(first, second):
    return not set(first["bands"]).isdisjoint(second["bands"])


@given(st.lists(TEXTS, min_size=1, max_size=8), st.integers(1, 4))
def test_short_texts_get_their_exact_similarity(texts, ngram):
    signed, sets = signatures(texts, ngram=ngram), [shingle_set(text, ngram) for text in texts]
    assert list(signed) == [row for row, found in enumerate(sets) if found]
    assert signed == signatures(texts, ngram=ngram, batch_rows=1)
    pairs = [(a, b) for a in signed for b in signed]
    assert similarities(signed, pairs) == [jaccard(sets[a], sets[b]) for a, b in pairs]


def test_each_column_has_its_own_shingles():
    signed = signatures(["a b c", "x y", "A, b c", None], ["x y", "a b c", "z", "x y"], ngram=1)
    assert similarities(signed, [(0, 1), (0, 2), (0, 3)]) == [0, 3 / 6, 2 / 5]


def test_many_one_word_texts_all_differ():
    """32 bits would not tell them apart: among these, some agree in the bands, and some in the sample."""
    batch = pa.RecordBatch.from_pydict({"text": [f"w{number}" for number in range(200_000)]})
    (signed,) = SignatureKernel(("text",), 5, 0.8).run(iter([batch]), Tally())
    first_bands = signed["bands"].flatten().to_numpy()[:: banding(0.8)[0]].tolist()
    assert len(set(zip(first_bands, signed["sample"].to_pylist(), strict=True))) == len(batch)


@pytest.mark.parametrize("threshold", [0.1, 0.5, 0.8, 0.95])
def test_the_bands_find_pairs_at_the_threshold_and_the_sample_measures_them(threshold):
    pairs, union = 300, 3 * SAMPLE_SIZE + 32
    own = round(union * (1 - threshold) / 2)
    words = [[f"{pair}x{word}" for word in range(union)] for pair in range(pairs)]
    texts = [" ".join(part) for each in words for part in (each[own:], each[:-own])]
    signed, numbers = signatures(texts, ngram=1, threshold=threshold), np.arange(2 * pairs).reshape(-1, 2)
    assert sum(share_a_band(signed[a], signed[b]) for a, b in numbers) >= 0.975 * pairs
    assert not share_a_band(signed[0], signed[2])
    errors = np.array(similarities(signed, numbers)) - threshold
    assert abs(errors.mean()) < 0.005 and errors.std() < (threshold * (1 - threshold) / SAMPLE_SIZE) ** 0.5


def test_a_text_that_spans_chunks_and_an_ngram_longer_than_any_text():
    rng = random.Random(0)
    long = " ".join(rng.choices("abcdefghijklmnop", k=200_000))
    signed = signatures(["x", long, "x!", long.upper(), long + " z"])
    assert signed[0] == signed[2] and signed[1] == signed[3] != signed[4]
    assert similarities(signatures([long, long + " z"], ngram=10**12), [(0, 1)]) == [0]
