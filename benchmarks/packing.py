"""How tight `pack` is on the Kyoto corpus, and what it costs beside tokenizing, on one core.

    python benchmarks/packing.py CORPORA [--models DIR] [--repeats 3] [--json]

CORPORA holds bench/kyoto/kyoto.{en,ja}.gz. The kernels get what a run would give them: 8 shuffled
shards, in batches of about 4 MB of text. Tokenizing (16,000-piece BPE) is timed once for each side,
with the word cache empty at the start. Times are CPU seconds.
"""

from __future__ import annotations

import argparse
import functools
import json
import math
import statistics
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from kernel import KYOTO_EN, KYOTO_JA, kyoto_model, read_lines, timed

from sparkseq.arrays.sequence_column import SequenceColumn
from sparkseq.columns import BRANCH, ORIGIN, PARTNER, POSITION
from sparkseq.kernels.base import Tally
from sparkseq.kernels.sequences.pack import PackKernel
from sparkseq.kernels.sequences.truncate import Cut
from sparkseq.vocab import Vocab

SHARDS, BATCHES_IN_SHARD = 8, 4
CASES = {
    "pairs, 128": PackKernel(
        {SequenceColumn("en_ids"): Cut(128), SequenceColumn("ja_ids"): Cut(128)}, overflow="drop"
    ),
    "English, 512": PackKernel({SequenceColumn("en_ids"): Cut(512)}, overflow="chunk"),
    "English, 512, concat": PackKernel({SequenceColumn("en_ids"): Cut(512)}, "concat", "chunk"),
}


def tokenized(corpora: Path, vocab: Vocab) -> tuple[list[dict[str, pa.Array]], dict[str, float]]:
    """The columns of each batch, and the time that each column took."""
    sides = {"en_ids": read_lines(corpora, KYOTO_EN), "ja_ids": read_lines(corpora, KYOTO_JA)}
    texts = {name: pa.array(lines) for name, lines in sides.items()}
    order = np.random.RandomState(0).permutation(len(texts["en_ids"])).astype(np.int64)
    batches, seconds = [], dict.fromkeys(texts, 0.0)
    for rows in map(pa.array, np.array_split(order, SHARDS * BATCHES_IN_SHARD)):
        columns = {POSITION: rows, BRANCH: pa.repeat("", len(rows)), ORIGIN: rows, PARTNER: rows}
        for name, lines in texts.items():
            taken, columns[name] = timed(functools.partial(vocab.encode, lines.take(rows), add_eos=True))
            seconds[name] += taken
        batches.append(columns)
    return batches, seconds


def measure(kernel: PackKernel, columns: list[dict[str, pa.Array]], repeats: int) -> dict[str, Any]:
    names = [POSITION, BRANCH, ORIGIN, PARTNER, *(column.name for column in kernel.cuts)]
    batches = [pa.RecordBatch.from_pydict({name: batch[name] for name in names}) for batch in columns]
    shards = [batches[start : start + BATCHES_IN_SHARD] for start in range(0, len(batches), BATCHES_IN_SHARD)]

    def pack() -> Iterator[pa.RecordBatch]:
        return (batch for shard in shards for batch in kernel.run(iter(shard), Tally()))

    packed = list(pack())
    least = max(
        math.ceil(sum(len(batch[column.name].flatten()) for batch in packed) / cut.length)
        for column, cut in kernel.cuts.items()
    )
    seconds = statistics.median(timed(lambda: sum(map(len, pack())))[0] for _ in range(repeats))
    return {"rows": sum(map(len, packed)), "least_rows": least, "seconds": seconds}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("corpora", type=Path)
    parser.add_argument("--models", type=Path, help="where kyoto-bpe.model is, or is to be kept")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--json", action="store_true")
    args = parser.parse_args()

    with tempfile.TemporaryDirectory() as scratch:
        vocab = Vocab.load(kyoto_model(args.corpora, args.models or Path(scratch), "bpe"))
    columns, tokenizing = tokenized(args.corpora, vocab)
    results = {
        case: {
            **measure(kernel, columns, args.repeats),
            "tokenizing": sum(tokenizing[column.name] for column in kernel.cuts),
        }
        for case, kernel in CASES.items()
    }
    if args.json:
        print(json.dumps(results, indent=2))
        return
    print(f"{'':22}{'rows':>9}{'above least':>13}{'pack s':>8}{'tokenize s':>12}{'share':>7}")
    for case, found in results.items():
        print(
            f"{case:22}{found['rows']:9,}{found['rows'] / found['least_rows'] - 1:13.2%}"
            f"{found['seconds']:8.2f}{found['tokenizing']:12.2f}{found['seconds'] / found['tokenizing']:7.1%}"
        )


if __name__ == "__main__":
    main()
