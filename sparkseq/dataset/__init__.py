"""Stored datasets: their files, and a reader that needs neither Spark nor Java."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from sparkseq.dataset.reader import Dataset, load

__all__ = ["Dataset", "load"]


def __getattr__(name: str) -> Any:
    # Executors import this package for the shard writer alone.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from sparkseq.dataset import reader

    return getattr(reader, name)
