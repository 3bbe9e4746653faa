"""Which source lost its rows, and where."""

from __future__ import annotations

from typing import Any

from sparkseq.figures import percent
from sparkseq.report.markup import Content, Html, bar, section, table, tag

MOST_VALUES = 30
_MOST_REASONS = 3


def sources_section(manifest: dict[str, Any]) -> Html | None:
    sources = manifest.get("by_source", [])
    if len(sources) < 2 and not any(source["by"] for source in sources):
        return None
    cards = [_card("source", [(source["node"], source) for source in sources])] * (len(sources) > 1)
    cards += [
        _card(f"{{{name}}} in {source['node']}", list(values.items()))
        for source in sources
        for name, values in source["by"].items()
    ]
    note = "A pair counts for the source of each side. Each copy or piece of a row counts too."
    return section("Rows by source", note, cards)


def _card(title: str, groups: list[tuple[str, dict[str, Any]]]) -> Html:
    note = None
    if len(groups) > MOST_VALUES:
        note = f"The {MOST_VALUES} of {len(groups):,} that lost the largest share. manifest.json has all."
        groups = sorted(groups, key=lambda group: -_share(group[1]))[:MOST_VALUES]
    rows = [[tag("bdi", name), *_cells(counts)] for name, counts in groups]
    header = [title, "read", "stored", "dropped", "share", "", "most often as"]
    return tag("div.card", table(header, rows, "numbers.sources"), tag("p.note", note) if note else None)


def _lost(counts: dict[str, Any]) -> list[tuple[int, str, str]]:
    found = [(rows, why, step) for step, own in counts["dropped"].items() for why, rows in own.items()]
    return sorted(found, key=lambda each: -each[0])


def _share(counts: dict[str, Any]) -> float:
    dropped = sum(rows for rows, _, _ in _lost(counts))
    return dropped / (dropped + sum(counts["stored"].values()) or 1)


def _cells(counts: dict[str, Any]) -> list[Content]:
    lost, stored = _lost(counts), sum(counts["stored"].values())
    dropped = sum(rows for rows, _, _ in lost)
    reasons = [
        tag("div", tag("code", why, title=step), f" {rows:,}") for rows, why, step in lost[:_MOST_REASONS]
    ]
    figures = [f"{number:,}" for number in (counts["read"], stored, dropped)]
    whole = stored + dropped
    return [
        *figures,
        percent(dropped, whole) if whole else "",
        bar(whole, kept=stored, dropped=dropped),
        reasons,
    ]
