"""A `datasets.Dataset` whose ids TRL's trainers take as they are."""

from __future__ import annotations

import inspect
import logging
from collections.abc import Callable
from typing import Any

import datasets

from sparkseq.arrays.ragged import lengths_of
from sparkseq.dataset.trainers.examples import PREFERENCE_COLUMNS
from sparkseq.errors import ConfigError

log = logging.getLogger("sparkseq")

_DONE_BY_THE_PIPELINE = ("extract_prompt", "add_eos", "tokenize_fn", "truncate")


class TokenizedDataset(datasets.Dataset):
    """TRL prepares every dataset through `map` and `filter`, and DPOTrainer has no way to turn that off.

    So this class passes over those of TRL's functions that would tokenize, cut or drop rows. Anyone
    else's run as usual. `shuffle`, `shard`, `train_test_split` and the like go through `select`.
    """

    def map(self, function: Callable[..., Any] | None = None, *args: Any, **options: Any) -> Any:
        name = _name_in_trl(function)
        if name.startswith("_pack"):
            raise ConfigError(
                "TRL's packing would cut these rows, and lose the borders of those that are packed already. "
                "Set packing=False, and use the pack op in the pipeline."
            )
        if name in _DONE_BY_THE_PIPELINE and self._has_ids():
            return self
        return _as_tokenized(super().map(function, *args, **options))

    def filter(self, function: Callable[..., Any] | None = None, *args: Any, **options: Any) -> Any:
        if function is None or not _name_in_trl(function) or not self._has_ids():
            return _as_tokenized(super().filter(function, *args, **options))
        # Both trainers filter just when they have a max_length, which only their frames show.
        caller = inspect.currentframe().f_back  # type: ignore[union-attr]
        if limit := getattr(caller.f_locals.get("args"), "max_length", None):  # type: ignore[union-attr]
            self._check_lengths(limit)
        return self

    def select(self, *args: Any, **options: Any) -> Any:
        return _as_tokenized(super().select(*args, **options))

    def _has_ids(self) -> bool:
        names = set(self.column_names)
        return names >= {"input_ids", "labels"} or names >= set(PREFERENCE_COLUMNS)

    def _check_lengths(self, limit: int) -> None:
        is_preference = "input_ids" not in self.column_names
        longer = 0
        for rows in self.with_format("arrow").iter(1000):
            if is_preference:
                prompt, chosen, rejected = (lengths_of(rows[n].combine_chunks()) for n in PREFERENCE_COLUMNS)
                lengths = prompt + chosen.clip(min=rejected)
            else:
                lengths, labelled = (lengths_of(rows[n].combine_chunks()) for n in ("input_ids", "labels"))
                if (lengths != labelled).any():
                    raise ConfigError(
                        "these pairs are laid out for an encoder and a decoder, but TRL trains causal "
                        "models. Pass layout='causal' to to_hf and to collator."
                    )
            longer += int((lengths > limit).sum())
        if longer:
            effect = "Dataset.collator() keeps them whole; TRL's own cuts them" if is_preference else ""
            log.warning(
                f"{longer:,} of {len(self):,} rows are longer than the trainer's max_length of {limit:,}. "
                f"{effect or 'They are kept whole'}. To shorten them, use truncate in the pipeline; "
                "otherwise set max_length=None."
            )


def _name_in_trl(function: Callable[..., Any] | None) -> str:
    is_trls = (getattr(function, "__module__", None) or "").partition(".")[0] == "trl"
    return getattr(function, "__name__", "") if is_trls else ""


def _as_tokenized(dataset: datasets.Dataset) -> datasets.Dataset:
    dataset.__class__ = TokenizedDataset
    return dataset
