"""Text columns to columns of ids or pieces."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import pyarrow as pa

from sparkseq.arrays.rows import with_columns, with_field
from sparkseq.kernels.base import Kernel, Tally
from sparkseq.vocab.tokenizer import Tokenizer


@dataclass(frozen=True)
class TokenizeKernel(Kernel):
    vocabs: Mapping[str, Tokenizer]  # by text column
    add_bos: bool = False
    add_eos: bool = True
    output: str = "ids"
    keep_text: bool = False

    def __post_init__(self) -> None:
        for vocab in self.vocabs.values():
            vocab.bos_and_eos(self.add_bos, self.add_eos)  # a missing id fails here, on the driver

    def schema(self, incoming: pa.Schema) -> pa.Schema:
        kind = pa.list_(pa.int32() if self.output == "ids" else pa.string())
        for name in self.vocabs:
            incoming = with_field(incoming, f"{name}_{self.output}", kind)
            if not self.keep_text:
                incoming = incoming.remove(incoming.get_field_index(name))
        return incoming

    def run(self, batches: Iterator[pa.RecordBatch], tally: Tally) -> Iterator[pa.RecordBatch]:
        encode = Tokenizer.encode if self.output == "ids" else Tokenizer.encode_pieces
        for batch in batches:
            made = {
                f"{name}_{self.output}": encode(
                    vocab, batch[name], add_bos=self.add_bos, add_eos=self.add_eos
                )
                for name, vocab in self.vocabs.items()
            }
            yield with_columns(batch, self.schema(batch.schema), made)
