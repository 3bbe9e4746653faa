"""Text columns to columns of ids or pieces."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparkseq.arrays.ragged import Ragged, enumerate_items, offsets_of, ranges
from sparkseq.arrays.rows import with_columns, with_field
from sparkseq.findings import Finding
from sparkseq.kernels.base import Kernel, Tally
from sparkseq.kernels.tokens.controls import ControlTokens
from sparkseq.kernels.tokens.special import SpecialEncoder
from sparkseq.vocab.codec import Codec
from sparkseq.vocab.tokenizer import Tokenizer, as_strings

Encode = Callable[[pa.Array], Ragged]

_LEADING_SPACE = Finding(
    "tokenizer_differs",
    "the text starts with a space, to which the vocabulary file adds another. transformers 5 adds none, "
    "so its first ids differ there.",
)
_SPACED_DIGIT = Finding(
    "tokenizer_differs",
    "a digit follows a run of white space, or a numeral such as ½ follows a space. The ids are those of "
    "tokenizer.json, which cuts at digits. transformers 5 leaves that step out, so its ids can differ there.",
)
_SPELLED_TOKENS = Finding(
    "control_token_in_text",
    "the text spells a control token. It stays text, where transformers would give the token's id. If you "
    "put it there, name it in 'special'.",
)
_GLUED = Finding(
    "words_joined",
    "joined runs the prompt's last word into the completion's first. It adds no space between them.",
)


class Encoding(NamedTuple):
    """How one column is encoded, and the ids that go around each text."""

    vocab: Tokenizer
    before: Sequence[int] = ()
    after: Sequence[int] = ()

    @classmethod
    def of(cls, vocab: Tokenizer, add_bos: bool, add_eos: bool) -> Encoding:
        return cls(
            vocab, *([] if token is None else [token] for token in vocab.bos_and_eos(add_bos, add_eos))
        )

    def missed_form(self) -> str | None:
        """The form that the model's own tokenizer gives a text, if it has tokens that this one lacks."""
        before, after = self.vocab.frame() or ([], [])
        if before in ([], list(self.before)) and after in ([], list(self.after)):
            return None
        return " ".join([*self.vocab.pieces(before), "TEXT", *self.vocab.pieces(after)])


@dataclass(frozen=True)
class TokenizeKernel(Kernel):
    columns: Mapping[str, Encoding]  # by text column
    output: str = "ids"
    keep_text: bool = False
    special: Sequence[str] = ()
    joined: bool = False
    unmatched: Mapping[str, ControlTokens] = field(default_factory=dict)  # by text column

    def schema(self, incoming: pa.Schema) -> pa.Schema:
        kind = pa.list_(pa.int32() if self.output == "ids" else pa.string())
        for name in self.columns:
            incoming = with_field(incoming, f"{name}_{self.output}", kind)
            if not self.keep_text:
                incoming = incoming.remove(incoming.get_field_index(name))
        return incoming

    def run(self, batches: Iterator[pa.RecordBatch], tally: Tally) -> Iterator[pa.RecordBatch]:
        encoders = {
            name: (SpecialEncoder(vocab, self.special) if self.special else vocab.codec).encode
            for name, (vocab, _, _) in self.columns.items()
        }
        for name, (vocab, _, _) in self.columns.items():
            note_path(tally, name, vocab.codec)
        for batch in batches:
            texts = {name: as_strings(batch[name]) for name in self.columns}
            made = self._pieces(texts) if self.output == "pieces" else self._ids(texts, encoders, tally)
            named = {f"{name}_{self.output}": lists for name, lists in made.items()}
            yield with_columns(batch, self.schema(batch.schema), named)

    def _pieces(self, texts: Mapping[str, pa.Array]) -> dict[str, pa.Array]:
        return {
            name: vocab.encode_pieces(texts[name], before, after)
            for name, (vocab, before, after) in self.columns.items()
        }

    def _ids(
        self, texts: Mapping[str, pa.Array], encoders: Mapping[str, Encode], tally: Tally
    ) -> dict[str, pa.Array]:
        filled = {name: text.fill_null("") if text.null_count else text for name, text in texts.items()}
        for name in list(texts)[: 1 if self.joined else None]:
            if self.columns[name].vocab.prepend_scheme:
                _warn(tally, _LEADING_SPACE, pc.starts_with(filled[name], " "))
        for name, controls in self.unmatched.items():
            if spelled := controls.spelled_in(filled[name]):
                tally.warn(_SPELLED_TOKENS, len(spelled))
        for name, text in filled.items():
            if self.columns[name].vocab.settings.get("ignores_digits"):
                _warn(tally, _SPACED_DIGIT, pc.match_substring_regex(text, r"\s\s\pN| [^\PN0-9]"))
        if self.joined:
            first, (prompts, completions) = next(iter(texts)), filled.values()
            is_word = [
                pc.match_substring_regex(
                    pc.utf8_slice_codeunits(side, *edge), r"[\p{Latin}\p{Cyrillic}\p{Greek}\d]"
                )
                for side, edge in ((prompts, (-1, 2**31)), (completions, (0, 1)))
            ]
            _warn(tally, _GLUED, pc.and_(*is_word))
            sides = _encode_joined(self.columns[first].vocab, encoders[first], prompts, completions)
        else:
            sides = [encoders[name](text) for name, text in filled.items()]
        return {
            name: _framed(ids, self.columns[name], texts[name].is_null().to_numpy(zero_copy_only=False))
            for name, ids in zip(texts, sides, strict=True)
        }


