"""`sparkseq vocab`: runs a config as far as a vocabulary, and saves only that."""

from __future__ import annotations

import argparse
from typing import TYPE_CHECKING

from sparkseq.cli.command import (
    Command,
    add_config_arguments,
    add_json_argument,
    add_spark_arguments,
    spark_if_needed,
)
from sparkseq.cli.commands.configs import opened_job
from sparkseq.cli.output import one_line, say, say_json
from sparkseq.errors import ConfigError, DataError, suggest

if TYPE_CHECKING:
    from sparkseq.config.job import Job
    from sparkseq.storage.location import Location
    from sparkseq.vocab.tokenizer import Tokenizer


def _add_arguments(parser: argparse.ArgumentParser) -> None:
    add_config_arguments(parser)
    parser.add_argument(
        "--to", required=True, metavar="PATH", help="a path or URI that ends in .model, or .json for byte_bpe"
    )
    parser.add_argument("--name", help="which of the config's vocabularies, if it has several")
    parser.add_argument("--work-dir", metavar="PATH", help="scratch space that all executors reach")
    existing = parser.add_mutually_exclusive_group()
    existing.add_argument("--keep", action="store_true", help="do nothing if PATH holds a vocabulary")
    existing.add_argument("--overwrite", action="store_true", help="replace the vocabulary at PATH")
    add_json_argument(parser)
    add_spark_arguments(parser)


def _run(args: argparse.Namespace) -> None:
    from sparkseq.engine.spark.failures import explained
    from sparkseq.engine.spark.paths import locate_for_spark
    from sparkseq.vocab.files import save
    from sparkseq.vocab.vocab import as_tokenizer

    with opened_job(args) as job:
        name = _chosen_name(job, args.name)
        with spark_if_needed(args), explained():
            file, status = locate_for_spark(args.to), "kept"
            vocab = _vocab_to_keep(file, args)
            if vocab is None:
                _check_suffix(job, name, file)
                work_dir = args.work_dir or (job.output.work_dir if job.output else None)
                trained = as_tokenizer(job.pipeline.vocab(name, work_dir=work_dir))
                # Another run may have finished meanwhile, and data may already depend on its file.
                vocab = _vocab_to_keep(file, args)
                if vocab is None:
                    save(trained, file)
                    vocab, status = trained, "written"
    if args.json:
        say_json({"path": file.shown, "status": status, **vocab.identity()})
    else:
        say(f"{'Wrote' if status == 'written' else 'Kept'} {one_line(file.shown)}: {len(vocab):,} pieces.")


def _chosen_name(job: Job, name: str | None) -> str:
    names = list(job.pipeline._node.schema.vocabs)
    if not names:
        raise ConfigError(f"{job.file} makes no vocabulary. Add a step: - train_vocab: {{vocab_size: 8000}}")
    if name is None and len(names) > 1:
        raise ConfigError(f"{job.file} has the vocabularies {', '.join(names)}. Choose one with --name.")
    if name is not None and name not in names:
        raise ConfigError(f"{job.file} has no vocabulary {name!r}. {suggest(name, names)}")
    return name or names[0]


def _check_suffix(job: Job, name: str, file: Location) -> None:
    """Before training, where the plan tells the kind of file."""
    from sparkseq.ops.tokens.train_vocab import TrainVocab
    from sparkseq.plan.tree import Tree
    from sparkseq.vocab.files import check_suffix

    for node in Tree(job.pipeline._node).steps:
        if isinstance(node.op, TrainVocab) and node.op.name == name:
            check_suffix(file.name, node.op.suffix)


def _vocab_to_keep(file: Location, args: argparse.Namespace) -> Tokenizer | None:
    """None if the file may be written."""
    from sparkseq.vocab.files import read

    if args.to.endswith("/") or file.is_folder():
        raise ConfigError(f"{args.to} is a folder. Give --to a file name that ends in .model or .json.")
    if not file.is_file():
        return None
    try:
        vocab = read(file)
    except (ConfigError, DataError):
        raise ConfigError(
            f"{args.to} exists and cannot be read as a vocabulary, so it is left alone. "
            "Remove it, or name another file."
        ) from None
    if not args.keep and not args.overwrite:
        raise ConfigError(
            f"{args.to} already holds a vocabulary. Pass --keep to leave it, or --overwrite to replace it; "
            "data tokenized with the old one will not fit the new one."
        )
    return vocab if args.keep else None


VOCAB = Command(
    name="vocab",
    summary="run a config as far as its vocabulary, and save only that",
    examples=("vocab job.yaml --to vocab/v1.model", "vocab job.yaml --name encoder --to en.model --keep"),
    add_arguments=_add_arguments,
    run=_run,
)
