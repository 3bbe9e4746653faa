"""Where and how a run's result is stored."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from sparkseq.errors import ConfigError
from sparkseq.plan.options import Options, at_least, option

TableMode = Literal["error", "overwrite", "append", "ignore"]


@dataclass(frozen=True, kw_only=True)
class Output(Options):
    """The `output` of a config, less `node`, and the keywords of `Pipeline.write`."""

    path: str | None = option("The dataset's folder: local, or any scheme that Spark can write.", None)
    table: str | None = option("A catalog table to write instead of a folder.", None)
    mode: TableMode | None = option("What to do if `table` exists. Default: as `overwrite` says.", None)
    shuffle: bool = option("Shuffles `train`. Other splits always keep source order.", True)
    seed: int = option("Chooses the shuffled order.", 0)
    shard_bytes: int | None = option(
        "Bytes of input to a shard. Default: an eighth of the split, within 8 to 64 MiB.", None
    )
    overwrite: bool = option("Replaces a dataset that was made from other inputs or options.", False)
    work_dir: str | None = option("Scratch space that all executors reach. Default: inside `path`.", None)
    version: str | int | None = option("Any value of yours; changing it makes the run a new one.", None)
    report_examples: bool = option("False keeps example text out of the report and the manifest.", True)

    def validate(self) -> None:
        if bool(self.path) == bool(self.table):
            raise ConfigError("the output needs either 'path' or 'table'")
        if self.mode and not self.table:
            raise ConfigError("'mode' is for a 'table'. For a 'path', use 'overwrite'.")
        at_least(1, shard_bytes=self.shard_bytes)
