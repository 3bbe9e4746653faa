"""`sparkseq pack-env`: an archive from which a cluster's bare Python runs this sparkseq."""

from __future__ import annotations

import argparse
import os
import shlex
import sys

from sparkseq.cli.command import Command, add_json_argument
from sparkseq.cli.output import one_line, say, say_json
from sparkseq.cli.progress import progress
from sparkseq.figures import file_size

_UNPACKED_AS = "environment"


def _add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--to", default="sparkseq-env.tar.gz", metavar="PATH", help="the archive (sparkseq-env.tar.gz)"
    )
    parser.add_argument(
        "--include",
        action="append",
        default=[],
        metavar="NAME",
        help="also an installed package with its dependencies, or a module of your own; may be repeated",
    )
    add_json_argument(parser)


def _pack(args: argparse.Namespace) -> None:
    from sparkseq.cli.commands import env_archive
    from sparkseq.engine.spark.failures import explained

    path = os.path.abspath(os.path.expanduser(args.to))
    with progress(), explained():
        packages = env_archive.pack(path, args.include)
    flags = [
        ("--archives", f"{path}#{_UNPACKED_AS}"),
        ("--conf", f"spark.pyspark.python=./{_UNPACKED_AS}/{env_archive.LAUNCHER}"),
        ("--conf", f"spark.pyspark.driver.python={sys.executable}"),
    ]
    size = os.path.getsize(path)
    if args.json:
        words = [word for flag in flags for word in flag]
        say_json({"path": path, "bytes": size, "packages": packages, "flags": words})
        return
    names = ", ".join(f"{name} {version}" if version else name for name, version in packages.items())
    say(f"Packed {one_line(path)} ({file_size(size)}): {one_line(names)}.")
    say(f"Workers need only {env_archive.required_python()}. Submit with:\n")
    lines = ["spark-submit --master URL", *map(shlex.join, flags), "jobs/run_pipeline.py CONFIG"]
    say("  " + " \\\n    ".join(map(one_line, lines)))


PACK_ENV = Command(
    name="pack-env",
    summary="pack sparkseq and its libraries for spark-submit --archives",
    examples=("pack-env", "pack-env --to /shared/env.tar.gz --include my_ops --include ftfy"),
    add_arguments=_add_arguments,
    run=_pack,
)
