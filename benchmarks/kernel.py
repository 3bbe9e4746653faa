"""The tokenizer kernels beside their libraries' batch encode, on one thread.

    python benchmarks/kernel.py CORPORA [--only LIBRARY] [--models DIR] [--repeats 3] [--json]

CORPORA holds bench/kyoto/kyoto.{en,ja}.gz and bench/mono/sotu.en.gz. The two take turns, each run of
the kernel starts with empty caches, and all ids are compared. Times are CPU seconds. Loading the
model is timed for neither; building the kernel's tables, once a worker, is shown as `setup`.

GPT-2's and SmolLM2's `tokenizer.json` come from the Hugging Face Hub. The kernel encodes the whole
corpus, and so does tokenizers 1.x. Version 0.x is slow and gains little from a longer text, so it is
timed, and its ids are compared, on every 25th line.
"""

from __future__ import annotations

import argparse
import gzip
import json
import os
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import sentencepiece

from sparkseq.arrays.ragged import Ragged, spans, text_buffers
from sparkseq.vocab import Vocab
from sparkseq.vocab import tokenizer as vocab_module
from sparkseq.vocab.spm.codec import SentencePieceCodec
from sparkseq.vocab.tokenizer_json.codec import JsonCodec
from sparkseq.vocab.tokenizer_json.library import is_version_1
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
JSON_MODELS = {"gpt2": "openai-community/gpt2", "smollm2": "HuggingFaceTB/SmolLM2-135M-Instruct"}
JSON_TARGETS = {KYOTO_EN: 8.0, KYOTO_JA: 3.0}
TARGET_BESIDE_VERSION_1 = 0.8
VERSION_0_STRIDE = 25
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


def time_kernel(model: Path, batches: list[pa.Array], stride: int, expected: Ragged) -> dict[str, float]:
    vocab_module._codecs.clear()
    vocab = Vocab.load(model)
    codec = as_tokenizer(vocab).codec
    assert isinstance(codec, SentencePieceCodec | JsonCodec)
    setup, _ = timed(lambda: codec.path if isinstance(codec, JsonCodec) else codec.fast)
    kernel, parts = timed(lambda: [vocab.encode(batch) for batch in batches])
    every_row = pa.concat_arrays(parts)
    ids = every_row.take(np.arange(0, len(every_row), stride))
    if not (np.array_equal(ids.values, expected.values) and np.array_equal(ids.offsets, expected.offsets)):
        raise SystemExit(f"the kernel's ids differ from the library's with {model}")
    return {"kernel": kernel, "setup": setup}


def time_sentencepiece(model: Path, lines: list[str]) -> tuple[float, Ragged]:
    processor = sentencepiece.SentencePieceProcessor(model_file=str(model))
    seconds, lists = timed(lambda: processor.encode(lines, num_threads=1))
    return seconds, Ragged.from_lists(lists)


def time_tokenizers(model: Path, lines: list[str]) -> tuple[float, Ragged]:
    import tokenizers

    tokenizer = tokenizers.Tokenizer.from_file(str(model))
    if is_version_1():
        tokenizers.set_max_threads(1)
        encode = tokenizer.compile().encode_batch
    else:
        os.environ["TOKENIZERS_PARALLELISM"] = "false"
        encode = tokenizer.encode_batch_fast
    seconds, rows = timed(lambda: encode(lines, add_special_tokens=False))
    return seconds, Ragged.from_lists([row.ids for row in rows])


def measure(model: Path, lines: list[str], repeats: int) -> dict[str, float]:
    is_json = model.suffix == ".json"
    stride = VERSION_0_STRIDE if is_json and not is_version_1() else 1
    texts = pa.array(lines, pa.string())
    offsets = text_buffers(texts.cast(pa.large_string()))[1]
    batches = [texts[start:stop] for start, stop in spans(offsets, BATCH_BYTES)]
    share = np.diff(offsets)[::stride].sum() / offsets[-1]
    runs = []
    for _ in range(repeats):
        seconds, expected = (time_tokenizers if is_json else time_sentencepiece)(model, lines[::stride])
        runs.append({"library": seconds / share, **time_kernel(model, batches, stride, expected)})
    medians = {name: statistics.median(run[name] for run in runs) for name in runs[0]}
    return {"megabytes": int(offsets[-1]) / 1e6, **medians, "ratio": medians["library"] / medians["kernel"]}


def cases(corpora: Path, models: Path, only: str | None) -> Iterator[tuple[str, str, Path, float]]:
    """The corpus, the model's name and file, and the ratio to reach."""
    if only != "tokenizers":
        for (corpus, model_type), target in TARGETS.items():
            yield corpus, model_type, kyoto_model(corpora, models, model_type), target
    if only != "sentencepiece":
        from huggingface_hub import hf_hub_download

        for name, repository in JSON_MODELS.items():
            model = Path(hf_hub_download(repository, "tokenizer.json"))
            for corpus, target in JSON_TARGETS.items():
                yield corpus, name, model, TARGET_BESIDE_VERSION_1 if is_version_1() else target


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("corpora", type=Path)
    parser.add_argument(
        "--only", choices=["sentencepiece", "tokenizers"], help="time beside this library alone"
    )
    parser.add_argument("--models", type=Path, help="where kyoto-{unigram,bpe}.model are, or are to be kept")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--json", action="store_true", help="print one JSON object a line")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        models = arguments.models or Path(scratch)
        for corpus, name, model, target in cases(arguments.corpora, models, arguments.only):
            figures = measure(model, read_lines(arguments.corpora, corpus), arguments.repeats)
            if arguments.json:
                print(json.dumps({"corpus": corpus, "model": name, "target": target, **figures}))
                continue
            library, kernel = (figures["megabytes"] / figures[side] for side in ("library", "kernel"))
            print(
                f"{corpus:15} {name:8} library {library:5.1f} MB/s   kernel {kernel:5.1f} MB/s   "
                f"{figures['ratio']:5.2f}x (target {target}x)   setup {figures['setup']:.2f} s",
                flush=True,
            )


if __name__ == "__main__":
    main()
