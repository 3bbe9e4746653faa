"""Published tokenizers on real text: the library's ids, within a worker's memory."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from sparkseq.vocab.tokenizer_json.codec import JsonCodec
from tests.conftest import FULL
from tests.vocab.models import pretrained
from tests.vocab.test_corpora import lines_of
from tests.vocab.tokenizer_json.forms import LLAMA_3, QWEN, check, expected_path, odd_rows, split

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("always_fast")]

BYTES_OF_A_FILE = 20_000  # unless FULL
PATHS = {
    "gpt2": "byte-level kernel",
    "smollm2": "byte-level kernel",
    "llama 3": "byte-level kernel",
    "qwen": "byte-level kernel",
    "bert": "word cache",
}


def file_text(name):
    """Llama 3's and Qwen's forms get GPT-2's pieces."""
    if name not in ("llama 3", "qwen"):
        return Path(pretrained(f"{name}.json")).read_text("utf-8")
    spec = json.loads(file_text("gpt2"))
    if name == "qwen":
        return json.dumps({**spec, "normalizer": {"type": "NFC"}, "pre_tokenizer": split(QWEN)})
    return json.dumps(
        {**spec, "model": {**spec["model"], "ignore_merges": True}, "pre_tokenizer": split(LLAMA_3)}
    )


def corpus_rows(corpora):
    """Lines, and some documents of twenty lines."""
    paths = sorted(path for path in corpora.rglob("*") if path.is_file())
    assert len(paths) > 50
    for path in paths:
        lines = lines_of(path)
        stride = 1 if FULL else 1 + sum(map(len, lines)) // BYTES_OF_A_FILE
        rows = [line.decode(errors="replace") for line in lines[::stride]]
        yield from rows
        yield from ("\n".join(rows[start : start + 20]) for start in range(0, len(rows), 200))


@pytest.mark.parametrize("name", PATHS)
def test_every_row_gets_the_librarys_ids(corpora, name):
    text, rows = file_text(name), [*corpus_rows(corpora), *odd_rows(0, 2000)]
    codec = JsonCodec(text.encode())
    assert codec.path == expected_path(PATHS[name])
    for start in range(0, len(rows), 50_000):
        check(codec, text, rows[start : start + 50_000])


ENCODE_LONG_ROWS = """
import gzip, random, re, sys
from sparkseq import Vocab
import pyarrow as pa

vocab, size, rng = Vocab.load(sys.argv[1]), 10_000_000, random.Random(0)
japanese = gzip.open(sys.argv[2]).read(size).decode(errors="ignore")
letters = bytes(b"ACGT"[byte % 4] for byte in range(256))
vocab.encode(pa.array(["".join(japanese.split())]))
vocab.encode(pa.array([rng.randbytes(size // 2).hex()]))
vocab.encode(pa.array([rng.randbytes(size).translate(letters).decode()]))
print(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_rows_of_10_mb_without_a_space_keep_a_worker_under_1_gb(corpora):
    arguments = [pretrained("smollm2.json"), corpora / "bench" / "kyoto" / "kyoto.ja.gz"]
    done = subprocess.run(
        [sys.executable, "-c", ENCODE_LONG_ROWS, *arguments], capture_output=True, check=True
    )
    assert int(done.stdout) < 800_000  # a Spark worker also holds pyspark and pandas
