"""A conversation's ids as people read them: control tokens spelled out, and the trained tokens marked."""

from __future__ import annotations

import itertools
import re
from collections.abc import Sequence
from typing import NamedTuple

from sparkseq.vocab.tokenizer import Tokenizer

OPEN, CLOSE = "⟦", "⟧"
_MOST_STRETCHES = 12
_STRETCH_ENDS = 110  # characters at each end of a long stretch


class Stretch(NamedTuple):
    text: str
    trained: bool


def stretches(vocab: Tokenizer, ids: Sequence[int], loss: Sequence[int] | None) -> list[Stretch]:
    """The text, cut wherever the mask changes."""
    distinct = sorted(set(ids))
    pieces = dict(zip(distinct, vocab.pieces(distinct), strict=True))
    controls = {
        token for token, piece in pieces.items() if re.match(r"[<\[].", piece) and not vocab.decode([token])
    }

    def spelled(tokens: list[int]) -> str:
        runs = itertools.groupby(tokens, controls.__contains__)
        return "".join(
            "".join(map(pieces.__getitem__, run)) if is_control else vocab.decode(list(run))
            for is_control, run in runs
        )

    groups = itertools.groupby(
        zip(ids, loss or itertools.repeat(0), strict=False), lambda pair: bool(pair[1])
    )
    return [Stretch(spelled([token for token, _ in group]), trained) for trained, group in groups]


def shortened(whole: Sequence[Stretch]) -> list[Stretch]:
    """Keeps the ends of each stretch, since that is where a mask goes wrong."""
    shown = [
        Stretch(f"{text[:_STRETCH_ENDS]} … {text[-_STRETCH_ENDS:]}", trained)
        if len(text) > 3 * _STRETCH_ENDS
        else Stretch(text, trained)
        for text, trained in whole[:_MOST_STRETCHES]
    ]
    return shown + [Stretch(" …", False)] * (len(whole) > _MOST_STRETCHES)


def marked(parts: Sequence[Stretch]) -> str:
    return "".join(f"{OPEN}{text}{CLOSE}" if trained else text for text, trained in parts)
