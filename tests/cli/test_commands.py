"""The commands that run a pipeline or read its result, in this process, on the shared session."""

import json
import shutil
from pathlib import Path

import pytest

import sparkseq as ss
from tests.conftest import ROOT

EXAMPLE = ROOT / "conf/translate.yaml"
DATA = ROOT / "examples/data"
EN, DE = ((DATA / f"corpus.{lang}").read_text("utf-8").splitlines() for lang in ("en", "de"))
HOSTILE = "\x1b]0;title\x07 \x1b[2J \x9b31m [bold red]x[/] :smile: \u202e\rgone\nwarning: forged"


@pytest.fixture(scope="module")
def example(spark, tmp_path_factory):
    out = tmp_path_factory.mktemp("example") / "my data"
    summary = ss.run(EXAMPLE, {"data": DATA, "out": out}, spark)
    assert json.loads(json.dumps(summary))["status"] == "written"
    return out


def test_a_second_run_has_nothing_to_do(cli, example):
    arguments = ("run", EXAMPLE, "--set", f"data={DATA}", "--set", f"out={example}")
    summary = json.loads(cli(*arguments, "--json").out)
    assert summary["status"] == "up to date"
    assert sum(split["examples"] for split in summary["splits"].values()) == len(EN)
    text = cli(*arguments).out
    assert text.startswith("Nothing to do")
    assert "vocabulary shared: 1,000 pieces" in text
    assert text.endswith(f"sparkseq show '{example}'\n")
    assert "overwrite" in cli(*arguments, "--set", "length=64", code=2).err


def test_show_gives_each_packed_example_its_own_text_and_lines(cli, example):
    shown = json.loads(cli("show", example, "-n", 1000, "--json").out)
    examples = [each for row in shown["rows"] for each in row["examples"]]
    assert len(shown["rows"]) < len(examples) == shown["splits"]["train"]["examples"]
    for each in examples:
        line = each["origin"]["line"]
        assert each["text"] == {"encoder_ids": EN[line - 1], "decoder_ids": DE[line - 1]}
    short, full = cli("show", example, "-n", 1).out, cli("show", example, "-n", 1, "--full").out
    first, last = (shown["rows"][0]["examples"][index]["origin"]["line"] for index in (0, -1))
    assert f"corpus.en:{first} and {DATA}/corpus.de:{first}\n    encoder_ids  {EN[first - 1]}\n" in short
    assert DE[last - 1] in full
    assert DE[last - 1] not in short
    assert "Did you mean 'test'?" in cli("show", example, "--split", "tets", code=2).err


def test_export_and_verify(cli, example):
    assert (
        "test.jsonl"
        in cli("export", example, "--format", "jsonl", "--split", "test", "--to", "test.jsonl").out
    )
    exported = [json.loads(line)["encoder_ids"] for line in Path("test.jsonl").read_text().splitlines()]
    assert exported == [row["encoder_ids"] for row in ss.load(example).rows("test")]
    shutil.copytree(example, "copy")
    assert "matches its manifest" in cli("verify", "copy").out
    shard = ss.load("copy").manifest["splits"]["test"]["files"][0]["path"]
    Path("copy", shard).write_bytes(b"")
    assert shard in cli("verify", "copy", code=3).err


def test_overwrite_and_gc_and_a_corpus_that_tries_to_steer_the_terminal(cli, example):
    shutil.copytree(example, "out")
    Path("a.jsonl").write_text(json.dumps({"text": "a b", "note\x1b[5m": HOSTILE, "raw": HOSTILE}))
    Path("job.yaml").write_text(f"""
        nodes:
          a:
            - read_jsonl: {{path: a.jsonl}}
            - tokenize: {{columns: [text, raw], vocab: {json.dumps(str(example))}}}
            - pad: {{length: 99, side: left, value: 500}}
        output: {{path: out}}
    """)
    ran = cli("run", "job.yaml", "--overwrite")
    assert ran.out.startswith("Wrote ")
    assert " s] " in ran.err
    shown, as_json = cli("show", "out").out, cli("show", "out", "--json").out
    assert all(line.isprintable() for line in (ran.out + ran.err + shown + as_json).split("\n"))
    assert r"\x1b]0;title\x07 \x1b[2J \x9b31m [bold red]x[/] :smile: \u202e\rgone\nwarning: forged" in shown
    row = json.loads(as_json)["rows"][0]
    assert (row["values"]["note\x1b[5m"], row["examples"][0]["text"]["text_ids"]) == (HOSTILE, "a b")
    assert json.loads(cli("gc", "out", "--json").out)["bytes"] > 0
    assert cli("gc", "out").out == "Nothing to remove.\n"
    cli("verify", "out")


def test_what_init_writes_for_three_records_runs(cli, spark):
    records = [{"source": [EN[i], EN[i + 3]], "target": [DE[i]]} for i in range(3)]
    Path("tiny.jsonl").write_text("\n".join(map(json.dumps, records)))
    Path("job.yaml").write_text(cli("init", "tiny.jsonl").out, "utf-8")
    cli("run", "job.yaml")
    rows = json.loads(cli("show", "out/tiny", "--json").out)["rows"]
    assert {tuple(row["examples"][0]["text"].values()) for row in rows} == {
        (f"{EN[i]} {EN[i + 3]}", DE[i]) for i in range(3)
    }


def test_preview_writes_nothing(cli, spark):
    Path("job.yaml").write_text("nodes: {a: {read_text: {path: '${file}'}}}\noutput: {path: out}")
    text = cli("preview", "job.yaml", "-n", 2, "--set", f"file={DATA}/corpus.de").out
    assert [line in text for line in DE[:3]] == [True, True, False]
    assert not Path("out").exists()


def test_unequal_files_are_exit_3(cli, spark):
    Path("short.de").write_text("\n".join(DE[:-1]), "utf-8")
    printed = cli("run", EXAMPLE, "--set", f"data={DATA}", "--set", "target=short.de", "--json", code=3)
    assert all(words in printed.err for words in ("corpus.en", "414", "short.de", "413"))
    assert printed.out == ""
    assert not Path("out/translate/manifest.json").exists()
