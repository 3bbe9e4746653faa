"""The tokenizer kernel beside `SentencePieceProcessor.encode(list, num_threads=1)`, on one core.

    python benchmarks/kernel.py CORPORA [--models DIR] [--repeats 3] [--json]

CORPORA holds bench/kyoto/kyoto.{en,ja}.gz and bench/mono/sotu.en.gz. The two take turns, each run of
the kernel starts with empty caches, and all ids are compared. Times are CPU seconds. Loading the
model is timed for neither; building the kernel's tables, once a worker, is shown as `setup`.
"""

from __future__ import annotations

import argparse
import gzip
import json
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import sentencepiece

from sparkseq.arrays.ragged import Ragged, spans, text_buffers
from sparkseq.vocab import Vocab
from sparkseq.vocab import tokenizer as vocab_module
from sparkseq.vocab.spm.codec import SentencePieceCodec
from sparkseq.vocab.training.trainer import Trainer
from sparkseq.vocab.vocab import as_tokenizer

KYOTO_EN, KYOTO_JA, SOTU = "kyoto/kyoto.en", "kyoto/kyoto.ja", "mono/sotu.en"
TARGETS = {
    (KYOTO_EN, "bpe"): 5.0,
    (KYOTO_EN, "unigram"): 2.5,
    (SOTU, "unigram"): 2.5,
    (KYOTO_JA, "bpe"): 0.9,
    (KYOTO_JA, "unigram"): 0.9,
}
BATCH_BYTES = 4 << 20


def read_lines(corpora: Path, name: str) -> list[str]:
    return gzip.decompress((corpora / "bench" / f"{name}.gz").read_bytes()).decode().split("\n")[:-1]


def kyoto_model(corpora: Path, folder: Path, model_type: str) -> Path:
    """16,000 pieces, from every eighth line of both sides."""
    path = folder / f"kyoto-{model_type}.model"
    if not path.exists():
        print(f"training {path}", file=sys.stderr)
        lines = (line.encode() for side in (KYOTO_EN, KYOTO_JA) for line in read_lines(corpora, side)[::8])
        Trainer(vocab_size=16_000, model_type=model_type).train(lines).save(path)
    return path


def timed(work: Callable[[], Any]) -> tuple[float, Any]:
    start = time.process_time()
    result = work()
    return time.process_time() - start, result


def run_once(model: Path, lines: list[str], batches: list[pa.Array]) -> dict[str, float]:
    processor = sentencepiece.SentencePieceProcessor(model_file=str(model))
    library, lists = timed(lambda: processor.encode(lines, num_threads=1))
    expected = Ragged.from_lists(lists)
    del lists

    vocab_module._codecs.clear()
    vocab = Vocab.load(model)
    codec = as_tokenizer(vocab).codec
    assert isinstance(codec, SentencePieceCodec)
    setup, _ = timed(lambda: codec.fast)
    kernel, parts = timed(lambda: [vocab.encode(batch) for batch in batches])
    ids = pa.concat_arrays(parts)
    if not (np.array_equal(ids.values, expected.values) and np.array_equal(ids.offsets, expected.offsets)):
        raise SystemExit(f"the kernel's ids differ from the library's with {model}")
    return {"library": library, "kernel": kernel, "setup": setup}


def measure(model: Path, lines: list[str], repeats: int) -> dict[str, float]:
    texts = pa.array(lines, pa.string())
    offsets = text_buffers(texts.cast(pa.large_string()))[1]
    batches = [texts[start:stop] for start, stop in spans(offsets, BATCH_BYTES)]
    runs = [run_once(model, lines, batches) for _ in range(repeats)]
    medians = {name: statistics.median(run[name] for run in runs) for name in runs[0]}
    return {"megabytes": int(offsets[-1]) / 1e6, **medians, "ratio": medians["library"] / medians["kernel"]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("corpora", type=Path)
    parser.add_argument("--models", type=Path, help="where kyoto-{unigram,bpe}.model are, or are to be kept")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--json", action="store_true", help="print one JSON object a line")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for (corpus, model_type), target in TARGETS.items():
            model = kyoto_model(arguments.corpora, arguments.models or Path(scratch), model_type)
            figures = measure(model, read_lines(arguments.corpora, corpus), arguments.repeats)
            if arguments.json:
                print(json.dumps({"corpus": corpus, "model": model_type, "target": target, **figures}))
                continue
            library, kernel = (figures["megabytes"] / figures[name] for name in ("library", "kernel"))
            print(
                f"{corpus:15} {model_type:8} library {library:5.1f} MB/s   kernel {kernel:5.1f} MB/s   "
                f"{figures['ratio']:5.2f}x (target {target}x)   setup {figures['setup']:.2f} s",
                flush=True,
            )


if __name__ == "__main__":
    main()
