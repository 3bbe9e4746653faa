"""Writes a split in another program's format."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import Any

from sparkseq.dataset.export.jsonl import write_jsonl
from sparkseq.dataset.export.lines import VocabNamed, write_aligned
from sparkseq.dataset.export.megatron import write_megatron
from sparkseq.dataset.export.oip import write_oip
from sparkseq.dataset.export.target import Target
from sparkseq.dataset.read.shard_reader import Shard
from sparkseq.errors import ConfigError, on_full_disk, suggest
from sparkseq.storage.paths import without_secrets

FORMATS = ("megatron", "jsonl", "oip", "text", "pieces")


def export(
    manifest: dict[str, Any],
    shards: Sequence[Shard],
    vocab: VocabNamed,
    format: str,
    to: str | os.PathLike[str],
    id_column: str | None,
    batch_size: int | None,
) -> dict[str, Any]:
    if format not in FORMATS:
        raise ConfigError(f"unknown export format {format!r}. {suggest(format, FORMATS)}")
    if format != "oip" and (id_column is not None or batch_size is not None):
        raise ConfigError(f"an id column and a batch size apply to the oip format, not to {format}.")
    remedy = "Nothing was exported. Free some space, or export to another place."
    with on_full_disk(f"cannot write {without_secrets(to)}", remedy), Target(to) as target:
        if format == "megatron":
            records = write_megatron(manifest, shards, target)
        elif format == "jsonl":
            records = write_jsonl(manifest, shards, target)
        elif format in ("text", "pieces"):
            records = write_aligned(manifest, shards, target, vocab, as_pieces=format == "pieces")
        else:
            records = write_oip(manifest, shards, target, id_column, batch_size)
        target.publish()
    return {"format": format, "files": target.paths, "records": records}
