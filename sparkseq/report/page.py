"""Puts the report together: one page that needs no script and asks nothing of the network."""

from __future__ import annotations

import base64
import hashlib
from collections import defaultdict
from itertools import islice
from typing import Any

from sparkseq.arrays.sequence_column import sequence_columns
from sparkseq.dataset.format.file_lists import bytes_of
from sparkseq.dataset.format.steps import StepRecord, step_records
from sparkseq.figures import count, duration, file_size, percent
from sparkseq.report.examples import example_html, shared_folder
from sparkseq.report.funnel import funnel
from sparkseq.report.lengths import column_card
from sparkseq.report.markup import Content, Html, bar, section, table, tag
from sparkseq.report.samples import Example, Sampler
from sparkseq.report.sources import sources_section
from sparkseq.report.style import STYLE
from sparkseq.storage.location import Location

MOST_SPLITS = 8
MOST_CHARTED_COLUMNS = 8

_STYLE_HASH = base64.b64encode(hashlib.sha256(STYLE.encode()).digest()).decode()
_POLICY = f"default-src 'none'; style-src 'sha256-{_STYLE_HASH}'; img-src data:; base-uri 'none'"
_HEAD = Html(
    '<meta charset="utf-8">'
    f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">'
    '<meta name="viewport" content="width=device-width, initial-scale=1">'
    '<link rel="icon" href="data:,">'  # or a browser would ask the server for one
    f"<style>{STYLE}</style>"
)


def render_report(manifest: dict[str, Any], root: Location) -> str:
    """The page for a manifest whose files are in `root`. The manifest itself need not be there yet."""
    steps, sampler = step_records(manifest), Sampler(manifest, root)
    splits = dict(islice(manifest["splits"].items(), MOST_SPLITS))
    filled = {name: split for name, split in splits.items() if split["rows"]}
    samples = {name: sampler.stored(name) for name in filled} if manifest["report_examples"] else None
    drops = [
        {reason: list(map(sampler.dropped, examples)) for reason, examples in step.entry["examples"].items()}
        for step in steps
    ]
    groups = [*(samples or {}).values(), *(examples for step in drops for examples in step.values())]
    folder = shared_folder(example for group in groups if isinstance(group, list) for example in group)
    shown_drops = [
        {reason: [example_html(example, folder) for example in examples] for reason, examples in step.items()}
        for step in drops
    ]

    name = root.path.rstrip("/").rpartition("/")[2]
    body = tag(
        "main",
        _heading(name, manifest),
        _warnings(manifest["warnings"], manifest["warning_codes"]),
        _totals(manifest, splits),
        (tag("p.note", note) for note in manifest.get("notes", [])),
        funnel(steps, shown_drops),
        sources_section(manifest),
        _lengths(manifest, filled, steps),
        _samples(samples, folder),
        tag("div.pair", _timings(manifest["timings"]), _columns(manifest["columns"])),
        _footer(manifest, folder),
    )
    head = tag("head", _HEAD, tag("title", f"{name} · sparkseq report"))
    return f"<!doctype html>\n{tag('html', head, tag('body', body), lang='en')}\n"


def _heading(name: str, manifest: dict[str, Any]) -> Html:
    written = manifest["created"].replace("T", " ")[:16]
    seconds = sum(timing["seconds"] for timing in manifest["timings"])
    facts = tag("p.note", f"sparkseq report · written {written} UTC in {duration(seconds)}")
    return tag("header", tag("h1", tag("bdi", name)), facts)


def _warnings(warnings: list[str], codes: list[str]) -> Html:
    if not warnings:
        return tag("p.status.clear", tag("b", "No warnings."), " Nothing in the counts looks wrong.")
    coded = zip(warnings, codes, strict=True)
    items = tag("ul", (tag("li", warning, " ", tag("code", f"[{code}]")) for warning, code in coded))
    return tag("section.status.warnings", tag("h2", count(len(warnings), "warning")), items)


