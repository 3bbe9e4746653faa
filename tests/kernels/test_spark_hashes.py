import numpy as np
import pyarrow as pa

from sparkseq.columns import BRANCH, POSITION
from sparkseq.engine.spark.sql import F, row_hash
from sparkseq.kernels.spark_hashes import row_hashes, spark_hash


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
