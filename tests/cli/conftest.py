import pytest

from sparkseq.cli import main


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    """Runs a command in an empty working directory, insists on its exit code, and returns what it printed."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path / "absent")  # so that sys.path is restored

    def cli(*argv, code=0):
        capsys.readouterr()
        found = main([str(argument) for argument in argv])
        printed = capsys.readouterr()
        assert found == code, printed.err
        return printed

    return cli
