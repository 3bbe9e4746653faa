"""Sentence pairs of any number, made from the example corpus."""

import random

from tests.conftest import ROOT


def example_pairs():
    sides = [
        (ROOT / f"examples/data/corpus.{side}").read_text("utf-8").split("\n")[:-1] for side in ("en", "de")
    ]
    return list(zip(*sides, strict=True))


def joined_pairs(count, seed=0):
    """Each is two example pairs in a row, so some repeat."""
    pairs, choose = example_pairs(), random.Random(seed)
    return [tuple(map(" ".join, zip(*choose.sample(pairs, 2), strict=True))) for _ in range(count)]


def write_pairs(folder, pairs):
    folder.mkdir(parents=True, exist_ok=True)
    for side, lines in zip(("en", "de"), zip(*pairs, strict=True), strict=True):
        (folder / f"corpus.{side}").write_text("".join(f"{line}\n" for line in lines), "utf-8")
    return folder


def all_rows(dataset):
    return {split: list(dataset.rows(split)) for split in dataset.splits}
