"""What a run tells people: warnings, and the report page. Both come from the manifest."""

from __future__ import annotations

from typing import Any

from sparkseq.dataset.folder import Folder


def review(manifest: dict[str, Any]) -> list[str]:
    return []


def render_report(manifest: dict[str, Any], root: Folder) -> str:
    return "<!doctype html>"
