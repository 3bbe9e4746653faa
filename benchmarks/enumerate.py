"""`sequence_enumerate` beside a plain Python loop, on one core.

    python benchmarks/enumerate.py [--tokens 10000000] [--win-size 5] [--repeats 3] [--json]

The sequences are random ids, 1 to 60 to a sequence. Each form starts from its own kind of input, ready
made, and all windows are compared. Times are CPU seconds. The loop is timed as a user would run it, and
also with Python's garbage collector off, which takes most of its time otherwise.
"""

from __future__ import annotations

import argparse
import gc
import itertools
import json
import statistics

import numpy as np
import pyarrow as pa
from kernel import timed

from sparkseq.kernels.sequences.enumerate import enumerate_lists, sequence_enumerate

TARGET = 20


def python_loop(sequences: list[list[int]], win_size: int) -> list[list[int]]:
    windows = []
    for tokens in sequences:
        padded = tokens + [0] * (win_size - 1)
        for start in range(len(tokens)):
            windows.append(padded[start : start + win_size])
    return windows


def run_once(lists: pa.ListArray, win_size: int) -> dict[str, float]:
    values, lengths, sequences = lists.values.to_numpy(), np.diff(lists.offsets), lists.to_pylist()
    times = {}
    times["numpy"], flat = timed(lambda: sequence_enumerate(values, lengths, win_size))
    times["arrow"], nested = timed(lambda: enumerate_lists(lists, win_size))
    times["python"] = timed(lambda: python_loop(sequences, win_size))[0]
    gc.disable()
    times["python_no_gc"], windows = timed(lambda: python_loop(sequences, win_size))
    expected = np.fromiter(itertools.chain.from_iterable(windows), np.int32, len(values) * win_size)
    del windows
    gc.enable()

    for found in (flat.ravel(), nested.flatten().flatten().to_numpy()):
        if not np.array_equal(found, expected):
            raise SystemExit("the windows differ from the loop's")
    return times


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--tokens", type=int, default=10_000_000)
    parser.add_argument("--win-size", type=int, default=5)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--json", action="store_true")
    args = parser.parse_args()

    random = np.random.RandomState(0)
    ends = np.cumsum(random.randint(1, 61, args.tokens))
    offsets = np.concatenate([[0], ends[ends < args.tokens], [args.tokens]]).astype(np.int32)
    lists = pa.ListArray.from_arrays(offsets, random.randint(0, 32_000, args.tokens, np.int32))

    runs = [run_once(lists, args.win_size) for _ in range(args.repeats)]
    seconds = {name: statistics.median(run[name] for run in runs) for name in runs[0]}
    if args.json:
        print(json.dumps({"tokens": args.tokens, "win_size": args.win_size, "seconds": seconds}, indent=2))
        return
    print(f"{args.tokens:,} tokens, window {args.win_size}; the target is {TARGET} times the loop's speed")
    print(f"{'':14}{'seconds':>8}{'x loop':>8}{'x loop, no gc':>15}")
    for name, taken in seconds.items():
        print(f"{name:14}{taken:8.3f}{seconds['python'] / taken:8.1f}{seconds['python_no_gc'] / taken:15.1f}")


if __name__ == "__main__":
    main()
