"""A vocabulary as users hold it."""

from __future__ import annotations

import json
import logging
import os
from collections.abc import Mapping
from typing import Any

from sparkseq.storage.paths import locate_to_write
from sparkseq.vocab import files
from sparkseq.vocab.pretrained import write
from sparkseq.vocab.tokenizer import Tokenizer

log = logging.getLogger("sparkseq")


class Vocab:
    """Text to ids and back, exactly as the tokenizer library does it. Get one from `Vocab.load`."""

    def __init__(self, model: bytes, facts: Mapping[str, Any] | None = None) -> None:
        self._tokenizer = Tokenizer(model, facts)

    @classmethod
    def load(cls, path: str | os.PathLike[str], name: str | None = None) -> Vocab:
        """Reads a `.model` file, a `tokenizer.json`, a written dataset or `hf:ORG/NAME`.

        `name` picks one of a dataset's vocabularies.
        """
        tokenizer = files.load(os.fspath(path), name, name_is_required=name is not None)
        for warning in tokenizer.warnings:
            log.warning("%s", warning)
        return as_vocab(tokenizer)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the plain model file. What it cannot hold goes beside it, in `PATH.ids.json`."""
        files.save(self._tokenizer, locate_to_write(path))

    def save_pretrained(
        self, folder: str | os.PathLike[str], *, add_bos: bool | None = None, add_eos: bool | None = None
    ) -> None:
        """Writes a folder that `AutoTokenizer.from_pretrained` opens, with special tokens and chat template.

        `add_bos` and `add_eos` say what it puts around each text. By default that is what the model's own
        tokenizer puts there, and nothing for a trained vocabulary.
        """
        write.save_pretrained(self._tokenizer, locate_to_write(folder), add_bos, add_eos)

    pad_id = property(lambda self: self._tokenizer.pad_id)
    eos_id = property(lambda self: self._tokenizer.eos_id)
    bos_id = property(lambda self: self._tokenizer.bos_id)
    unk_id = property(lambda self: self._tokenizer.unk_id)

    @property
    def extra_ids(self) -> int:
        """How many sentinels there are. `<extra_id_0>` has the highest id, as in T5."""
        return self._tokenizer.extra_ids

    def encode(self, texts: Any, *, add_bos: bool = False, add_eos: bool = False) -> Any:
        """A string gives a list of ids, a list gives lists, an Arrow array gives an Arrow list array.

        A null stays a null.
        """
        return self._tokenizer.encode(texts, add_bos=add_bos, add_eos=add_eos)

    def decode(self, ids: Any) -> Any:
        """A list of ids gives a string, lists give strings, an Arrow list array gives an Arrow array.

        Control tokens such as eos leave no text. Sentinels are spelled out.
        """
        return self._tokenizer.decode(ids)

    def __len__(self) -> int:
        return len(self._tokenizer)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Vocab) and self._tokenizer.identity() == other._tokenizer.identity()

    def __hash__(self) -> int:
        return hash(self._tokenizer.sha256)

    def __reduce__(self) -> tuple[Any, ...]:
        return as_vocab, (self._tokenizer,)

    def __repr__(self) -> str:
        facts = ", ".join(f"{name}={value}" for name, value in self._tokenizer.facts.items())
        return f"Vocab({facts}, sha256={self._tokenizer.sha256[:12]})"

    def _identity(self) -> str:
        return json.dumps(self._tokenizer.identity(), sort_keys=True)


def as_vocab(tokenizer: Tokenizer) -> Vocab:
    vocab = Vocab.__new__(Vocab)
    vocab._tokenizer = tokenizer
    return vocab


def as_tokenizer(source: Vocab | str | os.PathLike[str]) -> Tokenizer:
    return (source if isinstance(source, Vocab) else Vocab.load(source))._tokenizer
