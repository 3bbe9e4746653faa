"""Cuts rows into units that no piece crosses, encodes each distinct unit once, and joins the results."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np
import pyarrow as pa
import sentencepiece

from sparkseq.vocab import model_file
from sparkseq.vocab.fast.cache import Cache
from sparkseq.vocab.fast.normalizer import Normalizer, as_text
from sparkseq.vocab.fast.unigram import TOKENS_PER_SEARCH, Row, Solved, Unigram
from sparkseq.vocab.fast.units import Cut, Runs, Words
from sparkseq.vocab.fast.viterbi import library_arithmetic
from sparkseq.vocab.library import encode_with_library
from sparkseq.vocab.model_file import BPE, CHAR, NORMAL, UNIGRAM, UNKNOWN, UNUSED, ModelFile
from sparkseq.vocab.ragged import Ragged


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
            return arithmetic and cls(parsed, processor, Unigram(parsed, arithmetic))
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
        normalizer = Normalizer(model, processor.normalize)
        self._words, self._runs = Words(model, normalizer), Runs(model, normalizer)
        self._caches = {cutter: Cache(partial(self._solve, cutter)) for cutter in (self._words, self._runs)}

    def encode(self, texts: pa.Array) -> tuple[Ragged, float]:
        """The ids, and the share of the work that the cache did not save."""
        cutter: Words | Runs = self._words
        cut = self._words.cut(texts)
        if cut is None:
            cutter, cut = self._runs, self._runs.cut(texts)
        slots, new_bytes = self._caches[cutter].find(cut.units)
        solved = self._caches[cutter].solved
        by_unit = solved.ids.take(slots)
        ids = Ragged(by_unit.values, by_unit.offsets[cut.offsets])
        unsaved = new_bytes / max(cut.units.nbytes - 8 * len(cut.units), 1)
        if isinstance(self._solver, Unigram):
            ids, rows = _corrected(self._solver, cut, cutter.normal_form, solved, slots, by_unit)
            unsaved += ids.lengths[rows].sum() / max(len(ids.values), 1)
            ids = ids.replace(rows, encode_with_library(self._processor, texts.take(rows)))
        return _merge_runs(ids, self._processor.unk_id()) if self._merges_unknowns else ids, unsaved

    def _solve(self, cutter: Words | Runs, units: pa.Array) -> Solved:
        forms = cutter.normal_forms(units)
        if isinstance(self._solver, Unigram):
            return self._solver.solve(forms)
        text, edges = as_text(forms.values), forms.offsets.tolist()
        ids = encode_with_library(
            self._solver, [text[start:stop] for start, stop in zip(edges, edges[1:], strict=False)]
        )
        return Solved(ids, np.full(len(units), np.inf, np.float32), np.zeros(len(units), np.float32))


def _corrected(
    unigram: Unigram,
    cut: Cut,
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

    corrected = []
    for number, first, count in zip(rows[is_worth_it], firsts[is_worth_it], counts[is_worth_it], strict=True):
        start, stop = cut.offsets[number : number + 2]
        row = Row(
            ids=ids.values[ids.offsets[number] : ids.offsets[number + 1]],
            offsets=by_unit.offsets[start : stop + 1] - ids.offsets[number],
            depths=solved.depths.take(slots[start:stop]),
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
