"""Which stored columns are a model's input and target, and which say where its loss lies."""

from __future__ import annotations

import logging

import numpy as np
import pyarrow as pa

from sparkseq.arrays.sequence_column import (
    LOSS_MASKS,
    MASK_NAME,
    NO_LOSS,
    SequenceColumn,
    preference,
    tokenized,
)
from sparkseq.arrays.token_rows import TokenRows
from sparkseq.dataset.batching.column_layouts import Layout
from sparkseq.dataset.batching.grids import items_beside
from sparkseq.dataset.batching.label_doubts import doubt_values
from sparkseq.errors import ConfigError, DataError

log = logging.getLogger("sparkseq")

LABELS, ATTENTION = "labels", "attention_mask"
# Columns of the user's that are taken in place of those made here.
_GIVEN = (LABELS, ATTENTION, *LOSS_MASKS)
_NOT_PASSED_ON = ("position_ids", "token_type_ids")


class ForModel(Layout):
    """Takes one sequence column or an encoder and a decoder, and other columns only when named."""

    # Whether columns=[X, "labels"] is a pair even if the two are equally long.
    _named_labels_are_a_target = True

    def __post_init__(self) -> None:
        self._given: dict[str, SequenceColumn] = {}
        super().__post_init__()
        given = [name for column in self._given.values() for name in (column.name, *column.companions)]
        self.others = [name for name in self.others if name not in given]
        self.columns = list(dict.fromkeys([*self.columns, *given]))
        self._warn_of_unused()
        for column in dict.fromkeys([*self._given.values(), *self._sequences]):
            if column.name in (LABELS, *LOSS_MASKS):
                doubt_values(self.selection, column)
        if LABELS in self._given and len(self._sequences) == 1:
            self._doubt_labels(self._sequences[0], self._given[LABELS])

    def warn_of_numbered_mask(self) -> None:
        """For a caller that does not pass the mask on."""
        mask = self._given.get(ATTENTION)
        if mask in self.selection.sequences and self.selection.first_rows(mask).values.max(initial=0) > 1:
            log.warning(
                "%s numbers the examples of packed rows, but here each row counts as one text. To keep that "
                "mask, read batches with layout='hf'.",
                ATTENTION,
            )

    def _doubt_labels(self, column: SequenceColumn, labels: SequenceColumn) -> None:
        """A language model's labels are its ids. Shifted ones, and a padded target's, are not."""
        if (rows := self.selection.first_batch(column, labels)) is None:
            return
        tokens = TokenRows.of(column, rows)
        ids, items = tokens.ids.values, items_beside(tokens, rows, labels)
        assert items is not None
        is_own, is_next = ((items == each)[items != NO_LOSS] for each in (ids, np.roll(ids, -1)))
        if (is_next & ~is_own).sum() > len(is_own) / 2:
            log.warning(
                "%s seem to be shifted by one already, but with this layout they are shifted again, so a "
                "model would learn the token after the next. Store them unshifted, or use layout='plain'.",
                LABELS,
            )
        elif self._named_labels_are_a_target and (~is_own & ~is_next).sum() > len(is_own) / 2:
            log.warning(
                "%s are as long as %s, so this layout takes the two for one text, but they hold other ids. "
                "If they are a target, remove any padding in the pipeline, and pass columns=[%r, %r].",
                *(LABELS, column.name, column.name, LABELS),
            )

    def _warn_of_unused(self) -> None:
        unused = [name for name in self.selection.teaching if name not in self.columns]
        unused += self.selection.holding_no_loss([*self.columns, *unused])
        known = [*self.columns, *unused, *self.selection.made_masks, *_NOT_PASSED_ON]
        unused += self.selection.holding_flags(self._sequences[-1], known)
        if not self._given.keys() - {ATTENTION} and not any(c.loss or c.role for c in self._sequences):
            unused += self.selection.made_masks
        if unused := [name for name in unused if not self.selection.is_told_by_first_rows(name)]:
            log.warning(
                "this layout takes its labels from %s, and does not use the stored %s. It takes lists called "
                "%s, if they have an integer for each token and columns= does not leave them out. For "
                "others, such as classes, use layout='plain'.",
                f"the stored {LABELS!r}" if LABELS in self._given else self._sequences[-1].name,
                ", ".join(map(repr, unused)),
                ", ".join((LABELS, *LOSS_MASKS)),
            )
        stored = self.selection.stored
        for name in (name for name in _NOT_PASSED_ON if name in stored):
            log.warning("this layout does not give the stored %r. To get it, use layout='plain'.", name)
        for column in (column for column in self._sequences if not column.vocab and not column.companions):
            for name in sorted({column.length_column, column.segments_column, "seq_lengths"} & {*stored}):
                log.warning(
                    "%r suggests that %s was padded or packed, but this dataset does not know that, so each "
                    "row counts as one text. If sparkseq shaped it, read that dataset with read_dataset. "
                    "Otherwise start from rows that are neither.",
                    *(name, column.name),
                )

    def _choose(self) -> list[SequenceColumn]:
        columns = self._with_given() or self._ids()
        if len(columns) == 2:
            for name in (column.name for column in columns if MASK_NAME.search(column.name)):
                raise ConfigError(
                    f"this layout takes two columns for a source and a target, but {name!r} holds no tokens. "
                    "Leave it out of columns=, or use layout='plain'."
                )
            names = {LABELS, *LOSS_MASKS} - {column.name for column in columns}
            attention = {name: column for name, column in self._given.items() if name == ATTENTION}
            self._given = attention | self._beside(columns[1], names)
        return columns

    def _with_given(self) -> list[SequenceColumn] | None:
        """The columns to use if there is only one of ids, and the user has stored labels or masks for it."""
        by_name, named = {column.name: column for column in self.selection.sequences}, self.selection.named
        ids = [column for column in by_name.values() if column.name not in _GIVEN]
        ids = ids if named else tokenized(ids)
        ids = [column for column in ids if column.name == "input_ids" and not named] or ids
        if len(ids) != 1:
            return None
        self._given, labels = self._beside(ids[0], set(_GIVEN)), by_name.get(LABELS)
        if labels and named and self._named_labels_are_a_target and ATTENTION not in by_name:
            return [column for column in by_name.values() if column in (ids[0], labels)]
        if labels and LABELS not in self._given and (named or ids[0].name == "input_ids"):
            if self.selection.first_rows(labels).starts_with(NO_LOSS).any():
                log.warning(
                    "%s are taken for a decoder's, as they are not as long as %s, but they start with %d. "
                    "If they belong to those ids, give them an item for each token, even a bos or an eos.",
                    *(LABELS, ids[0].name, NO_LOSS),
                )
            return [ids[0], labels]  # a decoder's
        return ids if self._given or (not named and by_name.keys() & set(_NOT_PASSED_ON)) else None

    def _ids(self) -> list[SequenceColumn]:
        columns = self.selection.sequences if self.selection.named else tokenized(self.selection.sequences)
        if preference(columns):
            raise ConfigError(
                "these are preferences, and this layout has room for one answer. Use layout='plain', or "
                "to_hf for TRL's DPOTrainer. To train on the chosen answers, pass "
                "columns=['prompt', 'chosen']."
            )
        if len(columns) > 2:
            columns = [column for column in columns if column.name not in _GIVEN]
        by_stem = {column.stem: column for column in columns}
        if {"encoder", "decoder"} <= by_stem.keys() and (len(columns) == 2 or not self.selection.named):
            return [by_stem["encoder"], by_stem["decoder"]]
        if len(columns) == 1 or (len(columns) == 2 and self.selection.named):
            return columns
        if not columns:
            raise ConfigError(
                "this layout needs a column of token ids, and there is none among those read. "
                "Add tokenize to the pipeline, or use layout='plain'."
            )
        raise ConfigError(
            f"this layout cannot tell which of {', '.join(column.name for column in columns)} to use. "
            "Pass columns=[TEXT] or columns=[SOURCE, TARGET]. A mask for the loss is used if it is stored "
            "as loss_mask."
        )

    def _beside(self, ids: SequenceColumn, names: set[str]) -> dict[str, SequenceColumn]:
        return {name: found for name in sorted(names) if (found := self.selection.beside(ids, name))}

    def _items(self, name: str, tokens: TokenRows, rows: pa.RecordBatch) -> np.ndarray | None:
        """Of the user's column of this name, if it is taken."""
        if name not in self._given:
            return None
        if (items := items_beside(tokens, rows, self._given[name])) is None:
            raise DataError(
                f"{name} has a whole number for each token of {tokens.column.name} in some rows and not in "
                "others. Mend it in the pipeline, or leave it out with columns=."
            )
        return items

    def _labels(
        self, target: TokenRows, rows: pa.RecordBatch, attended: np.ndarray | None = None
    ) -> np.ndarray:
        """One for each token: the user's own or else the ids, and NO_LOSS wherever a mask is 0."""
        labels, masks = self._items(LABELS, target, rows), [self._items(n, target, rows) for n in LOSS_MASKS]
        if labels is None:
            labels, masks = target.ids.values, [*masks, target.loss, attended]
        for mask in masks:
            labels = labels if mask is None else np.where(mask, labels.astype(np.int64), NO_LOSS)
        return labels

    def _passes_on(self, name: str) -> bool:
        return self.selection.named

    def _has_windows(self, column: SequenceColumn) -> bool:
        return False
