"""Which files `init` reads, and how it pairs and splits them."""

import pytest

from sparkseq.cli.init.files import find_corpus
from sparkseq.engine.read.listing import list_files
from tests.cli.init.support import DE, EN, ops_of, write


def test_a_folder_is_paired_and_split_by_its_files_names(cli):
    for name in ("train.en.gz", "train.de.gz", "dev.en", "dev.de", "README.md", "LICENSE"):
        write(f"corpus/{name}", DE[:9] if ".de" in name else EN[:9])
    ops = ops_of(cli("init", "corpus").out)
    assert [
        getattr(op, "path", None) or op.name for op in ops if op.op_name() in ("read_text", "assign_split")
    ] == [
        *(("corpus/train.en.gz",), ("corpus/train.de.gz",), "train"),
        *(("corpus/dev.en",), ("corpus/dev.de",), "validation"),
    ]


def test_a_name_that_looks_like_a_pattern_finds_only_its_file(cli):
    write("a1 b.txt", EN[:3])
    (path,) = ops_of(cli("init", write("a[1] {x}.txt", EN[:3])).out)[0].path
    assert [file.name for file in list_files(path, None)] == ["a[1] {x}.txt"]


def read_from(names):
    """What the paths in the config find, for a folder of these files; and the notes."""
    for name in names.split():
        write(f"c/{name}", EN[:2])
    corpus = find_corpus("c", None)

    def found(side):
        patterns = [side.path] if isinstance(side.path, str) else side.path
        return " ".join(file.name[2:] for pattern in patterns for file in list_files(pattern, None))

    return {split: list(map(found, sides)) for split, sides in corpus.parts.items()}, " ".join(corpus.notes)


@pytest.mark.parametrize(
    ("names", "parts", "words"),
    [
        (
            "News.de-en.de News.de-en.en News.de-en.xml News.de-en.ids README LICENSE",
            {None: ["News.de-en.en", "News.de-en.de"]},
            '"c/News.de-en.ids", "c/News.de-en.xml"',
        ),
        ("Ted.cs-pl.cs Ted.cs-pl.pl Ted.cs-pl.xml", {None: ["Ted.cs-pl.cs", "Ted.cs-pl.pl"]}, '"cs" to "pl"'),
        ("a.en.txt a.pt-BR.txt mono.en.txt", {None: ["a.en.txt", "a.pt-BR.txt"]}, 'no pair: "c/mono.en.txt"'),
        ("a.answer a.question", {None: ["a.question", "a.answer"]}, ""),
        ("de/a.txt en/a.txt", {None: ["en/a.txt", "de/a.txt"]}, ""),
        (
            "src-train.txt tgt-train.txt src-val.txt tgt-val.txt",
            {"train": ["src-train.txt", "tgt-train.txt"], "validation": ["src-val.txt", "tgt-val.txt"]},
            "",
        ),
        (
            "europarl.de europarl.en newstest2014.de newstest2014.en",
            {"train": ["europarl.en", "europarl.de"], "test": ["newstest2014.en", "newstest2014.de"]},
            "taken as the training data",
        ),
        (
            "all.jsonl train.jsonl test.jsonl dataset_infos.json",
            {"train": ["train.jsonl"], "test": ["test.jsonl"]},
            '"c/all.jsonl". They are not read',
        ),
        ("README.md train/a.txt dev/a.txt", {"train": ["train/a.txt"], "validation": ["dev/a.txt"]}, ""),
        ("dev.txt test.txt", {None: ["dev.txt test.txt"]}, "this config trains on it"),
        ("latest.txt contest.txt", {None: ["contest.txt latest.txt"]}, ""),
        ("a.de a.en a.fr", {None: ["a.de a.en a.fr"]}, '"de", "en", "fr", but do not make just one pair'),
        ("a.txt a.txt.gz", {None: ["a.txt"]}, 'compressed: "c/a.txt.gz"'),
        (
            "a.txt more/b.txt",
            {None: ["a.txt"]},
            "left out (\"more\"). To read them too, give the glob 'c/**'",
        ),
        ("a.c a.h test_a.c make.json", {None: ["a.c a.h test_a.c"]}, '"c/make.json"'),
        ("license_check.py notice.py", {None: ["license_check.py notice.py"]}, ""),
    ],
)
def test_a_folder_as_it_is_published(cli, names, parts, words):
    found, notes = read_from(names)
    assert found == parts
    assert words in notes


def test_many_files_are_named_by_a_glob(cli):
    for number in range(30):
        for name in (
            f"c/train-{number}.jsonl",
            f"c/test-{number}.jsonl",
            f"s/{number}/a.py",
            f"s/{number}.c",
        ):
            write(name, EN[:1])
    write("s/logo.png", ["x"])
    assert [sides[0].path for sides in find_corpus("c", None).parts.values()] == [
        "c/train-*.jsonl",
        "c/test-*.jsonl",
    ]
    assert find_corpus("s/**", None).training_sides[0].path == "s/**/*.{c,py}"
