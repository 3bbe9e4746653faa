"""`sparkseq show`: a dataset's counts, and its first rows as text with their origins."""

from __future__ import annotations

import argparse
from collections.abc import Iterator, Mapping
from itertools import accumulate, islice, pairwise
from typing import TYPE_CHECKING, Any

from sparkseq.cli.command import Command, whole_number
from sparkseq.cli.commands.datasets import add_dataset_arguments, opened_dataset
from sparkseq.cli.output import one_line, say, say_json
from sparkseq.cli.summary import count_lines
from sparkseq.columns import SPLIT, TRAIN
from sparkseq.dataset.format.sources import describe_sides
from sparkseq.figures import count as counted

if TYPE_CHECKING:
    from sparkseq.arrays.sequence_column import SequenceColumn
    from sparkseq.dataset import Dataset
    from sparkseq.vocab import Vocab

_CHARACTERS_SHOWN = 400
_EXAMPLES_SHOWN = 4


def _add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--split", metavar="S", help="the split to take rows from (train)")
    parser.add_argument("-n", type=whole_number(0), default=3, metavar="N", help="rows to show (3)")
    parser.add_argument("--full", action="store_true", help="shorten neither texts nor packed rows")
    add_dataset_arguments(parser)


def _show(args: argparse.Namespace) -> None:
    from sparkseq.arrays.sequence_column import sequence_columns
    from sparkseq.engine.outputs.summary import counts_of
    from sparkseq.vocab.transcript import CLOSE, OPEN

    with opened_dataset(args) as dataset:
        manifest = dataset.manifest
        split = args.split or next(iter([TRAIN] if TRAIN in dataset.splits else dataset.splits), None)
        rows = list(_decoded_rows(dataset, split, args.n, args.full or args.json)) if split else []
    counts, columns = counts_of(manifest), [c for c in sequence_columns(manifest["columns"]) if c.vocab]
    if args.json:
        say_json({"path": args.dataset, **counts, "split": split, "rows": rows})
        return
    title = f"{one_line(args.dataset)}, with columns {one_line(', '.join(manifest['columns']))}"
    say("\n".join([title, *count_lines(counts)]))
    if rows and any(column.loss for column in columns):
        say(f"\nThe tokens between {OPEN} and {CLOSE} have loss.")
    for row in rows:
        say("\n".join(["", *_row_lines(row, str(split), args.full, columns)]))


def _decoded_rows(dataset: Dataset, split: str, count: int, full: bool) -> Iterator[dict[str, Any]]:
    """Each row's stored `values`, and its `examples`, each with its `origin` and its decoded `text`."""
    from sparkseq.arrays.sequence_column import sequence_columns

    columns = [column for column in sequence_columns(dataset.manifest["columns"]) if column.vocab]
    vocabs = {column.name: dataset.vocab(str(column.vocab)) for column in columns}
    for number, values in enumerate(islice(dataset.rows(split), count)):
        texts = {column.name: _texts(column, values, vocabs[column.name], full) for column in columns}
        examples = [
            {"origin": origin, "text": {name: each[index] for name, each in texts.items()}}
            for index, origin in enumerate(dataset.trace(split, number))
        ]
        yield {"row": number, "examples": examples, "values": values}


def _texts(column: SequenceColumn, values: Mapping[str, Any], vocab: Vocab, full: bool) -> list[str | None]:
    """One for each example in the row."""
    from sparkseq.vocab.transcript import marked, shortened, stretches
    from sparkseq.vocab.vocab import as_tokenizer

    ids = values[column.name]
    if ids is None:
        return [None]
    length = values[column.length_column] if column.padded else len(ids)
    start = len(ids) - length if column.padded == "left" else 0
    edges = accumulate(values[column.segments_column] if column.packed else [length], initial=start)
    examples = [slice(*span) for span in pairwise(edges)]
    if not column.role and not column.loss:
        return [vocab.decode(ids[example]) for example in examples]
    loss = values[column.loss_column] if column.loss else [0] * len(ids)
    parts = (stretches(as_tokenizer(vocab), ids[example], loss[example]) for example in examples)
    return [marked(each if full else shortened(each)) for each in parts]


def _row_lines(
    row: Mapping[str, Any], split: str, full: bool, columns: list[SequenceColumn]
) -> Iterator[str]:
    values, examples = row["values"], row["examples"]
    hidden = {SPLIT, *(name for column in columns for name in (column.name, *column.companions))}
    others = {name: value for name, value in values.items() if name not in hidden}
    width = max((len(one_line(name)) for name in [*(column.name for column in columns), *others]), default=0)
    conversations = {column.name for column in columns if column.role or column.loss}

    def line(name: str, value: Any) -> str:
        text = "(null)" if value is None else str(value)
        if not full and len(text) > _CHARACTERS_SHOWN and name not in conversations:
            text = f"{text[:_CHARACTERS_SHOWN]}… ({len(text):,} characters)"
        lines = text.removesuffix("\n").split("\n") if name in conversations else [text]
        return f"    {one_line(name):{width}}  " + f"\n{'':{width + 6}}".join(map(one_line, lines))

    packing = f", {counted(len(examples), 'example')}" if len(examples) > 1 else ""
    yield f"{one_line(split)}, row {row['row']}{packing}"
    shown = examples if full else examples[:_EXAMPLES_SHOWN]
    for example in shown:
        yield f"  from {one_line(_origin_text(example['origin']))}"
        yield from (line(name, text) for name, text in example["text"].items())
    if len(shown) < len(examples):
        yield f"  and {len(examples) - len(shown):,} more (--full shows all)"
    if others and len(examples) > 1:
        yield "  for the whole row"
    yield from (line(name, value) for name, value in others.items())


def _origin_text(origin: Mapping[str, Any]) -> str:
    keys = [f"key {origin['key']}"] if "key" in origin else []
    return " and ".join(describe_sides(origin) + keys) or "an unknown origin"


SHOW = Command(
    name="show",
    summary="print a dataset's counts, and rows decoded to text with their origin",
    examples=(
        "show out/translate",
        "show out/translate --split test -n 10 --full",
        "show out/translate --json",
    ),
    add_arguments=_add_arguments,
    run=_show,
)
