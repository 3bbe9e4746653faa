"""The benchmark's inputs, all made from the Kyoto pairs."""

import gzip
import math
from pathlib import Path

from benchmarks.growth import JAPANESE, LATIN, Growth

SIDES = ("en", "ja")
Pair = tuple[Path, Path]


def read_kyoto(corpora: Path) -> list[list[bytes]]:
    return [
        gzip.decompress((corpora / f"bench/kyoto/kyoto.{s}.gz").read_bytes()).split(b"\n")[:-1] for s in SIDES
    ]


def write_pair(folder: Path, name: str, sides: list[list[bytes]]) -> Pair:
    for side, lines in zip(SIDES, sides, strict=True):
        with open(folder / f"{name}.{side}", "wb") as file:
            file.write(b"\n".join(lines) + b"\n")
    return folder / f"{name}.en", folder / f"{name}.ja"


def write_grown(folder: Path, name: str, sides: list[list[bytes]], times: int) -> str:
    """`times` copies, whose lines also get the copy's number, so that no pair repeats."""
    said = []
    for side, lines, script in zip(SIDES, sides, (LATIN, JAPANESE), strict=True):
        growth = Growth([line.decode() for line in lines], script)
        with open(folder / f"{name}.{side}", "wb") as file:
            for copy, texts in zip(range(times), growth, strict=False):
                file.write("".join(f"{text} {copy}\n" if copy else f"{text}\n" for text in texts).encode())
        said.append(f"{side}: {growth}")
    return "; ".join(said)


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
