"""JSONL documents to GPT-2's ids, shuffled and packed, against datatrove and `datasets`.

    python -m benchmarks.documents CORPORA --megabytes 1000 --python datatrove=VENV/bin/python

Each contender is a process of its own with two cores, and they take turns. With --python, a peer runs in an
environment of its own, which can have the newest `tokenizers` that it works with.
"""

import argparse
import gzip
import itertools
import json
import os
import random
import shutil
import statistics
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.growth import Growth

MODEL, EOS, EOS_ID = "openai-community/gpt2", "<|endoftext|>", 50256
CORES, FILES, LENGTH = 2, 8, 2048
ENGLISH = ("kyoto/kyoto.en", "mono/sotu.en", "mono/wikitext-2.test.en", "globalvoices/globalvoices.en-ca.en")


def sparkseq(source: str, vocab: str, out: str) -> None:
    import sparkseq as ss

    documents = ss.read_jsonl(source, columns=["text"])
    documents.tokenize(vocab=vocab, eos_id=EOS_ID).pack(length=LENGTH, strategy="concat").write(out)


def datatrove(source: str, vocab: str, out: str) -> None:
    from datatrove.executor import LocalPipelineExecutor
    from datatrove.pipeline.readers import JsonlReader
    from datatrove.pipeline.tokens import DocumentTokenizer

    # It stores the shuffled documents end to end, and its reader cuts them into rows.
    steps = [JsonlReader(source), DocumentTokenizer(f"{out}/ids", vocab, eos_token=EOS, seed=0)]
    LocalPipelineExecutor(steps, tasks=CORES, workers=CORES, logging_dir=f"{out}/logs").run()


def hf_datasets(source: str, vocab: str, out: str) -> None:
    import datasets

    encoders = []  # each process loads its own

    def pack(batch: dict) -> dict:
        import tokenizers

        if not encoders:
            tokenizer = tokenizers.Tokenizer.from_file(vocab)
            is_1 = hasattr(tokenizer, "compile")
            encoders.append(tokenizer.compile().encode_batch if is_1 else tokenizer.encode_batch_fast)
        rows = ([*row.ids, EOS_ID] for row in encoders[0](batch["text"]))
        ids = np.fromiter(itertools.chain.from_iterable(rows), np.uint16)
        return {"input_ids": np.split(ids, range(LENGTH, len(ids), LENGTH))}

    files = sorted(map(str, Path(source).iterdir()))
    documents = datasets.Dataset.from_json(files, cache_dir=f"{out}/cache", num_proc=CORES).shuffle(seed=0)
    ids = datasets.Features({"input_ids": [datasets.Value("uint16")]})
    options = {"remove_columns": documents.column_names, "cache_file_name": f"{out}/ids.arrow"}
    documents.map(pack, batched=True, num_proc=CORES, features=ids, **options)


CONTENDERS = ("sparkseq", "datatrove", "hf_datasets")


def write_documents(corpora: Path, folder: Path, size: int) -> str:
    """Runs of real English lines, about 4 KB on average, cut anew in each copy. Says what it wrote."""
    texts = [gzip.decompress((corpora / f"bench/{name}.gz").read_bytes()).decode() for name in ENGLISH]
    growth = Growth([line for text in texts for line in text.split("\n") if line.strip()])
    folder.mkdir()
    written = 0
    for number, text in enumerate(text for lines in growth for text in _cut(lines)):
        record = json.dumps({"id": f"doc-{number}", "text": text}, ensure_ascii=False).encode() + b"\n"
        with (folder / f"part-{written * FILES // size}.jsonl").open("ab") as file:
            written += file.write(record)
        if written >= size:
            break
    return f"{number + 1:,} documents; {growth}"


def _cut(lines: list[str]) -> Iterator[str]:
    draw, held, room = random.Random(sum(map(len, lines))), [], 0.0
    for line in lines:
        if room <= 0:
            if held:
                yield "\n".join(held)
            held, room = [], draw.lognormvariate(7.8, 1)
        held.append(line)
        room -= len(line)


def checksum(out: Path) -> tuple[int, int, int]:
    """Documents, tokens, and a sum that depends on each document's ids, but not on the documents' order."""
    from benchmarks.job.measure import row_sums

    rows = tokens = total = 0
    rest = np.zeros(0, np.uint16)
    for part in _stored_ids(out):
        ids = np.concatenate([rest, part])
        ends = np.append(0, np.flatnonzero(ids == EOS_ID) + 1)
        ids, rest = np.split(ids, ends[-1:])
        if len(ids):
            total += int(row_sums(ids, np.diff(ends)).sum())
        rows, tokens = rows + len(ends) - 1, tokens + len(ids)
    return rows, tokens + len(rest), total % 2**64


def _stored_ids(out: Path) -> Iterator[np.ndarray]:
    """The documents end to end, in parts."""
    import pyarrow as pa

    import sparkseq as ss

    if (out / "manifest.json").exists():
        ss.load(str(out)).export("megatron", out / "joined" / "ids")  # joins each document's chunks again
    for path in sorted([*out.glob("joined/*.bin"), *out.glob("ids/*.ds")]):
        ids = np.memmap(path, np.uint16, "r")
        yield from np.split(ids, range(1 << 22, len(ids), 1 << 22))
    for path in sorted(out.glob("ids*.arrow")):
        yield from (batch["input_ids"].flatten().to_numpy() for batch in pa.ipc.open_stream(str(path)))


def main() -> None:
    from huggingface_hub import hf_hub_download

    from benchmarks.job.measure import measure

    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("corpora", type=Path, help="the folder that holds bench/")
    parser.add_argument("--megabytes", type=int, default=1000)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--contenders", nargs="+", choices=CONTENDERS, default=list(CONTENDERS))
    parser.add_argument("--python", action="append", default=[], metavar="CONTENDER=PATH")
    parser.add_argument("--keep", type=Path, help="a folder in which the input is kept between runs")
    options = parser.parse_args()
    pythons = dict(each.split("=", 1) for each in options.python)
    os.environ["TOKENIZERS_PARALLELISM"] = "false"  # each core has a process already
    vocab, checksums = hf_hub_download(MODEL, "tokenizer.json"), set()
    seconds: dict[str, list[float]] = {name: [] for name in options.contenders}
    with tempfile.TemporaryDirectory() as folder:
        source, out = Path(options.keep or folder, f"documents-{options.megabytes}"), Path(folder, "out")
        if not source.exists():
            print(write_documents(options.corpora, source, options.megabytes * 10**6), flush=True)
        for name in options.contenders * options.repeats:
            call = f"import sys, benchmarks.documents; benchmarks.documents.{name}(*sys.argv[1:])"
            result = measure([pythons.get(name, sys.executable), "-c", call, source, vocab, out])
            seconds[name].append(result.seconds)
            print(f"{name}: {result.describe(out)}", flush=True)
            checksums.add(checksum(out))
            if len(checksums) > 1:
                sys.exit(f"{name} gave other ids: {checksums}")
            shutil.rmtree(out)
    medians = {name: statistics.median(times) for name, times in seconds.items()}
    print("All gave the same {:,} documents and {:,} tokens.".format(*checksums.pop()))
    for name, median in medians.items():
        print(f"{name}: median {median:.1f} s, {median / medians[options.contenders[0]]:.2f}x")


if __name__ == "__main__":
    main()
