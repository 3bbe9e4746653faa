"""Holds a run's result against `output.expect`, from its counts alone."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from sparkseq.errors import ExpectationError
from sparkseq.figures import count, percent
from sparkseq.findings import UNCODED
from sparkseq.plan.expect import ALL, Expect
from sparkseq.plan.node import Node
from sparkseq.plan.tree import Tree

Counts = Mapping[str, Any]  # a manifest, or as much of one as a table has


def misses(expect: Expect | None, tree: Tree, counts: Counts, replaced_rows: int | None) -> list[str]:
    """A sentence for each expectation that is not met."""
    return list(_misses(expect, tree, counts, replaced_rows)) if expect else []


def can_judge(expect: Expect | None, counts: Counts) -> bool:
    """Warnings that were stored without their codes may or may not be those of `fail_on`."""
    return not (expect and expect.fail_on and UNCODED in counts["warning_codes"])


def failure(target: str, missed: Sequence[str], outcome: str) -> ExpectationError:
    lines = [f"{target} misses {count(len(missed), 'expectation')}:", *(f"  {miss}" for miss in missed)]
    return ExpectationError("\n".join([*lines, outcome]))


def rows_of(counts: Counts) -> int:
    return sum(split["rows"] for split in counts["splits"].values())


def _misses(expect: Expect, tree: Tree, counts: Counts, replaced_rows: int | None) -> Iterator[str]:
    for name, fewest in expect.fewest_rows.items():
        if (rows := counts["splits"].get(name, {}).get("rows", 0)) < fewest:
            yield f"min_rows: {name} has {count(rows, 'row')}, and must have at least {fewest:,}."
    if expect.max_dropped is not None:
        share, most = _dropped(tree, counts["ledger"])
        if round(share, 12) > expect.max_dropped:
            reason = max(most["dropped"], key=most["dropped"].get)
            yield (
                f"max_dropped: {_over(share, expect.max_dropped)} of the rows read were dropped, and at most "
                f"{expect.max_dropped * 100:g}% may be. The largest loss is at {most['node']}, step "
                f"{most['step']}, {most['op']}: {most['dropped'][reason]:,} of {most['rows_in']:,} as "
                f"{reason}."
            )
    if expect.max_change is not None and replaced_rows:
        rows = rows_of(counts)
        if (change := abs(rows - replaced_rows) / replaced_rows) > expect.max_change:
            yield (
                f"max_change: {count(rows, 'row')} would replace {replaced_rows:,}, which is a change of "
                f"{_over(change, expect.max_change)}, and at most {expect.max_change * 100:g}% is allowed."
            )
    for code, warning in zip(counts["warning_codes"], counts["warnings"], strict=True):
        if code in expect.fail_on or ALL in expect.fail_on:
            yield f"fail_on: {warning} [{code}]"


def _over(share: float, bound: float) -> str:
    """With as many digits as it takes to see that it is more."""
    shown = (f"{share * 100:.{digits}f}" for digits in range(1, 11))
    return next((f"{text}%" for text in shown if float(text) > bound * 100), percent(share, 1))


def _dropped(tree: Tree, ledger: Sequence[Mapping[str, Any]]) -> tuple[float, Mapping[str, Any]]:
    """The share of the rows read that is lost, and the entry of the step that loses most.

    Steps join and multiply rows, so each one's loss is a share of the rows read that have come as far.
    """
    entries = dict(zip(tree.steps, ledger, strict=True))
    branches = [node for node in tree.flowing if node.op.shares_rows_out]
    siblings = Counter(node.parent for node in branches)
    read: dict[Node, float] = {}
    kept: dict[Node, float] = {}
    losses: dict[Node, float] = {}
    for node in tree.flowing:
        entry, sources = entries[node], node.flowing_inputs
        read[node] = sum(read[source] for source in sources) if sources else entry["rows_in"]
        came = sum(kept[source] for source in sources) if sources else entry["rows_in"]
        lost = 0 if sources and node.op.drops_on_purpose else sum(entry["dropped"].values())
        kept[node] = came * max(1 - lost / max(entry["rows_in"], 1), 0)
        if node.op.shares_rows_out and siblings[node.parent] > 1:  # lost is only what no branch takes
            taken = sum(entries[other]["rows_out"] for other in branches if other.parent == node.parent)
            own = entry["rows_out"] / min(taken, entry["rows_in"]) if taken else 1 / siblings[node.parent]
            read[node], came = read[node] * own, came * own
        losses[node] = came - kept[node]
    share = 1 - kept[tree.root] / read[tree.root] if read[tree.root] else 0.0
    return share, entries[max(losses, key=losses.__getitem__)]
