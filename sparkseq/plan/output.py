"""Where and how a run's result is stored."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from sparkseq.errors import ConfigError
from sparkseq.plan.expect import Expect
from sparkseq.plan.options import Options, at_least, option

TableMode = Literal["error", "overwrite", "append", "ignore"]
# What a dataset holds of each dropped row: its origin, also a table's key, or also its values.
DroppedDetail = Literal["origins", "keys", "values"]


@dataclass(frozen=True, kw_only=True)
class Output(Options):
    """The `output` of a config, less `node`, and the keywords of `Pipeline.write`."""

    path: str | None = option("The dataset's folder: local, or any scheme that Spark can write.", None)
    table: str | None = option("A catalog table to write instead of a folder.", None)
    mode: TableMode | None = option("What to do if `table` exists. Default: as `overwrite` says.", None)
    partition: Mapping[str, str | int] | None = option(
        "Columns and their values, such as `{day: '2026-01-31'}`. The rows get these, and `mode` is about "
        "this partition of `table` alone.",
        None,
    )
    shuffle: bool = option("Shuffles `train`. Other splits always keep source order.", True)
    seed: int = option("Chooses the shuffled order.", 0)
    shard_bytes: int | None = option(
        "Bytes of input to a shard. Default: an eighth of the split, within 8 to 64 MiB.", None
    )
    overwrite: bool = option("Replaces a dataset that was made from other inputs or options.", False)
    work_dir: str | None = option("Scratch space that all executors reach. Default: inside `path`.", None)
    cache: str | None = option("A folder in which finished stages are kept, for any run to reuse.", None)
    version: str | int | None = option("Any value of yours; changing it makes the run a new one.", None)
    report_examples: bool = option("False keeps example text out of the report and the manifest.", True)
    keep_dropped: bool = option(
        "Also stores the values of each dropped row, unless `report_examples` is false.", False
    )
    expect: Expect | None = option("[What the result must be like](#expect), to be published.", None)
    force: bool = option("Does all the work again, even if the dataset is up to date.", False)

    @property
    def dropped_detail(self) -> DroppedDetail | None:
        if not self.path:
            return None
        return "origins" if not self.report_examples else "values" if self.keep_dropped else "keys"

    def validate(self) -> None:
        if bool(self.path) == bool(self.table):
            raise ConfigError("the output needs either 'path' or 'table'")
        if self.mode and not self.table:
            raise ConfigError("'mode' is for a 'table'. For a 'path', use 'overwrite'.")
        if self.keep_dropped and self.table:
            raise ConfigError("option 'keep_dropped' is for a 'path'. A 'table' has no place for those rows.")
        at_least(1, shard_bytes=self.shard_bytes)
        if self.partition is not None:
            self._check_partition(self.partition)

    def _check_partition(self, partition: Mapping[str, str | int]) -> None:
        if not self.table:
            raise ConfigError("option 'partition' is for a 'table'. For a 'path', give each day a folder.")
        if not partition:
            raise ConfigError("option 'partition' is empty. Name a column, or leave the option out.")
        if self.mode == "append":
            raise ConfigError(
                "option 'partition' does not go with mode append, as a rerun would double its rows. "
                "Use mode overwrite, which replaces only this partition."
            )
        for name, value in partition.items():
            if not re.fullmatch(r"\w+", name) or not re.fullmatch(r"[\w.:+-]+( [\w.:+-]+)*", str(value)):
                raise ConfigError(
                    f"option 'partition' holds {name!r}: {value!r}. A column's name may hold letters, digits "
                    "and _, and a value also .:+- and spaces between those."
                )
