"""Which stored columns a batch is made of, and what a layout must know about them."""

from __future__ import annotations

import logging
import re
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparkseq.arrays.ragged import Ragged, is_list, lengths_of
from sparkseq.arrays.sequence_column import (
    NO_LOSS,
    NULL_AT_NO_WORD,
    PADDING_MASK,
    SequenceColumn,
    own_teaching,
    sequence_columns,
)
from sparkseq.arrays.token_rows import TokenRows
from sparkseq.columns import TRAIN
from sparkseq.dataset.batching.grids import each_window, items_beside
from sparkseq.dataset.read.shard_reader import Shard, scan
from sparkseq.errors import ConfigError, suggest

log = logging.getLogger("sparkseq")

_INTEGER_LIST = re.compile(r"(list<\w+: )+int\d+>+")
_NEARLY_ALL = 0.8  # of the rows that have items


class Selection:
    def __init__(
        self,
        manifest: dict[str, Any],
        split: str,
        shards: Sequence[Shard],
        columns: list[str] | None,
        pad_value: int | None,
    ) -> None:
        self._vocabs = manifest.get("vocabs", {})
        self.pad_value = pad_value
        self.named = columns is not None
        stored = {column.name: column for column in sequence_columns(manifest["columns"])}
        companions = {name for column in stored.values() for name in column.companions}
        self.teaching = own_teaching(manifest["columns"])  # whether they are read or not
        self.made_masks = [column.loss_column for column in stored.values() if column.loss]
        self.stored = list(manifest["columns"])
        if columns is None:
            columns = [name for name in manifest["columns"] if name not in companions]
        self._shards = shards
        self._integer_lists = [
            name for name, entry in manifest["columns"].items() if _INTEGER_LIST.fullmatch(entry["type"])
        ]
        self._padding_masks = [column for name, column in stored.items() if PADDING_MASK.search(name)]
        for name in stored.keys() & {*columns} & {*NULL_AT_NO_WORD}:
            if (rows := self.first_batch(stored[name])) is not None and rows[name].flatten().null_count:
                del stored[name]
        self.sequences = [stored[name] for name in columns if name in stored]
        windows = [column.windows_column for column in self.sequences if column.windows_column in columns]
        self.window_sizes = {name: size for name in windows if (size := _window_size(shards, name))}
        masks = [column.loss_column for column in self.sequences if column.loss]
        self.others = [name for name in columns if name not in (*stored, *self.window_sizes, *masks)]
        self.packed = any(column.packed for column in stored.values())
        counts = manifest["splits"][split]
        self._rows = counts["rows"]
        self.shares_rows = self.packed and (split == TRAIN or counts["examples"] != counts["rows"])

    def beside(self, column: SequenceColumn, name: str) -> SequenceColumn | None:
        """The column of this name, if it is read and its first rows have an integer for each token."""
        other = next((each for each in self.sequences if each.name == name), None)
        other = other or (SequenceColumn(name) if name in self.others else None)
        if other is None:
            return None
        rows = self.first_batch(column, other)
        if rows is not None and items_beside(TokenRows.of(column, rows), rows, other) is None:
            _warn_if_nearly_beside(column, name, rows)
            return None
        return other

    def marking_padding(self) -> list[str]:
        """The stored masks that show, in the first rows, padding which another tool added."""
        batches = ((mask, self.first_batch(mask)) for mask in self._padding_masks)
        return [
            mask.name for mask, rows in batches if rows and pc.any(pc.equal(mask.tokens(rows), 0)).as_py()
        ]

    def holding_no_loss(self, used: Collection[str]) -> list[str]:
        """The other lists that are labels, whatever their names, as their first rows hold NO_LOSS."""
        names = [name for name in self._integer_lists if name not in used]
        return [name for name, values in self._first_values(names).items() if NO_LOSS in values]

    def holding_flags(self, column: SequenceColumn, used: Collection[str]) -> list[str]:
        """The other lists that are masks, whatever their names, as they have a 0 or a 1 for each token."""
        names = self.as_long_as(column, [name for name in self._integer_lists if name not in used])
        return [name for name, values in self._first_values(names).items() if values == {0, 1}]

    def _first_values(self, names: Sequence[str]) -> dict[str, set[int | None]]:
        if not names or (rows := self.first_batch(*map(SequenceColumn, names))) is None:
            return {}
        return {name: {*pc.unique(each_window(rows[name]).flatten()).to_pylist()} for name in names}

    def is_told_by_first_rows(self, name: str) -> bool:
        """Of a padding mask. Rows of one length may just be full, and later ones padded."""
        mask = next((each for each in self._padding_masks if each.name == name), None)
        if mask is None:
            return False
        rows = self.first_rows(mask)
        return len(rows.lengths) == self._rows or len(set(rows.lengths)) > 1 or not rows.values.all()

    def as_long_as(self, column: SequenceColumn, names: Collection[str]) -> list[str]:
        """The lists among these that are as long as the stored column in each of the first rows."""
        if not names or (rows := self.first_batch(column, *map(SequenceColumn, names))) is None:
            return []
        lists = (name for name in sorted(names) if is_list(rows[name].type))
        return [
            name for name in lists if np.array_equal(lengths_of(rows[name]), lengths_of(rows[column.name]))
        ]

    def first_batch(self, *columns: SequenceColumn) -> pa.RecordBatch | None:
        names = [name for column in columns for name in (column.name, *column.companions)]
        return next(iter(scan(self._shards, names)), None)

    def first_rows(self, column: SequenceColumn) -> Ragged:
        rows = self.first_batch(column)
        return Ragged.from_lists([]) if rows is None else TokenRows.of(column, rows).ids

    def vocab(self, column: SequenceColumn) -> dict[str, Any]:
        """The manifest's entry of the column's vocabulary; empty if it has none."""
        return self._vocabs.get(column.vocab, {})


def stored_names(manifest: dict[str, Any], columns: object) -> list[str] | None:
    """Checks a `columns` argument. `encoder` stands for `encoder_ids` if the text was not kept."""
    if columns is None:
        return None
    names = [columns] if isinstance(columns, str) else columns
    if not isinstance(names, list | tuple) or not names or not all(isinstance(name, str) for name in names):
        raise ConfigError(f"columns must be a list of column names, not {columns!r}.")
    known = manifest["columns"]
    for name in names:
        if name not in known and f"{name}_ids" not in known:
            raise ConfigError(f"unknown column {name!r}. {suggest(name, known)}")
    return list(dict.fromkeys(name if name in known else f"{name}_ids" for name in names))


def _warn_if_nearly_beside(column: SequenceColumn, name: str, rows: pa.RecordBatch) -> None:
    if not is_list(rows[name].type):
        return
    lengths = lengths_of(rows[name])
    fits = lengths == lengths_of(rows[column.name])
    if not fits.all() and np.count_nonzero(fits) > _NEARLY_ALL * np.count_nonzero(lengths):
        log.warning(
            "%r is as long as %s in all but %d of the first %d rows, where it is null or has another length. "
            "So it is not taken to belong to those ids. Mend or drop these rows in the pipeline.",
            *(name, column.name, np.count_nonzero(~fits), len(rows)),
        )


def _window_size(shards: Sequence[Shard], name: str) -> int | None:
    """The length of the first window, which only the data knows. None if the column holds no window."""
    for batch in scan(shards, [name]):
        kind = batch[name].type
        if not is_list(kind) or not is_list(kind.value_type):
            break
        if len(windows := each_window(batch[name])):
            return int(lengths_of(windows)[0])
    return None
