"""The rows through the steps, with examples of each drop reason."""

from __future__ import annotations

import json
from collections.abc import Iterator
from itertools import groupby
from typing import Any

from sparkseq.dataset.format.steps import StepRecord
from sparkseq.figures import count, percent
from sparkseq.report.markup import Html, bar, section, tag

_MOST_OPTION_CHARACTERS = 240

# The examples of each drop reason of one step.
Drops = dict[str, list[Html]]


def funnel(steps: list[StepRecord], drops: list[Drops]) -> Html:
    widest = max((sum(_parts(step).values()) for step in steps), default=0)
    nodes = []
    for name, members in groupby(zip(steps, drops, strict=True), lambda pair: pair[0].entry["node"]):
        own = list(members)
        parent = own[0][0].continues
        heading = tag("h3", tag("bdi", name), tag("small", "from ", tag("bdi", parent)) if parent else None)
        nodes.append(tag("div.node", heading, tag("ol", (_step(*pair, widest) for pair in own))))
    present = {kind for step in steps for kind, rows in _parts(step).items() if rows}
    key = [
        tag(f"span.key.{kind}", kind) for kind in ("kept", "added", "packed", "dropped") if kind in present
    ]
    note = "The rows that each step gave out." + " Open a drop reason for examples." * ("dropped" in present)
    return section(
        "Rows through the steps", [tag("span", note), tag("span", key)], tag("div.card.funnel", nodes)
    )


def _parts(step: StepRecord) -> dict[str, int]:
    entry = step.entry
    added = min(entry["added"], entry["rows_out"]) if not entry["merged"] else 0
    return {
        "kept": entry["rows_out"] - added,
        "added": added,
        "packed": step.packed,
        "dropped": step.dropped,
    }


def _step(step: StepRecord, drops: Drops, widest: int) -> Html:
    entry = step.entry
    options = ", ".join(f"{name}: {_flow(value)}" for name, value in step.options.items())
    if len(options) > _MOST_OPTION_CHARACTERS:
        options = options[:_MOST_OPTION_CHARACTERS] + "…"
    changes = [tag("span", change) for change in _changes(step)]
    reasons = sorted(entry["dropped"].items(), key=lambda item: -item[1])
    return tag(
        "li.step",
        tag("div.what", tag("b", step.op), " ", tag("code", options), title=step.title),
        bar(widest, **_parts(step)),
        tag("div.rows", f"{entry['rows_out']:,}", title=f"{count(entry['rows_in'], 'row')} went in"),
        tag("p.changes", changes) if changes else None,
        (_reason(reason, rows, entry["rows_in"], drops.get(reason, [])) for reason, rows in reasons),
    )


def _changes(step: StepRecord) -> Iterator[str]:
    entry = step.entry
    if entry["added"]:
        yield f"{count(entry['added'], 'row')} added{' by cutting long ones' if entry['limits'] else ''}"
    if step.packed:
        yield f"{entry['rows_out'] + entry['merged']:,} examples in {count(entry['rows_out'], 'row')}"
    if entry["tokens_cut"]:
        yield f"{count(entry['tokens_cut'], 'token')} cut off"
    yield from (f"{what}: {number:,}" for what, number in entry.get("counted", {}).items())


def _reason(reason: str, rows: int, rows_in: int, examples: list[Html]) -> Html:
    summary = tag("summary", tag("b", f"−{rows:,}"), " ", tag("code", reason), f" {percent(rows, rows_in)}")
    return tag("details.reason", summary, tag("div.dropped-rows", examples))


def _flow(value: Any) -> str:
    """An option much as a config spells it."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{name}: {_flow(item)}" for name, item in value.items()) + "}"
    if isinstance(value, list):
        items = ", ".join(map(_flow, value[:_MOST_OPTION_CHARACTERS]))
        return items if len(value) == 1 else f"[{items}]"
    is_plain = isinstance(value, str) and value.split() == [value]
    return value if is_plain else json.dumps(value, ensure_ascii=False)
