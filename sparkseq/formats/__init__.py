"""Bytes in, Arrow out: the file parsers that executors run."""
