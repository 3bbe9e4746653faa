"""Each way to do the job, as a process of its own: `python -m benchmarks.job.contenders NAME ARGS...`.

The job: pair two files, tokenize both sides with a given model, shuffle, and write Parquet.
"""

import os
import sys
from collections.abc import Iterator

CORES = 2


def sparkseq_plain(encoder: str, decoder: str, model: str, out: str) -> None:
    import sparkseq as ss

    pairs = ss.merge(encoder=[ss.read_text(encoder)], decoder=[ss.read_text(decoder)])
    pairs.tokenize(vocab=model).write(out)


def sparkseq_full(
    encoder: str, decoder: str, model: str, out: str, length: str = "128", **output: str
) -> None:
    import sparkseq as ss

    pairs = ss.merge(encoder=[ss.read_text(encoder)], decoder=[ss.read_text(decoder)])
    ids = pairs.dedup().split(validation=0.005, test=0.005).tokenize(vocab=model)
    ids.pack(length=int(length)).write(out, **output)


def sparkseq_cached(encoder: str, decoder: str, model: str, out: str, length: str, cache: str) -> None:
    sparkseq_full(encoder, decoder, model, out, length, cache=cache)


def _session():
    from pyspark.sql import SparkSession

    os.environ["PYSPARK_PYTHON"] = sys.executable
    builder = SparkSession.builder.master(f"local[{CORES}]").config("spark.driver.memory", "4g")
    builder = builder.config("spark.driver.host", "127.0.0.1").config("spark.ui.enabled", "false")
    return builder.config("spark.sql.shuffle.partitions", 8 * CORES).getOrCreate()


def pyspark_by_hand(encoder: str, decoder: str, model: str, out: str) -> None:
    import pandas as pd
    from pyspark.sql import functions as F

    spark = _session()

    def numbered(path: str, name: str):
        lines = spark.sparkContext.textFile(path, CORES).zipWithIndex()
        return spark.createDataFrame(lines, f"{name} string, line long", verifySchema=False)

    @F.pandas_udf("array<int>")
    def tokenize(batches: Iterator[pd.Series]) -> Iterator[pd.Series]:
        import sentencepiece

        processor = sentencepiece.SentencePieceProcessor(model_file=model)
        for texts in batches:
            yield pd.Series(processor.encode(texts.tolist(), add_eos=True, num_threads=1))

    pairs = numbered(encoder, "encoder").join(numbered(decoder, "decoder"), "line", "inner")
    # Shuffling the text is cheaper than shuffling the ids, and a sort within partitions needs no sampling.
    shuffled = pairs.withColumn("draw", F.xxhash64("line")).repartition("draw").sortWithinPartitions("draw")
    ids = shuffled.select(tokenize("encoder").alias("encoder_ids"), tokenize("decoder").alias("decoder_ids"))
    ids.write.parquet(out)


def hf_datasets(encoder: str, decoder: str, model: str, out: str) -> None:
    import datasets
    import sentencepiece

    processor = sentencepiece.SentencePieceProcessor(model_file=model)

    def tokenize(batch: dict) -> dict:
        return {f"{side}_ids": processor.encode(batch[side], add_eos=True, num_threads=1) for side in batch}

    sides = [
        datasets.Dataset.from_text(path, cache_dir=f"{out}.cache").rename_column("text", name)
        for name, path in (("encoder", encoder), ("decoder", decoder))
    ]
    pairs = datasets.concatenate_datasets(sides, axis=1)
    ids = datasets.Features({f"{side}_ids": [datasets.Value("int32")] for side in pairs.column_names})
    pairs = pairs.map(tokenize, batched=True, num_proc=CORES, remove_columns=pairs.column_names, features=ids)
    pairs.shuffle(seed=0).to_parquet(f"{out}/train.parquet")


def spark_floor(encoder: str, decoder: str, tokens_per_byte: str, out: str) -> None:
    """Reads the text and writes as many integers: no pairing, tokenizing or shuffle."""
    from pyspark.sql import functions as F

    spark = _session()
    start = F.pmod(F.hash("value"), F.lit(15_000))
    count = F.round(F.octet_length("value") * float(tokens_per_byte)).cast("int")
    spark.read.text([encoder, decoder]).select(F.sequence(start, start + count - 1)).write.parquet(out)


def bare_spark() -> None:
    """Starts a session and runs one Arrow UDF."""
    _session().range(10).mapInArrow(lambda batches: batches, "id long").collect()


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
