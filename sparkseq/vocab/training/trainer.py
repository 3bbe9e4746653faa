"""Training a SentencePiece model in a child process, which can crash without taking the caller along."""

from __future__ import annotations

import contextlib
import json
import os
import re
import signal
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice
from typing import Any

import sentencepiece

from sparkseq.errors import ConfigError, DataError, SparkseqError, suggest
from sparkseq.vocab.codec import SPECIAL_IDS
from sparkseq.vocab.tokenizer import Tokenizer
from sparkseq.vocab.training import trainer_process
from sparkseq.vocab.vocab import Vocab, as_vocab

DEFAULT_PARAMS = {
    "pad_id": 0,
    "eos_id": 1,
    "unk_id": 2,
    "bos_id": 3,
    "num_threads": 8,  # not the machine's count: another number of threads gives other unigram scores
    "max_sentence_length": 4192,
}
LOSSLESS_PARAMS = {"normalization_rule_name": "identity", "remove_extra_whitespaces": False}
_NAMED = ("vocab_size", "model_type", "character_coverage", "byte_fallback", "user_defined_symbols")
_TAKEN = ("input", "input_format", "model_prefix", "model_writer", "sentence_iterator", "sentence_reader")
_COMMON_PARAMS = (
    *DEFAULT_PARAMS,
    *(name.replace("_id", "_piece") for name in SPECIAL_IDS),
    *("add_dummy_prefix", "allow_whitespace_only_pieces", "control_symbols", "hard_vocab_limit"),
    *("input_sentence_size", "max_sentencepiece_length", "normalization_rule_name", "required_chars"),
    *("normalization_rule_tsv", "num_sub_iterations", "remove_extra_whitespaces", "shrinking_factor"),
    *("seed_sentencepiece_size", "split_by_number", "split_by_unicode_script", "split_by_whitespace"),
    *("split_digits", "treat_whitespace_as_suffix", "use_all_vocab"),
)
_RESERVED_CHARACTER = "▅".encode()  # the trainer skips a whole sentence that holds it
_START = "import sys; sys.path[:] = sys.argv[1:]; import trainer_process; trainer_process.main()"


