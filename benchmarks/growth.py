"""Copies of a real text in which distinct words keep growing, as they would in more of the real thing."""

import itertools
import math
import random
import re
from collections import Counter
from collections.abc import Iterator

LATIN = re.compile(r"([A-Za-z]+)"), ("bdgklmnprstz", "aeiou", "bdgklmnprstz")
JAPANESE = re.compile(r"([\u4e00-\u9fff]+|[\u30a1-\u30fc]+)"), ("山川田村寺宮院家氏城町原野島本門",) * 2


class Growth:
    """Follows Heaps' law, with the exponent fitted to the whole text and its halves.

    Each copy respells as many of the rarest words as the law wants new, by adding a few letters.
    """

    def __init__(self, texts: list[str], script: tuple[re.Pattern, tuple[str, ...]] = LATIN) -> None:
        word, self._letters = script
        self._texts = texts
        counts = Counter(each for text in texts for each in word.findall(text))
        halves = texts[: len(texts) // 2], texts[len(texts) // 2 :]
        in_half = sum(len({each for text in half for each in word.findall(text)}) for half in halves) / 2
        self._word, self._exponent = word, math.log2(len(counts) / in_half)
        self._rare, self._distinct = sorted(counts, key=counts.__getitem__), set(counts)

    def __iter__(self) -> Iterator[list[str]]:
        """The text as it is, and then copies without end."""
        yield self._texts
        for copy in itertools.count(1):
            draw, words = random.Random(copy), len(self._rare)
            wanted = round(words * ((copy + 1) ** self._exponent - copy**self._exponent))
            chosen = draw.sample(self._rare[: max(wanted, words * 3 // 4)], min(wanted, words))
            new = {word: word + "".join(map(draw.choice, self._letters)) for word in chosen}
            self._distinct.update(new.values())
            parts = map(self._word.split, self._texts)
            yield ["".join(map(new.get, each, each)) for each in parts]

    def __str__(self) -> str:
        grown = f"{len(self._rare):,} distinct words grow to {len(self._distinct):,}"
        return f"{grown} (exponent {self._exponent:.2f})"
