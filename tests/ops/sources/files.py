"""Small input files, and the rows that a pipeline makes of them."""

import json

import pyarrow as pa
import pyarrow.parquet as pq


def write_files(folder, files):
    """Each content is bytes, text, a list of JSON records, or an Arrow table for Parquet."""
    for name, content in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, pa.Table):
            pq.write_table(content, path)
            continue
        if isinstance(content, list):
            content = "".join(json.dumps(record) + "\n" for record in content)
        path.write_bytes(content.encode() if isinstance(content, str) else content)


def rows(pipeline, spark):
    return list(pipeline.iterator(spark=spark))
