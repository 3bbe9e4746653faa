"""SentencePiece's normalization as one table look-up, for the rows where it is no more than that."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparkseq.arrays.ragged import Ragged, offsets_of, text_buffers
from sparkseq.vocab.spm.model_file import USER_DEFINED, ModelFile

SPACE, ESCAPED_SPACE = ord(" "), ord("▁")
CODE_POINTS = 0x110000
HARD = CODE_POINTS  # in the table: a row with this character is left to the library


def code_points(text: str) -> np.ndarray:
    return np.frombuffer(text.encode("utf-32-le"), "<u4")


def as_text(points: np.ndarray) -> str:
    return points.astype("<u4", copy=False).tobytes().decode("utf-32-le")


def as_rows(texts: list[str]) -> Ragged:
    return Ragged(code_points("".join(texts)), offsets_of(np.fromiter(map(len, texts), np.int64, len(texts))))


class Normalizer:
    def __init__(self, model: ModelFile, library: Callable[[str], str]) -> None:
        self.library = library
        self._collapses_spaces = model.remove_extra_whitespaces
        rules = _Rules(model.character_map)
        table = self._table = np.arange(CODE_POINTS, dtype=np.uint32)
        table[ESCAPED_SPACE] = HARD  # it looks like a space at the end of a row, and nowhere else
        for character, replacement in rules.single.items():
            table[character] = ord(replacement) if len(replacement) == 1 and replacement != "▁" else HARD
        table[[0, *rules.later]] = HARD
        symbols = b"".join(model.pieces[i] for i in np.flatnonzero(model.kinds == USER_DEFINED)).decode()
        protected = code_points(symbols)  # rules do not apply inside a user's symbol
        table[protected[(table[protected] != protected) | (protected == SPACE)]] = HARD

        is_usual = model.add_dummy_prefix and model.escape_whitespaces and not model.whitespace_as_suffix
        self._has_table = is_usual and table[SPACE] == SPACE
        # Whether a row's normal form is that of its words, one after another, unless it holds a ▁.
        self.is_wordwise = (
            self._has_table
            and self._collapses_spaces
            and SPACE not in rules.first
            and "▁".encode() not in rules.replacements
        )
        self.reads_mark_as_space = table[ESCAPED_SPACE] == SPACE
        table[table == SPACE] = ESCAPED_SPACE

    def __call__(self, texts: pa.Array) -> Ragged:
        """The code points of each row's normal form."""
        if not self._has_table:
            return as_rows([self.library(text) for text in texts.to_pylist()])
        # A space before each row is its dummy prefix, and keeps the rows apart.
        space, nothing = pa.scalar(" ", texts.type), pa.scalar("", texts.type)
        spaced = pc.binary_join_element_wise(space, texts, nothing)
        points = self._table.take(code_points(str(text_buffers(spaced)[0].data, "utf-8")))
        offsets = offsets_of(pc.utf8_length(spaced).to_numpy())
        hard_rows = np.unique(np.searchsorted(offsets, np.flatnonzero(points == HARD), "right") - 1)

        if self._collapses_spaces:
            # Of a run only the last stays, so spaces that end a row give way to the next row's prefix.
            is_extra = points == ESCAPED_SPACE
            is_extra[:-1] &= is_extra[1:]
        else:
            is_extra = np.zeros(len(points), bool)
            is_extra[offsets[:-1][np.diff(offsets) == 1]] = True
        if is_extra.any():
            points, offsets = points[~is_extra], offsets - np.searchsorted(np.flatnonzero(is_extra), offsets)
        by_library = as_rows([self.library(text) for text in texts.take(hard_rows).to_pylist()])
        return Ragged(points, offsets).replace(hard_rows, by_library)


class _Rules:
    """A model's compiled character map: a double-array trie over UTF-8, and the replacements it points to."""

    def __init__(self, compiled: bytes) -> None:
        self.single: dict[int, str] = {}  # the rules for one character
        self.first: set[int] = set()  # the characters that start a longer rule
        self.later: set[int] = set()  # the other characters of longer rules
        size = int.from_bytes(compiled[:4], "little")
        self.replacements = compiled[4 + size :]
        if not size:
            return
        units = np.frombuffer(compiled, "<u4", size // 4, 4).astype(np.int64)
        places = np.arange(len(units))
        bases = places ^ (units >> 10 << (units >> 6 & 8))
        # A unit holds the byte that leads to it, and lies at its parent's base XOR that byte.
        edges = np.flatnonzero((units >> 31 == 0) & (units & 0xFF != 0))
        labels = units[edges] & 0xFF
        self._children = defaultdict(list)
        for parent, *child in np.stack([edges ^ labels, labels, edges, bases[edges]], axis=1).tolist():
            self._children[parent].append(child)

        waiting = set()
        for character, place, base in self._characters(int(bases[0])):
            if units[place] >> 8 & 1:
                start = int(units[base]) & 0x7FFFFFFF
                self.single[character] = self.replacements[start : self.replacements.index(0, start)].decode()
            if base in self._children:
                self.first.add(character)
                waiting.add(base)
        seen = set(waiting)
        while waiting:
            for character, _, base in self._characters(waiting.pop()):
                self.later.add(character)
                if base not in seen:
                    seen.add(base)
                    waiting.add(base)

    def _characters(self, base: int, start: bytes = b"") -> Iterator[tuple[int, int, int]]:
        """Each whole character that leads on from a node, with the place and base of the node it reaches."""
        for label, place, child_base in self._children.get(base, ()):
            encoded = start + bytes([label])
            if len(encoded) > (encoded[0] >= 0xC0) + (encoded[0] >= 0xE0) + (encoded[0] >= 0xF0):
                yield ord(encoded.decode()), place, child_base
            else:
                yield from self._characters(child_base, encoded)
