"""What `init` makes of files. That its configs run is in test_commands.py and test_whole_runs.py."""

import gzip
import json
from pathlib import Path

import pytest
import yaml

import sparkseq as ss
from sparkseq.cli.init import survey
from sparkseq.cli.init.files import find_corpus
from sparkseq.cli.init.readers import choose_reader
from sparkseq.engine.read.listing import list_files
from sparkseq.plan.tree import Tree
from sparkseq.vocab.training.trainer import Trainer
from tests.conftest import ROOT

DATA = ROOT / "examples/data"
EN, DE = ((DATA / f"corpus.{lang}").read_text("utf-8").splitlines() for lang in ("en", "de"))
PAIRS = list(zip(EN, DE, strict=True))[:40]


def write(name, lines):
    Path(name).parent.mkdir(exist_ok=True)
    content = "".join(f"{line}\n" for line in lines).encode()
    Path(name).write_bytes(gzip.compress(content) if name.endswith(".gz") else content)
    return name


def records(make):
    return [json.dumps(make(en, de, number)) for number, (en, de) in enumerate(PAIRS)]


def ops_of(text):
    Path("job.yaml").write_text(text, "utf-8")
    return [node.op for node in Tree(ss.from_yaml("job.yaml")._node).steps]


def pair(encoder, decoder):
    return {"encoder": encoder, "decoder": decoder}


def test_sizes_suit_a_pair_of_files(cli):
    text = cli("init", DATA / "corpus.en", DATA / "corpus.de").out
    chosen = yaml.safe_load(text)["vars"]
    trainer = next(op for op in ops_of(text) if op.op_name() == "train_vocab")
    assert "414 pairs" in text
    assert not trainer.params
    most_rows = [line.encode() for line in EN[:340] + DE[:340]]
    vocab = Trainer(vocab_size=trainer.vocab_size, model_type=trainer.model_type).train(most_rows)
    assert len(vocab) == chosen["vocab_size"] >= 500
    for side, lines in (("encoder", EN), ("decoder", DE)):
        lengths = sorted(len(ids) for ids in vocab.encode(lines, add_eos=True))
        assert lengths[int(0.98 * len(lengths))] <= chosen[f"{side}_length"] <= 2 * lengths[-1]


@pytest.mark.parametrize(
    ("name", "lines", "options"),
    [
        (
            "a.jsonl",
            records(lambda a, b, n: {"id": f"x{n}", "answer": b, "question": a}),
            pair("question", "answer"),
        ),
        ("a.jsonl", records(lambda a, b, n: {"question": a, "answer": n}), pair("question", "answer")),
        ("a.jsonl.gz", records(lambda a, b, n: {"t": {"no": a, "de": b}}), pair("t.no", "t.de")),
        (
            "a.jsonl",
            records(lambda a, b, n: {"answers": [{"text": b}], "text": a}),
            pair("text", "answers[0].text"),
        ),
        (
            "a.jsonl",
            records(lambda a, b, n: {"source": [a, a], "target": [b]}),
            {"parts": "source", "decoder": "target[0]"},
        ),
        ("a.data", records(lambda a, b, n: {"title": a, "text": b * 9, "url": f"x/{n}"}), {"text": "text"}),
        ("a.json", ["[" + ",\n".join(records(lambda a, b, n: {"x": a, "y": b})) + "]"], pair("x", "y")),
        (
            "a.csv",
            ["ID;Note text;Dialogue", *(f"1;{b};{a}" for a, b in PAIRS[:8])],
            pair("Dialogue", "Note text"),
        ),
        ("a.csv", ["label,review", *(f'good one,"{a}"' for a, _ in PAIRS)], {"text": "review"}),
        ("a.tsv", ['"en"\t"de"', *(f'"{a}"\t"{b}"' for a, b in PAIRS)], pair("en", "de")),
        ("a.txt", [f"{n}\t{a}\t{b}" for n, (a, b) in enumerate(PAIRS)], pair(1, 2)),
        ("a.txt", EN, None),
    ],
)
def test_the_fields_chosen(cli, name, lines, options):
    assert choose_reader(write(name, lines), [], "utf-8", is_paired=False).options.get("columns") == options


