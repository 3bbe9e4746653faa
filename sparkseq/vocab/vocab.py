"""A vocabulary as a value: a model file and its special ids."""

from __future__ import annotations

import hashlib
import json
import os
import threading
from collections import OrderedDict
from collections.abc import Iterable, Mapping
from numbers import Integral
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparkseq.errors import ConfigError, DataError, SparkseqError
from sparkseq.storage.uris import without_secrets
from sparkseq.vocab import files
from sparkseq.vocab.codec import SPECIAL_IDS, Codec, sentinel_piece
from sparkseq.vocab.spm.codec import SentencePieceCodec
from sparkseq.vocab.tokenizer_json.codec import JsonCodec

CODECS_KEPT = 8

_codecs: OrderedDict[str, Codec] = OrderedDict()
_codecs_lock = threading.Lock()


class Vocab:
    """Text to ids and back, exactly as the tokenizer library does it. Get one from `Vocab.load`."""

    def __init__(self, model: bytes, facts: Mapping[str, Any] | None = None) -> None:
        self._model = model
        self._sha256 = hashlib.sha256(model).hexdigest()
        self._suffix = ".json" if files.is_json(model) else ".model"
        # Kept apart from the model, so that a reader can pad batches without the tokenizer library.
        self._facts = dict(facts) if facts else self._facts_in_file()

    @classmethod
    def load(cls, path: str | os.PathLike[str], name: str | None = None) -> Vocab:
        """Reads a `.model` file, a `tokenizer.json`, a written dataset or `hf:ORG/NAME`.

        `name` picks one of a dataset's vocabularies.
        """
        return cls._load(os.fspath(path), name, insist=name is not None)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the plain model file. Special ids that it cannot hold go beside it, in `PATH.ids.json`."""
        place = files.Place(os.fspath(path))
        try:
            if place.is_folder():
                raise ConfigError(f"{place.shown} is a folder. Give a file name that ends in {self._suffix}.")
            place.write(self._model)
            if self._facts == self._facts_in_file():
                place.remove(files.NOTE_SUFFIX)
            else:
                place.write(json.dumps(self._entry(), indent=2).encode(), files.NOTE_SUFFIX)
        except OSError as error:
            raise SparkseqError(f"cannot save the vocabulary to {place.shown}: {error}") from None

    def __len__(self) -> int:
        return self._facts["size"]

    @property
    def pad_id(self) -> int | None:
        return self._facts["pad_id"]

    @property
    def eos_id(self) -> int | None:
        return self._facts["eos_id"]

    @property
    def bos_id(self) -> int | None:
        return self._facts["bos_id"]

    @property
    def unk_id(self) -> int | None:
        return self._facts["unk_id"]

    @property
    def extra_ids(self) -> int:
        """How many sentinels there are. `<extra_id_0>` has the highest id, as in T5."""
        return self._facts["extra_ids"]

    def encode(self, texts: Any, *, add_bos: bool = False, add_eos: bool = False) -> Any:
        """A string gives a list of ids, a list gives lists, an Arrow array gives an Arrow list array.

        A null stays a null.
        """
        if isinstance(texts, str):
            return self.encode([texts], add_bos=add_bos, add_eos=add_eos)[0]
        first, last = self._frame(add_bos, add_eos)
        strings = _as_strings(texts)
        is_null = strings.is_null().to_numpy(zero_copy_only=False)
        ids = self._codec.encode(strings.fill_null("") if strings.null_count else strings)
        ids = ids.framed(first, last, ~is_null)
        if len(ids.values) >= 2**31:
            raise DataError(f"{len(ids.values):,} ids do not fit one Arrow array. Encode fewer texts a call.")
        offsets = pa.array(ids.offsets.astype(np.int32), mask=np.append(is_null, False))
        lists = pa.ListArray.from_arrays(offsets, pa.array(ids.values))
        return lists if isinstance(texts, pa.Array | pa.ChunkedArray) else lists.to_pylist()

    def decode(self, ids: Any) -> Any:
        """A list of ids gives a string, lists give strings, an Arrow list array gives an Arrow array.

        Control tokens such as eos leave no text. Sentinels are spelled out.
        """
        if isinstance(ids, pa.Array | pa.ChunkedArray):
            texts = self.decode(ids.to_pylist()) if len(ids) else []
            return texts if isinstance(texts, str) else pa.array(texts, pa.string())
        rows = _as_list(ids)
        if not rows or isinstance(rows[0], Integral):
            return self.decode([rows])[0]
        texts = iter(self._codec.decode([self._checked(row) for row in rows if row is not None]))
        return [None if row is None else next(texts) for row in rows]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Vocab) and (self._sha256, self._facts) == (other._sha256, other._facts)

    def __hash__(self) -> int:
        return hash(self._sha256)

    def __reduce__(self) -> tuple[Any, ...]:
        return Vocab, (self._model, self._facts)

    def __repr__(self) -> str:
        facts = ", ".join(f"{name}={value}" for name, value in self._facts.items())
        return f"Vocab({facts}, sha256={self._sha256[:12]})"

    # The rest is for sparkseq's own use.

    @classmethod
    def _load(cls, location: str, name: str | None, *, insist: bool) -> Vocab:
        """Unless `insist`, `name` matters only for a dataset with several vocabularies."""
        found = files.find(location, name, insist)
        try:
            vocab = cls(found.model) if found.entry is None else cls._from_entry(found.entry, found.model)
        except DataError as error:
            raise DataError(f"{without_secrets(location)}: {error}") from None
        named = {role: vocab._codec.find(piece) for role, piece in (found.special_pieces or {}).items()}
        return vocab._with(**named)

    def _identity(self) -> str:
        return json.dumps(self._entry(), sort_keys=True)

    def _entry(self) -> dict[str, Any]:
        """What the manifest says about this vocabulary."""
        return {**self._facts, "sha256": self._sha256}

    @classmethod
    def _from_entry(cls, entry: Mapping[str, Any], model_bytes: bytes) -> Vocab:
        names = ("size", *SPECIAL_IDS, "extra_ids")
        is_whole = all(name in entry for name in names)
        vocab = cls(model_bytes, {name: entry[name] for name in names} if is_whole else None)
        if entry.get("sha256") != vocab._sha256:
            raise DataError(
                "the vocabulary file is not the one that was saved: its checksum differs from the "
                "recorded one. Restore the file, or write it again."
            )
        return vocab

    def _with(self, *, extra_ids: int | None = None, **special_ids: int | None) -> Vocab:
        """With at least this many sentinels, and with these special ids. None leaves a thing as it is."""
        vocab = self
        if extra_ids is not None and extra_ids > self.extra_ids:
            if self.extra_ids or self._codec.find(sentinel_piece(extra_ids - 1)) is not None:
                raise ConfigError(
                    f"extra_ids is {extra_ids}, but the vocabulary has sentinels of its own "
                    f"({self.extra_ids} in a row), and adding more would renumber them. Leave extra_ids out."
                )
            vocab = Vocab(self._codec.with_control_pieces([*map(sentinel_piece, reversed(range(extra_ids)))]))
        chosen = {name: value for name, value in special_ids.items() if value is not None}
        for name, value in chosen.items():
            if not 0 <= value < len(vocab):
                raise ConfigError(f"{name} is {value}, but the vocabulary's ids are 0 to {len(vocab) - 1}.")
        facts = {**self._facts, "size": len(vocab), "extra_ids": vocab.extra_ids, **chosen}
        return self if facts == self._facts else Vocab(vocab._model, facts)

    def _frame(self, add_bos: bool, add_eos: bool) -> tuple[int | None, int | None]:
        """The ids to put before and after each text."""
        for wanted, role in ((add_bos, "bos"), (add_eos, "eos")):
            if wanted and self._facts[f"{role}_id"] is None:
                raise ConfigError(
                    f"add_{role} is true, but the vocabulary has no {role} id. "
                    f"Set add_{role} to false, or give tokenize the {role}_id to use."
                )
        return self.bos_id if add_bos else None, self.eos_id if add_eos else None

    def _encode_pieces(self, texts: pa.Array, *, add_bos: bool = False, add_eos: bool = False) -> pa.Array:
        first, last = (
            [] if token is None else self._pieces([token]) for token in self._frame(add_bos, add_eos)
        )
        strings = _as_strings(texts)
        rows = iter(self._codec.encode_pieces(strings.drop_null()))
        framed = (None if is_null else first + next(rows) + last for is_null in strings.is_null().to_pylist())
        return pa.array(framed, pa.list_(pa.string()))

    def _pieces(self, ids: Iterable[int]) -> list[str]:
        return self._codec.pieces(self._checked(ids))

    @property
    def _byte_ids(self) -> range:
        return self._codec.byte_ids

    def _sentinel(self, k: int) -> int:
        """The id of `<extra_id_k>`."""
        if not 0 <= k < self.extra_ids:
            raise ConfigError(f"there is no {sentinel_piece(k)}: extra_ids is {self.extra_ids}. Raise it.")
        return self._codec.sentinels[k]

    def _checked(self, ids: Iterable[int]) -> list[int]:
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

    def _facts_in_file(self) -> dict[str, Any]:
        codec = self._codec
        return {"size": codec.size, **codec.special_ids, "extra_ids": len(codec.sentinels)}

    @property
    def _codec(self) -> Codec:
        with _codecs_lock:
            if self._sha256 not in _codecs:
                _codecs[self._sha256] = self._build_codec()
                if len(_codecs) > CODECS_KEPT:
                    _codecs.popitem(last=False)
            _codecs.move_to_end(self._sha256)
            return _codecs[self._sha256]

    def _build_codec(self) -> Codec:
        try:
            return JsonCodec(self._model) if self._suffix == ".json" else SentencePieceCodec(self._model)
        except (SparkseqError, MemoryError):
            raise
        except Exception as error:  # tokenizers raises nothing narrower
            raise DataError(
                f"this is neither a SentencePiece model nor a tokenizer.json ({str(error).strip()[:200]}). "
                "Check that the file is whole, and not a Git LFS pointer or a .vocab listing."
            ) from None


def _as_list(items: Any) -> list[Any]:
    if isinstance(items, str | bytes) or not isinstance(items, Iterable):
        raise ConfigError(f"expected a list, but got {type(items).__name__} {items!r:.60}.")
    return items.tolist() if hasattr(items, "tolist") else list(items)


def _as_strings(texts: Any) -> pa.Array:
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
