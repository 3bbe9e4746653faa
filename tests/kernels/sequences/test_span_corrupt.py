from collections import Counter
from dataclasses import replace
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sparkseq.arrays.rows import RowError
from sparkseq.columns import BRANCH, ORIGIN, POSITION
from sparkseq.kernels.sequences.span_corrupt import SpanCorruptKernel
from tests.kernels.sequences.running import batch_of, batch_sizes, run, values
from tests.support import sequence_oracles as oracles

EOS, BOS = 1, 3
SENTINELS = tuple(range(999, 899, -1))
KERNEL = SpanCorruptKernel("text_ids", SENTINELS, EOS, BOS)


@st.composite
def texts(draw):
    body = list(range(10, 10 + draw(st.integers(0, 40))))
    return [BOS] * draw(st.booleans()) + body + [EOS] * draw(st.booleans())


@given(
    st.lists(st.none() | texts(), max_size=10),
    st.floats(0.01, 0.99),
    st.floats(1, 8),
    st.integers(-(2**70), 2**70),
    batch_sizes,
)
def test_the_targets_restore_the_text(sequences, density, mean_span, seed, batch_size):
    kernel = replace(KERNEL, density=density, mean_span=mean_span, seed=seed)
    rows, _ = run(kernel, batch_of(text_ids=sequences), batch_size)
    assert rows == run(kernel, batch_of(text_ids=sequences))[0]
    for row, tokens in zip(rows, sequences, strict=True):
        encoder, decoder = row["encoder_ids"], row["decoder_ids"]
        assert "text_ids" not in row
        if tokens is None:
            assert (encoder, decoder) == (None, None)
            continue
        assert oracles.restored(encoder, decoder, SENTINELS) == [t for t in tokens if t != EOS] + [EOS]
        assert decoder[-1] == EOS
        assert not {BOS, EOS} & set(decoder[:-1])
        assert not any(a in SENTINELS and b in SENTINELS for a, b in pairwise(encoder))

        length, spans = len(set(tokens) - {BOS, EOS}), oracles.hidden_spans(decoder, SENTINELS)
        noise = min(max(round(length * density), 1), length - 1) if length else 0
        assert all(spans)
        assert sum(map(len, spans)) == noise
        assert len(spans) == min(max(round(noise / mean_span), 1), noise, length - noise + 1)


def test_every_arrangement_of_spans_is_about_equally_likely():
    """Four of eight tokens in two spans: 3 ways to share them out, and 10 to place them."""
    rows, _ = run(replace(KERNEL, density=0.5, mean_span=2), batch_of(text_ids=[list(range(10, 18))] * 9000))
    counts = Counter(tuple(row["decoder_ids"]) for row in rows)
    assert len(counts) == 30
    assert sum((count - 300) ** 2 / 300 for count in counts.values()) < 58.3  # chi-squared at 99.9%


def test_the_spans_follow_from_the_seed_and_the_identity_alone():
    def targets(position, branch, seed=0):
        identity = {POSITION: [0, position], BRANCH: ["0000000F" * 3, branch]}
        batch = batch_of(text_ids=[[5] * 7, list(range(10, 110))], **identity)
        return tuple(run(replace(KERNEL, seed=seed), batch)[0][1]["decoder_ids"])

    branches = ["", "00000000", "00000001", "0000000000000001", "0000000100000000"]
    found = {targets(1, branch) for branch in branches} | {targets(2, ""), targets(1, "", seed=1)}
    assert len(found) == len(branches) + 2


def test_the_spans_are_the_same_with_every_numpy():
    batch = batch_of(text_ids=[[*range(10, 50), EOS]], **{POSITION: [2**40], BRANCH: ["0000002A"]})
    assert values(run(KERNEL, batch)[0], "decoder_ids") == [[999, 34, 35, 998, 37, 38, 39, 40, EOS]]


def test_too_few_sentinels_is_an_error_with_a_size_that_works():
    kernel = replace(KERNEL, sentinels=SENTINELS[:2])
    with pytest.raises(RowError, match=r"need 5 sentinels, but extra_ids is 2.*at most 40 tokens") as raised:
        run(kernel, batch_of(text_ids=[[5] * 40, [5] * 100]))
    assert raised.value.example["origins"] == {ORIGIN: 101}