def test_odd_names_stay_text_and_the_other_fields_are_named(cli):
    odd = "a\n\x1b[2J\u2028 #${x}"
    lines = records(lambda a, b, n: {"question": a, "answer": b, odd: a, odd * 2: n})
    name = write("it's #1: $5.jsonl", [*lines, "{broken"])
    printed = cli("init", name, "--field", "answer", "--field", odd)
    source = ops_of(printed.out)[0]
    assert (source.path, source.columns, source.on_error) == ((name,), pair("answer", odd), "quarantine")
    assert '# Other fields, not read: "question", "a\\n' in printed.out
    assert "\x1b" not in printed.out
    assert f"warning: {name}:41: this is not valid JSON" in printed.err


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


def test_unequal_files_get_a_warning(cli):
    assert "a has 5 lines but b has 4 lines" in cli("init", write("a", EN[:5]), write("b", DE[:4])).err


def test_a_large_corpus_is_estimated_from_its_start(cli, monkeypatch):
    monkeypatch.setattr(survey, "READ_BYTES", 20_000)
    for number in range(10):
        write(f"many/part-{number}", EN)
    found = survey.survey(find_corpus("many", None), [], "utf-8")
    assert (found.is_whole, found.rows, found.samples) == (False, 10 * len(EN), [EN])


@pytest.mark.parametrize(
    ("argv", "code", "words"),
    [
        ("absent.txt", 3, "absent.txt does not exist"),
        ("empty.txt", 3, "holds no text"),
        ("latin.txt", 3, "--encoding"),
        ("a.zip", 3, "a.zip: this is a zip archive"),
        ("numbers.csv", 3, "no field of numbers.csv looks like text"),
        (".", 3, "several formats"),
        ("numbers.csv --field hight", 2, "Did you mean 'height'?"),
        ("latin.txt --field a", 2, "is plain text"),
        ("latin.txt --encoding klingon", 2, "unknown encoding"),
        ("latin.txt latin.txt", 2, "both latin.txt"),
        ("latin.txt numbers.csv", 2, "numbers.csv is CSV"),
    ],
)
def test_refusals(cli, argv, code, words):
    write("empty.txt", ["\ufeff", "\u3000"])
    write("numbers.csv", ["width,height", "1,2"])
    Path("latin.txt").write_bytes("Grüße\n".encode("latin-1"))
    Path("a.zip").write_bytes(b"PK\x03\x04abc")
    printed = cli("init", *argv.split(), code=code)
    assert words in printed.err
    assert printed.out == ""


@pytest.mark.parametrize(
    ("path", "columns"),
    [
        ("gsm8k/test.jsonl", pair("question", "answer")),
        ("mts-dialog/MTS-Dialog-TrainingSet.csv", pair("dialogue", "section_text")),
        ("e2e/devset.csv", pair("mr", "ref")),
        ("wikisplit/validation.tsv", pair(0, 1)),
        ("scitldr/dev.jsonl", {"parts": "source", "decoder": "target[0]"}),
        ("self-instruct/seed_tasks.jsonl", pair("instruction", "instances[0].output")),
    ],
)
def test_the_fields_of_published_files(corpora, path, columns):
    assert (
        choose_reader(str(corpora / "pairs" / path), [], "utf-8", is_paired=False).options["columns"]
        == columns
    )


def test_subfolders_that_are_left_out_are_named(cli):
    files = [write("corpus/a.txt", EN[:9]), write("corpus/more/b.txt", EN[9:18])]
    assert "left out (more). To read them too, give the glob 'corpus/**'" in cli("init", "corpus").err
    assert find_corpus("corpus/**", None).training_sides[0].files == files


@pytest.mark.parametrize(
    ("first", "is_header"),
    [("en\tde", True), ("Source text\tTarget text", True), ("Good morning\tGuten Morgen", False)],
)
def test_the_config_says_what_the_first_row_is_taken_for(cli, first, is_header):
    text = cli("init", write("a.tsv", [first, *map("\t".join, PAIRS)])).out
    assert ops_of(text)[0].header == is_header
    assert ("# The first row is taken as a header" in text) == is_header
