import random

import numpy as np
import pyarrow as pa
import pytest

from sparkseq.columns import BRANCH, POSITION, SPLIT
from sparkseq.kernels.base import Tally
from sparkseq.kernels.copies import HIGH, LOW, ROUTE, FoldCopies, LaterCopies, text_hashes


def in_pieces(table, rng):
    return iter(table.combine_chunks().to_batches(rng.choice([1, 3, 20, 1000])))


@pytest.mark.parametrize("seed", range(20))
def test_the_winners_do_not_depend_on_the_batches(seed):
    rng = random.Random(seed)
    droppable = rng.choice([("train",), ("train", "test"), ("test",)])
    highs = [0, 5, 5 - 2**63, -1, *range(100, 130)]  # two of them share a route
    rows = [
        {
            POSITION: n // 2,
            BRANCH: "01"[n % 2],
            HIGH: rng.choice(highs),
            LOW: rng.randrange(2),
            SPLIT: rng.choices(["train", "test", "validation"], [8, 1, 1])[0],
        }
        for n in range(300)
    ]
    seen, expected = set(), []
    for row in sorted(rows, key=lambda row: (row[SPLIT] in droppable) * (1 + (row[SPLIT] == "train"))):
        if (row[HIGH], row[LOW]) in seen and row[SPLIT] in droppable:
            expected.append((row[POSITION], row[BRANCH]))
        seen.add((row[HIGH], row[LOW]))

    rng.shuffle(rows)
    folded = FoldCopies(droppable).run(in_pieces(pa.Table.from_pylist(rows), rng), Tally())
    found = LaterCopies().run(in_pieces(pa.Table.from_batches(folded).sort_by(ROUTE), rng), Tally())
    assert sorted(tuple(row.values()) for batch in found for row in batch.to_pylist()) == sorted(expected)


def test_a_common_row_is_spread_over_the_routes():
    rows = {POSITION: range(1000), BRANCH: [""] * 1000, HIGH: [7] * 1000, LOW: [7] * 1000}
    (folded,) = FoldCopies(("train",)).run(iter([pa.RecordBatch.from_pydict(rows)]), Tally())
    assert np.bincount(folded[ROUTE].to_numpy() % 4).max() < 300


def test_only_equal_texts_have_equal_hashes():
    texts = [None, "", " ", "a", "a ", " a", "1", "-1", "1 a", "é"]
    pairs = [{"left": left, "right": right} for left in texts for right in texts]
    hashes = text_hashes(["left", "right"], pa.RecordBatch.from_pylist([pairs[3], *pairs, *pairs])[1:])
    for half in (hashes[HIGH], hashes[LOW]):
        assert half[: len(pairs)] == half[len(pairs) :] and len(half.unique()) == len(pairs)
