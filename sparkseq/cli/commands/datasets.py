"""The commands that check, export and tidy a written dataset."""

from __future__ import annotations

import argparse
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from sparkseq.cli.command import (
    Command,
    add_json_argument,
    add_spark_arguments,
    spark_if_needed,
    whole_number,
)
from sparkseq.cli.output import one_line, say, say_json
from sparkseq.cli.progress import progress
from sparkseq.columns import TRAIN
from sparkseq.figures import count, file_size

if TYPE_CHECKING:
    from sparkseq.dataset import Dataset


def add_dataset_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("dataset", metavar="DATASET", help="the folder or URI that a run wrote")
    add_json_argument(parser)
    add_spark_arguments(parser)


@contextmanager
def opened_dataset(args: argparse.Namespace) -> Iterator[Dataset]:
    with opened_datasets(args, args.dataset) as (dataset,):
        yield dataset


@contextmanager
def opened_datasets(args: argparse.Namespace, *paths: str) -> Iterator[list[Dataset]]:
    from sparkseq.dataset import load
    from sparkseq.engine.spark.failures import explained
    from sparkseq.engine.spark.paths import locate_written

    def opened(path: str) -> Dataset:
        folder = locate_written(path)
        return load(folder.path, folder.filesystem)

    with progress(verbose=args.verbose), spark_if_needed(args):
        with explained():
            datasets = list(map(opened, paths))
        yield datasets


def _verify(args: argparse.Namespace) -> None:
    with opened_dataset(args) as dataset:
        checked = dataset.verify()
    if args.json:
        say_json(checked)
    else:
        files = f"{count(checked['files'], 'file')}, {file_size(checked['bytes'])}"
        say(f"{one_line(args.dataset)} matches its manifest: {files}.")


def _add_export_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--format", required=True, choices=("megatron", "jsonl", "oip", "text", "pieces"))
    parser.add_argument(
        "--to",
        required=True,
        metavar="PATH",
        help="the file; for megatron, text and pieces, the files' prefix",
    )
    parser.add_argument("--split", default=TRAIN, metavar="S", help="the split to export (train)")
    parser.add_argument("--id-column", metavar="COLUMN", help="oip: the column that gives a request its id")
    parser.add_argument("--batch-size", type=whole_number(1), metavar="N", help="oip: rows to a request")
    add_dataset_arguments(parser)


def _export(args: argparse.Namespace) -> None:
    with opened_dataset(args) as dataset:
        done = dataset.export(
            args.format, args.to, args.split, id_column=args.id_column, batch_size=args.batch_size
        )
    if args.json:
        say_json(done)
    else:
        say(f"Exported {count(done['records'], 'record')} of {one_line(args.split)} to:")
        say("\n".join(f"  {one_line(file)}" for file in done["files"]))


def _add_gc_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--min-age",
        type=whole_number(0),
        metavar="SECONDS",
        help="take an unfinished attempt for dead, and a cached stage for unneeded, once idle this long",
    )
    add_dataset_arguments(parser)


def _gc(args: argparse.Namespace) -> None:
    from sparkseq.engine.outputs.cleanup import gc

    with progress(verbose=args.verbose), spark_if_needed(args):
        done = gc(args.dataset, args.min_age)
    if args.json:
        say_json(done)
        return
    say(f"Removed {file_size(done['bytes'])}:" if done["removed"] else "Nothing to remove.")
    for path in done["removed"]:
        say(f"  {one_line(path)}")
    for path in done["kept_running"]:
        say(f"Kept {one_line(path)}: its run may still be going. If it is not, use --min-age 0.")


VERIFY = Command(
    name="verify",
    summary="check every file of a dataset against its manifest",
    examples=("verify out/translate",),
    add_arguments=add_dataset_arguments,
    run=_verify,
)
EXPORT = Command(
    name="export",
    summary="write a split in another tool's format",
    examples=(
        "export out/translate --format jsonl --split test --to test.jsonl",
        "export out/translate --format text --split test --to newstest",
        "export out/lm --format megatron --to megatron/train",
        "export out/requests --format oip --id-column id --batch-size 8 --to requests.jsonl",
    ),
    add_arguments=_add_export_arguments,
    run=_export,
)
GC = Command(
    name="gc",
    summary="remove what replaced and failed runs left in a dataset's folder, or trim a cache",
    examples=("gc out/translate", "gc out/translate --min-age 0", "gc scratch/cache --min-age 86400"),
    add_arguments=_add_gc_arguments,
    run=_gc,
)
