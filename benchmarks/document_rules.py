"""How often `filter_documents` and datatrove agree, and the CPU time that their rules take. No Spark.

    pip install datatrove spacy regex
    python benchmarks/document_rules.py CORPORA [--record tests/kernels/documents/datatrove.json]

The documents are those of CORPORA/web, as they are and damaged in each of several ways. Each document gets
its own degree of damage, so that many land near a threshold.
"""

import argparse
import json
import random
import time
from collections import Counter
from collections.abc import Callable
from importlib import metadata
from pathlib import Path

import pyarrow as pa

from sparkseq.columns import BRANCH, POSITION
from sparkseq.kernels.base import Tally
from sparkseq.ops.quality.filter_documents import FilterDocuments

PEERS = {
    "gopher_quality": "GopherQualityFilter",
    "gopher_repetition": "GopherRepetitionFilter",
    "c4": "C4QualityFilter",
    "fineweb": "FineWebQualityFilter",
}
BOILERPLATE = [  # model-written
    "Home",
    "Sign in | Register",
    "Please turn on JavaScript to see the comments.",
    "By staying here you accept our privacy policy.",
    "Lorem ipsum dolor sit amet, and so on.",
    'var box = { width: 300 }; alert("Hello there!")',
    "The body { margin: 0 } rule is set.",
    "The bridge was opened in 1932.[4][citation needed]",
    "Read more...",
]

# From a text, a degree between 0 and 1, and a source of numbers in that range.
Damage = Callable[[str, float, Callable[[], float]], str]


def _some(separator: str, most: float, change: Callable[[str], str]) -> Damage:
    """Changes up to the share `most` of the words or lines."""
    return lambda text, degree, draw: separator.join(
        change(piece) if draw() < degree * most else piece for piece in text.split(separator)
    )


def _wrapped(text: str, degree: float, _: object) -> str:
    words, width = text.split(), 2 + int(degree * 12)
    return "\n".join(" ".join(words[start : start + width]) for start in range(0, len(words), width))


def _stuffed(text: str, degree: float, draw: Callable[[], float]) -> str:
    phrase = " ".join(text.split()[: 2 + int(draw() * 9)])
    return _some(" ", 0.1, lambda word: f"{word} {phrase}")(text, degree, draw)


def _with_boilerplate(text: str, degree: float, draw: Callable[[], float]) -> str:
    return "\n".join([*(line for line in BOILERPLATE if draw() < degree / 2), text])


DAMAGES: dict[str, Damage] = {
    "none": lambda text, *_: text,
    "cut short": lambda text, degree, _: text[: 20 + int(degree * 600)],
    "lines repeated": _some("\n", 0.7, lambda line: f"{line}\n{line}"),
    "paragraphs repeated": lambda text, *how: _some("\n\n", 0.7, lambda each: f"{each}\n\n{each}")(
        text.replace("\n", "\n\n"), *how
    ),
    "a phrase stuffed in": _stuffed,
    "bullets": _some("\n", 1.5, lambda line: f"• {line}"),
    "ellipses": _some("\n", 0.7, lambda line: f"{line}..."),
    "hashtags": _some(" ", 0.3, lambda word: f"#{word}"),
    "numbers": _some(" ", 0.25, lambda word: str(len(word) * 137)),
    "spaces lost": lambda text, degree, draw: "".join(w + " " * (draw() > degree) for w in text.split(" ")),
    "punctuation lost": _some("\n", 1.5, lambda line: line.rstrip(".!?\"'")),
    "wrapped": _wrapped,
    "boilerplate": _with_boilerplate,
}


def damaged_documents(corpora: Path) -> dict[str, list[str]]:
    with open(corpora / "web/c4_demo.jsonl", encoding="utf-8") as file:
        texts = [json.loads(line)["text"] for line in file]
    draw = random.Random(0).random  # the one method whose sequence Python promises to keep
    return {name: [damage(text, draw(), draw) for text in texts] for name, damage in DAMAGES.items()}


def by_sparkseq(rules: list[str], texts: list[str]) -> list[str | None]:
    """Each document as it comes out, or None."""
    batch = pa.RecordBatch.from_pydict(
        {"text": texts, POSITION: range(len(texts)), BRANCH: [""] * len(texts)}
    )
    kept = pa.Table.from_batches(FilterDocuments(rules=rules).kernel(("text",)).run(iter([batch]), Tally()))
    by_position = dict(zip(kept[POSITION].to_pylist(), kept["text"].to_pylist(), strict=True))
    return [by_position.get(position) for position in range(len(texts))]


def by_datatrove(rules: list[str], texts: list[str]) -> list[str | None]:
    from datatrove.data import Document
    from datatrove.pipeline import filters

    steps = [getattr(filters, PEERS[name])() for name in rules]
    documents = (Document(text, "") for text in texts)
    return [each.text if all(step.filter(each) is True for step in steps) else None for each in documents]


def compare(sets: dict[str, list[str]]) -> dict[str, dict[str, str]]:
    """Prints the table of agreement. Returns datatrove's verdicts, with 1 for a document that it keeps."""
    verdicts: dict[str, dict[str, str]] = {}
    same, other_text = Counter(), Counter()
    print(f"| damage | {' | '.join(PEERS)} |\n| --- |{' --: |' * len(PEERS)}")
    for damage, texts in sets.items():
        cells = []
        for rules in PEERS:
            pairs = list(zip(by_sparkseq([rules], texts), by_datatrove([rules], texts), strict=True))
            verdicts.setdefault(rules, {})[damage] = "".join("01"[peer is not None] for _, peer in pairs)
            agreed = sum((own is None) == (peer is None) for own, peer in pairs)
            same[rules] += agreed * (damage != "none")
            other_text[rules] += sum(None not in pair and pair[0] != pair[1] for pair in pairs)
            cells.append(f"{agreed / len(texts):.1%} ({verdicts[rules][damage].count('0')})")
        print(f"| {damage} | {' | '.join(cells)} |", flush=True)
    damaged = sum(map(len, sets.values())) - len(sets["none"])
    print(f"| all {damaged:,} damaged | {' | '.join(f'{same[rules] / damaged:.1%}' for rules in PEERS)} |")
    print(f"In brackets: dropped by datatrove. Kept by both, but with other text: {dict(other_text)}")
    return verdicts


def time_gopher(texts: list[str]) -> None:
    megabytes = sum(len(text.encode()) for text in texts) / 1e6
    for contender in (by_sparkseq, by_datatrove):
        started = time.process_time()
        contender(["gopher_quality", "gopher_repetition"], texts)
        print(f"{contender.__name__}: {megabytes:.1f} MB in {time.process_time() - started:.2f} CPU seconds")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("corpora", type=Path)
    parser.add_argument("--record", type=Path, help="where to save datatrove's verdicts, for the tests")
    options = parser.parse_args()
    sets = damaged_documents(options.corpora)
    verdicts = compare(sets)
    if options.record:
        record = {"datatrove": metadata.version("datatrove"), "kept": verdicts}
        options.record.write_text(json.dumps(record, indent=1) + "\n")
    time_gopher(sets["none"] * 5)


if __name__ == "__main__":
    main()
