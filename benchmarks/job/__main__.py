"""Runs sparkseq and its peers in turn on the same work, checks that their ids agree, and prints ratios."""

import argparse
import gzip
import shutil
import statistics
import sys
import tempfile
from pathlib import Path

import sparkseq as ss
from benchmarks.job import corpora
from benchmarks.job.measure import Measurement, checksum, measure

PEERS = ("pyspark_by_hand", "hf_datasets")
PARTS = ("example", "small", "large", "shapes", "cache")


class Bench:
    def __init__(self, source: Path, folder: Path, repeats: int, large_repeats: int) -> None:
        self.folder, self.out = folder, folder / "out"
        self.repeats = {"small": repeats, "large": large_repeats}
        self.released: Path | None = None
        self.sides = corpora.read_kyoto(source)
        self.inputs = {"small": corpora.write_pair(folder, "small-set", self.sides)}
        self.results: dict[tuple[str, str, str], Measurement] = {}
        self.checksums: dict[tuple[str, str], tuple[int, int, int]] = {}

    def model(self, kind: str) -> Path:
        path = self.folder / f"kyoto-{kind}.model"
        if not path.exists():
            text = ss.read_text(list(self.inputs["small"]))
            text.train_vocab(vocab_size=16_000, model_type=kind).vocab().save(path)
        return path

    def run(self, data: str, kind: str, contenders: list[str], same_ids_as: str | None = None) -> None:
        """The contenders take turns, so that a slow spell of the machine falls on all of them."""
        runs: dict[str, list[Measurement]] = {name: [] for name in contenders}
        for name in contenders * self.repeats.get(data, self.repeats["small"]):
            third = self._tokens_per_byte(data, kind) if name == "spark_floor" else self.model(kind)
            runs[name].append(self.once(name, *self.inputs[data], third, self.out))
            print(
                f"    {data} {kind} {name}: {runs[name][-1].describe(self.out)}", file=sys.stderr, flush=True
            )
            if name not in ("sparkseq_full", "spark_floor"):
                found = checksum(self.out)
                if self.checksums.setdefault((same_ids_as or data, kind), found) != found:
                    sys.exit(f"{name} gave other ids on {data} with {kind}")
        for name, measured in runs.items():
            peaks = {role: max(m.peak_mb.get(role, 0) for m in measured) for role in measured[0].peak_mb}
            self.results[data, kind, name] = Measurement(
                statistics.median(m.seconds for m in measured), peaks
            )
            memory = ", ".join(f"{role} {mb:,.0f}" for role, mb in peaks.items())
            ratio = self.results[data, kind, name].seconds / self.results[data, kind, contenders[0]].seconds
            times = " ".join(f"{m.seconds:.1f}" for m in measured)
            print(
                f"{data:10} {kind:8} {name:16} {self.seconds(data, kind, name):6.1f} s "
                f"{ratio:5.2f}x  ({times})  MB: {memory}",
                flush=True,
            )

    def once(self, name: str, *arguments: object) -> Measurement:
        self.clear()
        if name == "released":  # run as a script, so that this checkout is not on the path
            script = [sys.executable, Path(__file__).with_name("contenders.py"), "sparkseq_plain"]
            return measure(["env", f"PYTHONPATH={self.released}", *script, *arguments], self.folder)
        return measure([sys.executable, "-m", "benchmarks.job.contenders", name, *arguments])

    def clear(self) -> None:
        for leftover in (self.out, self.folder / "out.cache"):
            shutil.rmtree(leftover, ignore_errors=True)

    def seconds(self, data: str, kind: str, name: str) -> float:
        return self.results[data, kind, name].seconds

    def _tokens_per_byte(self, data: str, kind: str) -> float:
        rows, tokens, _ = self.checksums[data, kind]
        return tokens / (sum(path.stat().st_size for path in self.inputs[data]) - 2 * rows)


def example(bench: Bench) -> None:
    bare, ours = [], []
    for _ in range(bench.repeats["small"]):
        bare.append(bench.once("bare_spark").seconds)
        command = [
            sys.executable,
            "-m",
            "sparkseq",
            "run",
            "conf/translate.yaml",
            "--set",
            f"out={bench.out}",
        ]
        ours.append(measure(command).seconds)
    a, b = statistics.median(ours), statistics.median(bare)
    print(f"README example {a:.1f} s, bare PySpark {b:.1f} s: {a / b:.2f}x", flush=True)


