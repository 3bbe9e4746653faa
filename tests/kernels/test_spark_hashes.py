import numpy as np
import pyarrow as pa

from sparkseq.columns import BRANCH, POSITION
from sparkseq.engine.spark.sql import F, row_hash, stable_hash
from sparkseq.kernels.spark_hashes import row_hashes, spark_hash, stable_hashes, xxhash64


def test_the_hashes_are_sparks_own(spark):
    positions = [0, 1, 77, 2**31, 2**40 + 5, 2**62, 9, 10, 11, 12]
    branches = ["".join(f"{n + depth:08X}" for depth in range(n)) for n in range(10)]
    purposes = ["order/0", "shard/-12", "order/1234567", f"shard/{10**40}"]
    df = spark.createDataFrame(zip(positions, branches, strict=True), f"{POSITION} long, {BRANCH} string")
    murmur, *others = zip(*df.select(F.hash(POSITION), *map(row_hash, purposes)).collect(), strict=True)
    assert tuple(spark_hash(np.array(positions))) == murmur
    batch = pa.RecordBatch.from_pydict({POSITION: positions, BRANCH: branches})
    for purpose, expected in zip(purposes, others, strict=True):
        assert tuple(row_hashes(purpose, batch)) == expected
        assert tuple(row_hashes(purpose, batch[3:5])) == expected[3:5]


def test_so_are_those_of_text_of_any_length_with_nulls(spark):
    texts = [None, *("aé日🙂 xyz"[n % 8 :] * (n // 8) + "." * (n % 3) for n in range(99))]
    numbers = [None if n % 7 == 0 else (-3) ** (n % 39) for n in range(100)]
    df = spark.createDataFrame(zip(texts, numbers, strict=True), "text string, number long")
    hashes = df.select(F.xxhash64("text"), stable_hash("group", [df.text, df.number, df.text])).collect()
    plain, stable = zip(*hashes, strict=True)
    assert tuple(xxhash64(pa.array(texts))) == plain
    assert tuple(stable_hashes("group", map(pa.array, (texts, numbers, texts)))) == stable
