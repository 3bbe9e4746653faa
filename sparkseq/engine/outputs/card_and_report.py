"""The data card and the report, which lie beside the manifest and are made from it."""

from __future__ import annotations

from typing import Any

from sparkseq.dataset.format.attempts import FAILED_REPORT, current_manifest
from sparkseq.dataset.format.card import data_card
from sparkseq.report import render_report
from sparkseq.storage.location import Location

CARD_NAME = "README.md"
REPORT_NAME = "report.html"
_MOST_TRIES = 10


def write_card_and_report(root: Location, manifest: dict[str, Any]) -> None:
    (root / REPORT_NAME).publish(render_report(manifest, root).encode(errors="backslashreplace"))
    (root / CARD_NAME).publish(data_card(manifest).encode())


def write_failed_report(root: Location, manifest: dict[str, Any], missed: list[str]) -> Location:
    """Call it while the attempt's files are there, since the samples come from those."""
    warnings = [f"This run was not published. {miss}" for miss in missed] + manifest["warnings"]
    codes = ["expect"] * len(missed) + manifest["warning_codes"]
    page = render_report({**manifest, "warnings": warnings, "warning_codes": codes}, root)
    (root / FAILED_REPORT).publish(page.encode(errors="backslashreplace"))
    return root / FAILED_REPORT


def refresh_card_and_report(root: Location) -> None:
    """Mends pages that a crashed or overlapping attempt left describing its own files."""
    # Another attempt may commit while these are written, so whoever writes them looks once more.
    for _ in range(_MOST_TRIES):
        manifest = current_manifest(root)
        pages = ((root / name).read() or b"" for name in (CARD_NAME, REPORT_NAME))
        if manifest is None or all(manifest["attempt"].encode() in page for page in pages):
            return
        write_card_and_report(root, manifest)
