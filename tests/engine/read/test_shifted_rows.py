"""The search for shifted stretches, against shifts that are planted in real pairs."""

import csv
import functools
import gzip
import json
import random

import numpy as np
import pytest

from sparkseq.engine.read.shifted_rows import alignment_of
from tests.conftest import FULL
from tests.engine.read.test_shifts import shifted, side
from tests.support.pipelines import made_up_pairs

KYOTO = "bench/kyoto/kyoto.en.gz", "bench/kyoto/kyoto.ja.gz"
VOICES = "bench/globalvoices/globalvoices.en-ca.en.gz", "bench/globalvoices/globalvoices.en-ca.ca.gz"


@functools.cache
def measured(path):
    with (gzip.open if path.suffix == ".gz" else open)(path, "rb") as file:
        lines = file if FULL else (line for line, _ in zip(file, range(20_100), strict=False))
        return side([line.decode().rstrip("\r\n") for line in lines])


def parallel(corpora):
    tatoeba = [
        (path, path.with_name(f"{path.name[:16]}{path.name[12:15]}.gz"))
        for path in sorted(corpora.glob("bench/tatoeba/*.eng.gz"))
    ]
    ntrex = [("ntrex/newstest2019-src.eng.txt", path) for path in sorted(corpora.glob("ntrex/*-ref.*"))]
    tico = "tico19/tico19-test.en", "tico19/tico19-test.es_LA"
    return [[measured(corpora / name) for name in pair] for pair in [KYOTO, VOICES, tico, *tatoeba, *ntrex]]


def dropped(encoder, decoder):
    stretches, agrees = alignment_of((encoder << 12) + decoder)
    mask = np.zeros(len(encoder), bool)
    for start, stop, _ in stretches:
        mask[start:stop] = agrees
    return mask


@pytest.mark.parametrize("by", [1, -3, 100])
def test_a_planted_shift_goes_and_the_rest_stays(corpora, by):
    rng, found = random.Random(by), []
    every = parallel(corpora)
    for encoder, decoder in [*every, *every[:2] * 10]:
        first = rng.randrange(max(len(encoder) - 20_000, 1))
        encoder, sound = encoder[first : first + 20_000], decoder[first : first + 20_000]
        start, decoder = rng.randrange(3, len(encoder) - 600), sound.copy()
        decoder[start : start + 500] = sound[start + by : start + by + 500]
        mask = dropped(encoder, decoder)
        found.append((mask[start : start + 500].sum(), mask.sum() - mask[start : start + 500].sum()))
    bad, good = np.array(found).T
    print(f"{len(found)} plants: bad lost {bad.min()} to {bad.mean()}, good {good.mean()} to {good.max()}")
    assert bad.min() >= 0.9 * 500 and good.max() <= 0.02 * 19_500 and good.mean() < 30


def test_sound_corpora_lose_nothing(corpora):
    every = parallel(corpora)
    assert len(every) == 34
    for encoder, decoder in every:
        assert alignment_of((encoder << 12) + decoder) == ([], True)
    records = list(map(json.loads, (corpora / "pairs/scitldr/dev.jsonl").read_text().splitlines()))
    summaries = [(" ".join(record["source"]), record["target"][0]) for record in records]
    with open(corpora / "pairs/e2e/devset.csv", newline="") as file:
        for pairs in (summaries, list(csv.reader(file))):
            assert not dropped(*map(side, zip(*pairs, strict=True))).any()


@pytest.mark.parametrize(("start", "by"), [(0, 1), (0, 20), (130, 2), (1234, 1), (1234, 300)])
def test_a_shift_to_the_end(start, by):
    encoder, decoder = made_up_pairs(2021)
    [(first, stop, lag)], agrees = alignment_of((side(encoder) << 12) + side(shifted(decoder, start, by)))
    assert abs(first - start) <= 5 and stop >= 2021 and agrees and lag == (-by if by <= 20 else 0)


def test_stretches_never_overlap():
    """A row in two of them would be counted twice."""
    encoder, sound = map(side, made_up_pairs(3000))
    rng, touching = np.random.default_rng(0), 0
    for _ in range(40):
        is_sound = np.repeat(rng.random(100) < 0.35, 30)
        stretches, _ = alignment_of((encoder << 12) + np.where(is_sound, sound, np.roll(sound, 1)))
        edges = [edge for start, stop, _ in stretches for edge in (start, stop)]
        assert edges == sorted(edges)
        touching += len(edges) - len(set(edges))
    assert touching


def test_missing_rows_and_rows_that_tell_nothing():
    encoder, decoder = map(side, made_up_pairs(2000))
    decoder[700:1200] = decoder[701:1201]
    pairs = ((encoder << 12) + decoder) * (np.random.default_rng(0).random(2000) < 0.8)
    [(start, stop, _)] = alignment_of(pairs).stretches
    assert abs(start - 700) <= 10 and abs(stop - 1200) <= 10
    for nothing in (np.zeros(500, np.int64), np.full(500, pairs.max()), pairs[:1]):
        assert alignment_of(nothing) == ([], False)
