"""Rows through the SentencePiece library itself."""

from __future__ import annotations

import pyarrow as pa
import sentencepiece

from sparkseq.vocab.ragged import Ragged


def encode_with_library(
    processor: sentencepiece.SentencePieceProcessor, texts: pa.Array | list[str]
) -> Ragged:
    # As bytes, which the library takes without converting them, even where they are not valid UTF-8.
    rows = (
        texts
        if isinstance(texts, list)
        else texts.view(pa.large_binary()).to_numpy(zero_copy_only=False).tolist()
    )
    if hasattr(processor, "EncodeAsNumpy"):  # newer versions need no Python int for each id
        return Ragged.from_buffers(processor.EncodeAsNumpy(rows, num_threads=1))
    return Ragged.from_lists(processor.encode(rows, num_threads=1))
