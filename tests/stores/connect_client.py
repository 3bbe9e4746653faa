"""`connect_client.py SERVER FOLDER` reads FILES without Hadoop, and writes what it got to found.json."""

import io
import json
import random
import sys
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from pyspark.sql import SparkSession

import sparkseq as ss


def records():
    """More than one query fetches at a time."""
    generator = random.Random(0)
    return [{"text": generator.randbytes(60).hex(), "n": n} for n in range(150_000)]


def parquet(rows):
    file = io.BytesIO()
    pq.write_table(pa.Table.from_pylist(rows), file, compression="none")
    return file.getvalue()


FILES = {
    "in/de/1.txt": lambda: b"a\nb\n",
    "in/de/empty.txt": lambda: b"",
    "in/de/_hidden.md": lambda: b"x",
    "in/en [1] 5%/2.txt": lambda: b"c",
    "large.parquet": lambda: parquet(records()),
    "large.json": lambda: json.dumps(records()).encode("utf-8-sig"),
    "lake/table/_delta_log/0.json": lambda: b"{}",
    "lake/table/day=1/a.parquet": lambda: parquet([{"text": "a"}]),
}


def refusal(call):
    try:
        call()
    except ss.SparkseqError as error:
        return str(error)


def total(plan):
    return list(plan.select(["n"]).to_dataframe().selectExpr("count(*)", "sum(n)").first())


if __name__ == "__main__":
    server, folder = sys.argv[1:]
    SparkSession.builder.remote(server).getOrCreate().conf.set("spark.sql.files.maxPartitionBytes", "4m")
    by_language = ss.read_text(f"{folder}/in/{{lang}}/*.txt", allow_empty=True)
    found = {
        "glob": [[row["text"], row["lang"]] for row in by_language.write("out", shuffle=False).rows()],
        "dataset": sorted(row["text"] for row in ss.read_dataset(f"{folder}/earlier").iterator()),
        "parquet": total(ss.read_parquet(f"{folder}/large.parquet")),
        "array": total(ss.read_jsonl(f"{folder}/large.json")),
        "empty": refusal(ss.read_text(f"{folder}/in/de/*.txt").preview),
        "missing": refusal(ss.read_text(f"{folder}/none").preview),
        "table": refusal(ss.read_parquet(f"{folder}/lake").preview),
        "partition": refusal(ss.read_parquet(f"{folder}/lake/table/day=1").preview),
        "output": refusal(lambda: by_language.write(f"{folder}/out")),
    }
    Path("found.json").write_text(json.dumps(found))
