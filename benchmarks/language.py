"""Compares language identifiers, each in a process of its own and as its package gives it.

    pip install py3langid lingua-language-detector heliport pycld2 fasttext-predict langcodes psutil
    python benchmarks/language.py CORPORA [--fasttext lid.176.ftz]

Speed is by the process's CPU time, so other work on the machine changes it little.
"""

import argparse
import functools
import gzip
import multiprocessing
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import langcodes
import psutil

Identify = Callable[[str], str]


def py3langid(_: str) -> Identify:
    import py3langid

    return lambda text: py3langid.classify(text)[0]


def lingua(_: str) -> Identify:
    from lingua import LanguageDetectorBuilder

    detector = LanguageDetectorBuilder.from_all_languages().with_preloaded_language_models().build()
    return lambda text: found.iso_code_639_3.name if (found := detector.detect_language_of(text)) else "und"


def heliport(_: str) -> Identify:
    from heliport import Identifier

    identifier = Identifier()
    return lambda text: identifier.identify(text, ignore_confidence=True)


def pycld2(_: str) -> Identify:
    import pycld2

    def identify(text: str) -> str:
        try:
            return pycld2.detect(text, isPlainText=True, bestEffort=True)[2][0][1].replace("un", "und")
        except pycld2.error:  # it refuses control characters
            return "und"

    return identify


def fasttext(path: str) -> Identify:
    import fasttext

    model = fasttext.load_model(path)
    return lambda text: model.predict(text)[0][0].removeprefix("__label__")


@functools.cache
def usual_code(code: str) -> str:
    """Any variety of Arabic counts as Arabic, any of Chinese as Chinese, and so on."""
    code = langcodes.Language.get(code.lower()).language or "und"
    return langcodes.data_dicts.MACROLANGUAGES.get(code, code) if len(code) == 3 else code


def read_sets(corpora: Path, lines: int) -> dict[str, dict[str, list[str]]]:
    """Evenly spaced lines of each language."""
    files = {
        "NTREX": {path.name.split(".")[1][:3]: path for path in corpora.glob("ntrex/newstest*.txt")},
        "Tatoeba": {path.name.split(".")[2]: path for path in sorted(corpora.glob("bench/tatoeba/*.gz"))},
    }

    def sample(path: Path) -> list[str]:
        content = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
        every = content.decode().splitlines()
        return every[:: max(len(every) // lines, 1)][:lines]

    return {name: {usual_code(c): sample(p) for c, p in paths.items()} for name, paths in files.items()}


def table_row(load: Callable[[str], Identify], path: str, sets: dict[str, dict[str, list[str]]]) -> str:
    def memory_mb() -> float:
        return psutil.Process().memory_info().rss / 1e6

    def accuracy(texts: dict[str, list[str]], change: Callable[[str], str] = str) -> str:
        right = {
            code: sum(usual_code(identify(change(line))) == code for line in lines) / len(lines)
            for code, lines in texts.items()
        }
        worst = min(right, key=right.__getitem__)
        return f"{sum(right.values()) / len(right):.1%} ({worst} {right[worst]:.1%})"

    before, identify = memory_mb(), load(path)
    shares = [accuracy(sets["NTREX"]), accuracy(sets["Tatoeba"]), accuracy(sets["NTREX"], str.upper)]
    news = [line for lines in sets["NTREX"].values() for line in lines]
    started = time.process_time()
    for line in news:
        identify(line)
    speed = sum(len(line.encode()) for line in news) / 1e6 / (time.process_time() - started)
    return f"| {load.__name__} | {' | '.join(shares)} | {speed:.2f} | {memory_mb() - before:.0f} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("corpora", type=Path)
    parser.add_argument("--lines", type=int, default=500, help="of each language and set")
    parser.add_argument("--fasttext", help="a fastText model to compare too")
    options = parser.parse_args()
    sets = read_sets(options.corpora, options.lines)
    print("| model | NTREX | Tatoeba | NTREX in capitals | MB a CPU second | MB of memory |")
    print("| --- | --- | --- | --- | --: | --: |")
    for load in (pycld2, py3langid, heliport, *([fasttext] if options.fasttext else []), lingua):
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            print(process.submit(table_row, load, options.fasttext, sets).result(), flush=True)


if __name__ == "__main__":
    main()
