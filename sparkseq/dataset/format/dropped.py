"""The files of dropped rows: a small one with origins and reasons, and one with their values if kept."""

from __future__ import annotations

import io
import json
import posixpath
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparkseq.arrays.ragged import is_list, lengths_of, offsets_of, spans
from sparkseq.arrays.sizes import row_bytes
from sparkseq.columns import BRANCH, MATCH, ORIGIN, PARTNER, is_hidden
from sparkseq.dataset.format.checked import CheckedFile
from sparkseq.dataset.format.shard_writer import INDEX_KEY, parquet_writer

# No split's name starts so, and Spark passes over such a folder when it reads the one around it.
DROPPED_FOLDER = "_dropped"
REASON = "_ss_reason"
# A reader holds a row group of each file whose origins overlap.
_VALUES_GROUP_BYTES = 64 << 10
_GROUP_ROWS = 16_384


@dataclass(frozen=True)
class DroppedPart:
    """Some dropped rows of one step, as the bytes of their files."""

    facts: dict[str, Any]
    places: bytes
    values: bytes | None

    @staticmethod
    def of(rows: pa.RecordBatch) -> DroppedPart:
        """`rows` has REASON, BRANCH and ORIGIN. Columns that are not hidden are the values."""
        keys = pa.table({ORIGIN: first_origins(rows[ORIGIN]), BRANCH: rows[BRANCH], REASON: rows[REASON]})
        rows = rows.take(pc.sort_indices(keys, [(name, "ascending") for name in keys.column_names]))
        places = pa.Table.from_batches([rows]).select(list(filter(is_hidden, rows.schema.names)))
        values = None
        if shown := [name for name in rows.schema.names if not is_hidden(name)]:
            values, layout = _in_blocks(rows.select(shown))
            places = places.replace_schema_metadata({INDEX_KEY: json.dumps(layout, separators=(",", ":"))})
        buffer = io.BytesIO()
        numbers = {
            f.name for f in places.schema if f.name in (ORIGIN, PARTNER, MATCH) and not is_list(f.type)
        }
        with parquet_writer(buffer, places.schema, numbers) as writer:
            writer.write_table(places, row_group_size=_GROUP_ROWS)
        known = (flat_origins(rows[name]) for name in (ORIGIN, PARTNER) if name in rows.schema.names)
        ranges = [[int(each.min()), int(each.max())] for all_ in known if len(each := all_[all_ >= 0])]
        return DroppedPart({"rows": len(rows), "origins": ranges}, buffer.getvalue(), values)

    def store(self, create: Callable[[str], BinaryIO], name: str) -> dict[str, Any]:
        def stored(path: str, content: bytes) -> dict[str, Any]:
            file = CheckedFile(create(f"{DROPPED_FOLDER}/{path}"))
            file.write(content)
            return file.finish()

        values = {} if self.values is None else {"values": stored(f"values-{name}", self.values)}
        return {**stored(f"places-{name}", self.places), **self.facts, **values}


def flat_origins(column: pa.Array) -> np.ndarray:
    """Those of all examples, packed or not, with -1 for an unknown one."""
    return (column.flatten() if is_list(column.type) else column).fill_null(-1).to_numpy()


def first_origins(column: pa.Array) -> np.ndarray:
    """What a file's rows are sorted by."""
    if not is_list(column.type):
        return flat_origins(column)
    lengths = lengths_of(column)
    return np.where(lengths > 0, np.append(flat_origins(column), -1)[offsets_of(lengths)[:-1]], -1)


def quarantining_step(file: dict[str, Any]) -> int:
    """The index in the ledger of the source that set a quarantine file aside, which names its folder."""
    return int(posixpath.basename(posixpath.dirname(file["path"])))


def _in_blocks(values: pa.RecordBatch) -> tuple[bytes, dict[str, Any]]:
    buffer, group_rows = io.BytesIO(), []
    sink = CheckedFile(buffer)
    with parquet_writer(sink, values.schema, set()) as writer:
        for start, stop in spans(offsets_of(row_bytes(values)), _VALUES_GROUP_BYTES):
            writer.write_batch(values[start:stop])
            sink.end_block()
            group_rows.append(int(stop - start))
    sink.end_block()
    return buffer.getvalue(), {"group_rows": group_rows, "blocks": sink.blocks}
