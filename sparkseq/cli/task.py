"""The command line for a host that calls a function, such as a Databricks wheel task."""

from __future__ import annotations

import argparse
import sys

from sparkseq.cli.program import run_command


def main() -> None:
    """Returns or raises. Databricks takes any SystemExit for a failure, and ignores a returned code."""
    run_command(sys.argv[1:], argparse.Namespace(verbose=False))
