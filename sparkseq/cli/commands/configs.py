"""The commands that take a config."""

from __future__ import annotations

import argparse
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING

from sparkseq.cli.command import (
    Command,
    add_config_arguments,
    add_json_argument,
    add_spark_arguments,
    spark_if_needed,
    whole_number,
)
from sparkseq.cli.output import one_line, say, say_json
from sparkseq.cli.progress import progress
from sparkseq.cli.summary import run_lines
from sparkseq.figures import count

if TYPE_CHECKING:
    from sparkseq.config.job import Job


@contextmanager
def opened_job(args: argparse.Namespace) -> Iterator[Job]:
    """The config of a command with `add_config_arguments`, with progress shown while it is open."""
    from sparkseq.config.job import read_job

    if os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())  # for `then`; last, so that a stray file there shadows no package
    with progress(verbose=args.verbose):
        yield read_job(args.config, dict(args.set))


def _add_run_arguments(parser: argparse.ArgumentParser) -> None:
    add_config_arguments(parser)
    parser.add_argument("--overwrite", action="store_true", help="replace a dataset made from other inputs")
    parser.add_argument("--force", action="store_true", help="do all the work again, even if up to date")
    add_json_argument(parser)
    add_spark_arguments(parser)


def _run(args: argparse.Namespace) -> None:
    with opened_job(args) as job, spark_if_needed(args):
        output = job.required_output()
        output = replace(output, overwrite=output.overwrite or args.overwrite)
        summary = job.pipeline._write(replace(output, force=output.force or args.force), None)
    if args.json:
        say_json(summary)
    else:
        say("\n".join(run_lines(summary)))


def _check(args: argparse.Namespace) -> None:
    from sparkseq.plan.tree import Tree

    with opened_job(args) as job:
        tree = Tree(job.pipeline._node)
    size = f"{count(len(tree.steps), 'step')} in {count(len(tree.chains), 'node')}"
    target = job.output and (job.output.path or f"the table {job.output.table}")
    goal = f"writing {one_line(target)}" if target else "and no output yet"
    say(f"{one_line(job.file)} is valid: {size}, {goal}. No data was read.")


def _add_explain_arguments(parser: argparse.ArgumentParser) -> None:
    add_config_arguments(parser)
    add_spark_arguments(parser)


def _explain(args: argparse.Namespace) -> None:
    from sparkseq.storage.paths import is_remote

    with opened_job(args) as job:
        text = job.pipeline.explain()
        # A remote folder would take a Spark session to look into, which only a cache is worth.
        output = job.output
        if output and (
            output.cache or not (is_remote(output.path or "") or is_remote(output.work_dir or ""))
        ):
            with spark_if_needed(args):
                reused = job.pipeline._would_reuse(output)
            if reused or output.cache:
                text += f"\nwould reuse: {one_line('; '.join(reused)) or 'nothing'}"
    say(text)


def _add_preview_arguments(parser: argparse.ArgumentParser) -> None:
    add_config_arguments(parser)
    parser.add_argument("-n", type=whole_number(1), default=10, metavar="N", help="rows to show (10)")
    add_spark_arguments(parser)


def _preview(args: argparse.Namespace) -> None:
    with opened_job(args) as job, spark_if_needed(args):
        text = str(job.pipeline.preview(args.n, work_dir=job.output.work_dir if job.output else None))
    say(text)


def _schema(args: argparse.Namespace) -> None:
    from sparkseq.config.json_schema import schema_text

    sys.stdout.write(schema_text())


RUN = Command(
    name="run",
    summary="run a config and write its dataset",
    examples=(
        "run job.yaml",
        "run job.yaml --set vocab_size=16000 --set out=out/v2",
        "run job.yaml --master 'local[8]' --conf spark.driver.memory=8g --json",
    ),
    add_arguments=_add_run_arguments,
    run=_run,
)
CHECK = Command(
    name="check",
    summary="check a config, without Spark and without reading data",
    examples=("check job.yaml", "check job.yaml --set length=256"),
    add_arguments=add_config_arguments,
    run=_check,
)
EXPLAIN = Command(
    name="explain",
    summary="print a config's nodes, what each step becomes, and what a run would reuse",
    examples=("explain job.yaml",),
    add_arguments=_add_explain_arguments,
    run=_explain,
)
PREVIEW = Command(
    name="preview",
    summary="run a config on a sample, and print text beside its pieces",
    examples=("preview job.yaml -n 5",),
    add_arguments=_add_preview_arguments,
    run=_preview,
)
SCHEMA = Command(
    name="schema",
    summary="print the JSON Schema of configs, for editors",
    examples=("schema > sparkseq.schema.json",),
    run=_schema,
)
