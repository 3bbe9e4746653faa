"""Warns of values in the user's labels and loss masks that a loss would misread. The first rows tell."""

from __future__ import annotations

import logging

import pyarrow as pa
import pyarrow.compute as pc

from sparkseq.arrays.ragged import is_list
from sparkseq.arrays.sequence_column import LOSS_MASKS, MOST_CLASSES, NO_LOSS, SequenceColumn
from sparkseq.dataset.batching.grids import each_window
from sparkseq.dataset.batching.selection import Selection

log = logging.getLogger("sparkseq")

_ROWS_SEEN = 200
_PADDING_RUN = 3  # of one id, which hardly any text ends with


def doubt_values(selection: Selection, column: SequenceColumn) -> None:
    if (rows := selection.first_batch(column)) is None:
        return
    lists = rows[column.name]
    items = each_window(lists).flatten() if is_list(lists.type) else lists
    if not pa.types.is_integer(items.type) or not len(values := pc.unique(items).drop_null().to_numpy()):
        return
    if column.name in LOSS_MASKS:
        if values.max() > 1 or values.min() < 0:
            log.warning(
                "%s holds other numbers than 0 and 1, and each of those counts as 1. For weights, use "
                "layout='plain'.",
                column.name,
            )
    elif len(negative := values[(values < 0) & (values != NO_LOSS)]):
        log.warning(
            "%s hold %d, but only %d means no loss. Replace it in the pipeline.",
            *(column.name, negative[0], NO_LOSS),
        )
    elif values.max() > MOST_CLASSES and not column.companions and _end_in_padding(each_window(lists)):
        log.warning(
            "most %s end in a run of one id, as padded ones do, and the loss is on that too. Put %d there, "
            "or remove the padding in the pipeline.",
            *(column.name, NO_LOSS),
        )


def _end_in_padding(lists: pa.Array) -> bool:
    ends = [row[-_PADDING_RUN:] for row in lists.slice(0, _ROWS_SEEN).to_pylist() if row]
    return sum(end == [end[0]] * _PADDING_RUN and end[0] != NO_LOSS for end in ends) > len(ends) / 2
