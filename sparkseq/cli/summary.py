"""A dataset's counts as a few lines, for `run` and `show`."""

from __future__ import annotations

import shlex
from collections.abc import Mapping, Sequence
from typing import Any

from sparkseq.cli.output import aligned, one_line
from sparkseq.figures import percent


def run_lines(summary: Mapping[str, Any]) -> list[str]:
    path = summary.get("path")
    target = one_line(path or f"the table {summary['table']}")
    if summary["status"] == "written":
        lines = [f"Wrote {target} in {summary['seconds']:,.1f} s."]
    else:
        lines = [f"Nothing to do: {target} is {summary['status']}."]
    if summary.get("reused"):
        lines.append(one_line(f"Reused from earlier runs: {'; '.join(summary['reused'])}."))
    lines += count_lines(summary)
    after = [f"Report: {one_line(summary['report'])}"] if summary.get("report") else []
    after += [f"Rows:   sparkseq show {one_line(shlex.quote(path))}"] if path else []
    return [*lines, "", *after] if after else lines


def count_lines(counts: Mapping[str, Any]) -> list[str]:
    """Paragraphs, each after an empty line."""
    warnings = zip(counts["warnings"], counts["warning_codes"], strict=True)
    paragraphs = [
        _split_lines(counts["splits"]),
        [f"  vocabulary {one_line(name)}: {size:,} pieces" for name, size in counts["vocabs"].items()],
        _ledger_lines(counts["ledger"]),
        [one_line(f"Warning: {warning} [{code}]") for warning, code in warnings],
    ]
    return [line for paragraph in paragraphs if paragraph for line in ["", *paragraph]]


def _split_lines(splits: Mapping[str, Any]) -> list[str]:
    columns = list(dict.fromkeys(name for split in splits.values() for name in split.get("tokens", {})))
    rows = [
        [name, split["rows"], split["examples"], *(split["tokens"].get(column, 0) for column in columns)]
        for name, split in splits.items()
    ]
    header = ["split", "rows", "examples", *(f"tokens in {column}" for column in columns)]
    for column in dict.fromkeys(name for split in splits.values() for name in split.get("loss_tokens", {})):
        header.append("with loss")
        for row, split in zip(rows, splits.values(), strict=True):
            row.append(percent(split["loss_tokens"][column], split["tokens"][column]))
    return aligned([header, *rows]) if rows else []


def _ledger_lines(ledger: Sequence[Any]) -> list[str]:
    """Leaves out the steps that changed no count."""
    rows = []
    for index, entry in enumerate(ledger):
        changes = [f"dropped {count:,} {reason}" for reason, count in entry["dropped"].items()]
        changes += [f"{name} {entry[name]:,}" for name in ("added", "merged") if entry[name]]
        changes += [f"cut {entry['tokens_cut']:,} tokens"] if entry["tokens_cut"] else []
        changes += [f"counted {number:,} {what}" for what, number in entry.get("counted", {}).items()]
        if changes or entry["step"] == 1 or index == len(ledger) - 1:
            step = f"{entry['node']}, step {entry['step']}, {entry['op']}"
            rows.append([step, entry["rows_in"], entry["rows_out"], ", ".join(changes)])
    return aligned([["step", "rows in", "rows out", ""], *rows]) if rows else []
