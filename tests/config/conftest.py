import textwrap

import pytest

import sparkseq as ss


@pytest.fixture
def load(tmp_path, monkeypatch):
    """Loads a config's text as job.yaml."""
    monkeypatch.chdir(tmp_path)

    def load(text, **vars):
        content = text if isinstance(text, bytes) else textwrap.dedent(text).lstrip("\n").encode()
        (tmp_path / "job.yaml").write_bytes(content)
        return ss.from_yaml("job.yaml", vars)

    return load


@pytest.fixture
def refusal(load):
    def refusal(text, **vars):
        with pytest.raises(ss.ConfigError) as caught:
            load(text, **vars)
        return str(caught.value)

    return refusal
