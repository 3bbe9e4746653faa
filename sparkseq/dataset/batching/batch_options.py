"""The options of a batch iterator, checked."""

from __future__ import annotations

from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np

from sparkseq.dataset.batching.layouts import LAYOUTS
from sparkseq.dataset.batching.selection import stored_names
from sparkseq.errors import ConfigError, suggest
from sparkseq.figures import count


@dataclass(frozen=True)
class BatchOptions:
    """All that a state must agree on."""

    split: str
    batch_size: int | None
    max_tokens: int | None
    layout: str
    columns: list[str] | None
    shuffle: bool
    seed: int
    drop_last: bool
    pad_value: int | None

    def checked(self, manifest: dict[str, Any]) -> BatchOptions:
        if self.batch_size is not None and self.max_tokens is not None:
            raise ConfigError("give batch_size or max_tokens, not both.")
        batch_size = self.batch_size
        if (
            batch_size is None
            and self.max_tokens is None
            and (batch_size := manifest.get("batch_size")) is None
        ):
            raise ConfigError("give batch_size or max_tokens: this dataset stores no default batch size.")
        if not isinstance(self.layout, str) or self.layout not in LAYOUTS:
            raise ConfigError(f"unknown layout {self.layout!r}. {suggest(self.layout, LAYOUTS)}")
        for name in ("shuffle", "drop_last"):
            if not isinstance(getattr(self, name), bool | np.bool_):
                raise ConfigError(f"{name} must be True or False, not {getattr(self, name)!r}.")
        return replace(
            self,
            batch_size=None if batch_size is None else integer("batch_size", batch_size, 1),
            max_tokens=None if self.max_tokens is None else integer("max_tokens", self.max_tokens, 1),
            columns=stored_names(manifest, self.columns),
            shuffle=bool(self.shuffle),
            seed=integer("seed", self.seed),
            drop_last=bool(self.drop_last),
            pad_value=None if self.pad_value is None else integer("pad_value", self.pad_value),
        )

    def why_empty(self, rows: int, world_size: int) -> str:
        if not rows:
            return f"the split {self.split!r} has no rows."
        size = "max_tokens" if self.batch_size is None else "batch_size"
        ranks = f" on each of {world_size} ranks" if world_size > 1 else ""
        return (
            f"the {count(rows, 'row')} of {self.split!r} cannot fill one batch{ranks}, and drop_last "
            f"drops the rest. Lower {size}, or set drop_last=False."
        )


def integer(name: str, value: Any, least: int | None = None) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral):
        raise ConfigError(f"{name} must be a whole number, not {value!r}.")
    if least is not None and int(value) < least:
        raise ConfigError(f"{name} must be at least {least}, not {value}.")
    return int(value)
