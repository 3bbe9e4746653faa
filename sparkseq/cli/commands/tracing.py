"""The commands that say what became of the input: `dropped`, `find` and `diff`."""

from __future__ import annotations

import argparse
import functools
import json
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import redirect_stdout
from itertools import islice
from typing import TYPE_CHECKING, Any

from sparkseq.cli.command import Command, add_json_argument, add_spark_arguments, whole_number
from sparkseq.cli.commands.datasets import add_dataset_arguments, opened_dataset, opened_datasets
from sparkseq.cli.output import one_line, say, say_json, say_json_items
from sparkseq.dataset.format.sources import describe_place, describe_sides
from sparkseq.figures import count

if TYPE_CHECKING:
    from sparkseq.dataset import Dataset

_CHARACTERS_SHOWN = 400
_CHANGES_SHOWN = 40
_NO_ROW = (
    "no row starts there. It is a header, or lies inside or between records; or its node was only consulted, "
    "as with `against`; or an op of your own lost the row's origin."
)

Row = Mapping[str, Any]


def _add_dropped_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--reason", metavar="R", help="only the rows with this reason, such as duplicate")
    parser.add_argument("-n", type=whole_number(0), metavar="N", help="stop after this many rows")
    _add_full_argument(parser)
    add_dataset_arguments(parser)


def _add_full_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--full", action="store_true", help="do not shorten the values of dropped rows")


def _dropped(args: argparse.Namespace) -> None:
    stdout = sys.stdout  # the rows are printed as they are read
    with opened_dataset(args) as dataset, redirect_stdout(stdout):
        rows, values = islice(dataset.dropped(args.reason), args.n), _value_lines(dataset, args.full)
        if args.json:
            say_json_items(rows)
        for row in () if args.json else rows:
            more = len(row.get("examples", [])) - 1
            place = " and ".join(describe_sides(row)) or "an unknown origin"
            place += f" (key {row['key']})" if "key" in row else ""
            place += f" and {count(more, 'more example')} of its row" if more > 0 else ""
            say("\n".join([one_line(f"{place}: {_fate(row)}"), *values(row)]))
    reasons = sorted({reason for entry in dataset.manifest["ledger"] for reason in entry["dropped"]})
    if not reasons:
        say("No row was dropped.", sys.stderr)
    elif args.reason is not None and args.reason not in reasons:
        say(
            one_line(f"No row was dropped as {args.reason}. The reasons are {', '.join(reasons)}."),
            sys.stderr,
        )


def _fate(row: Row) -> str:
    where = f" in {row['dataset']}" if "dataset" in row else ""
    if row["status"] == "kept":
        example = f", example {row['example']}" if "example" in row else ""
        return f"kept{where} as {row['split']}, row {row['row']}{example}"
    match = f"; it matches {describe_place(row['match'])}" if "match" in row else ""
    return (
        f"{row['status']}{where} as {row['reason']} by {row['node']}, step {row['step']}, {row['op']}{match}"
    )


def _value_lines(dataset: Dataset, full: bool) -> Callable[[Row], Iterator[str]]:
    """Ids are decoded if the dataset stores a column of that name, and so tells their vocabulary."""
    vocab = functools.cache(dataset.vocab)
    columns = dataset.manifest["columns"]

    def lines(row: Row) -> Iterator[str]:
        for name, value in row.get("values", {}).items():
            if (own := columns.get(name, {}).get("vocab")) and _are_ids(value, len(vocab(own))):
                value = vocab(own).decode(value)
            text = "(null)" if value is None else str(value)
            if not full and len(text) > _CHARACTERS_SHOWN:
                text = f"{text[:_CHARACTERS_SHOWN]}… ({len(text):,} characters)"
            yield one_line(f"    {name}: {text}")

    return lines


def _are_ids(value: Any, size: int) -> bool:
    return isinstance(value, list) and all(type(item) is int and 0 <= item < size for item in value)


def _file_and_line(text: str) -> tuple[str, int]:
    file, _, line = text.rpartition(":")
    if not file or not line.isdecimal() or not int(line):
        raise argparse.ArgumentTypeError(f"expected FILE:LINE, with lines counted from 1, but got {text!r}")
    return file, int(line)