def _totals(manifest: dict[str, Any], splits: dict[str, Any]) -> Html:
    tiles = []
    for name, split in splits.items():
        facts = [count(split["rows"], "row")] if split["rows"] != split["examples"] else []
        facts += [count(sum(split["tokens"].values()), "token")] if split["tokens"] else []
        size = file_size(bytes_of(split["files"]))
        stored = f"{size} in {count(len(split['files']), 'shard')}"
        tiles.append(_tile(tag("bdi", name), split["examples"], "example", " · ".join(facts), stored))
    if rest := list(manifest["splits"].values())[len(splits) :]:
        examples = sum(split["examples"] for split in rest)
        tiles.append(_tile(count(len(rest), "more split"), examples, "example", "see manifest.json"))
    for name, vocab in manifest["vocabs"].items():
        roles = [role for role in ("pad", "eos", "unk", "bos") if vocab[f"{role}_id"] is not None]
        special = ", ".join(f"{role}\xa0{vocab[f'{role}_id']}" for role in roles)
        sentinels = count(vocab["extra_ids"], "sentinel") if vocab["extra_ids"] else ""
        tiles.append(
            _tile(["vocabulary “", tag("bdi", name), "”"], vocab["size"], "piece", special, sentinels)
        )
    return tag("div.tiles", tiles)


def _tile(title: Content, number: int, noun: str, *notes: str) -> Html:
    figure, _, unit = count(number, noun).partition(" ")
    lines = (tag("p.note", note) for note in notes if note)
    return tag("div.card.tile", tag("h2", title), tag("p", tag("b", figure), f" {unit}"), lines)


def _lengths(manifest: dict[str, Any], splits: dict[str, Any], steps: list[StepRecord]) -> Html | None:
    columns = sequence_columns(manifest["columns"])
    if not columns or not splits:
        return None
    note = "Tokens in each stored example, without padding. A dashed line is a step's cut-off."
    if len(columns) > MOST_CHARTED_COLUMNS:
        note += f" These are the first {MOST_CHARTED_COLUMNS} of {len(columns):,} sequence columns."
    cards = (column_card(column, splits, steps) for column in columns[:MOST_CHARTED_COLUMNS])
    return section("Lengths and tokens", note, tag("div.pair", cards))


def _samples(samples: dict[str, list[Example] | str] | None, folder: str) -> Html | None:
    if samples is None:
        return section("Samples", "Example text is left out, as report_examples is false.")
    cards = []
    for name, examples in samples.items():
        shown = (
            [tag("p.note", examples)]
            if isinstance(examples, str)
            else [example_html(example, folder) for example in examples]
        )
        cards.append(tag("div.card.samples", tag("h3", tag("bdi", name)), shown))
    return section("Samples", "The first examples of each split, as stored.", cards) if cards else None


def _timings(timings: list[dict[str, Any]]) -> Html:
    stages: defaultdict[str, float] = defaultdict(float)
    for timing in timings:
        stages[timing["stage"]] += timing["seconds"]
    total, longest = sum(stages.values()), max(stages.values(), default=0)
    rows = [
        [stage, bar(longest, kept=seconds), duration(seconds), percent(seconds, total)]
        for stage, seconds in stages.items()
    ]
    return section(
        "Time", None, tag("div.card", table(["stage", "", "time", "share"], rows, "numbers.times"))
    )


def _columns(columns: dict[str, Any]) -> Html:
    rows = [[tag("bdi", name), tag("code", entry["type"])] for name, entry in columns.items()]
    return section("Stored columns", None, tag("div.card", table(["column", "type"], rows, "types")))


def _footer(manifest: dict[str, Any], folder: str) -> Html:
    versions = " · ".join(f"{name}\xa0{version}" for name, version in manifest["versions"].items())
    return tag(
        "footer",
        tag("p", "Origins are relative to ", tag("bdi.origin", folder, dir="ltr")) if folder else None,
        tag("p", "Fingerprint ", tag("code", manifest["fingerprint"])),
        tag("p", "Files in ", tag("code", manifest["attempt"])),
        tag("p", versions),
    )
