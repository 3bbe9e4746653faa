"""The JSON-ready summary of a run."""

from __future__ import annotations

from typing import Any

from sparkseq.engine.outputs.card_and_report import REPORT_NAME
from sparkseq.storage.location import Location


def summarize(root: Location, manifest: dict[str, Any], written: bool) -> dict[str, Any]:
    return {
        "path": root.shown,
        **outcome(manifest, written),
        "fingerprint": manifest["fingerprint"],
        "report": (root / REPORT_NAME).shown,
    }


def outcome(manifest: dict[str, Any], written: bool) -> dict[str, Any]:
    """The part that a dataset and a table have in common."""
    status, reused = ("written", manifest["reused"]) if written else ("up to date", [])
    return {"status": status, **counts_of(manifest), "reused": reused}


def counts_of(manifest: dict[str, Any]) -> dict[str, Any]:
    return {
        "splits": {
            name: {key: split[key] for key in ("rows", "examples", "tokens", "loss_tokens") if key in split}
            for name, split in manifest["splits"].items()
        },
        "vocabs": {name: vocab["size"] for name, vocab in manifest["vocabs"].items()},
        "ledger": [{k: v for k, v in entry.items() if k != "examples"} for entry in manifest["ledger"]],
        "warnings": manifest["warnings"],
        "warning_codes": manifest["warning_codes"],
    }
