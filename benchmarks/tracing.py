"""What it costs to store dropped rows, and how long `find`, `dropped` and `diff` take, on the Kyoto pairs."""

import argparse
import contextlib
import os
import resource
import shutil
import statistics
import subprocess
import sys
import time
from pathlib import Path
from unittest import mock

import sparkseq as ss
from benchmarks.job import corpora

MODES = ("counted", "origins", "values")


def job(folder: Path, mode: str) -> None:
    """Rows go in a stage, before the shuffle and after it. No option gives `counted`, so it is patched."""
    pairs = ss.merge(encoder=[ss.read_text(folder / "in.en")], decoder=[ss.read_text(folder / "in.ja")])
    plan = pairs.where("length(encoder) > 20").dedup().filter_length(max=400)
    plan = plan.split(test=0.005).tokenize(vocab=str(folder / "vocab.model")).pack(length=64)
    with contextlib.ExitStack() as stack:
        if mode == "counted":
            stack.enter_context(mock.patch("sparkseq.plan.output.Output.dropped_detail", None))
            stack.enter_context(mock.patch("sparkseq.engine.outputs.write.keep_dropped", lambda *_: {}))
        plan.write(folder / mode, keep_dropped=mode == "values")


def timed(*command: object) -> tuple[float, float]:
    """Seconds on the clock, and of the process's own CPU."""
    started, before = time.monotonic(), resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run([sys.executable, "-m", *map(str, command)], check=True, stdout=subprocess.DEVNULL)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.monotonic() - started, after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpora", type=Path, help="the folder that holds bench/kyoto/kyoto.{en,ja}.gz")
    parser.add_argument("folder", type=Path, help="in which inputs and datasets are kept between runs")
    parser.add_argument("--copies", type=int, default=10, help="of the corpus; ten are 1.1 GB")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--job", choices=MODES, help="only runs the job, once")
    options = parser.parse_args()
    folder = options.folder.resolve()
    if options.job:
        return job(folder, options.job)
    if not (folder / "vocab.model").exists():
        os.makedirs(folder, exist_ok=True)
        sides = corpora.read_kyoto(options.corpora)
        corpora.write_grown(folder, "in", sides, options.copies)
        sample = corpora.write_pair(folder, "sample", [lines[::20] for lines in sides])
        ss.read_text(list(sample)).train_vocab(vocab_size=16_000).vocab().save(folder / "vocab.model")
    seconds: dict[str, list[float]] = {mode: [] for mode in MODES}
    for mode in MODES * options.repeats:  # in turns, so that a slow spell falls on all
        shutil.rmtree(folder / mode, ignore_errors=True)
        seconds[mode].append(timed("benchmarks.tracing", options.corpora, folder, "--job", mode)[0])
    for mode in MODES if options.repeats else ():
        ratio = statistics.median(seconds[mode]) / statistics.median(seconds["counted"])
        size = sum(path.stat().st_size for path in (folder / mode).glob("data/*/_dropped/*"))
        print(f"{mode:8} {ratio:.3f}x ({' '.join(f'{s:.1f}' for s in seconds[mode])} s), {size:,} bytes")
    manifest = ss.load(folder / "origins").manifest
    read = manifest["ledger"][0]["rows_in"]
    print(f"{manifest['dropped']['rows']:,} of {read:,} pairs were dropped")
    for command in (
        ["find", folder / "origins", f"in.ja:{read}"],
        ["dropped", folder / "origins", "--json"],
        ["diff", folder / "origins", folder / "values"],
    ):
        print("{}: {:.2f} s, {:.2f} s of CPU".format(command[0], *timed("sparkseq", *command)))


if __name__ == "__main__":
    main()
