"""What sparkseq writes, read by the real programs that it is meant for."""

import importlib.util
import json
import os
import shutil
import subprocess
import sys
import sysconfig
import urllib.error
import urllib.request
import venv
from pathlib import Path

import pyarrow as pa
import pytest
from pyarrow import fs

import sparkseq as ss
from tests.dataset.builder import as_lists, build, pairs, table, tensors
from tests.support.servers import direct, free_ports, serving

pytestmark = pytest.mark.slow


@pytest.fixture
def megatron():
    module = pytest.importorskip("megatron.core.datasets.indexed_dataset")

    def documents(prefix):
        found = module.IndexedDataset(str(prefix))
        assert found.document_indices.tolist() == list(range(len(found) + 1))
        return [found[index].tolist() for index in range(len(found))], found[0].dtype.name

    return documents


@pytest.mark.filterwarnings("ignore")
def test_megatron_reads_both_sides_of_a_small_vocabulary(tmp_path, megatron):
    ss.load(build(tmp_path / "data", pairs(500), shard_rows=200, group_bytes=900)).export(
        "megatron", tmp_path / "x"
    )
    for side in ("encoder", "decoder"):
        assert megatron(tmp_path / f"x_{side}") == (pairs(500)[f"{side}_ids"].to_pylist(), "uint16")


@pytest.mark.filterwarnings("ignore")
def test_megatron_reads_a_loss_mask(tmp_path, megatron):
    rows = table(c_ids=[[5, 6, 7], [8, 9]], c_loss=[[0, 1, 1], [0, 1]])
    ss.load(build(tmp_path / "data", rows, entries={"c_ids": {"loss": True}})).export(
        "megatron", tmp_path / "x"
    )
    assert megatron(tmp_path / "x") == ([[5, 6, 7], [8, 9]], "uint16")
    assert megatron(tmp_path / "x_loss") == ([[0, 1, 1], [0, 1]], "uint8")


@pytest.mark.filterwarnings("ignore")
def test_megatron_reads_the_ids_of_xlm_r(tmp_path, megatron):
    pytest.importorskip("huggingface_hub")
    try:
        vocab = ss.Vocab.load("hf:FacebookAI/xlm-roberta-base")
    except ss.SparkseqError as error:
        pytest.skip(f"the vocabulary cannot be fetched: {error}")
    ids = vocab.encode(["Hello world", "京都の寺院を訪れた。", "Привет, мир", "مرحبا بالعالم"], add_eos=True)
    assert len(vocab) >= 250_000 and max(map(max, ids)) > 2**16
    data = ss.load(build(tmp_path / "data", table(text_ids=ids), vocab={"size": len(vocab)}))
    data.export("megatron", tmp_path / "x")
    assert megatron(tmp_path / "x") == (ids, "int32")


def test_datasets_reads_the_listed_shards_and_not_an_older_attempt(tmp_path, monkeypatch):
    datasets = pytest.importorskip("datasets")
    monkeypatch.setattr(datasets.config, "HF_HUB_OFFLINE", True)
    root = build(tmp_path / "data", {"train": pairs(30), "dev-1": pairs(3), "test": pairs(0)}, shard_rows=8)
    shutil.copytree(root / "data/first", root / "data/older")
    found = datasets.load_dataset(str(root), cache_dir=str(tmp_path / "cache"))
    assert {name: split.to_list() for name, split in found.items()} == {
        "train": pairs(30).to_pylist(),
        "dev_1": pairs(3).to_pylist(),
    }


