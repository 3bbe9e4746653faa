import pytest

from sparkseq.vocab.tokenizer_json import codec


@pytest.fixture
def always_fast(monkeypatch):
    """Even the smallest batch takes the tokenizer's fast path."""
    pytest.importorskip("tokenizers")
    monkeypatch.setattr(codec, "LEAST_FAST_BYTES", 0)
    monkeypatch.setattr(codec, "RESTING_BYTES", -1)
