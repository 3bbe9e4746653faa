"""Without Spark: naming a line, several datasets, older ones, and what is read."""

import json
import subprocess
import sys
from pathlib import Path

import pyarrow as pa
import pytest

import sparkseq as ss
from sparkseq.cli import main
from sparkseq.columns import BRANCH, ORIGIN, PARTNER
from sparkseq.dataset.format.dropped import REASON, DroppedPart
from sparkseq.dataset.format.sources import Sources
from tests.dataset.builder import Output, build, edit_manifest, table

STORED = Path(__file__).parents[2] / "stored"


def text(origin):
    return f"text {origin} " * 200


def written(root, paths=("/in/de/a.txt", "/in/fr/a.txt")):
    """Of each file's 300 lines, every third is kept. The others are in three files, two of which overlap."""
    sources = Sources()
    for path in paths:
        sources.add(path, 300)
    kept = table(text=[text(n) for n in range(0, 600, 3)], **{ORIGIN: list(range(0, 600, 3))})
    counts = {"rows_in": 600, "dropped": {"one": 200, "two": 200}, "added": 0, "merged": 0, "rows_out": 200}
    ledger = [{"node": "n", "step": 2, "op": "where", "tokens_cut": 0, **counts}]
    build(root, kept, sources=sources, shard_rows=70, ledger=ledger)
    files = []
    for number, origins in enumerate([range(599, 300, -3), range(1, 600, 3), range(2, 300, 3)]):
        columns = {ORIGIN: origins, PARTNER: pa.nulls(len(origins), pa.int64()), BRANCH: [""] * len(origins)}
        columns |= {REASON: [("one", "two")[n % 3 - 1] for n in origins], "text": list(map(text, origins))}
        part = DroppedPart.of(pa.RecordBatch.from_pydict(columns))
        files.append({"step": 0, **part.store(lambda name: Output(root, name), f"{number}.parquet")})
    edit_manifest(root, lambda m: m.update(dropped={"values": True, "files": files, "unlisted": []}))
    return root


def test_files_are_merged_by_origin_and_opened_only_when_due(tmp_path):
    dataset = ss.load(written(tmp_path))
    assert [row["values"]["text"] for row in dataset.dropped()] == [text(n) for n in range(600) if n % 3]
    assert [row["line"] for row in dataset.dropped("two")] == [*range(3, 301, 3)] * 2
    next(tmp_path.rglob("places-0.parquet")).unlink()
    rows = dataset.dropped()
    assert [next(rows)["line"] for _ in range(200)][-1] == 300
    with pytest.raises(ss.DataError, match=r"places-0\.parquet is missing"):
        list(rows)


def test_find_reads_no_shard_and_no_file_that_cannot_hold_the_line(tmp_path):
    dataset = ss.load(written(tmp_path))
    for path in [
        *tmp_path.glob("data/*/train/*"),
        *tmp_path.rglob("*s-2.parquet"),
        *tmp_path.rglob("values-1*"),
    ]:
        path.unlink()
    assert dataset.find("fr/a.txt", 298) == [{"status": "kept", "split": "train", "row": 199}]
    fate = {"status": "dropped", "node": "n", "step": 2, "op": "where", "reason": "two"}
    assert dataset.find(Path("/in/fr/a.txt"), 270) == [{**fate, "values": {"text": text(569)}}]


@pytest.mark.parametrize(
    ("file", "line", "message"),
    [
        ("a.txt", 1, "2 inputs end with a.txt: /in/de/a.txt, /in/fr/a.txt. Give more"),
        ("r/a.txt", 1, "not among the dataset's inputs. It read /in/de/a.txt"),
        ("a.text", 1, "Did you mean 'a.txt'"),
        ("de/a.txt", 301, "there is no line 301: /in/de/a.txt had 300 lines"),
        ("de/a.txt", 0, "line"),
        ("de/a.txt", "1", "line"),
        (3, 1, "'file' must be the path"),
    ],
)
def test_a_line_that_was_not_read(tmp_path, file, line, message):
    with pytest.raises(ss.ConfigError, match=message):
        ss.load(written(tmp_path)).find(file, line)


def test_a_file_that_was_read_twice_and_several_datasets(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    here = str(tmp_path / "a:b.txt")
    written(tmp_path / "day=1", ["/in/x/a:b.txt", "/in/other.txt"])
    second = str(written(tmp_path / "day=2", [here, here]))
    both = ss.load(tmp_path / "day=*")
    found = both.find("./a:b.txt", 4)
    assert [(each["row"], each["dataset"]) for each in found] == [(201, second), (301, second)]
    assert all(both.trace("train", each["row"]) == [{"file": here, "line": 4}] for each in found)
    assert sum(row["dataset"] == second for row in both.dropped()) == 400
    assert main(["find", "day=2", "a:b.txt:4"]) == 0
    assert capsys.readouterr().out == "a:b.txt:4: kept as train, row 1\na:b.txt:4: kept as train, row 101\n"
    assert [main(["find", "day=2", place]) for place in ("a:b.txt", "a:b.txt:0", ":3")] == [2, 2, 2]


def test_a_dataset_of_an_earlier_release():
    dataset = ss.load(STORED / "format_1")
    (bad,) = dataset.quarantined()
    kept = dataset.trace("train", 1)[0]
    first, swapped = dataset.find(kept["file"], kept["line"])
    assert first == {"status": "kept", "split": "train", "row": 1, "example": 0}
    assert dataset.trace("train", swapped["row"])[swapped["example"]]["partner"]["file"] == kept["file"]
    assert [each["status"] for each in dataset.find(bad["file"], bad["line"])] == ["quarantined"]
    partner = next(e for e in dataset.manifest["ledger"] if e["op"] == "merge")["examples"]["partner_dropped"]
    file, _, line = partner[0]["origin"][0].rpartition(":")
    for use in (dataset.dropped, lambda: dataset.find(file, int(line))):
        with pytest.raises(ss.DataError, match=r"only counted the rows that it dropped.*run --force"):
            use()


def test_the_commands_need_no_spark(tmp_path):
    root = str(written(tmp_path))
    calls = [["dropped", root, "-n", "1"], ["find", root, "de/a.txt:2"], ["diff", root, root]]
    code = (
        "import json, sys; sys.modules['pyspark'] = sys.modules['py4j'] = None; "
        "from sparkseq.cli import main; sys.exit(max(main(call) for call in json.loads(sys.argv[1])))"
    )
    done = subprocess.run([sys.executable, "-c", code, json.dumps(calls)], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("a.txt:2: dropped as one") == 2 and "200 the same" in done.stdout
