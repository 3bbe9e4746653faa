"""Stored rows as the unpadded columns that transformers and TRL expect."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from sparkseq.arrays.ragged import lengths_of, list_array, offsets_of
from sparkseq.arrays.sequence_column import preference, sequence_columns, tokenized
from sparkseq.arrays.token_rows import TokenRows
from sparkseq.dataset.batching.for_model import ForModel
from sparkseq.dataset.batching.layouts import LAYOUTS, NO_LOSS, Batch
from sparkseq.dataset.batching.selection import Selection
from sparkseq.dataset.read.shard_reader import Shard, scan
from sparkseq.errors import ConfigError, DataError

PREFERENCE_COLUMNS = ("prompt_ids", "chosen_ids", "rejected_ids")
_NO_TOKEN = -1
_MOST_CELLS = 1 << 20


def trainer_layout(manifest: dict[str, Any], layout: str | None) -> str:
    """By default, pairs go to an encoder and a decoder, unless they were packed or encoded as one text."""
    if layout is None:
        entries = manifest["columns"].values()
        return "causal" if any("packed_length" in entry or entry.get("joined") for entry in entries) else "hf"
    if layout not in ("hf", "causal"):
        raise ConfigError(
            f"a trainer takes the layout 'hf' or 'causal', not {layout!r}. For others, use Dataset.torch()."
        )
    return layout


def holds_packed_rows(manifest: dict[str, Any], layout: str) -> bool:
    """Whether examples come with their positions. Layout 'hf' takes pairs only one to a row."""
    columns = tokenized(sequence_columns(manifest["columns"]))
    return any(column.packed for column in columns) and (layout == "causal" or len(columns) == 1)


def trainer_examples(
    manifest: dict[str, Any], split: str, shards: Sequence[Shard], layout: str, columns: list[str] | None
) -> tuple[list[str], Iterator[dict[str, pa.Array]]]:
    """The names of the columns, which all hold lists of int32, and the rows in stored order."""
    selection = Selection(manifest, split, shards, columns, _NO_TOKEN)
    if sides := preference(selection.sequences):
        stored = [name for side in sides for name in (side.name, *side.companions)]
        return list(PREFERENCE_COLUMNS), (
            {
                name: TokenRows.of(side, rows).ids.to_arrow()
                for name, side in zip(PREFERENCE_COLUMNS, sides, strict=True)
            }
            for rows in scan(shards, stored)
        )
    arrange = LAYOUTS[layout](selection)
    assert isinstance(arrange, ForModel)
    arrange.warn_of_numbered_mask()
    if arrange.others:
        raise ConfigError(
            f"to_hf gives token ids alone, and {arrange.others[0]!r} holds none. Leave it out of columns=."
        )

    def in_small_grids(rows: pa.RecordBatch) -> Iterator[dict[str, pa.Array]]:
        # A layout pads to the longest row, so one long row must not meet thousands of short ones.
        width = sum(
            max(side.least, *(lengths_of(rows[name]).max() for name in side.columns))
            for side in arrange.sides
        )
        if len(rows) == 1 or len(rows) * int(width) <= _MOST_CELLS:
            yield _unpadded(arrange(rows), is_pair=layout == "hf" and len(arrange.sides) == 2)
        else:
            yield from in_small_grids(rows.slice(0, len(rows) // 2))
            yield from in_small_grids(rows.slice(len(rows) // 2))

    # Trainer keeps only position_ids, as a model takes them; SFTTrainer keeps only seq_lengths.
    is_packed = selection.packed and len(arrange.sides) == 1
    names = ["input_ids", "labels", *["position_ids", "seq_lengths"] * is_packed]
    return names, (part for rows in scan(shards, arrange.columns) for part in in_small_grids(rows))


def _unpadded(batch: Batch, is_pair: bool) -> dict[str, pa.Array]:
    real, has_loss = batch["input_ids"] != _NO_TOKEN, batch["labels"] != NO_LOSS
    # Labels that the user stored may be a decoder's too.
    is_pair = is_pair or real.shape != has_loss.shape or bool((has_loss & ~real).any())
    if "attention_mask" in batch:
        real &= batch["attention_mask"] != 0  # the user's own may hide padding that was stored
        is_pair = is_pair or _labels_padding(batch, real)
    labelled = np.logical_or.accumulate(has_loss[:, ::-1], axis=1)[:, ::-1] if is_pair else real
    columns = {"input_ids": _lists(batch["input_ids"], real), "labels": _lists(batch["labels"], labelled)}
    if "position_ids" in batch:
        starts = (batch["position_ids"] == 0) & real
        lengths = np.diff(np.flatnonzero(starts[real]), append=real.sum())
        columns["position_ids"] = _lists(batch["position_ids"], real)
        columns["seq_lengths"] = list_array(pa.array(lengths, pa.int32()), offsets_of(starts.sum(axis=1)))
    return columns


def _labels_padding(batch: Batch, real: np.ndarray) -> bool:
    """Two sides that were padded to one width show by labels where the source has only padding.

    Labels that copy the padding do not count, nor does the shifted one before a row's first token.
    """
    is_own = (batch["labels"] != NO_LOSS) & (batch["labels"] != batch["input_ids"])
    before_token = np.pad(real[:, 1:], ((0, 0), (0, 1)))
    return bool((is_own & ~real & ~before_token).any())


def _lists(grid: np.ndarray, kept: np.ndarray) -> pa.Array:
    if (largest := grid.max(initial=0)) > np.iinfo(np.int32).max:
        raise DataError(
            f"the largest id is {largest:,}, but to_hf stores ids in 32 bits. Use batches instead."
        )
    return list_array(pa.array(grid[kept], pa.int32()), offsets_of(kept.sum(axis=1)))
