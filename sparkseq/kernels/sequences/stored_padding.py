"""Notices rows that another tool has padded."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparkseq.findings import Finding
from sparkseq.kernels.base import Kernel, Tally

ATTENTION_MASK = "attention_mask"
_PACKED = Finding(
    "padding_packed",
    f"{ATTENTION_MASK!r} marks padding, which is packed as if it were text, and is attended to. Remove it "
    f"first with compute, as in filter(input_ids, (id, n) -> {ATTENTION_MASK}[n] = 1).",
)


class WarnOfPadding(Kernel):
    def run(self, batches: Iterator[pa.RecordBatch], tally: Tally) -> Iterator[pa.RecordBatch]:
        for batch in batches:
            masks = batch[ATTENTION_MASK]
            is_padding = pc.invert(masks.flatten().cast(pa.bool_()))
            tally.warn(_PACKED, len(np.unique(pc.list_parent_indices(masks).filter(is_padding))))
            yield batch
