"""JSON Lines: one stored row a line."""

from __future__ import annotations

import base64
import datetime
import json
import math
from collections.abc import Iterable, Sequence
from typing import Any

import pyarrow as pa

from sparkseq.dataset.export.target import Target
from sparkseq.dataset.shard_reader import Shard, scan

# JSON allows these in a string, but many readers end a line at them.
_LINE_BREAKS = {"\x85": "\\u0085", "\u2028": "\\u2028", "\u2029": "\\u2029"}


def write_jsonl(manifest: dict[str, Any], shards: Sequence[Shard], target: Target) -> int:
    file = target.create(target.path)
    return sum(write_lines(file, batch.to_pylist()) for batch in scan(shards, list(manifest["columns"])))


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
        return _line(_spelled_out(record))
    return text + "\n"


def as_text(value: Any) -> str:
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    return value.isoformat() if isinstance(value, datetime.date | datetime.time) else str(value)


def _spelled_out(value: Any) -> Any:
    """With "NaN" and "Infinity" as strings, since JSON has no such numbers."""
    if isinstance(value, dict):
        return {key: _spelled_out(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_spelled_out(item) for item in value]
    return json.dumps(value) if isinstance(value, float) and not math.isfinite(value) else value