def cached_rerun(bench: Bench) -> None:
    """The full job on the large set with an empty cache, and then again with another length to pack to."""
    cache, seconds = bench.folder / "cache", {128: [], 256: []}
    for _ in range(bench.repeats["large"]):
        shutil.rmtree(cache, ignore_errors=True)
        for length, times in seconds.items():
            inputs = [*bench.inputs["large"], bench.model("unigram")]
            measured = bench.once("sparkseq_cached", *inputs, bench.out, length, cache)
            print(f"    length {length}: {measured.describe(bench.out)}", file=sys.stderr)
            times.append(measured.seconds)
    first, again = map(statistics.median, seconds.values())
    print(f"first run {first:.1f} s, cached rerun {again:.1f} s: {again / first:.2f}x", flush=True)


def shapes(bench: Bench) -> None:
    zipped = [path.with_name(path.name + ".gz") for path in bench.inputs["small"]]
    for plain, target in zip(bench.inputs["small"], zipped, strict=True):
        target.write_bytes(gzip.compress(plain.read_bytes(), 1))
    bench.inputs["gzip"] = (zipped[0], zipped[1])
    bench.inputs["10k files"] = corpora.write_small_files(bench.folder, bench.sides, 10_000)
    bench.inputs["repeated"] = corpora.write_repeated(bench.folder, bench.sides)
    bench.inputs["documents"] = corpora.write_documents(bench.folder, bench.sides, 10_000_000)
    bench.repeats |= dict.fromkeys(["gzip", "10k files", "repeated", "documents"], bench.repeats["large"])
    for data in ("gzip", "10k files"):
        bench.run(data, "unigram", ["sparkseq_plain"], same_ids_as="small")
    bench.run("repeated", "unigram", ["sparkseq_plain", "sparkseq_full"])
    for kind in ("unigram", "bpe"):
        bench.run("documents", kind, ["sparkseq_plain"])


def against_the_small_set(bench: Bench) -> None:
    for (data, kind, name), measured in bench.results.items():
        small = bench.results.get(("small", kind, name))
        if small and data != "small" and name.startswith("sparkseq"):
            memory = ", ".join(
                f"{role} {mb / small.peak_mb[role]:.2f}x" for role, mb in measured.peak_mb.items()
            )
            time = measured.seconds / small.seconds
            print(f"{data:10} {kind:8} {name:16} {time:5.2f}x the small set; memory: {memory}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpora", type=Path, help="the folder that holds bench/kyoto/kyoto.{en,ja}.gz")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--models", nargs="+", choices=("unigram", "bpe"), default=("unigram", "bpe"))
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--large-repeats", type=int, default=1, help="for the parts large, shapes and cache")
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=PEERS)
    parser.add_argument("--released", type=Path, help="a checkout of an earlier release, as a further peer")
    parser.add_argument("--no-extras", action="store_true", help="leaves out the full job and the floor")
    parser.add_argument("--keep", type=Path, help="a folder in which inputs and models are kept between runs")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        folder = (options.keep or Path(temporary)).resolve()
        folder.mkdir(exist_ok=True)
        bench = Bench(options.corpora, folder, options.repeats, options.large_repeats)
        bench.released = options.released and options.released.resolve()
        if "example" in options.parts:
            example(bench)
        if {"large", "cache"} & set(options.parts):
            bench.inputs["large"] = (folder / "large.en", folder / "large.ja")
            if not (folder / "large.txt").exists():
                (folder / "large.txt").write_text(corpora.write_grown(folder, "large", bench.sides, 10))
            print("large:", (folder / "large.txt").read_text())
        for data in (part for part in ("small", "large") if part in options.parts):
            for kind in options.models:
                is_first = kind == options.models[0] and not options.no_extras
                extras = ["sparkseq_full", "spark_floor"] * is_first + ["released"] * bool(options.released)
                bench.run(data, kind, ["sparkseq_plain", *options.peers, *extras])
        if "shapes" in options.parts:
            shapes(bench)
        if "cache" in options.parts:
            cached_rerun(bench)
        against_the_small_set(bench)


if __name__ == "__main__":
    main()
