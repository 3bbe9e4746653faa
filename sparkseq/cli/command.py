"""What a command is, and the arguments that several share."""

from __future__ import annotations

import argparse
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Command:
    name: str
    summary: str
    examples: tuple[str, ...]  # each without the leading `sparkseq`
    add_arguments: Callable[[argparse.ArgumentParser], object] = lambda parser: None
    run: Callable[[argparse.Namespace], None]  # fails by raising


def key_and_value(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not key or not equals:
        raise argparse.ArgumentTypeError(f"expected NAME=VALUE, but got {text!r}")
    return key, value


def whole_number(least: int) -> Callable[[str], int]:
    def parse(text: str) -> int:
        if not text.isdecimal() or int(text) < least:
            raise argparse.ArgumentTypeError(f"expected a whole number of {least} or more, but got {text!r}")
        return int(text)

    return parse


def add_config_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("config", metavar="CONFIG", help="a YAML or JSON file")
    _add_pairs(parser, "--set", "NAME=VALUE", "gives the config's ${NAME} this value; may be repeated")


def add_spark_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("Spark")
    where = group.add_mutually_exclusive_group()
    where.add_argument("--master", metavar="URL", help="such as local[4] or yarn; default: all local cores")
    where.add_argument("--remote", metavar="URL", help="a Spark Connect server, such as sc://host:15002")
    _add_pairs(group, "--conf", "KEY=VALUE", "a Spark setting; may be repeated")


def add_json_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print the result as JSON, and nothing else")


@contextmanager
def spark_if_needed(args: argparse.Namespace) -> Iterator[None]:
    """For a command with `add_spark_arguments`."""
    from sparkseq.engine.spark.session import deferred_session

    with deferred_session(args.master, args.remote, dict(args.conf)):
        yield


def _add_pairs(parser: argparse._ActionsContainer, flag: str, metavar: str, text: str) -> None:
    parser.add_argument(flag, metavar=metavar, type=key_and_value, action="append", default=[], help=text)
