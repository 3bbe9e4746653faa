"""Makes a trainer's batch out of the rows that `Dataset.to_hf` gives."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from sparkseq.arrays.ragged import offsets_of, ranges
from sparkseq.arrays.sequence_column import sequence_columns, tokenized
from sparkseq.dataset.batching.grids import Grid
from sparkseq.dataset.batching.layouts import NO_LOSS
from sparkseq.dataset.trainers.examples import holds_packed_rows
from sparkseq.errors import ConfigError

Example = Mapping[str, Any]


@dataclass(frozen=True)
class Collator:
    """Pads on the right, to the batch's longest row. It never cuts one."""

    pad_id: int
    packed: bool
    unpack: bool

    @classmethod
    def of(cls, manifest: dict[str, Any], layout: str, unpack: bool) -> Collator:
        columns = sorted(tokenized(sequence_columns(manifest["columns"])), key=lambda c: c.stem != "encoder")
        vocab = manifest.get("vocabs", {}).get(columns[0].vocab, {}) if columns else {}
        pad_id = next(value for value in (vocab.get("pad_id"), vocab.get("eos_id"), 0) if value is not None)
        return cls(pad_id, holds_packed_rows(manifest, layout) and not unpack, unpack)

    def __call__(self, rows: Sequence[Example]) -> dict[str, Any]:
        if "prompt_ids" in rows[0]:
            return self._preferences(rows)
        if not {"input_ids", "labels"} <= rows[0].keys() or np.ndim(rows[0]["input_ids"]) != 1:
            raise ConfigError("this collator takes the rows of Dataset.to_hf(). Give the trainer that.")
        ids, labels = ([row[name] for row in rows] for name in ("input_ids", "labels"))
        if not (self.packed or self.unpack or rows[0].keys() & {"position_ids", "seq_lengths"}):
            return {**self._masked(ids), "labels": _padded(labels, NO_LOSS)}
        lengths = [_example_lengths(row) for row in rows]
        if self.unpack:
            return {**self._masked(_apart(ids, lengths)), "labels": _padded(_apart(labels, lengths), NO_LOSS)}
        return {
            "input_ids": _padded(ids, self.pad_id),
            "labels": _padded(labels, NO_LOSS),
            **_borders(lengths),
        }

    def _masked(self, ids: Sequence[Any]) -> dict[str, Any]:
        mask = _padded([np.ones(len(row)) for row in ids], 0)
        return {"input_ids": _padded(ids, self.pad_id), "attention_mask": mask}

    def _preferences(self, rows: Sequence[Example]) -> dict[str, Any]:
        """As DPOTrainer wants them: all the chosen answers, and then all the rejected ones."""
        pairs = [(row["prompt_ids"], row[side]) for side in ("chosen_ids", "rejected_ids") for row in rows]
        answers = [np.repeat([0, 1], [len(prompt), len(answer)]) for prompt, answer in pairs]
        precomputed = rows[0].keys() & {"ref_chosen_logps", "ref_rejected_logps"}
        return {
            **self._masked([np.concatenate(pair) for pair in pairs]),
            "completion_mask": _padded(answers, 0),
            **{name: torch.tensor([row[name] for row in rows]) for name in precomputed},
        }


def _padded(rows: Sequence[Any], pad: int) -> torch.Tensor:
    grid = Grid(np.array([len(row) for row in rows]))
    return torch.from_numpy(grid.fill(np.concatenate(rows), pad, np.int64)[0])


def _apart(rows: Sequence[Any], lengths: list[np.ndarray]) -> list[np.ndarray]:
    return np.split(np.concatenate(rows), np.cumsum(np.concatenate(lengths))[:-1])


def _example_lengths(row: Example) -> np.ndarray:
    if "seq_lengths" in row:
        lengths = np.asarray(row["seq_lengths"], np.int64)
    elif "position_ids" in row:
        positions = np.asarray(row["position_ids"])
        lengths = np.diff(np.flatnonzero(positions == 0), append=len(positions))
    else:
        raise ConfigError(
            "these rows do not say where their packed examples begin, so those would attend to each other. "
            "Trainer removes position_ids if the model takes none: for a causal model, set "
            "remove_unused_columns=False and use collator(unpack=True); for an encoder-decoder model, write "
            "the dataset without pack. Also check that to_hf and collator got the same layout."
        )
    if lengths.sum() != len(row["input_ids"]):
        raise ConfigError(
            f"a packed row of {lengths.sum():,} tokens now has {len(row['input_ids']):,}. "
            "If the trainer cut it, set max_length=None."
        )
    return lengths


def _borders(lengths: list[np.ndarray]) -> dict[str, Any]:
    """Where each example begins, in every form that an attention kernel looks for. Padding is one more."""
    width = max(1, *(int(row.sum()) for row in lengths))
    runs = np.concatenate([np.append(row, width - row.sum()) for row in lengths])
    runs = runs[runs > 0]
    edges, longest = torch.from_numpy(offsets_of(runs).astype(np.int32)), int(runs.max())
    return {
        # transformers goes by these only if there is neither an attention mask nor a cache.
        "position_ids": torch.from_numpy(ranges(np.zeros_like(runs), runs)).long().view(-1, width),
        "use_cache": False,
        # Flash attention goes by position_ids only in a batch of one row.
        "cu_seq_lens_q": edges,
        "cu_seq_lens_k": edges,
        "max_length_q": longest,
        "max_length_k": longest,
    }
