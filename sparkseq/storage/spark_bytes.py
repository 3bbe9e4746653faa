"""Files as the rows of a DataFrame. Spark's text reader cuts them at a byte, and changes none."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

# Under its second name, the option is in the shaded build of Hadoop that Spark usually has.
_ENDING_OPTIONS = [
    f"{prefix}io.compress.passthrough.extension" for prefix in ("", "org.apache.hadoop.shaded.")
]


def literal(uri: str) -> str:
    """For Spark's readers, which take every path as a glob."""
    return re.sub(r"([\\*?\[\]{}])", r"\\\1", uri)


def reader_of(spark: Any) -> Any:
    """One that passes over no file, whatever the session says."""
    return spark.read.options(ignoreCorruptFiles=False, ignoreMissingFiles=False)


def ending_of(name: str) -> str:
    """Such as `.csv`, or else empty."""
    found = re.search(r"(?<=[^/])\.[A-Za-z]\w*$", name)
    return found[0] if found else ""


def stays_whole(ending: str) -> bool:
    """Whether `cut_at` gives a file in one block. Only newer Hadoop ignores the case of an ending."""
    return ending.islower()


def cut_at(spark: Any, uris: Sequence[str], separator: bytes, ending: str = "") -> Any:
    """`path`, the `start` of the block, and as `value` what lies between two separators.

    A file with this `ending` is not unpacked. A UTF-8 byte-order mark is lost.
    """
    reader = reader_of(spark).option("encoding", "ISO-8859-1")  # of the separator alone
    if ending:
        reader = reader.option("io.compression.codecs", "org.apache.hadoop.io.compress.PassthroughCodec")
        reader = reader.options(**dict.fromkeys(_ENDING_OPTIONS, ending.lower()))
    return reader.text(list(map(literal, uris)), lineSep=separator.decode("latin-1")).selectExpr(
        "_metadata.file_path AS path", "_metadata.file_block_start AS start", "cast(value AS binary) AS value"
    )


def whole(spark: Any, uris: Sequence[str]) -> Any:
    """As `cut_at`, but each file is one row."""
    files = reader_of(spark).format("binaryFile").load(list(map(literal, uris)))
    return files.selectExpr("_metadata.file_path AS path", "0L AS start", "content AS value")
