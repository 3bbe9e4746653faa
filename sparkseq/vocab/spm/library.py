"""Rows through the SentencePiece library itself."""

from __future__ import annotations

import pyarrow as pa
import sentencepiece

from sparkseq.arrays.ragged import Ragged

LEAST_ARRAY_ROW = 200


def encode_with_library(
    processor: sentencepiece.SentencePieceProcessor, texts: pa.Array | list[str]
) -> Ragged:
    # As bytes, which the library takes without converting them, even where they are not valid UTF-8.
    rows = (
        texts
        if isinstance(texts, list)
        else texts.view(pa.large_binary()).to_numpy(zero_copy_only=False).tolist()
    )
    # Newer versions can return an array a row, which pays off against a Python int an id on long rows.
    if hasattr(processor, "EncodeAsNumpy") and sum(map(len, rows)) > LEAST_ARRAY_ROW * len(rows):
        return Ragged.from_buffers(processor.EncodeAsNumpy(rows, num_threads=1))
    return Ragged.from_lists(processor.encode(rows, num_threads=1))
