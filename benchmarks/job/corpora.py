"""The benchmark's inputs, all made from the Kyoto pairs."""

import gzip
import math
import random
import re
from collections import Counter
from pathlib import Path

SIDES = ("en", "ja")
Pair = tuple[Path, Path]


def read_kyoto(corpora: Path) -> list[list[bytes]]:
    return [
        gzip.decompress((corpora / f"bench/kyoto/kyoto.{s}.gz").read_bytes()).split(b"\n")[:-1] for s in SIDES
    ]


def write_pair(folder: Path, name: str, sides: list[list[bytes]], mode: str = "wb") -> Pair:
    for side, lines in zip(SIDES, sides, strict=True):
        with open(folder / f"{name}.{side}", mode) as file:
            file.write(b"\n".join(lines) + b"\n")
    return folder / f"{name}.en", folder / f"{name}.ja"


def write_grown(folder: Path, name: str, sides: list[list[bytes]], times: int) -> str:
    """`times` copies, in which distinct English words keep growing by Heaps' law. Says how far they grew.

    The law's exponent is fitted to the first and second half of the text. Each copy respells as many
    of the rarest words as the law wants new, by adding two letters of that copy's own. Both sides of
    each line also get the copy's number, so that no pair repeats.
    """
    english, japanese = sides
    halves = english[: len(english) // 2], english[len(english) // 2 :]
    counts = Counter(word for line in english for word in line.split(b" "))
    in_half = sum(len({word for line in half for word in line.split(b" ")}) for half in halves) / 2
    exponent = math.log2(len(counts) / in_half)
    rare = sorted(counts, key=counts.__getitem__)
    write_pair(folder, name, sides)
    distinct = set(counts)
    for copy in range(1, times):
        wanted = round(len(counts) * ((copy + 1) ** exponent - copy**exponent))
        ending = bytes([b"bdgklmnprstz"[copy % 12], b"aeiou"[copy % 5]])
        chosen = random.Random(copy).sample(rare[: max(wanted, len(rare) * 3 // 4)], wanted)
        new = {word: re.sub(rb"([^A-Za-z0-9\x80-\xff]*)$", ending + rb"\1", word, count=1) for word in chosen}
        distinct.update(new.values())
        mark = b" %d" % copy
        respelled = [b" ".join([new.get(word, word) for word in line.split(b" ")]) + mark for line in english]
        write_pair(folder, name, [respelled, [line + mark for line in japanese]], "ab")
    return f"{len(counts):,} distinct English words grow to {len(distinct):,} (exponent {exponent:.2f})"


def write_small_files(folder: Path, sides: list[list[bytes]], files: int) -> Pair:
    """The same pairs in `files` files, half for each side."""
    step = math.ceil(len(sides[0]) / (files // 2))
    for side, lines in zip(SIDES, sides, strict=True):
        (folder / f"small.{side}").mkdir(exist_ok=True)
        for start in range(0, len(lines), step):
            (folder / f"small.{side}" / f"{start:07d}.txt").write_bytes(
                b"\n".join(lines[start : start + step]) + b"\n"
            )
    return folder / "small.en", folder / "small.ja"


def write_repeated(folder: Path, sides: list[list[bytes]]) -> Pair:
    """About as many bytes, but nine pairs in ten are one and the same."""
    mean = sum(map(len, sides[0] + sides[1])) / len(sides[0])
    typical = min(range(1000), key=lambda n: abs(len(sides[0][n]) + len(sides[1][n]) - mean))
    return write_pair(
        folder,
        "repeated",
        [[line if n % 10 == 0 else lines[typical] for n, line in enumerate(lines)] for lines in sides],
    )


def write_documents(folder: Path, sides: list[list[bytes]], document_bytes: int) -> Pair:
    """The same text twice over, as lines of about `document_bytes` on the English side."""
    step = round(len(sides[0]) * document_bytes / sum(map(len, sides[0])))
    joined = [[b" ".join(lines[n : n + step]) for n in range(0, len(lines), step)] for lines in sides]
    return write_pair(folder, "documents", [lines * 2 for lines in joined])