@dataclass(frozen=True, kw_only=True)
class Trainer:
    """The options of one training. Making one checks them."""

    vocab_size: int
    model_type: str = "unigram"
    character_coverage: float = 0.9995
    byte_fallback: bool = True
    user_defined_symbols: Sequence[str] = ()
    extra_ids: int = 0
    params: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self._check_params()
        if not 0.98 <= self.character_coverage <= 1:
            raise ConfigError(f"character_coverage is {self.character_coverage}, but must be from 0.98 to 1.")
        if self.extra_ids < 0:
            raise ConfigError(f"extra_ids is {self.extra_ids}, but cannot be negative.")
        for symbol, count in Counter(self.user_defined_symbols).items():
            if count > 1 or not symbol or " " in symbol:
                raise ConfigError(
                    f"user_defined_symbols has {symbol!r}. List each symbol once, none of them empty, "
                    "and write ▁ (U+2581) for a space."
                )
        ids = {name: self._settings[name] for name in SPECIAL_IDS if self._settings[name] >= 0}
        if len(set(ids.values())) < len(ids):
            listed = ", ".join(f"{name} {value}" for name, value in ids.items())
            raise ConfigError(f"two special ids are the same ({listed}). Set all four in params; -1 is none.")
        reserved = len(ids) + len(self.user_defined_symbols) + 256 * self.byte_fallback
        # For unigram and BPE the trainer goes on to find the exact least size, which depends on the text.
        floor = max([0, *ids.values(), reserved if self.model_type in ("char", "word") else 0])
        if self.vocab_size <= floor:
            raise ConfigError(
                f"vocab_size is {self.vocab_size}, but special ids, user symbols and byte_fallback take "
                f"{reserved} pieces before any text. Set it above {max(floor, reserved)}."
            )

    def _check_params(self) -> None:
        for name, value in self.params.items():
            if name in _NAMED:
                raise ConfigError(f"params repeats the option {name!r}. Give it to train_vocab itself.")
            if name in _TAKEN:
                raise ConfigError(
                    f"params cannot set {name!r}: sparkseq feeds the trainer and keeps the model."
                )
            if not isinstance(value, str | int | float | list | tuple):
                raise ConfigError(
                    f"params.{name} is {value!r}, but must be a string, number, boolean or list."
                )
            if name in (*DEFAULT_PARAMS, "input_sentence_size") and type(value) is not int:
                raise ConfigError(f"params.{name} is {value!r}, but must be a whole number.")
        if self._settings["max_sentence_length"] < 10 or self._settings.get("input_sentence_size", 0) < 0:
            raise ConfigError("in params, max_sentence_length starts at 10 and input_sentence_size at 0.")

    @property
    def _settings(self) -> dict[str, Any]:
        named = {name: getattr(self, name) for name in _NAMED}
        named["user_defined_symbols"] = list(self.user_defined_symbols)
        settings = {**DEFAULT_PARAMS, **self.params, **named, "minloglevel": 2}
        return {name: value for name, value in settings.items() if value not in ([], ())}

    def library_version(self) -> str:
        return sentencepiece.__version__

    def train(self, texts: Iterable[bytes]) -> Vocab:
        """The same UTF-8 texts in the same order give the same model, byte for byte."""
        settings = self._settings
        sentences = (part for text in texts for part in cut_up(text, settings["max_sentence_length"]))
        first = next(sentences, None)
        if first is None:
            raise DataError(NO_TEXT)
        # The library would draw these at random. A sample is in hash order, so its start is as good.
        limit = settings.pop("input_sentence_size", 0) or None
        model = self._run(settings, islice(chain([first], sentences), limit))
        return as_vocab(Tokenizer(model).changed(extra_ids=self.extra_ids))

    def _run(self, settings: dict[str, Any], sentences: Iterable[bytes]) -> bytes:
        command = [sys.executable, "-c", _START, *map(str, sys.path), os.path.dirname(__file__)]
        with tempfile.TemporaryFile() as log:
            child = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=log)
            assert child.stdin is not None and child.stdout is not None
            try:
                with contextlib.suppress(BrokenPipeError):  # its exit code and log say why it left
                    child.stdin.write(json.dumps(settings).encode() + b"\n")
                    for sentence in chain(sentences, [b""]):
                        child.stdin.write(len(sentence).to_bytes(trainer_process.LENGTH_BYTES, "little"))
                        child.stdin.write(sentence)
                    child.stdin.flush()
                model = child.stdout.read()
                child.wait()
            finally:
                child.kill()
                child.wait()
                child.stdout.close()
                with contextlib.suppress(BrokenPipeError):
                    child.stdin.close()
            if child.returncode == 0:
                return model
            log.seek(0)
            raise self._explain(child.returncode, log.read().decode(errors="replace").strip())

    def _explain(self, exit_code: int, log: str) -> SparkseqError:
        if most := re.search(r"Vocabulary size too high.*<= (\d+)", log):
            return ConfigError(
                f"vocab_size is {self.vocab_size}, but the training text yields only {most[1]} pieces. "
                f"Set vocab_size to {most[1]} or less, or train on more text."
            )
        if least := re.search(r"smaller than required_chars\. \d+ vs (\d+)", log):
            remedy = (
                "lower character_coverage" + " or turn byte_fallback (256 pieces) off" * self.byte_fallback
            )
            return ConfigError(
                f"vocab_size is {self.vocab_size}, but the text's characters and the reserved pieces take "
                f"{least[1]}. Set vocab_size to {least[1]} or more, or else {remedy}."
            )
        if unknown := re.search(r'unknown field name "(.*?)"', log):
            return ConfigError(
                f"params has {unknown[1]!r}, which the SentencePiece trainer does not know. "
                + suggest(unknown[1], _COMMON_PARAMS)
            )
        if re.search(r"sentences_\.empty|required_chars_\.empty|all_chars_count", log):
            return DataError(NO_TEXT)
        if exit_code == -9 or re.search(r"bad_alloc|MemoryError|Cannot allocate memory", log):
            return SparkseqError(
                "the vocabulary trainer ran out of memory, or was killed. Lower sample_bytes, use "
                "model_type bpe, which needs less, or give the driver more memory outside the JVM."
            )
        last_words = log.rpartition("\n")[2][-400:] or "no message"
        if exit_code == trainer_process.REFUSED:
            return ConfigError(f"the SentencePiece trainer refused its options or text: {last_words}")
        how = signal.strsignal(-exit_code) if exit_code < 0 else f"exit code {exit_code}"
        return SparkseqError(
            f"the vocabulary trainer crashed ({how}; {last_words}). Check params, or lower sample_bytes."
        )


NO_TEXT = (
    "there is no text to train a vocabulary on: the train rows are missing, empty or blank. "
    "Check the columns, the filters and the sizes of the held-out splits."
)


def cut_up(text: bytes, limit: int) -> Iterator[bytes]:
    """Parts of at most `limit` bytes, cut before a space where one is near, and never inside a character."""
    text = text.replace(_RESERVED_CHARACTER, b" ")
    start = 0
    while start < len(text):
        stop = start + limit
        if stop < len(text):
            space = text.rfind(b" ", start + limit // 2, stop + 1)
            stop = (
                space
                if space >= 0
                else next((at for at in range(stop, stop - 4, -1) if text[at] >> 6 != 2), stop)
            )
        part, start = text[start:stop], stop
        if part.strip():
            yield part
