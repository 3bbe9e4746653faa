"""The data card and the report, which lie beside the manifest and are made from it."""

from __future__ import annotations

from typing import Any

from sparkseq.dataset.card import data_card
from sparkseq.dataset.folder import Folder
from sparkseq.report import render_report

CARD_NAME = "README.md"
REPORT_NAME = "report.html"


def write_pages(root: Folder, manifest: dict[str, Any]) -> None:
    root.publish(REPORT_NAME, render_report(manifest, root).encode(errors="backslashreplace"))
    root.publish(CARD_NAME, data_card(manifest).encode())


def refresh_pages(root: Folder, manifest: dict[str, Any]) -> None:
    """Mends pages that a crashed or overlapping attempt left pointing at its own files."""
    if manifest["attempt"].encode() not in (root.read(CARD_NAME) or b""):
        write_pages(root, manifest)
