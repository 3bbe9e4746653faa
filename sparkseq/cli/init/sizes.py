"""A vocabulary size and lengths that suit a corpus, found by training on a sample of it."""

from __future__ import annotations

import logging
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sparkseq.cli.init.conversations import conversation_lengths
from sparkseq.cli.init.survey import Survey
from sparkseq.vocab import Vocab
from sparkseq.vocab.training.trainer import LOSSLESS_PARAMS, Trainer

# Trains in a tenth of the time of unigram, and gets more pieces out of a small corpus.
MODEL_TYPE = "bpe"

_VOCAB_SIZES = (500, 1000, 2000, 4000, 8000, 16000, 32000)
_LENGTHS = (16, 32, 48, 64, 96, 128, 192, 256, 384, 512, 768, 1024, 1536, 2048, 3072, 4096, 6144, 8192)
_HELD_OUT = (0.05, 0.02, 0.01, 0.005, 0.002, 0.001)
_ENOUGH_HELD_OUT = 3000
_FEWEST_ROWS_TO_SPLIT = 100
_RESERVED = 256 + 4 + 1  # bytes, special ids, and the piece for a space
_SAFE_SHARE = 0.7  # of the pieces that the sample yields; a run trains on less, as some rows are held out


@dataclass(frozen=True)
class Lengths:
    """In tokens, with the eos."""

    median: int
    longest: int
    limit: int
    share_within: float


@dataclass(frozen=True)
class Sizes:
    vocab_size: int | None  # of a vocabulary to train
    surely_reached: bool
    lengths: list[Lengths]  # of each text column
    held_out: float | None


def choose_sizes(found: Survey, given: Vocab | None) -> Sizes:
    vocab_size, surely_reached, vocab = (None, True, given) if given else _trained(found)
    if found.conversations is not None:
        lengths = [conversation_lengths(found.conversations, vocab, found.reading.is_preference)]
    else:
        lengths = [[len(ids) + 1 for ids in vocab.encode(sample)] for sample in found.samples]
    held_out = next((share for share in _HELD_OUT if share * found.rows <= _ENOUGH_HELD_OUT), _HELD_OUT[-1])
    return Sizes(
        vocab_size,
        surely_reached,
        lengths=list(map(_summarized, lengths)),
        held_out=held_out if found.rows >= _FEWEST_ROWS_TO_SPLIT else None,
    )


def _trained(found: Survey) -> tuple[int, bool, Vocab]:
    """A size, whether the text surely yields that many pieces, and a vocabulary of that size."""
    logging.getLogger("sparkseq").info("trying a vocabulary on a sample")
    texts = [text for sample in found.samples for text in sample]
    least = _RESERVED + len(set("".join(texts)))
    # Pieces worth having grow about as the square root of the text.
    wanted = min(_VOCAB_SIZES, key=lambda size: abs(math.log(size / (4.5 * math.sqrt(found.text_bytes)))))
    wanted = max(wanted, next((size for size in _VOCAB_SIZES if size > 1.5 * least), 2 * least))
    reached = len(_train(texts, math.ceil(wanted / _SAFE_SHARE)))
    safe = min(wanted, int(reached * _SAFE_SHARE) // 100 * 100)
    vocab_size = safe if safe > least else wanted
    return vocab_size, safe > least, _train(texts, vocab_size)


def _train(texts: list[str], most: int) -> Vocab:
    params = {**LOSSLESS_PARAMS, "allow_whitespace_only_pieces": True, "hard_vocab_limit": False}
    trainer = Trainer(vocab_size=most, model_type=MODEL_TYPE, params=params)
    return trainer.train(text.encode() for text in texts)


def _summarized(sample: Sequence[int]) -> Lengths:
    lengths = np.array(sample)
    nearly_all = np.quantile(lengths, 0.99, method="higher")
    limit = next((length for length in _LENGTHS if length >= nearly_all), -(-int(nearly_all) // 4096) * 4096)
    return Lengths(int(np.median(lengths)), int(lengths.max()), limit, float(np.mean(lengths <= limit)))
