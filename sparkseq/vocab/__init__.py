"""Vocabularies: loading, training and the tokenizer that executors run."""

from sparkseq.vocab.vocab import Vocab

__all__ = ["Vocab"]
