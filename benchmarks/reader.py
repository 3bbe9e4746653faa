"""Shuffled, padded batches from sparkseq beside Hugging Face `datasets` with a padding collator.

    python benchmarks/reader.py CORPORA [--dataset DIR] [--batch-size 32] [--repeats 3] [--json]

CORPORA holds bench/kyoto/kyoto.{en,ja}.gz, which Spark first turns into unpacked pairs (kept in DIR if
given, and read from there if DIR holds a dataset). Each reader takes one epoch of the same rows in turn,
through a DataLoader without workers, on one core. `datasets` is timed with transformers'
DataCollatorForSeq2Seq and with a bare `pad_sequence` collator; converting the data to its cache is not
timed. Times are CPU seconds. Also reports how much of `max_tokens=4096` batches is real tokens.
"""

from __future__ import annotations

import argparse
import json
import os
import statistics
import tempfile
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

os.environ["HF_HUB_OFFLINE"] = "1"

import datasets
import pyarrow as pa
import tokenizers
import torch
import transformers
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import DataLoader

import sparkseq as ss

TARGET = 5.0
NO_LOSS = -100
Loader = Callable[[], Iterable[Any]]


def kyoto_pairs(corpora: Path, folder: Path) -> ss.Dataset:
    if (folder / "manifest.json").exists():
        return ss.load(folder)
    english, japanese = (ss.read_text(str(corpora / "bench/kyoto" / f"kyoto.{s}.gz")) for s in ("en", "ja"))
    pairs = ss.merge(encoder=[english], decoder=[japanese])
    return pairs.train_vocab(vocab_size=16_000, model_type="bpe").tokenize().write(str(folder))


def bare_collator(rows: list[dict[str, list[int]]]) -> dict[str, torch.Tensor]:
    def padded(key: str, value: int) -> torch.Tensor:
        return pad_sequence([torch.tensor(row[key]) for row in rows], batch_first=True, padding_value=value)

    ids = padded("input_ids", 0)
    return {"input_ids": ids, "attention_mask": (ids != 0).long(), "labels": padded("labels", NO_LOSS)}


def loaders(ours: ss.Dataset, folder: Path, cache: Path, batch_size: int) -> dict[str, Loader]:
    theirs = datasets.load_dataset(str(folder), split="train", cache_dir=str(cache))
    theirs = theirs.rename_columns({"encoder_ids": "input_ids", "decoder_ids": "labels"})
    # The collator takes only the pad id from its tokenizer.
    words = tokenizers.Tokenizer(tokenizers.models.WordLevel({"<pad>": 0}, unk_token="<pad>"))
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=words, pad_token="<pad>")
    standard = transformers.DataCollatorForSeq2Seq(tokenizer)
    return {
        "sparkseq": lambda: DataLoader(ours.torch("train", batch_size, layout="hf", shuffle=True), None),
        "datasets, DataCollatorForSeq2Seq": lambda: DataLoader(theirs, batch_size, True, collate_fn=standard),
        "datasets, pad_sequence": lambda: DataLoader(theirs, batch_size, True, collate_fn=bare_collator),
    }


def epoch(loader: Loader) -> tuple[float, tuple[int, ...]]:
    """CPU seconds, and sums over the batches that every reader must agree on. Summing is not timed."""
    sums = torch.zeros(4, dtype=torch.int64)
    seconds, start = 0.0, time.process_time()
    for batch in loader():
        seconds += time.process_time() - start
        ids, mask, labels = batch["input_ids"], batch["attention_mask"], batch["labels"]
        sums += torch.tensor([len(ids), ids.sum(), mask.sum(), labels.clamp(min=0).sum()])
        start = time.process_time()
    return seconds, tuple(sums.tolist())


def real_shares(dataset: ss.Dataset) -> dict[str, float]:
    real, cells = (dict.fromkeys(("encoder", "decoder", "larger"), 0) for _ in range(2))
    for batch in dataset.batches("train", max_tokens=4096, shuffle=True):
        masks = {side: batch[f"{side}_mask"] for side in ("encoder", "decoder")}
        for side, mask in {**masks, "larger": max(masks.values(), key=lambda mask: mask.size)}.items():
            real[side] += int(mask.sum())
            cells[side] += mask.size
    return {side: real[side] / cells[side] for side in real}


def measure(corpora: Path, folder: Path, cache: Path, batch_size: int, repeats: int) -> dict[str, Any]:
    dataset = kyoto_pairs(corpora, folder)
    readers = loaders(dataset, folder, cache, batch_size)
    runs = [{name: epoch(loader) for name, loader in readers.items()} for _ in range(repeats)]
    if len({sums for run in runs for _, sums in run.values()}) != 1:
        raise SystemExit(f"the readers gave different rows: {runs}")
    seconds = {name: statistics.median(run[name][0] for run in runs) for name in readers}
    return {
        "rows": dataset.manifest["splits"]["train"]["rows"],
        "batch_size": batch_size,
        "seconds": seconds,
        "ratios": {name: seconds[name] / seconds["sparkseq"] for name in seconds},
        "target": TARGET,
        "real_share_at_4096": real_shares(dataset),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("corpora", type=Path)
    parser.add_argument("--dataset", type=Path, help="where the unpacked pairs are, or are to be kept")
    parser.add_argument("--batch-size", type=int, default=32)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    pa.set_cpu_count(1)
    datasets.disable_progress_bars()
    with tempfile.TemporaryDirectory() as scratch:
        folder, cache = arguments.dataset or Path(scratch, "pairs"), Path(scratch, "cache")
        figures = measure(arguments.corpora, folder, cache, arguments.batch_size, arguments.repeats)
    if arguments.json:
        print(json.dumps(figures))
        return
    print(f"{figures['rows']:,} pairs in batches of {arguments.batch_size} (target {TARGET}x)")
    for name, seconds in figures["seconds"].items():
        rate, ratio = figures["rows"] / seconds, figures["ratios"][name]
        print(f"  {name:34} {seconds:6.2f} s {rate:9,.0f} rows/s {ratio:6.1f}x sparkseq's time")
    shares = ", ".join(f"{side} {share:.1%}" for side, share in figures["real_share_at_4096"].items())
    print(f"real tokens in max_tokens=4096 batches: {shares}")


if __name__ == "__main__":
    main()
