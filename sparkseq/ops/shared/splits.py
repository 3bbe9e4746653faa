"""What the text ops share about the `split` column."""

from __future__ import annotations

from typing import Any

from sparkseq.columns import SPLIT, TRAIN
from sparkseq.errors import ConfigError
from sparkseq.plan.held_out import TRAINED_ON_HELD_OUT
from sparkseq.plan.options import option
from sparkseq.plan.schema import Schema


def splits_option() -> Any:
    return option("The splits that may lose rows. The others come out whole.", (TRAIN,))


def refuse_late_split(schema: Schema) -> None:
    """For an op that is about to share rows out among splits."""
    schema.refuse_after(
        ["mix", "window", "pack", "span_corrupt"], "related rows would end up in different splits"
    )
    schema.refuse_after(["train_vocab"], TRAINED_ON_HELD_OUT)


def refuse_new_split(schema: Schema, column: str) -> None:
    """For an op that is about to write this column."""
    if column == SPLIT and SPLIT in schema.columns:
        raise ConfigError(
            "the rows already have a split, and replacing it could move held-out rows into train. If the "
            f"column {SPLIT!r} came with the data, rename it or leave it out in the source's 'columns'."
        )
