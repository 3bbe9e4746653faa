"""JSON Lines: one stored row a line."""

from __future__ import annotations

import json
from collections.abc import Iterable, Sequence
from typing import Any

import pyarrow as pa

from sparkseq.arrays.rows import python_rows
from sparkseq.dataset.export.target import Target
from sparkseq.dataset.format.json_ready import as_text, json_ready
from sparkseq.dataset.read.shard_reader import Shard, scan

# JSON allows these in a string, but many readers end a line at them.
_LINE_BREAKS = {"\x85": "\\u0085", "\u2028": "\\u2028", "\u2029": "\\u2029"}


def write_jsonl(manifest: dict[str, Any], shards: Sequence[Shard], target: Target) -> int:
    file = target.create(target.path)
    return sum(write_lines(file, python_rows(batch)) for batch in scan(shards, list(manifest["columns"])))


def write_lines(file: pa.NativeFile, records: Iterable[Any]) -> int:
    lines = [_line(record) for record in records]
    text = "".join(lines)
    for character, escaped in _LINE_BREAKS.items():
        text = text.replace(character, escaped)
    file.write(text.encode())
    return len(lines)


def _line(record: Any) -> str:
    try:
        text = json.dumps(record, ensure_ascii=False, allow_nan=False, separators=(",", ":"), default=as_text)
    except ValueError:
        return _line(json_ready(record))
    return text + "\n"
