"""A vocabulary as sparkseq works with it. Users get a `Vocab`, which shows less."""

from __future__ import annotations

import hashlib
import json
import threading
from collections import OrderedDict
from collections.abc import Iterable, Mapping, Sequence
from numbers import Integral
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparkseq.errors import ConfigError, DataError, SparkseqError
from sparkseq.vocab import editing
from sparkseq.vocab.codec import SPECIAL_IDS, Codec, sentinel_piece
from sparkseq.vocab.spm.codec import SentencePieceCodec
from sparkseq.vocab.tokenizer_json.codec import JsonCodec
from sparkseq.vocab.tokenizer_json.spec import pre_tokenizers

CODECS_KEPT = 8
# What a model's other files say. None of it changes the ids of plain text, so `identity` leaves it out.
SETTINGS = (
    *("chat_template", "special_tokens", "frame", "prepend_scheme"),
    *("ignores_digits", "turn_symbols", "own_extra_ids", "more_special_tokens", "warnings"),
)

_codecs: OrderedDict[str, Codec] = OrderedDict()
_codecs_lock = threading.Lock()


class Tokenizer:
    def __init__(
        self, model: bytes, facts: Mapping[str, Any] | None = None, settings: Mapping[str, Any] | None = None
    ) -> None:
        self.model = model
        self.sha256 = hashlib.sha256(model).hexdigest()
        self.suffix = ".json" if editing.is_json(model) else ".model"
        # Kept apart from the model, so that a reader can pad batches without the tokenizer library.
        self.facts = dict(facts) if facts else self.facts_in_file()
        self.pad_id: int | None = self.facts["pad_id"]
        self.eos_id: int | None = self.facts["eos_id"]
        self.bos_id: int | None = self.facts["bos_id"]
        self.unk_id: int | None = self.facts["unk_id"]
        self.extra_ids: int = self.facts["extra_ids"]
        self.settings = {name: value for name in SETTINGS if (value := (settings or {}).get(name))}
        self.chat_template: str | dict[str, str] | None = self.settings.get("chat_template")
        self.warnings: list[str] = self.settings.get("warnings", [])  # why the ids may not be the model's
        # Only where transformers puts a text's first space otherwise than the file does, as for Llama.
        self.prepend_scheme: str | None = self.settings.get("prepend_scheme")

    def with_settings(self, **settings: Any) -> Tokenizer:
        return Tokenizer(self.model, self.facts, {**self.settings, **settings})

    def frame(self) -> tuple[list[int], list[int]] | None:
        """The ids that the model's own tokenizer puts before and after a text, or None if nothing says."""
        if frame := self.settings.get("frame"):
            return frame["before"], frame["after"]
        return (
            editing.frame_of(json.loads(self.model).get("post_processor")) if self.suffix == ".json" else None
        )

    @property
    def codec_after_control(self) -> Codec:
        """For text that follows a control token, where some tokenizers put no first space."""
        splitters = pre_tokenizers(json.loads(self.model)) if self.suffix == ".json" else []
        is_once = "first" in (self.prepend_scheme, *map(editing.prepend_scheme, splitters))
        return Tokenizer(editing.without_prefix(self.model), self.facts).codec if is_once else self.codec

    @property
    def special_tokens(self) -> dict[str, str]:
        """Such as `{"bos_token": "<s>"}`: what the model's config names, or else the special ids' pieces."""
        return self.settings.get("special_tokens") or self.named(
            {role: self.facts[role] for role in SPECIAL_IDS}
        )

    def named(self, ids: Mapping[str, int | None]) -> dict[str, str]:
        return {
            role.replace("_id", "_token"): self.pieces([token])[0]
            for role, token in ids.items()
            if token is not None
        }

    def __len__(self) -> int:
        return self.facts["size"]

    def encode(self, texts: Any, *, add_bos: bool = False, add_eos: bool = False) -> Any:
        if isinstance(texts, str):
            return self.encode([texts], add_bos=add_bos, add_eos=add_eos)[0]
        first, last = self.bos_and_eos(add_bos, add_eos)
        strings = as_strings(texts)
        is_null = strings.is_null().to_numpy(zero_copy_only=False)
        ids = self.codec.encode(strings.fill_null("") if strings.null_count else strings)
        ids = ids.framed(first, last, ~is_null)
        if len(ids.values) >= 2**31:
            raise DataError(f"{len(ids.values):,} ids do not fit one Arrow array. Encode fewer texts a call.")
        offsets = pa.array(ids.offsets.astype(np.int32), mask=np.append(is_null, False))
        lists = pa.ListArray.from_arrays(offsets, pa.array(ids.values))
        return lists if isinstance(texts, pa.Array | pa.ChunkedArray) else lists.to_pylist()

    def decode(self, ids: Any) -> Any:
        if isinstance(ids, pa.Array | pa.ChunkedArray):
            texts = self.decode(ids.to_pylist()) if len(ids) else []
            return texts if isinstance(texts, str) else pa.array(texts, pa.string())
        rows = _as_list(ids)
        if not rows or isinstance(rows[0], Integral):
            return self.decode([rows])[0]
        texts = iter(self.codec.decode([self.checked(row) for row in rows if row is not None]))
        return [None if row is None else next(texts) for row in rows]

    def identity(self) -> dict[str, Any]:
        """All that the ids of plain text depend on."""
        return {**self.facts, "sha256": self.sha256}

    def entry(self) -> dict[str, Any]:
        """What the manifest says about this vocabulary."""
        return {**self.identity(), **self.settings}

    @classmethod
    def from_entry(cls, entry: Mapping[str, Any], model_bytes: bytes) -> Tokenizer:
        names = ("size", *SPECIAL_IDS, "extra_ids")
        is_whole = all(name in entry for name in names)
        vocab = cls(model_bytes, {name: entry[name] for name in names} if is_whole else None, entry)
        if entry.get("sha256") != vocab.sha256:
            raise DataError(
                "the vocabulary file is not the one that was saved: its checksum differs from the "
                "recorded one. Restore the file, or write it again."
            )
        return vocab

    def changed(self, *, extra_ids: int | None = None, **special_ids: int | None) -> Tokenizer:
        """With at least this many sentinels, and with these special ids. None leaves a thing as it is."""
        vocab = self
        if extra_ids is not None and extra_ids > self.extra_ids:
            if self.extra_ids or self.codec.find(sentinel_piece(extra_ids - 1)) is not None:
                raise ConfigError(
                    f"extra_ids is {extra_ids}, but the vocabulary has sentinels of its own "
                    f"({self.extra_ids} in a row), and adding more would renumber them. Leave extra_ids out."
                )
            vocab = Tokenizer(
                self.codec.with_control_pieces([*map(sentinel_piece, reversed(range(extra_ids)))])
            )
        chosen = {name: value for name, value in special_ids.items() if value is not None}
        for name, value in chosen.items():
            if not 0 <= value < len(vocab):
                raise ConfigError(f"{name} is {value}, but the vocabulary's ids are 0 to {len(vocab) - 1}.")
        facts = {**self.facts, "size": len(vocab), "extra_ids": vocab.extra_ids, **chosen}
        if facts == self.facts:
            return self
        names = self.settings.get("special_tokens")
        settings = {**self.settings, "special_tokens": names and {**names, **vocab.named(chosen)}}
        return Tokenizer(vocab.model, facts, settings)

    def with_own_sentinels(self) -> Tokenizer:
        """T5's file lacks the sentinels that its model has."""
        count = self.settings.get("own_extra_ids")
        is_lacking = count and not self.extra_ids and self.codec.find(sentinel_piece(count - 1)) is None
        return self.changed(extra_ids=count) if is_lacking else self

    def bos_and_eos(self, add_bos: bool, add_eos: bool) -> tuple[int | None, int | None]:
        """The ids to put before and after each text."""
        for wanted, role in ((add_bos, "bos"), (add_eos, "eos")):
            if wanted and self.facts[f"{role}_id"] is None:
                raise ConfigError(
                    f"add_{role} is true, but the vocabulary has no {role} id. "
                    f"Set add_{role} to false, or give tokenize the {role}_id to use."
                )
        return self.bos_id if add_bos else None, self.eos_id if add_eos else None

    def encode_pieces(
        self, texts: pa.Array, before: Sequence[int] = (), after: Sequence[int] = ()
    ) -> pa.Array:
        first, last = self.pieces(before), self.pieces(after)
        strings = as_strings(texts)
        rows = iter(self.codec.encode_pieces(strings.drop_null()))
        framed = (None if is_null else first + next(rows) + last for is_null in strings.is_null().to_pylist())
        return pa.array(framed, pa.list_(pa.string()))

    def pieces(self, ids: Iterable[int]) -> list[str]:
        return self.codec.pieces(self.checked(ids))

    @property
    def byte_ids(self) -> range:
        return self.codec.byte_ids

    def sentinel(self, k: int) -> int:
        """The id of `<extra_id_k>`."""
        if not 0 <= k < self.extra_ids:
            raise ConfigError(f"there is no {sentinel_piece(k)}: extra_ids is {self.extra_ids}. Raise it.")
        return self.codec.sentinels[k]

    def checked(self, ids: Iterable[int]) -> list[int]:
        row, size = _as_list(ids), len(self)
        if set(map(type, row)) <= {int} and (not row or (min(row) >= 0 and max(row) < size)):
            return row
        for token in row:
            if not isinstance(token, Integral) or not 0 <= int(token) < size:
                raise DataError(
                    f"{token!r} is not an id of this vocabulary, whose ids are 0 to {size - 1}. "
                    "Use the vocabulary that made the ids, and take out ignored labels such as -100."
                )
        return [int(token) for token in row]

    def facts_in_file(self) -> dict[str, Any]:
        codec = self.codec
        return {"size": codec.size, **codec.special_ids, "extra_ids": len(codec.sentinels)}

    @property
    def codec(self) -> Codec:
        with _codecs_lock:
            if self.sha256 not in _codecs:
                _codecs[self.sha256] = self._build_codec()
                if len(_codecs) > CODECS_KEPT:
                    _codecs.popitem(last=False)
            _codecs.move_to_end(self.sha256)
            return _codecs[self.sha256]

    def _build_codec(self) -> Codec:
        try:
            return JsonCodec(self.model) if self.suffix == ".json" else SentencePieceCodec(self.model)
        except (SparkseqError, MemoryError):
            raise
        except Exception as error:  # tokenizers raises nothing narrower
            said = (
                f" ({str(error).strip()[:200]})" if self.suffix == ".json" else ""
            )  # the other names C++ files
            raise DataError(
                f"this is neither a SentencePiece model nor a tokenizer.json{said}. "
                "Check that the file is whole, and not a Git LFS pointer or a .vocab listing."
            ) from None


def _as_list(items: Any) -> list[Any]:
    if isinstance(items, str | bytes) or not isinstance(items, Iterable):
        raise ConfigError(f"expected a list, but got {type(items).__name__} {items!r:.60}.")
    return items.tolist() if hasattr(items, "tolist") else list(items)


def as_strings(texts: Any) -> pa.Array:
    if not isinstance(texts, pa.Array | pa.ChunkedArray):
        try:
            return pa.array(_as_list(texts), pa.large_string())
        except (pa.ArrowException, UnicodeError) as error:
            raise DataError(f"only valid Unicode strings can be encoded: {error}") from None
    kind = texts.type.value_type if pa.types.is_dictionary(texts.type) else texts.type
    if str(kind) not in ("string", "large_string", "string_view", "null"):
        raise ConfigError(f"only strings can be encoded, but the array holds {texts.type}.")
    texts = pc.cast(texts, pa.large_string())
    return texts.combine_chunks() if isinstance(texts, pa.ChunkedArray) else texts
