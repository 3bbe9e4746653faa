import pytest


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    """Where `to_hf` keeps its files."""
    monkeypatch.setattr(pytest.importorskip("datasets").config, "HF_DATASETS_CACHE", tmp_path / "cache")
    return tmp_path / "cache" / "sparkseq"