def note_path(tally: Tally, column: str, codec: Codec) -> None:
    if codec.path:
        tally.notes.add(f"{column} is encoded by the {codec.path}.")


def _warn(tally: Tally, finding: Finding, rows: pa.Array) -> None:
    if found := pc.sum(rows).as_py():  # `true_count` can crash pyarrow 14
        tally.warn(finding, found)


def _framed(ids: Ragged, encoding: Encoding, is_null: np.ndarray) -> pa.Array:
    before, after = list(encoding.before), list(encoding.after)
    while before or after:
        ids = ids.framed(before.pop() if before else None, after.pop(0) if after else None, ~is_null)
    return ids._replace(nulls=is_null).to_arrow()


def _encode_joined(
    vocab: Tokenizer, encode: Encode, prompts: pa.Array, completions: pa.Array
) -> list[Ragged]:
    """The ids of the joined text, in two parts. A token that spans the boundary goes to the completion."""
    alone = encode(prompts)
    whole = encode(pc.binary_join_element_wise(prompts, completions, pa.scalar("", prompts.type)))
    cuts = _common_lengths(alone, whole)
    # Where the whole spells the prompt's end otherwise, the pieces show which tokens still lie within it.
    for row in np.flatnonzero(cuts < alone.lengths).tolist():
        rest = "".join(
            vocab.codec.pieces(alone.values[alone.offsets[row] + cuts[row] : alone.offsets[row + 1]].tolist())
        )
        for at in range(whole.offsets[row] + cuts[row], whole.offsets[row + 1]):
            (piece,) = vocab.codec.pieces([int(whole.values[at])])
            if not rest.startswith(piece):
                break
            rest = rest[len(piece) :]
            cuts[row] += 1
    starts = whole.offsets[:-1]
    return [
        Ragged(whole.values[ranges(start, lengths)], offsets_of(lengths))
        for start, lengths in ((starts, cuts), (starts + cuts, whole.lengths - cuts))
    ]


def _common_lengths(one: Ragged, other: Ragged) -> np.ndarray:
    """How many ids the two agree on, from the start of each row."""
    lengths = np.minimum(one.lengths, other.lengths)
    rows, places = enumerate_items(lengths)
    differs = one.values[one.offsets[rows] + places] != other.values[other.offsets[rows] + places]
    np.minimum.at(lengths, rows[differs], places[differs])
    return lengths
