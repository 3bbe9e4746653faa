"""Near-duplicate removal as a whole job, from JSONL to stored documents, against datatrove's MinHash.

    python -m benchmarks.near_dedup CORPORA --megabytes 100 1000 --peer-python VENV/bin/python

Each contender is a process of its own with two cores, and they take turns. datatrove runs its four stages
with its default settings, and needs: pip install datatrove orjson spacy 'xxhash<4' regex tokenizers
"""

import argparse
import gzip
import json
import random
import shutil
import statistics
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

CORES = 2
FILES = 8
COPIED = 0.1  # of the documents


def write_documents(corpora: Path, folder: Path, megabytes: float) -> tuple[int, set[int]]:
    """Documents of 5 to 40 English sentences that are drawn at random, so that no two are alike by chance.

    Some are copies of a recent one with its last word changed. Returns the count, and the copies' numbers.
    """
    sentences = gzip.decompress((corpora / "bench/kyoto/kyoto.en.gz").read_bytes()).decode().split("\n")[:-1]
    rng, recent, copies, number = random.Random(0), [], set(), 0
    folder.mkdir()
    for part in range(FILES):
        with open(folder / f"part-{part}.jsonl", "wb") as file:
            while file.tell() < megabytes * 1e6 / FILES:
                if recent and rng.random() < COPIED:
                    text = f"{rng.choice(recent).rpartition(' ')[0]} edit{number}"
                    copies.add(number)
                else:
                    text = "\n".join(rng.choices(sentences, k=rng.randint(5, 40)))
                    recent = [*recent[-999:], text]
                file.write(json.dumps({"id": str(number), "text": text}, ensure_ascii=False).encode() + b"\n")
                number += 1
    return number, copies


def sparkseq(data: Path, out: Path) -> None:
    from sparkseq.cli import main

    steps = [{"read_jsonl": {"path": str(data)}}, {"near_dedup": {}}]
    config = out.with_name("job.yaml")
    config.write_text(
        json.dumps({"nodes": {"documents": steps}, "output": {"path": str(out), "shuffle": False}})
    )
    sys.exit(main(["run", str(config), "--master", f"local[{CORES}]"]))


def datatrove(data: Path, out: Path) -> None:
    from datatrove.executor import LocalPipelineExecutor
    from datatrove.pipeline.dedup import minhash
    from datatrove.pipeline.readers import JsonlReader
    from datatrove.pipeline.writers import JsonlWriter

    signatures, buckets, removed, kept = (
        str(out / name) for name in ("signatures", "buckets", "removed", "kept")
    )
    stages = [
        (CORES, [JsonlReader(str(data)), minhash.MinhashDedupSignature(signatures)]),
        (minhash.MinhashConfig().num_buckets, [minhash.MinhashDedupBuckets(signatures, buckets)]),
        (1, [minhash.MinhashDedupCluster(buckets, removed)]),
        (
            CORES,
            [
                JsonlReader(str(data)),
                minhash.MinhashDedupFilter(removed),
                JsonlWriter(kept, compression=None),
            ],
        ),
    ]
    for number, (tasks, steps) in enumerate(stages):
        LocalPipelineExecutor(steps, tasks, min(tasks, CORES), str(out / f"logs-{number}")).run()


def kept_numbers(name: str, out: Path) -> set[int]:
    if name == "sparkseq":
        import sparkseq as ss

        return {int(row["id"]) for row in ss.load(out).rows()}
    return {
        int(json.loads(line)["id"]) for path in out.glob("kept/*") for line in path.read_bytes().splitlines()
    }


def compare(options: argparse.Namespace, folder: Path, megabytes: float) -> float:
    """Returns sparkseq's time."""
    from benchmarks.job.measure import measure

    data, out = folder / "data", folder / "out"
    documents, copies = write_documents(options.corpora, data, megabytes)
    print(f"{megabytes:g} MB: {documents:,} documents, of which {len(copies):,} are near-copies", flush=True)
    pythons = {"sparkseq": sys.executable, **({} if options.no_peer else {"datatrove": options.peer_python})}
    seconds: dict[str, list[float]] = {name: [] for name in pythons}
    for name in [*pythons] * options.repeats:
        shutil.rmtree(out, ignore_errors=True)
        measured = measure([pythons[name], "-m", "benchmarks.near_dedup", "--contender", name, data, out])
        seconds[name].append(measured.seconds)
        # datatrove keeps any one of a cluster, so the two are compared by how many they drop.
        dropped = set(range(documents)) - kept_numbers(name, out)
        memory = ", ".join(f"{role} {mb:,.0f}" for role, mb in measured.peak_mb.items())
        print(f"  {name:10} {measured.seconds:7.1f} s, dropped {len(dropped):,}; MB: {memory}", flush=True)
        if name == "sparkseq":
            timings = json.loads((out / "manifest.json").read_text())["timings"]
            print(f"    {len(copies - dropped):,} copies missed, {len(dropped - copies):,} others dropped")
            print("   ", "; ".join(f"{each['stage']} {each['seconds']:.1f}" for each in timings), flush=True)
    ours, *theirs = map(statistics.median, seconds.values())
    for median in theirs:
        print(f"  sparkseq is {median / ours:.2f} times as fast")
    return ours


def main(compare: Callable[[argparse.Namespace, Path, float], float], description: str) -> None:
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("corpora", type=Path, help="the folder that holds bench/kyoto/kyoto.en.gz")
    parser.add_argument("--megabytes", type=float, nargs="+", default=[100, 1000])
    parser.add_argument("--repeats", type=int, default=1)
    parser.add_argument("--peer-python", default=sys.executable, help="a Python that has datatrove")
    parser.add_argument("--no-peer", action="store_true")
    options, times = parser.parse_args(), []
    for megabytes in options.megabytes:
        with tempfile.TemporaryDirectory() as folder:
            times.append(compare(options, Path(folder), megabytes))
        if len(times) > 1:
            growth = megabytes / options.megabytes[0]
            print(f"  {growth:g} times the data took {times[-1] / times[0]:.2f} times as long")


if __name__ == "__main__":
    if sys.argv[1:2] == ["--contender"]:
        {"sparkseq": sparkseq, "datatrove": datatrove}[sys.argv[2]](*map(Path, sys.argv[3:]))
    else:
        main(compare, __doc__)
