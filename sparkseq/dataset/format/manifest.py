"""The manifest: the one file that says what a dataset holds."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Mapping, Sequence
from hashlib import sha256
from typing import Any

import numpy as np

from sparkseq.arrays.sequence_column import sequence_columns
from sparkseq.columns import TRAIN
from sparkseq.dataset.format.sources import Sources
from sparkseq.errors import DataError
from sparkseq.findings import UNCODED
from sparkseq.storage.location import Location
from sparkseq.vocab.tokenizer import Tokenizer

FORMAT_VERSION = 2  # the newest
MANIFEST_NAME = "manifest.json"

COUNTS = ("tokens", "unknown", "byte_fallback")
LOSS_TOKENS = "loss_tokens"  # a count that only columns with a loss mask have
EXACT_LENGTHS = 1024
_BINS_PER_DOUBLING = 16


def _format_version(columns: dict[str, dict]) -> int:
    """The oldest whose readers would read these columns rightly. Those of 1 know no loss mask."""
    return 2 if any(column.loss for column in sequence_columns(columns)) else 1


def bin_lengths(lengths: np.ndarray) -> np.ndarray:
    """Each length itself up to EXACT_LENGTHS, and above that the upper edge of its bin."""
    if lengths.max(initial=0) <= EXACT_LENGTHS:
        return lengths
    _, bits = np.frexp(np.maximum(lengths - 1, EXACT_LENGTHS))
    width = (1 << (bits.astype(np.int64) - 1)) // _BINS_PER_DOUBLING
    return np.where(lengths <= EXACT_LENGTHS, lengths, -(-lengths // width) * width)


def assemble_manifest(
    data: Location,
    attempt: str,
    columns: dict[str, dict],
    shards: Mapping[str, Sequence[dict[str, Any]]],
    vocabs: Mapping[str, Tokenizer],
    sources: Sources,
    quarantined: list[dict[str, Any]],
) -> dict[str, Any]:
    """Stores an attempt's small files and describes it. `shards` has each split's summaries, in row order."""

    def keep(name: str, content: bytes) -> dict[str, Any]:
        (data / name).write(content)
        return {"path": f"{attempt}/{name}", "bytes": len(content), "sha256": sha256(content).hexdigest()}

    entries = {}
    for number, (name, vocab) in enumerate(vocabs.items()):
        stem = name if name.isascii() and name.isidentifier() and name.islower() else f"vocab-{number}"
        entries[name] = {**vocab.entry(), **keep(f"vocabs/{stem}{vocab.suffix}", vocab.model)}
    order = sorted(shards, key=lambda name: (name != TRAIN, name != "validation", name))
    return {
        "format_version": _format_version(columns),
        "attempt": attempt,
        "columns": columns,
        "splits": {name: _summarize_split(shards[name], columns) for name in order},
        "vocabs": entries,
        "sources": keep("sources.parquet", sources.to_parquet()),
        "quarantine": {"rows": sum(file["rows"] for file in quarantined), "files": quarantined},
    }


def _summarize_split(shards: Sequence[dict[str, Any]], columns: dict[str, dict]) -> dict[str, Any]:
    names = [column.name for column in sequence_columns(columns)]
    lengths: dict[str, Counter[int]] = {name: Counter() for name in names}
    for shard in shards:
        for name in names:
            pairs = np.frombuffer(shard["lengths"][name], np.int64).tolist()
            lengths[name].update(dict(zip(pairs[::2], pairs[1::2], strict=True)))
    masked = [column.name for column in sequence_columns(columns) if column.loss]
    loss = {name: sum(shard[LOSS_TOKENS].get(name, 0) for shard in shards) for name in masked}
    return {
        "rows": sum(shard["file"]["rows"] for shard in shards),
        "examples": sum(shard["examples"] for shard in shards),
        **{count: {name: sum(s[count].get(name, 0) for s in shards) for name in names} for count in COUNTS},
        **({LOSS_TOKENS: loss} if loss else {}),
        "longest": {name: max((shard["longest"][name] for shard in shards), default=0) for name in names},
        "lengths": {name: [list(pair) for pair in sorted(lengths[name].items())] for name in names},
        "files": [shard["file"] for shard in shards],
    }


def read_manifest(folder: Location) -> dict[str, Any]:
    root, path = folder.path, (folder / MANIFEST_NAME).path
    if (content := (folder / MANIFEST_NAME).read()) is None:
        raise DataError(
            f"{root} is not a sparkseq dataset: it has no {MANIFEST_NAME}. "
            "Check the path; a run writes that file last, so the run may not have finished."
        )
    try:
        manifest = json.loads(content)
    except ValueError as error:
        raise DataError(
            f"{path} is not valid JSON ({error}). Restore it or write the dataset again."
        ) from None
    version = manifest.get("format_version") if isinstance(manifest, dict) else None
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise DataError(
            f"{root} has format_version {version}, and this sparkseq reads up to {FORMAT_VERSION}. "
            "Upgrade it: pip install --upgrade sparkseq"
        )
    is_known = version in range(1, FORMAT_VERSION + 1)
    if not is_known or not _has_outline(manifest):
        raise DataError(f"{path} is not a manifest that sparkseq wrote. Check the path.")
    manifest.setdefault("warning_codes", [UNCODED] * len(manifest.get("warnings", [])))
    return manifest


def _has_outline(manifest: dict[str, Any]) -> bool:
    return all(isinstance(manifest.get(key), dict) for key in ("splits", "columns")) and all(
        isinstance(split, dict) and isinstance(split.get("files"), list)
        for split in manifest["splits"].values()
    )


def listed_files(manifest: dict[str, Any]) -> list[dict[str, Any]]:
    """The entry of every file that the manifest names, each with `path`, `bytes` and `sha256`."""
    shards = [file for split in manifest["splits"].values() for file in split["files"]]
    dropped = manifest.get("dropped", {}).get("files", [])
    return [
        *shards,
        *(shard["index"] for shard in shards),
        *manifest.get("vocabs", {}).values(),
        *([manifest["sources"]] if manifest.get("sources") else []),
        *manifest.get("quarantine", {}).get("files", []),
        *dropped,
        *(file["values"] for file in dropped if "values" in file),
    ]