def test_reading_and_exporting_on_an_s3_server(tmp_path, monkeypatch):
    pytest.importorskip("moto.server")
    torch = pytest.importorskip("torch")
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "testing")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "testing")
    (port,) = free_ports(1)
    query = f"?endpoint_override=127.0.0.1:{port}&scheme=http&region=us-east-1&allow_bucket_creation=true"
    local = ss.load(build(tmp_path / "data", pairs(60), shard_rows=20, group_bytes=300))
    options = {"max_tokens": 50, "shuffle": True}
    expected = [as_lists(batch) for batch in local.batches(**options)]

    command = [sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", str(port)]
    with serving(command, f"http://127.0.0.1:{port}/", tmp_path / "server.log"):
        s3, _ = fs.FileSystem.from_uri(f"s3://bucket{query}")
        s3.create_dir("bucket")
        fs.copy_files(str(tmp_path / "data"), "bucket/a", destination_filesystem=s3)
        for data in (ss.load(f"s3a://bucket/a{query}"), ss.load("s3://bucket/*", filesystem=s3)):
            assert [as_lists(batch) for batch in data.batches(**options)] == expected
        loader = torch.utils.data.DataLoader(
            data.torch(**options), batch_size=None, num_workers=2, timeout=60
        )
        assert [as_lists(batch) for batch in loader] == expected
        assert (data.verify(), data.trace("train", 41)) == (local.verify(), local.trace("train", 41))

        data.export("jsonl", f"s3://bucket/out/rows.jsonl{query}")
        assert [info.base_name for info in s3.get_file_info(fs.FileSelector("bucket/out"))] == ["rows.jsonl"]
        assert len(s3.open_input_stream("bucket/out/rows.jsonl").read().splitlines()) == 60
        s3.delete_file("bucket/a/data/first/train/part-00002.parquet")
        with pytest.raises(ss.DataError, match=r"part-00002\.parquet is missing"):
            list(data.rows())


def test_mlserver_accepts_the_requests(tmp_path):
    program = os.environ.get("SPARKSEQ_MLSERVER")
    if not program:
        pytest.skip("set SPARKSEQ_MLSERVER to the mlserver program of a venv with requirements/mlserver.txt")
    ids = [[n, 2**62 + n, -n] for n in range(5)]
    rows = {"tokens": tensors(pa.int64(), ids), "text": tensors(pa.string(), [[f"語 {row}"] for row in ids])}
    data = ss.load(build(tmp_path / "data", pa.table({"key": list("abcde"), **rows})))

    models = tmp_path / "models"
    models.mkdir()
    shutil.copy(Path(__file__).with_name("oip_model.py"), models)
    ports = dict(zip(("http_port", "grpc_port", "metrics_port"), free_ports(3), strict=True))
    (models / "settings.json").write_text(json.dumps({"host": "127.0.0.1", "parallel_workers": 0, **ports}))
    (models / "model-settings.json").write_text(
        '{"name": "checking", "implementation": "oip_model.Checking"}'
    )
    url = f"http://127.0.0.1:{ports['http_port']}/v2/models/checking"

    def send(body):
        request = urllib.request.Request(f"{url}/infer", body, {"Content-Type": "application/json"})
        with direct.open(request, timeout=30) as response:
            return json.load(response)

    with serving([program, "start", str(models)], f"{url}/ready", tmp_path / "server.log"):
        for batch_size in (None, 2):
            to = tmp_path / f"requests-{batch_size}.jsonl"
            data.export("oip", to, id_column="key", batch_size=batch_size)
            bodies = to.read_bytes().splitlines()
            answers = [send(body) for body in bodies]
            assert ",".join(answer["id"] for answer in answers) == "a,b,c,d,e"
            assert [json.loads(row) for answer in answers for row in answer["outputs"][0]["data"]] == ids
        for right, wrong in [
            (b"tokens", b"other"),
            (b"INT64", b"FP64"),
            (b"[2,3]", b"[3,2]"),
            (b":[0,", b":[9,"),
        ]:
            with pytest.raises(urllib.error.HTTPError, match="400"):
                send(bodies[0].replace(right, wrong))


WITHOUT_SPARK = """
import importlib.util, shutil, sys, sparkseq as ss

assert not any(map(importlib.util.find_spec, ("pyspark", "pandas", "torch"))) and not shutil.which("java")
data = ss.load(sys.argv[1])
batches = data.batches(max_tokens=40, layout="hf", shuffle=True)
print(len(list(data.rows())), sum(len(batch["labels"]) for batch in batches))
try:
    data.torch("train", 2)
except ss.SparkseqError as error:
    print(error)
"""


def test_reading_in_a_venv_without_pyspark_or_java(tmp_path):
    home = tmp_path / "venv"
    venv.create(home, symlinks=True)
    packages = Path(sysconfig.get_path("purelib", vars={"base": str(home)}))
    for name in ("sparkseq", "numpy", "pyarrow", "sentencepiece", "yaml"):
        (packages / name).symlink_to(importlib.util.find_spec(name).submodule_search_locations[0])
    command = [home / "bin" / "python", "-I", "-c", WITHOUT_SPARK, build(tmp_path / "data", pairs(25))]
    done = subprocess.run(
        command, env={"PATH": str(home / "bin")}, capture_output=True, text=True, timeout=120
    )
    assert done.stdout.startswith("25 25\n") and "pip install torch" in done.stdout, done.stderr
