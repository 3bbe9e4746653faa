"""Ops of a user's own, for configs to name."""

from dataclasses import dataclass
from typing import Any

import sparkseq as ss


@dataclass(frozen=True, kw_only=True)
class Tag(ss.Op):
    lang: str = "en"
    rate: float = 1.0
    loud: bool = False
    anything: Any = None

    def apply(self, df):
        return df
