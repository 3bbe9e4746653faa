"""How much of its own sample a vocabulary changes."""

from __future__ import annotations

import unicodedata
from collections import Counter
from collections.abc import Iterable

from sparkseq.vocab.tokenizer import Tokenizer

BYTES_TRIED = 1 << 19
MOST_CHANGED_SHARE = 0.02

_NAMES = {"\n": "newlines", "\r": "carriage returns", "\t": "tabs", " ": "indentation or repeated spaces"}


def describe_loss(vocab: Tokenizer, sample: Iterable[bytes]) -> str | None:
    """None if little is changed. The sample is in hash order, so its start stands for all of it."""
    texts, size = [], 0
    for text in sample:
        texts.append(text.decode(errors="replace"))
        size += len(text)
        if size > BYTES_TRIED:
            break
    changed, lost = 0, Counter[str]()
    for before, after in zip(texts, vocab.decode(vocab.encode(texts)) if texts else [], strict=True):
        # A chunk of a long text starts with the space at which it was cut.
        if after.rstrip() not in (before.rstrip(), before.rstrip().removeprefix(" ")):
            changed += 1
            lost.update(sorted(Counter(before.removeprefix(" ")) - Counter(after)))
    if changed <= MOST_CHANGED_SHARE * len(texts):
        return None
    examples = ", ".join(_name(character) for character, _ in lost.most_common(3))
    return (
        f"the vocabulary changes {changed / len(texts):.0%} of the texts in its sample, so the ids do not "
        f"decode to what was read{examples and f' (most often it loses {examples})'}."
    )


def _name(character: str) -> str:
    return _NAMES.get(character) or f"U+{ord(character):04X} {unicodedata.name(character, '')}".rstrip()
