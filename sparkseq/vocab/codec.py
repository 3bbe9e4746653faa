"""What a tokenizer library has to offer to stand behind a Vocab."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import pairwise

import pyarrow as pa

from sparkseq.arrays.ragged import Ragged

SPECIAL_IDS = ("pad_id", "eos_id", "bos_id", "unk_id")


def sentinel_piece(number: int) -> str:
    return f"<extra_id_{number}>"


class Codec(ABC):
    """A loaded model. There is one a process for each model file, shared by all threads."""

    size: int
    special_ids: dict[str, int | None]  # what the file itself says, under the names in SPECIAL_IDS
    byte_ids = range(0)

    @property
    def path(self) -> str | None:
        """How large batches are encoded, for a file whose form decides that."""
        return None

    def rival_tokens(self) -> tuple[str, str] | None:
        """Two added tokens that match the same text. The library picks one anew at each load."""
        return None

    @abstractmethod
    def encode(self, texts: pa.Array) -> Ragged:
        """The ids of a large_string array without nulls."""

    def encode_pieces(self, texts: pa.Array) -> Iterable[list[str]]:
        ids = self.encode(texts)
        return (self.pieces(ids.values[start:stop].tolist()) for start, stop in pairwise(ids.offsets))

    @abstractmethod
    def decode(self, rows: list[list[int]]) -> list[str]: ...

    @abstractmethod
    def pieces(self, ids: Sequence[int]) -> list[str]: ...

    @abstractmethod
    def find(self, piece: str) -> int | None: ...

    @abstractmethod
    def with_control_pieces(self, pieces: list[str]) -> bytes:
        """The model file with these pieces added at its end, in a form that text never produces."""

    @cached_property
    def sentinels(self) -> range:
        """The ids of `<extra_id_0>`, `<extra_id_1>` and so on, for as long as they count downward."""
        first = self._find_sentinel(0)
        if first is None:
            return range(0)
        count = 1
        while self._find_sentinel(count) == first - count:
            count += 1
        return range(first, first - count, -1)

    def _find_sentinel(self, number: int) -> int | None:
        found = self.find(sentinel_piece(number))
        return self.find("▁" + sentinel_piece(number)) if found is None else found  # as mT5 spells it
