"""What a run's result must be like, to be published."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, get_args

from sparkseq.columns import SPLIT, TRAIN
from sparkseq.errors import ConfigError, suggest
from sparkseq.findings import Code
from sparkseq.plan.options import Options, at_least, build, option
from sparkseq.plan.schema import Schema

ALL = "all"


@dataclass(frozen=True, kw_only=True)
class Expect(Options):
    """The keys of `output.expect`. A run that misses one publishes nothing, and exits with 4."""

    _described_as: ClassVar[str] = "a mapping"

    min_rows: int | Mapping[str, int] | None = option(
        "The fewest stored rows: a number for `train`, or one for each split.", None
    )
    max_dropped: float | None = option("The largest share of the rows read that steps may drop.", None)
    max_change: float | None = option(
        "The largest share by which the rows may be more or fewer than those that they replace.", None
    )
    fail_on: tuple[str, ...] = option("The [codes](report.md#warnings) of warnings, or `all`.", ())

    @staticmethod
    def _from_option(value: Any) -> Any:
        return build(Expect, value) if isinstance(value, Mapping) else value

    def validate(self) -> None:
        at_least(0, min_rows=min(self.fewest_rows.values(), default=0))
        at_least(0, max_dropped=self.max_dropped, max_change=self.max_change)
        if (self.max_dropped or 0) > 1:
            raise ConfigError(
                f"option 'max_dropped' is a share from 0 to 1, but is {self.max_dropped:g}. "
                "For 30%, write 0.3."
            )
        for code in self.fail_on:
            if code not in (known := (ALL, *get_args(Code))):
                raise ConfigError(
                    f"option 'fail_on' holds {code!r}, which is no warning's code. {suggest(code, known)}"
                )

    @property
    def fewest_rows(self) -> Mapping[str, int]:
        return {TRAIN: self.min_rows} if isinstance(self.min_rows, int) else self.min_rows or {}

    def check(self, schema: Schema) -> None:
        """Refuses, before any work, a split that the plan cannot give."""
        known = schema.splits or (() if schema.open or SPLIT in schema.columns else (TRAIN,))
        for name, rows in self.fewest_rows.items():
            if rows and known and name not in known:
                raise ConfigError(
                    f"option 'min_rows' is about the split {name!r}, which the pipeline does not make. "
                    f"{suggest(name, known)}"
                )
