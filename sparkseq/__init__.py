"""Raw text to training-ready sequence datasets on Apache Spark."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

from sparkseq.version import __version__ as __version__

if TYPE_CHECKING:
    from sparkseq.config import from_yaml, run
    from sparkseq.dataset import Dataset, load
    from sparkseq.errors import ConfigError, DataError, ExhaustedError, ExpectationError, SparkseqError
    from sparkseq.kernels.sequences.enumerate import sequence_enumerate
    from sparkseq.kernels.sequences.named_input import NamedInput
    from sparkseq.pipeline import (
        Pipeline,
        concat,
        from_dataframe,
        merge,
        mix,
        read_chat,
        read_csv,
        read_dataset,
        read_jsonl,
        read_parquet,
        read_table,
        read_text,
        read_tmx,
        then,
    )
    from sparkseq.plan.op import Op
    from sparkseq.vocab import Vocab

# Loaded on first use, so that an executor or a training loop imports only what it runs.
_HOMES = {
    "config": "from_yaml run",
    "dataset": "Dataset load",
    "errors": "ConfigError DataError ExhaustedError ExpectationError SparkseqError",
    "kernels.sequences.enumerate": "sequence_enumerate",
    "kernels.sequences.named_input": "NamedInput",
    "pipeline": "Pipeline concat from_dataframe merge mix then "
    "read_chat read_csv read_dataset read_jsonl read_parquet read_table read_text read_tmx",
    "plan.op": "Op",
    "vocab": "Vocab",
}
_MODULE_OF = {name: module for module, names in _HOMES.items() for name in names.split()}

__all__ = [
    "ConfigError",
    "DataError",
    "Dataset",
    "ExhaustedError",
    "ExpectationError",
    "NamedInput",
    "Op",
    "Pipeline",
    "SparkseqError",
    "Vocab",
    "concat",
    "from_dataframe",
    "from_yaml",
    "load",
    "merge",
    "mix",
    "read_chat",
    "read_csv",
    "read_dataset",
    "read_jsonl",
    "read_parquet",
    "read_table",
    "read_text",
    "read_tmx",
    "run",
    "sequence_enumerate",
    "then",
]


def __getattr__(name: str) -> Any:
    if name == "functions":
        return importlib.import_module("sparkseq.functions")
    if name not in _MODULE_OF:
        raise AttributeError(f"module 'sparkseq' has no attribute {name!r}")
    return getattr(importlib.import_module(f"sparkseq.{_MODULE_OF[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "functions"]
