"""Cuts rows into units that no piece crosses, encodes each distinct unit once, and joins the results."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from itertools import pairwise

import numpy as np
import pyarrow as pa
import sentencepiece

from sparkseq.arrays.ragged import Ragged
from sparkseq.vocab.cache.unit_cache import UnitCache
from sparkseq.vocab.spm import model_file
from sparkseq.vocab.spm.fast.normalizer import Normalizer, as_text
from sparkseq.vocab.spm.fast.unigram import LARGEST_SCORE, TOKENS_PER_SEARCH, Row, Solved, Unigram
from sparkseq.vocab.spm.fast.units import CutText, Runs, Words
from sparkseq.vocab.spm.fast.viterbi import library_arithmetic
from sparkseq.vocab.spm.library import encode_with_library
from sparkseq.vocab.spm.model_file import BPE, CHAR, NORMAL, UNIGRAM, UNKNOWN, UNUSED, ModelFile


class FastEncoder:
    """Not for several threads at once."""

    @classmethod
    def build(cls, model: bytes, processor: sentencepiece.SentencePieceProcessor) -> FastEncoder | None:
        """None for a model whose ids this cannot reproduce."""
        parsed = ModelFile.parse(model)
        if not {NORMAL, UNKNOWN} <= set(parsed.kinds.tolist()):
            return None
        if parsed.model_type == UNIGRAM:
            arithmetic = library_arithmetic()
            if arithmetic is None or np.abs(parsed.scores).max() > LARGEST_SCORE:
                return None
            return cls(parsed, processor, Unigram(parsed, arithmetic))
        # How BPE takes an unused piece apart depends on the rest of the row.
        if parsed.model_type in (BPE, CHAR) and UNUSED not in parsed.kinds:
            bare = sentencepiece.SentencePieceProcessor(model_proto=model_file.for_normalized_text(model))
            return cls(parsed, processor, bare)
        return None

    def __init__(
        self,
        model: ModelFile,
        processor: sentencepiece.SentencePieceProcessor,
        solver: Unigram | sentencepiece.SentencePieceProcessor,
    ) -> None:
        self._processor, self._solver = processor, solver
        self._merges_unknowns = not model.byte_fallback
        self._normalize = Normalizer(model, processor.normalize)
        self._words, self._runs = Words(model, self._normalize), Runs(model)
        self._known_words = UnitCache(self._solve_words, numbers=2)
        self._known_runs = UnitCache(self._solve_runs, numbers=2)
        self._solved_ids = 0

    def encode(self, texts: pa.Array) -> tuple[Ragged, float]:
        """The ids, and the share of them that the caches did not save work on."""
        self._solved_ids = 0
        cut = self._words.cut(texts)
        if cut is None:
            cut = self._runs.cut(self._normalize(texts))
            cache, normal_form = self._known_runs, self._runs.normal_form
        else:
            cache, normal_form = self._known_words, self._words.normal_form
        known, slots = cache.find(cut.units)
        solved = Solved(*known)
        by_unit = solved.ids.take(slots)
        ids = Ragged(by_unit.values, by_unit.offsets[cut.offsets])
        if isinstance(self._solver, Unigram):
            ids, rows = _corrected(self._solver, cut, normal_form, solved, slots, by_unit)
            self._solved_ids += ids.lengths[rows].sum()
            ids = ids.replace(rows, encode_with_library(self._processor, texts.take(rows)))
        uncached_share = self._solved_ids / max(len(ids.values), 1)
        return _merge_runs(ids, self._processor.unk_id()) if self._merges_unknowns else ids, uncached_share

    def _solve_words(self, words: pa.Array) -> Solved:
        """A new word is mostly known runs, such as a known word and a comma."""
        cut = self._runs.cut(self._normalize(words.view(pa.large_string())))
        known, slots = self._known_runs.find(cut.units)
        return Solved(*known).joined(slots, cut.offsets)

    def _solve_runs(self, runs: pa.Array) -> Solved:
        forms = self._runs.normal_forms(runs)
        if isinstance(self._solver, Unigram):
            solved = self._solver.solve(forms)
        else:
            text = as_text(forms.values)
            ids = encode_with_library(self._solver, [text[a:b] for a, b in pairwise(forms.offsets.tolist())])
            solved = Solved(ids, np.full(len(runs), np.inf, np.float32), np.zeros(len(runs), np.float32))
        self._solved_ids += len(solved.ids.values)
        return solved


def _corrected(
    unigram: Unigram,
    cut: CutText,
    normal_form: Callable[[bytes], str],
    solved: Solved,
    slots: np.ndarray,
    by_unit: Ragged,
) -> tuple[Ragged, np.ndarray]:
    """The rows with their doubtful units searched again, and those that the library will do faster."""
    ids = Ragged(by_unit.values, by_unit.offsets[cut.offsets])
    lengths = ids.lengths
    units = np.flatnonzero((solved.limits <= unigram.largest_total(lengths.max())).take(slots))
    rows = np.searchsorted(cut.offsets, units, "right") - 1
    limits = solved.limits[slots[units]]
    is_doubtful = limits <= unigram.largest_total(by_unit.offsets[units] - ids.offsets[rows])
    units, limits = units[is_doubtful], limits[is_doubtful]
    rows, firsts, counts = np.unique(rows[is_doubtful], return_index=True, return_counts=True)
    doubtful_tokens = np.add.reduceat(by_unit.offsets[units + 1] - by_unit.offsets[units], firsts)
    is_worth_it = (counts + 2 + doubtful_tokens // 10) * TOKENS_PER_SEARCH < lengths[rows]

    corrected, deepest = [], float(solved.depths.max(initial=0))
    for number, first, count in zip(rows[is_worth_it], firsts[is_worth_it], counts[is_worth_it], strict=True):
        start, stop = cut.offsets[number : number + 2]
        row = Row(
            ids=ids.values[ids.offsets[number] : ids.offsets[number + 1]],
            offsets=by_unit.offsets[start : stop + 1] - ids.offsets[number],
            slots=slots[start:stop],
            depths=solved.depths,
            deepest=deepest,
            text_of=partial(_text_of, normal_form, cut.units[start:stop]),
        )
        here = slice(first, first + count)
        corrected.append(unigram.correct(row, (units[here] - start).tolist(), limits[here].tolist()))
    return ids.replace(rows[is_worth_it], Ragged.from_buffers(corrected)), rows[~is_worth_it]


def _text_of(normal_form: Callable[[bytes], str], units: pa.Array, number: int) -> str:
    return normal_form(units[number].as_py())


def _merge_runs(ids: Ragged, unk_id: int) -> Ragged:
    """The library gives one unk for a run of unknown characters."""
    is_unknown = ids.values == unk_id
    is_repeat = np.zeros(len(is_unknown) + 1, bool)
    is_repeat[1:-1] = is_unknown[1:] & is_unknown[:-1]
    is_repeat[ids.offsets] = False
    repeats = np.flatnonzero(is_repeat)
    if not len(repeats):
        return ids
    return Ragged(ids.values[~is_repeat[:-1]], ids.offsets - np.searchsorted(repeats, ids.offsets))
