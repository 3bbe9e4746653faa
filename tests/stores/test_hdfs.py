"""HDFS as the default file system, and behind a Spark Connect server."""

import json
import sys
import uuid
from pathlib import Path

import pytest

import sparkseq as ss
from sparkseq.cli import main
from sparkseq.storage.paths import locate
from tests.stores.connect_client import FILES
from tests.support.connect import connect_server
from tests.support.pipelines import made_up_pairs, write_lines
from tests.support.processes import Process, user_environment
from tests.support.sessions import settings

pytestmark = pytest.mark.slow


def test_a_path_without_a_scheme(hdfs, spark, tmp_path, capsys, caplog):
    lines, here = made_up_pairs(600)[0], str(tmp_path)
    write_lines(tmp_path / "a.txt", lines)
    with settings(spark, {"fs.defaultFS": hdfs}):
        with pytest.raises(
            ss.DataError, match=f"no file or folder {hdfs}{here}/a.txt.* write file:{here}/a.txt"
        ):
            ss.read_text(f"{here}/a.txt").write(f"{here}/out")
        text = ss.read_text(f"file:{here}/a.txt")
        written = text.train_vocab(vocab_size=400, model_type="bpe").tokenize().write(f"{here}/out")
        assert not (tmp_path / "out").exists()
        assert ss.load(f"{here}/out").manifest == written.manifest
        assert ss.load(f"{here}/o*").manifest == written.manifest
        again = text.tokenize(vocab=f"{here}/out").write(f"file:{here}/local")
        assert list(again.rows()) == list(written.rows())
        ss.load(f"{here}/*[tl]")
        assert f"{here}/*[tl] is read from the local disk" in caplog.text
        locate(f"{here}/b.txt", spark).write(b"one")
        ss.read_text(f"{here}/b.txt").write(f"{here}/b")
        assert main(["find", f"{here}/b", f"{here}/b.txt:1"]) == 0
        assert main(["verify", f"{here}/out"]) == main(["gc", f"{here}/out"]) == 0

        for command in ("verify", "gc"):
            assert main([command, f"{here}/local"]) != 0
            said = " ".join(capsys.readouterr().err.split())
            assert f"{hdfs}{here}/local is not a" in said and f"write file:{here}/local" in said
        for load, error in ((ss.load, ss.DataError), (ss.Vocab.load, ss.ConfigError)):
            with pytest.raises(error, match=f"on the local disk. To Spark that path means {hdfs}{here}/none"):
                load(f"{here}/none")
        written.vocab().save(f"{here}/v.model"), written.export("jsonl", f"{here}/rows.jsonl")
        for name in ("v.model", "rows.jsonl"):
            assert (
                f"goes to the local disk. For the one that Spark sees, give {hdfs}{here}/{name}"
                in caplog.text
            )


def test_spark_connect_lists_and_reads_through_the_server(hdfs, spark, tmp_path):
    folder = locate(f"{hdfs}/{uuid.uuid4().hex}", spark)
    client = Path(__file__).with_name("connect_client.py")
    for name, content in FILES.items():
        (folder / name).write(content())
    ss.read_text(f"{folder.uri}/in/*/*.txt", allow_empty=True).write(f"{folder.uri}/earlier")
    with connect_server(tmp_path / "server") as url:
        command = [sys.executable, client, url, folder.uri]
        with Process(command, tmp_path / "client.log", user_environment()) as process:
            assert process.finish() == 0, process.output
    found = json.loads((tmp_path / "found.json").read_text())
    assert found.pop("glob") == [["a", "de"], ["b", "de"], ["c", "en [1] 5%"]]
    assert found.pop("dataset") == ["a", "b", "c"]
    assert found.pop("parquet") == found.pop("array") == [150_000, sum(range(150_000))]
    assert "empty.txt holds no rows" in found["empty"] and "there is no file or folder" in found["missing"]
    assert "is a Delta table" in found["table"] and "is a Delta table" in found["partition"]
    assert "cannot write there" in found["output"]
    assert "names start with _ are not read" in process.output
