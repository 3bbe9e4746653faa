"""Unicode normalization and the removal of invisible debris."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import pyarrow as pa
import pyarrow.compute as pc

from sparkseq.arrays.rows import with_columns
from sparkseq.kernels.base import Kernel, Tally

Form = Literal["NFC", "NFKC", "NFD", "NFKD", "none"]

_WHITESPACE = "".join(letter for letter in map(chr, range(0x3001)) if letter.isspace())
_DEBRIS = re.compile("\r\n|[\x00-\x08\x0b-\x1f\x7f-\x9f\ufeff]")
# Removing these would join the words on either side.
_SEPARATORS = {"\r\n": "\n", "\r": "\n", "\x0b": " ", "\x0c": " ", "\x85": " "}
_INNER_SPACES = re.compile(r"(?<=\S)[^\S\n]+")


@dataclass(frozen=True)
class NormalizeKernel(Kernel):
    columns: tuple[str, ...]
    form: Form
    lowercase: bool
    collapse_spaces: bool
    trim: bool

    def run(self, batches: Iterator[pa.RecordBatch], tally: Tally) -> Iterator[pa.RecordBatch]:
        for batch in batches:
            yield with_columns(batch, batch.schema, {name: self.clean(batch[name]) for name in self.columns})

    def clean(self, texts: pa.Array) -> pa.Array:
        # Printable ASCII is the same in every form, so it never has to become a Python string.
        unusual = r"[^\n -~]|  " if self.collapse_spaces else r"[^\t\n -~]"
        mask = pc.match_substring_regex(texts, unusual).fill_null(False)
        if mask.true_count:
            cleaned = [self._clean_one(text) for text in texts.filter(mask).to_pylist()]
            texts = pc.replace_with_mask(texts, mask, pa.array(cleaned, pa.string()))
        if self.lowercase:
            texts = pc.ascii_lower(texts)
        return pc.utf8_trim(texts, _WHITESPACE) if self.trim else texts

    def _clean_one(self, text: str) -> str:
        text = self._in_form(_DEBRIS.sub(lambda found: _SEPARATORS.get(found[0], ""), text))
        if self.lowercase:
            text = self._in_form(text.lower())  # some letters compose only in lower case
        return _INNER_SPACES.sub(" ", text) if self.collapse_spaces else text

    def _in_form(self, text: str) -> str:
        return text if self.form == "none" else unicodedata.normalize(self.form, text)
