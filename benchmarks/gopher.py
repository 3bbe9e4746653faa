"""The Gopher rules as a whole job, from JSONL to stored documents, against datatrove's two filters.

    python -m benchmarks.gopher CORPORA --megabytes 100 1000 --peer-python VENV/bin/python

Each contender is a process of its own with two cores, and they take turns. The documents are those of
benchmarks/near_dedup.py. datatrove needs: pip install datatrove orjson spacy regex
"""

import argparse
import json
import shutil
import statistics
import sys
from pathlib import Path

from benchmarks.near_dedup import CORES, kept_numbers, main, write_documents


def sparkseq(data: Path, out: Path) -> None:
    from sparkseq import cli

    steps = [{"read_jsonl": {"path": str(data)}}, {"filter_documents": {}}]
    config = out.with_name("job.yaml")
    config.write_text(json.dumps({"nodes": {"pages": steps}, "output": {"path": str(out), "shuffle": False}}))
    sys.exit(cli.main(["run", str(config), "--master", f"local[{CORES}]"]))


def datatrove(data: Path, out: Path) -> None:
    from datatrove.executor import LocalPipelineExecutor
    from datatrove.pipeline.filters import GopherQualityFilter, GopherRepetitionFilter
    from datatrove.pipeline.readers import JsonlReader
    from datatrove.pipeline.writers import JsonlWriter

    writer = JsonlWriter(str(out / "kept"), compression=None)
    steps = [JsonlReader(str(data)), GopherQualityFilter(), GopherRepetitionFilter(), writer]
    LocalPipelineExecutor(steps, CORES, CORES, str(out / "logs")).run()


def compare(options: argparse.Namespace, folder: Path, megabytes: float) -> float:
    """Returns sparkseq's time."""
    from benchmarks.job.measure import measure

    data, out = folder / "data", folder / "out"
    documents, _ = write_documents(options.corpora, data, megabytes)
    print(f"{megabytes:g} MB: {documents:,} documents", flush=True)
    pythons = {"sparkseq": sys.executable, **({} if options.no_peer else {"datatrove": options.peer_python})}
    seconds, kept = {name: [] for name in pythons}, {}
    for name in [*pythons] * options.repeats:
        shutil.rmtree(out, ignore_errors=True)
        measured = measure([pythons[name], "-m", "benchmarks.gopher", "--contender", name, data, out])
        seconds[name].append(measured.seconds)
        kept[name] = kept_numbers(name, out)
        memory = ", ".join(f"{role} {mb:,.0f}" for role, mb in measured.peak_mb.items())
        print(f"  {name:10} {measured.seconds:7.1f} s, kept {len(kept[name]):,}; MB: {memory}", flush=True)
    ours, *theirs = map(statistics.median, seconds.values())
    for median in theirs:
        agreement = 1 - len(kept["sparkseq"] ^ kept["datatrove"]) / documents
        print(f"  sparkseq is {median / ours:.2f} times as fast, and they agree on {agreement:.1%}")
    return ours


if __name__ == "__main__":
    if sys.argv[1:2] == ["--contender"]:
        {"sparkseq": sparkseq, "datatrove": datatrove}[sys.argv[2]](*map(Path, sys.argv[3:]))
    else:
        main(compare, __doc__)
