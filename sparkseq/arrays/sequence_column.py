"""What belongs to a sequence column. The plan, the kernels, the manifest and the reader all go by this."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np
import pyarrow as pa

from sparkseq.arrays.ragged import lengths_of, ranges
from sparkseq.columns import stem
from sparkseq.errors import DataError

PREFERENCE_ROLES = ("prompt", "chosen", "rejected")
NO_LOSS = -100  # the label that torch's losses leave out
MOST_CLASSES = 2000  # a higher label is a token
# Names of the user's lists: those that say what to learn, and those that only ever describe other ids.
TEACHING_NAME = re.compile(
    r"(^|_)(labels?|masks?|loss|weights?|trainable)$|_tags$|^is_(assistant|completion)$"
)
MASK_NAME = re.compile(r"(^|_)(masks?|type_ids|position_ids)$")
# Of any list that likely has an item for each token.
TELLING_NAME = re.compile(
    r"mask|label|loss|logp|weight|offset|type_ids|position_ids|_pieces$|(ner|pos|chunk|bio|slot)_tags$",
    re.IGNORECASE,
)
PADDING_MASK = re.compile(r"attention_masks?$|(^|_)(attn|input|pad|padding|src|source|encoder)_masks?$")
_FLAGS = re.compile(r"(list<\w+: )+bool>+")
POSITIONS = "position_ids"
SPECIAL_MASK = "special_tokens_mask"  # is 1 at padding
NULL_AT_NO_WORD = ("word_ids", "sequence_ids")  # as transformers gives them
LOSS_MASKS = ("completion_mask", "assistant_masks", "loss_mask")  # as TRL, transformers and Megatron say
OPTIONAL_FACTS = ("packed_length", "padded", "packed_total", "loss", "role", "joined")


@dataclass(frozen=True)
class SequenceColumn:
    """A column of integer lists: how it was made and shaped, and the columns that go with it."""

    name: str
    vocab: str | None = None
    bos: bool = False
    eos: bool = False
    packed_length: int | None = None
    padded: str | None = None  # "right" or "left"
    packed_total: bool = False  # `packed_length` bounds all packed columns together
    loss: bool = False  # it has a mask, with 1 for each token to train on and 0 for the others
    role: str | None = None  # "conversation", or one of PREFERENCE_ROLES
    joined: bool = False  # one side of a pair that was encoded as one text
    # Only within one step: the user's own columns that hold an item for each token.
    followers: tuple[str, ...] = ()
    # It is one of those, and is known here only because it was padded along with its ids.
    follows: bool = field(default=False, compare=False)
    # Only in a stored dataset: the ids that its manifest counts.
    unk_id: int | None = None
    byte_ids: Sequence[int] = field(default=(0, 0), compare=False)

    @property
    def stem(self) -> str:
        return stem(self.name)

    @property
    def segments_column(self) -> str:
        """Where a packed column has the length of each example in a row."""
        return f"{self.stem}_segment_lengths"

    @property
    def length_column(self) -> str:
        """Where a padded column has its number of real tokens."""
        return f"{self.stem}_length"

    @property
    def windows_column(self) -> str:
        return f"{self.stem}_windows"

    @property
    def loss_column(self) -> str:
        return f"{self.stem}_loss"

    @property
    def packed(self) -> bool:
        return self.packed_length is not None

    @property
    def per_token(self) -> tuple[str, ...]:
        """The companions with an item for each token, which are cut, joined and padded with the ids."""
        return (self.loss_column,) * self.loss + self.followers

    @property
    def companions(self) -> list[str]:
        """The columns without which this one cannot be understood."""
        shape = [self.segments_column] * self.packed + [self.length_column] * bool(self.padded)
        return shape + [self.loss_column] * self.loss

    @property
    def family(self) -> tuple[str, ...]:
        """Every name that a column made from this one can have."""
        return self.segments_column, self.windows_column, self.length_column, *[self.loss_column] * self.loss

    def entry(self) -> dict[str, Any]:
        """For the manifest."""
        shape = {key: value for key in OPTIONAL_FACTS if (value := getattr(self, key))}
        ids = {"vocab": self.vocab, "unk_id": self.unk_id, "byte_ids": list(self.byte_ids)}
        return {"bos": self.bos, "eos": self.eos, **shape, **(ids if self.vocab else {})}

    def lengths(self, batch: pa.RecordBatch) -> np.ndarray:
        """The number of real tokens in each row."""
        if self.padded:
            return batch[self.length_column].fill_null(0).to_numpy().astype(np.int64)
        return lengths_of(batch[self.name])

    def example_lengths(self, batch: pa.RecordBatch) -> np.ndarray:
        """The length of each example: one for each row, or for each segment of packed rows."""
        if self.packed:
            return batch[self.segments_column].flatten().to_numpy().astype(np.int64)
        return self.lengths(batch)

    def real(self, batch: pa.RecordBatch) -> np.ndarray:
        """The indices of the real tokens among the flat values."""
        stored, true = lengths_of(batch[self.name]), self.lengths(batch)
        if (true > stored).any():
            raise DataError(
                f"{self.length_column!r} must count the real tokens of {self.name!r}, but is larger than a "
                "row. A step after pad has replaced it: give that column another name."
            )
        return ranges(np.cumsum(stored) - (true if self.padded == "left" else stored), true)

    def tokens(self, batch: pa.RecordBatch) -> pa.Array:
        """All real tokens, end to end. Unlike TokenRows, this takes nulls among them."""
        values = batch[self.name].flatten()
        return values.take(self.real(batch)) if self.padded else values


def sequence_columns(entries: Mapping[str, Mapping[str, Any]]) -> list[SequenceColumn]:
    """Those among the `columns` of a manifest."""
    facts = {fact.name for fact in fields(SequenceColumn)}
    found = [
        SequenceColumn(name, **{fact: entry[fact] for fact in facts & entry.keys()})
        for name, entry in entries.items()
        if entry.get("sequence")
    ]
    # Packing turns every other column into a list, which does not make it a sequence.
    return [column for column in found if column.packed] or found


def padded_along(manifest: Mapping[str, Any]) -> list[str]:
    """The user's lists that pad took along with ids. The manifest shows it only by their counts of tokens."""
    padded = [column for column in sequence_columns(manifest["columns"]) if column.padded]
    counts = {c.name: [split["tokens"][c.name] for split in manifest["splits"].values()] for c in padded}
    ids = [c.name for c in padded if c.vocab or (c.name.endswith("_ids") and not MASK_NAME.search(c.name))]
    ids = ids or [name for name in counts if not TEACHING_NAME.search(name) and not MASK_NAME.search(name)]
    return [name for name in counts if name not in ids and counts[name] in map(counts.get, ids)]


def own_teaching(columns: Mapping[str, Mapping[str, Any]]) -> list[str]:
    """The user's own labels and masks among a manifest's columns."""
    companions = {name for column in sequence_columns(columns) for name in column.companions}
    return [
        name
        for name, entry in columns.items()
        if (TEACHING_NAME.search(name) or _FLAGS.fullmatch(entry["type"])) and name not in companions
        if name in ("label", "labels") or "list<" in entry["type"]
    ]


def tokenized(columns: Iterable[SequenceColumn]) -> list[SequenceColumn]:
    """Those that hold token ids. Without any, the other integer lists stand in for them."""
    return [column for column in columns if column.vocab] or list(columns)


def preference(columns: Iterable[SequenceColumn]) -> tuple[SequenceColumn, ...] | None:
    """The prompt, the chosen answer and the rejected one, if all three are there."""
    by_role = {column.role: column for column in columns}
    return (
        tuple(by_role[role] for role in PREFERENCE_ROLES) if by_role.keys() >= {*PREFERENCE_ROLES} else None
    )
