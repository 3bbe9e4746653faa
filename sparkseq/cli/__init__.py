"""The command line. A command imports what it needs only when it runs, so that each starts at once."""

from sparkseq.cli.program import main

__all__ = ["main"]
