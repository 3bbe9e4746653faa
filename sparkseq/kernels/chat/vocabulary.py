"""A vocabulary as a chat template needs it: its control tokens, and the ids of the text between them."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import pyarrow as pa

from sparkseq.arrays.ragged import Ragged
from sparkseq.errors import ConfigError
from sparkseq.kernels.tokens.controls import ControlTokens
from sparkseq.vocab.spm import model_file
from sparkseq.vocab.tokenizer import Tokenizer
from sparkseq.vocab.tokenizer_json import spec as specs


class ChatVocabulary:
    """Control tokens are the special ones, and other added tokens of which `marks_turns` is true."""

    def __init__(self, vocab: Tokenizer, marks_turns: Callable[[str], bool]) -> None:
        self.codec = vocab.codec
        self._model = vocab.model  # becomes one in which text never produces a control token
        self.strips_left: set[str] = set()  # the control tokens that swallow white space before them
        self.strips_right: set[str] = set()
        self.piece_bytes: np.ndarray | None = None  # by id, if the ids of a text spell its bytes
        self.composes = False  # into NFC, before that
        self.turn_symbols: list[str] = []  # the user symbols of a SentencePiece model that are control tokens
        self._unsplittable: list[str] = []
        read = self._read_json if vocab.suffix == ".json" else self._read_sentencepiece
        self.controls = ControlTokens(read(vocab.model, marks_turns))
        blind = Tokenizer(self._model, vocab.facts, vocab.settings)
        self.codec, self._later_codec = blind.codec, blind.codec_after_control

    def encode(self, texts: pa.Array, is_first: np.ndarray) -> Ragged:
        """The ids of texts that each start a row, or else follow a control token."""
        if self._later_codec is self.codec:
            return self.codec.encode(texts)
        firsts = self.codec.encode(texts.filter(pa.array(is_first)))
        others = self._later_codec.encode(texts.filter(pa.array(~is_first)))
        places = np.where(is_first, np.cumsum(is_first), len(firsts.lengths) + np.cumsum(~is_first)) - 1
        return Ragged.concat([firsts, others]).take(places)

    def check_use(self, tokens: Iterable[str]) -> None:
        for token in sorted(set(tokens).intersection(self._unsplittable)):
            raise ConfigError(
                f"the template writes {token!r}, which this tokenizer.json finds only after some characters, "
                "so turns would end in text that merely spells it. In the file's added_tokens, set "
                "`normalized` and `single_word` to false for the special tokens."
            )

    def _read_sentencepiece(self, model: bytes, marks_turns: Callable[[str], bool]) -> dict[str, int]:
        file = model_file.ModelFile.parse(model)

        def pieces_of(*kinds: int) -> dict[str, int]:
            return {
                file.pieces[at].decode(): at for at in np.flatnonzero(np.isin(file.kinds, kinds)).tolist()
            }

        own = {text: at for text, at in pieces_of(model_file.USER_DEFINED).items() if marks_turns(text)}
        self.turn_symbols = list(own)
        if own:
            self._model = model_file.as_control_pieces(model, own.values())
        return pieces_of(model_file.CONTROL, model_file.UNKNOWN) | own

    def _read_json(self, model: bytes, marks_turns: Callable[[str], bool]) -> dict[str, int]:
        spec = json.loads(model.decode("utf-8-sig"))
        added = spec.get("added_tokens") or []
        tokens = [token for token in added if token["special"] or marks_turns(token["content"])]
        if not all(token["special"] for token in tokens):
            for token in tokens:
                token["special"] = True
            self._model = json.dumps(spec).encode()
        self.strips_left = {token["content"] for token in tokens if token["lstrip"]}
        self.strips_right = {token["content"] for token in tokens if token["rstrip"]}

        normalizers = {step["type"] for step in specs.normalizers(spec)}
        self._unsplittable = [
            token["content"]
            for token in tokens
            if token["single_word"] or (token["normalized"] and normalizers & {"Prepend", "Strip"})
        ]
        splitters = specs.pre_tokenizers(spec)
        if normalizers <= {"NFC"} and _spells_bytes(spec["model"], splitters):
            self.composes, self.piece_bytes = bool(normalizers), np.zeros(self.codec.size, np.int64)
            pieces = spec["model"]["vocab"]
            self.piece_bytes[list(pieces.values())] = list(map(len, pieces))
            for token in added:
                self.piece_bytes[self.codec.find(token["content"])] = len(token["content"].encode())
        return {
            token["content"]: at for token in tokens if (at := self.codec.find(token["content"])) is not None
        }


def _spells_bytes(model: dict[str, Any], splitters: list[dict[str, Any]]) -> bool:
    """True of byte-level BPE that adds nothing to the text, and has no token for what it does not know."""
    kinds = [step["type"] for step in splitters]
    return (
        specs.is_plain_bpe(model)
        and not (model.get("unk_token") or model.get("byte_fallback"))
        and kinds.count("ByteLevel") == 1
        and set(kinds) <= {"ByteLevel", "Split", "Digits", "Punctuation"}
        and not any(step.get("add_prefix_space") for step in splitters)
    )
