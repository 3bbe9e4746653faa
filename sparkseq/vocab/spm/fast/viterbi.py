"""The library's unigram search, rounding for rounding, for the few units where rounding decides."""

from __future__ import annotations

import functools
import itertools
import math
import random
from array import array
from typing import NamedTuple

import numpy as np
import sentencepiece

from sparkseq.vocab.spm import model_file
from sparkseq.vocab.spm.model_file import NORMAL, UNKNOWN, USER_DEFINED, ModelFile

UNKNOWN_PENALTY = np.float32(10)
KNOWN_LATTICES = 2048  # the same few words are in doubt again and again


class Arithmetic(NamedTuple):
    """What differs between versions of the library. Totals are always stored as float32."""

    compares_doubles: bool  # a sum is compared before it is rounded
    restarts_beyond: float  # a total of this size is set back to zero
    symbols_by_length: bool  # a longer user symbol scores more


class Viterbi:
    def __init__(self, model: ModelFile, arithmetic: Arithmetic) -> None:
        self.arithmetic = arithmetic
        self.unk_id = int(np.flatnonzero(model.kinds == UNKNOWN)[0])
        normal = model.scores[model.kinds == NORMAL]
        self.scores = model.scores.astype(np.float64)
        self.scores[self.unk_id] = normal.min() - UNKNOWN_PENALTY
        for token in np.flatnonzero(model.kinds == USER_DEFINED):
            size = len(model.pieces[token])
            if arithmetic.symbols_by_length:
                self.scores[token] = np.float32(0.1 * (size - 1))
            else:
                self.scores[token] = float(np.float32(size) * max(normal.max(), np.float32(0))) - 0.1
        usable = np.flatnonzero(np.isin(model.kinds, (NORMAL, USER_DEFINED))).tolist()
        self.ids = {model.pieces[token].decode(): token for token in usable}
        self._prefixes = {piece[:size] for piece in self.ids for size in range(1, len(piece))}
        self._known_edges = functools.lru_cache(KNOWN_LATTICES)(self._edges)

    def _edges(self, text: str) -> list[list[tuple[int, int, float]]]:
        """For each character, the pieces that start with it: where they stop, their ids and scores."""
        ids, prefixes, score = self.ids, self._prefixes, self.scores.item
        edges = []
        for start, piece in enumerate(text):
            stop, token = start + 1, ids.get(piece, self.unk_id)
            found = [(stop, token, score(token))]
            while piece in prefixes and stop < len(text):
                stop += 1
                piece = text[start:stop]
                if piece in ids:
                    found.append((stop, ids[piece], score(ids[piece])))
            edges.append(found)
        return edges

    def __call__(self, text: str, total: float) -> tuple[list[tuple[int, str]], float]:
        """The ids and pieces of normalized text that is reached with this total, and the total after it."""
        compares_doubles, restarts_beyond, _ = self.arithmetic
        best = array("f", [total] + [-math.inf] * len(text))
        arrivals = [(0, 0)] * len(best)
        rounded = array("f", [0])
        for start, edges in enumerate(self._known_edges(text) if len(text) < 32 else self._edges(text)):
            total = best[start]
            if abs(total) > restarts_beyond:
                for place in range(start, len(best)):
                    best[place] -= total
                total = 0.0
            for stop, token, score in edges:
                exact = total + score
                if exact > best[stop]:
                    rounded[0] = exact
                    if rounded[0] > best[stop] or (compares_doubles and token != self.unk_id):
                        best[stop], arrivals[stop] = exact, (start, token)
        path, stop = [], len(text)
        while stop:
            start, token = arrivals[stop]
            path.append((token, text[start:stop]))
            stop = start
        return path[::-1], best[-1]


@functools.cache
def library_arithmetic() -> Arithmetic | None:
    """Found by trial on a small model full of ties. None if the installed library fits no known kind."""
    draw = random.Random(0)
    scores = {letter * size: -draw.uniform(400, 500) * size**0.9 for letter in "abc" for size in (1, 2)}
    pieces = [("<unk>", 0.0, UNKNOWN), *((piece, score, NORMAL) for piece, score in scores.items())]
    pieces += [("x", -0.01, NORMAL), ("y", -0.01, NORMAL), ("xy", 0.0, USER_DEFINED)]
    model = model_file.for_normalized_text(model_file.append_pieces(b"", pieces))
    text = "xy" + "".join(draw.choice(["aaa", "bbb", "ccc", "aaaaa", "xy"]) + "x" for _ in range(400))
    expected = sentencepiece.SentencePieceProcessor(model_proto=model).encode(text)
    for kind in itertools.product((False, True), (100_000.0, math.inf), (True, False)):
        path, _ = Viterbi(ModelFile.parse(model), Arithmetic(*kind))(text, 0.0)
        if [token for token, _ in path] == expected:
            return Arithmetic(*kind)
    return None
