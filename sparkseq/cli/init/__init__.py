"""`sparkseq init`: looks at the user's files, without Spark, and prints a config that suits them."""

from __future__ import annotations

import argparse
import io
import sys

from sparkseq.cli.command import Command
from sparkseq.cli.progress import progress
from sparkseq.errors import ConfigError


def _add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "source", metavar="SOURCE", help="a local text, JSONL, CSV or TSV file, folder or glob"
    )
    parser.add_argument("target", metavar="TARGET", nargs="?", help="text whose line i goes with SOURCE's")
    parser.add_argument(
        "--field",
        metavar="NAME",
        action="append",
        default=[],
        help="the field that holds the text; twice for a pair, input first (default: a guess)",
    )
    parser.add_argument("--encoding", default="utf-8", metavar="NAME", help="of the files (utf-8)")


def _init(args: argparse.Namespace) -> None:
    from sparkseq.cli.init.files import find_corpus
    from sparkseq.cli.init.sizes import choose_sizes
    from sparkseq.cli.init.survey import survey
    from sparkseq.cli.init.template import config_text

    if len(args.field) > 2:
        raise ConfigError("give --field once for a single text, or twice for a pair.")
    with progress():
        corpus = find_corpus(args.source, args.target)
        found = survey(corpus, args.field, args.encoding)
        text = config_text(corpus, found, choose_sizes(found))
    if isinstance(sys.stdout, io.TextIOWrapper) and not sys.stdout.isatty():
        sys.stdout.reconfigure(encoding="utf-8")  # whatever the locale, a config is UTF-8
    sys.stdout.write(text)


INIT = Command(
    name="init",
    summary="look at your files and print a config for them",
    examples=(
        "init train.en train.de > job.yaml",
        "init problems.jsonl > job.yaml",
        "init notes.csv --field dialogue --field summary > job.yaml",
    ),
    add_arguments=_add_arguments,
    run=_init,
)
