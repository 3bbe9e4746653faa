"""The manifest: the one file that says what a dataset holds."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from hashlib import sha256
from typing import Any

from sparkseq.arrays.sequence_column import sequence_columns
from sparkseq.columns import TRAIN
from sparkseq.dataset.format.commit import MANIFEST_NAME, committed
from sparkseq.dataset.format.file_lists import FileList, for_manifest
from sparkseq.dataset.format.sources import Sources
from sparkseq.dataset.format.totals import SplitTotals
from sparkseq.errors import DataError
from sparkseq.findings import UNCODED
from sparkseq.storage.location import Location
from sparkseq.storage.paths import where_it_looked
from sparkseq.vocab.tokenizer import Tokenizer

FORMAT_VERSION = 3  # the newest


def _format_version(manifest: dict[str, Any]) -> int:
    """The oldest whose readers would read it rightly: 1 knows no loss mask, and 2 no second level."""
    if any(isinstance(holder["files"], FileList) for holder in _holders_of_files(manifest)):
        return 3
    return 2 if any(column.loss for column in sequence_columns(manifest["columns"])) else 1


def assemble_manifest(
    root: Location,
    attempt: str,
    columns: dict[str, dict],
    splits: Mapping[str, SplitTotals],
    vocabs: Mapping[str, Tokenizer],
    sources: Sources,
    quarantined: list[dict[str, Any]],
    dropped: dict[str, Any] | None = None,
) -> dict[str, Any]:
    """Stores an attempt's small files and describes it."""

    def keep(name: str, content: bytes) -> dict[str, Any]:
        (root / attempt / name).write(content)
        return {"path": f"{attempt}/{name}", "bytes": len(content), "sha256": sha256(content).hexdigest()}

    entries = {}
    for number, (name, vocab) in enumerate(vocabs.items()):
        stem = name if name.isascii() and name.isidentifier() and name.islower() else f"vocab-{number}"
        entries[name] = {**vocab.entry(), **keep(f"vocabs/{stem}{vocab.suffix}", vocab.model)}
    order = sorted(splits, key=lambda name: (name != TRAIN, name != "validation", name))
    manifest: dict[str, Any] = {
        "attempt": attempt,
        "columns": columns,
        "splits": {name: {**splits[name].entry(), "files": splits[name].files} for name in order},
        "vocabs": entries,
        "sources": keep("sources.parquet", sources.to_parquet()),
        "quarantine": {"rows": sum(file["rows"] for file in quarantined), "files": quarantined},
        **({} if dropped is None else {"dropped": dropped}),
    }
    for number, holder in enumerate(_holders_of_files(manifest)):
        holder["files"] = for_manifest(holder["files"], root, f"{attempt}/_lists/{number}.jsonl.gz")
    return {"format_version": _format_version(manifest), **manifest}


def manifest_bytes(manifest: dict[str, Any]) -> bytes:
    return json.dumps(manifest, indent=1, default=lambda files: files.entry).encode()


def read_manifest(folder: Location) -> dict[str, Any]:
    root, path = folder.path, (folder / MANIFEST_NAME).path
    if (content := committed(folder)) is None:
        if folder.name == MANIFEST_NAME:
            raise DataError(f"{root} is not a sparkseq dataset. Give the folder that holds it.")
        raise DataError(
            f"{root} is not a sparkseq dataset: it has no {MANIFEST_NAME}. "
            "Check the path; a run writes that file last, so the run may not have finished."
            f"{where_it_looked(folder)}"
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
    for holder in _holders_of_files(manifest):
        if isinstance(holder["files"], dict):
            holder["files"] = FileList(folder, holder["files"])
    manifest.setdefault("warning_codes", [UNCODED] * len(manifest.get("warnings", [])))
    return manifest


def _has_outline(manifest: dict[str, Any]) -> bool:
    lists = (list, dict) if manifest["format_version"] >= 3 else list
    return all(isinstance(manifest.get(key), dict) for key in ("splits", "columns")) and all(
        isinstance(split, dict) and isinstance(split.get("files"), lists)
        for split in manifest["splits"].values()
    )


def _holders_of_files(manifest: dict[str, Any]) -> list[dict[str, Any]]:
    holders = [*manifest["splits"].values(), manifest.get("quarantine", {}), manifest.get("dropped", {})]
    return [holder for holder in holders if "files" in holder]


def listed_files(manifest: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """The entry of every file that the manifest names, each with `path`, `bytes` and `sha256`."""
    yield from manifest.get("vocabs", {}).values()
    yield from [manifest["sources"]] if manifest.get("sources") else []
    for files in (holder["files"] for holder in _holders_of_files(manifest)):
        yield from [files.entry] if isinstance(files, FileList) else []
        for file in files:
            yield file
            yield from (file[companion] for companion in ("index", "values") if companion in file)
