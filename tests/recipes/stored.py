"""Reads a recipe's result back as text."""

import itertools

import pytest

from tests.support.text_oracles import loose


def sequences(dataset, split, column):
    """Each example's ids, whether or not the rows are packed."""
    for row in dataset.rows(split):
        ids = row[f"{column}_ids"]
        lengths = row.get(f"{column}_segment_lengths", [len(ids)])
        yield from (ids[a:b] for a, b in itertools.pairwise([0, *itertools.accumulate(lengths)]))


def texts(dataset, split, column, vocab="shared"):
    return dataset.vocab(vocab).decode(list(sequences(dataset, split, column)))


def tagged_pairs(dataset, split):
    """(tag, source, target) of each example."""
    sides = zip(texts(dataset, split, "encoder"), texts(dataset, split, "decoder"), strict=True)
    return [(*source.split(" ", 1), target) for source, target in sides]


def assert_held_out_is_clean(dataset, training_pairs):
    """Each held-out pair has its mirror beside it, and neither of its sentences is anywhere in train."""
    trained = set(map(loose, {text for _, *sides in training_pairs for text in sides}))
    for split in ("validation", "test"):
        pairs = [(source, target) for _, source, target in tagged_pairs(dataset, split)]
        assert pairs
        assert pairs[1::2] == [pair[::-1] for pair in pairs[::2]]
        assert not trained & {loose(source) for source, _ in pairs}


def t5_tokenizer():
    """T5's tokenizer from the library itself, or a skip."""
    hub, tokenizers = pytest.importorskip("huggingface_hub"), pytest.importorskip("tokenizers")
    try:
        path = hub.hf_hub_download("google-t5/t5-small", "tokenizer.json")
    except Exception as error:  # the hub's errors have no common base
        pytest.skip(f"the Hugging Face Hub cannot be reached: {type(error).__name__}")
    tokenizer = tokenizers.Tokenizer.from_file(path)
    return tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer  # as version 1.x needs
