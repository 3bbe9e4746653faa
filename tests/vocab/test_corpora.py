"""Real text through the kernel: the library's ids, within a worker's memory."""

import functools
import gzip
import subprocess
import sys

import numpy as np
import pyarrow as pa
import pytest

from sparkseq import Vocab
from sparkseq.arrays.ragged import Ragged
from sparkseq.vocab.training.trainer import Trainer
from sparkseq.vocab.vocab import as_tokenizer
from tests.conftest import FULL
from tests.vocab.models import PRETRAINED, SYMBOLS, library, pretrained

pytestmark = pytest.mark.slow

LARGE_FILE_BYTES = 20 << 20
STRIDE = 10  # over the lines of a large file, unless FULL


def lines_of(path):
    content = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
    return content.split(b"\n")[:: 1 if FULL or len(content) < LARGE_FILE_BYTES else STRIDE]


@functools.cache
def model(corpora, name):
    if name in PRETRAINED:
        return Vocab.load(pretrained(name))
    paths = [*sorted(corpora.glob("bench/kyoto/*")), *sorted(corpora.glob("ntrex/*.txt"))]
    lines = [line for path in paths for line in lines_of(path)[:: 100 if FULL else 10]]
    return Trainer(vocab_size=16_000, model_type=name, user_defined_symbols=SYMBOLS).train(lines)


@pytest.mark.parametrize("name", ["unigram", "bpe", "t5", "xlmr"])
def test_every_row_gets_the_librarys_ids(corpora, name):
    vocab = model(corpora, name)
    processor, paths = library(vocab), sorted(path for path in corpora.rglob("*") if path.is_file())
    assert len(paths) > 50
    for path in paths:
        lines = [line.decode(errors="replace") for line in lines_of(path)]
        for start in range(0, len(lines), 30_000):
            rows = lines[start : start + 30_000]
            expected = Ragged.from_lists(processor.encode(rows))
            # Straight to the fast path, which would otherwise pass small or hard files on to the library.
            ids, _ = as_tokenizer(vocab).codec.fast.encode(pa.array(rows, pa.large_string()))
            assert np.array_equal(ids.offsets, expected.offsets), (path, start)
            assert np.array_equal(ids.values, expected.values), (path, start)


ENCODE_DOCUMENTS = """
import gzip, random, re, sys
import pyarrow as pa
from sparkseq import Vocab

vocab, size = Vocab.load(sys.argv[1]), 10_000_000
for path in sys.argv[2:]:
    with gzip.open(path) as file:
        vocab.encode(pa.array([file.read(size).decode(errors="ignore").replace("\\n", " ")]), add_eos=True)
vocab.encode(pa.array([random.Random(0).randbytes(size // 2).hex(" ", 4)[:size]]), add_eos=True)
print(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize("name", ["unigram", "bpe", "gpt2.json"])
def test_documents_of_10_mb_keep_a_worker_under_1_gb(corpora, name, tmp_path):
    file = tmp_path / ("tokenizer.json" if name.endswith(".json") else "v.model")
    model(corpora, name).save(file)
    paths = [corpora / "bench" / "mono" / "sotu.en.gz", *sorted(corpora.glob("bench/kyoto/*"))]
    command = [sys.executable, "-c", ENCODE_DOCUMENTS, file, *paths]
    # The peak of the same work varies by a tenth from run to run.
    kilobytes = [int(subprocess.run(command, capture_output=True, check=True).stdout) for _ in range(3)]
    assert np.median(kilobytes) < 800_000  # a Spark worker also holds pyspark and pandas
