"""The table of commands, and `main`."""

from __future__ import annotations

import argparse
import io
import os
import sys
from collections.abc import Sequence
from typing import NoReturn

from sparkseq.cli import init
from sparkseq.cli.commands import configs, datasets, pack_env, show, tracing, vocab
from sparkseq.cli.failures import BROKEN_PIPE, report_failure
from sparkseq.errors import ConfigError, suggest
from sparkseq.version import __version__

COMMANDS = (
    init.INIT,
    configs.CHECK,
    configs.EXPLAIN,
    configs.PREVIEW,
    configs.RUN,
    vocab.VOCAB,
    show.SHOW,
    tracing.DROPPED,
    tracing.FIND,
    tracing.DIFF,
    datasets.VERIFY,
    datasets.EXPORT,
    datasets.GC,
    pack_env.PACK_ENV,
    configs.SCHEMA,
)

_EPILOG = """\
from two text files to a dataset:
  sparkseq init train.en train.de > job.yaml
  sparkseq run job.yaml
  sparkseq show out/train

`sparkseq COMMAND --help` has each command's options and examples.
Exit codes: 0 done, 2 bad config or arguments, 3 bad data, 4 a missed expectation,
130 interrupted, 1 anything else."""


def main(argv: Sequence[str] | None = None) -> int:
    """Runs one command and returns its exit code."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    args = argparse.Namespace(verbose=False)
    try:
        run_command(sys.argv[1:] if argv is None else argv, args)
    except (Exception, KeyboardInterrupt) as error:
        if isinstance(error, BrokenPipeError) and _reader_left():
            return BROKEN_PIPE
        return report_failure(error, verbose=args.verbose)
    return 0


def run_command(argv: Sequence[str], args: argparse.Namespace) -> None:
    """Parses into `args` and runs. Fails by raising."""
    try:
        _parse(list(argv), args)
    except _HelpShown:
        return
    args.command.run(args)
    sys.stdout.flush()


class _HelpShown(Exception):
    pass


class _Parser(argparse.ArgumentParser):
    """Raises where argparse would exit."""

    def error(self, message: str) -> NoReturn:
        raise ConfigError(f"{self.prog}: {message.rstrip('.')}. See `{self.prog} --help`.".replace("?.", "?"))

    def exit(self, status: int = 0, message: str | None = None) -> NoReturn:
        sys.stdout.flush()
        raise _HelpShown


def _parse(argv: list[str], args: argparse.Namespace) -> None:
    parser, commands = _build_parser()
    if not argv:
        parser.print_help()
        parser.exit()
    name = next((word for word in argv if not word.startswith("-")), None)
    if name is not None and name not in commands:
        is_config = name.endswith((".yaml", ".yml", ".json"))
        hint = f"Did you mean 'sparkseq run {name}'?" if is_config else suggest(name, commands)
        parser.error(f"unknown command {name!r}. {hint}")
    _, unknown = parser.parse_known_args(argv, args)
    if unknown and name:
        flags = [flag for flag in commands[name]._option_string_actions if flag.startswith("--")]
        hint = suggest(unknown[0].partition("=")[0], flags) if unknown[0].startswith("-") else ""
        commands[name].error(f"unexpected argument {unknown[0]!r}. {hint}".rstrip())


def _build_parser() -> tuple[argparse.ArgumentParser, dict[str, argparse.ArgumentParser]]:
    raw = argparse.RawDescriptionHelpFormatter
    parser = _Parser(
        prog="sparkseq",
        description="Raw text to training-ready sequence datasets on Apache Spark.",
        epilog=_EPILOG,
        formatter_class=raw,
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"sparkseq {__version__}")
    subparsers = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    parsers: dict[str, argparse.ArgumentParser] = {}
    for command in COMMANDS:
        parsers[command.name] = own = subparsers.add_parser(
            command.name,
            help=command.summary,
            description=f"{command.summary[0].upper()}{command.summary[1:]}.",
            epilog="\n".join(["examples:", *(f"  sparkseq {example}" for example in command.examples)]),
            formatter_class=raw,
            allow_abbrev=False,
        )
        command.add_arguments(own)
        own.set_defaults(command=command)
    for each in (parser, *parsers.values()):
        each.add_argument(
            "-v",
            "--verbose",
            action="store_true",
            default=argparse.SUPPRESS,
            help="show stack traces and Spark's log",
        )
    return parser, parsers


def _reader_left() -> bool:
    """Whether the broken pipe is our stdout, as under `| head`, and not some connection of Spark's."""
    try:
        print(flush=True)
    except BrokenPipeError:
        # Python flushes stdout again as it exits, and would complain.
        with open(os.devnull, "w") as nowhere:
            os.dup2(nowhere.fileno(), sys.stdout.fileno())
        return True
    return False
