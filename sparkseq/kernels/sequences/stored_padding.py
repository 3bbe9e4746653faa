"""Notices rows that another tool has padded."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparkseq.arrays.ragged import lengths_of, offsets_of
from sparkseq.findings import Finding
from sparkseq.kernels.base import Kernel, Tally


@dataclass(frozen=True)
class WarnOfPadding(Kernel):
    mask: str
    # A cut to this length at this side does harm only if the padding is at the other side.
    cut: tuple[int, str] | None = None

    def run(self, batches: Iterator[pa.RecordBatch], tally: Tally) -> Iterator[pa.RecordBatch]:
        finding = Finding(
            "stored_padding",
            f"{self.mask!r} marks padding, which this step takes for text. Remove it first with compute, "
            f"from the ids and then from the mask, as in filter(input_ids, (id, n) -> {self.mask}[n] = 1).",
        )
        for batch in batches:
            masks = batch[self.mask]
            is_padding = pc.invert(masks.flatten().cast(pa.bool_())).fill_null(False).to_numpy(False)
            lengths = lengths_of(masks)
            edges = offsets_of(lengths)
            if self.cut:
                length, side = self.cut
                harmed = is_padding[(edges[:-1] if side == "right" else edges[1:] - 1)[lengths > length]]
            else:
                harmed = np.diff(offsets_of(is_padding)[edges])
            tally.warn(finding, int(np.count_nonzero(harmed)))
            yield batch
