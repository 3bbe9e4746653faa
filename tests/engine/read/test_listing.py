import os

import pytest

import sparkseq as ss
from sparkseq.engine.read.listing import list_files


@pytest.fixture
def folder(tmp_path):
    names = "a1.txt a[1].txt _a.txt .hidden _SUCCESS sub/b.txt sub/deep/c.txt en-de.de en-de.en en-fr.fr"
    for name in [*names.split(), "out/.sparkseq", "out/README.md"]:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text("x")
    return tmp_path


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("", "_a.txt a1.txt a[1].txt en-de.de en-de.en en-fr.fr sub/b.txt sub/deep/c.txt"),
        ("a[1].txt", "a[1].txt"),
        ("a[0-9].txt", "a1.txt"),
        ("*.txt", "_a.txt a1.txt a[1].txt"),
        ("*/*", "sub/b.txt sub/deep/c.txt"),
        ("**/?.txt", "sub/b.txt sub/deep/c.txt"),
        ("*.{fr,en}", "en-de.en en-fr.fr"),
        ("en-{lang}.{lang}", "en-de.de en-fr.fr"),
        (".hidden", ".hidden"),
        ("none*", ""),
    ],
)
def test_patterns(folder, pattern, expected):
    found = list_files(f"{folder}/{pattern}", None)
    assert [os.path.relpath(file.path, folder) for file in found] == expected.split()


def test_captures(folder):
    found = list_files(f"{folder}/{{source}}-{{lang}}.{{lang}}", None)
    assert [file.captures for file in found] == [
        {"source": "en", "lang": "de"},
        {"source": "en", "lang": "fr"},
    ]


def test_what_would_be_misread_is_refused(folder):
    (folder / "sub/gone.txt").symlink_to(folder / "nowhere")
    (folder / "delta/_delta_log").mkdir(parents=True)
    (folder / "job/_temporary").mkdir(parents=True)
    (folder / "job/_temporary/part-1").touch()
    os.mkfifo(folder / "pipe")
    for name, message in [
        ("sub", "link to nothing"),
        ("delta", "Delta"),
        ("pipe", "pipe"),
        ("job", "has not finished"),
        ("out", "ss.load"),
    ]:
        with pytest.raises(ss.DataError, match=message):
            list_files(f"{folder}/{name}", None)
