"""`sparkseq init`: looks at the user's files, without Spark, and prints a config that suits them."""

from __future__ import annotations

import argparse
import io
import sys

from sparkseq.cli.command import Command
from sparkseq.cli.progress import progress


def _add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "source",
        metavar="SOURCE",
        help="a local text, JSON, CSV, TSV, TMX or Parquet file, folder, archive or glob",
    )
    parser.add_argument("target", metavar="TARGET", nargs="?", help="text whose line i goes with SOURCE's")
    parser.add_argument(
        "--field",
        metavar="NAME",
        action="append",
        default=[],
        help="the field that holds the text; for a pair, those of the input and then the output, or for TMX "
        "their languages (a guess)",
    )
    parser.add_argument(
        "--vocab",
        metavar="VOCAB",
        help="a model's vocabulary, such as hf:ORG/NAME; conversations need one (default: train one)",
    )
    parser.add_argument("--encoding", default="utf-8", metavar="NAME", help="of the files (utf-8)")


def _init(args: argparse.Namespace) -> None:
    from sparkseq.cli.init.files import find_corpus
    from sparkseq.cli.init.readers import choose_reading
    from sparkseq.cli.init.sizes import choose_sizes
    from sparkseq.cli.init.survey import survey
    from sparkseq.cli.init.template import config_text
    from sparkseq.vocab import Vocab

    with progress():
        corpus = find_corpus(args.source, args.target)
        vocab = Vocab.load(args.vocab) if args.vocab else None
        corpus, reading = choose_reading(corpus, args.field, args.encoding, vocab)
        found = survey(corpus, reading)
        text = config_text(corpus, found, choose_sizes(found, vocab), args.vocab)
    if isinstance(sys.stdout, io.TextIOWrapper) and not sys.stdout.isatty():
        sys.stdout.reconfigure(encoding="utf-8")  # whatever the locale, a config is UTF-8
    sys.stdout.write(text)


INIT = Command(
    name="init",
    summary="look at your files and print a config for them",
    examples=(
        "init train.en train.de > job.yaml",
        "init problems.jsonl > job.yaml",
        "init de-en.txt.zip > job.yaml",
        "init notes.csv --field dialogue --field summary > job.yaml",
        "init chats.jsonl --vocab hf:HuggingFaceTB/SmolLM2-135M-Instruct > job.yaml",
    ),
    add_arguments=_add_arguments,
    run=_init,
)