def _add_find_arguments(parser: argparse.ArgumentParser) -> None:
    add_dataset_arguments(parser)
    parser.add_argument(
        "place",
        metavar="FILE:LINE",
        type=_file_and_line,
        help="an input's path, or its end, and a line from 1",
    )
    _add_full_argument(parser)


def _find(args: argparse.Namespace) -> None:
    stdout = sys.stdout
    with opened_dataset(args) as dataset, redirect_stdout(stdout):
        found, place = dataset.find(*args.place), "{}:{}".format(*args.place)
        if args.json:
            say_json(found)
            return
        values = _value_lines(dataset, args.full)
        for row in found:
            say("\n".join([one_line(f"{place}: {_fate(row)}"), *values(row)]))
    if not found:
        say(one_line(f"{place}: {_NO_ROW}"))


def _add_diff_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("a", metavar="A", help="the earlier dataset")
    parser.add_argument("b", metavar="B", help="the later one")
    parser.add_argument(
        "--by",
        choices=("content", "origin"),
        help="what makes two rows the same (content, unless the columns or the vocabularies differ)",
    )
    parser.add_argument(
        "-n", type=whole_number(0), default=3, metavar="N", help="examples of each change (3)"
    )
    add_json_argument(parser)
    add_spark_arguments(parser)


def _diff(args: argparse.Namespace) -> None:
    from sparkseq.dataset.tracing.diff import diff

    with opened_datasets(args, args.a, args.b) as (a, b):
        found = diff(a._stores, b._stores, args.by, args.n)
    if args.json:
        say_json(found)
        return
    for key, title, absent in (
        ("options", "Options", "(not set)"),
        ("inputs", "Inputs, by their lines", "(not read)"),
        ("ledger", "Ledger", "0"),
    ):
        say(f"{title}:" if found[key] else f"{title}: the same.")
        for change in found[key][:_CHANGES_SHOWN]:
            before, after = (absent if change[side] is None else _value(change[side]) for side in "ab")
            say(one_line(f"  {change['what']}: {before} → {after}"))
        if len(found[key]) > _CHANGES_SHOWN:
            say(f"  and {len(found[key]) - _CHANGES_SHOWN:,} more (--json gives all)")
    say("\n".join(map(one_line, _row_lines(found["rows"]))))


def _value(value: Any) -> str:
    return f"{value:,}" if type(value) is int else json.dumps(value, ensure_ascii=False)


def _row_lines(rows: Row) -> Iterator[str]:
    how = "content" if rows["by"] == "content" else "file and line, whatever their content"
    yield f"Rows, by {how}: {rows['same']:,} the same."
    for kind, words in (
        ("came", "came to {b}"),
        ("went", "went from {a}"),
        ("moved", "moved from {a} to {b}"),
    ):
        for change in rows[kind]:
            yield f"  {change['rows']:,} {words.format_map(change)}"
            for example in change["examples"]:
                place = "an unknown origin" if example["file"] is None else describe_place(example)
                yield f"    {place}, row {example['row']} of {'A' if kind == 'went' else 'B'}"
    for side, untraced in rows["untraced"].items():
        if untraced:
            yield f"  {untraced:,} of {side.upper()} have no origin, and were not compared"


DROPPED = Command(
    name="dropped",
    summary="list the rows that a run dropped, each with its origin, step and reason",
    examples=("dropped out/translate -n 20", "dropped out/translate --reason duplicate --json"),
    add_arguments=_add_dropped_arguments,
    run=_dropped,
)
FIND = Command(
    name="find",
    summary="say what became of a line of the input",
    examples=("find out/translate train.de:1042",),
    add_arguments=_add_find_arguments,
    run=_find,
)
DIFF = Command(
    name="diff",
    summary="say what differs between two datasets: options, inputs, ledger and rows",
    examples=("diff out/before out/after", "diff out/before out/after --by origin --json"),
    add_arguments=_add_diff_arguments,
    run=_diff,
)
