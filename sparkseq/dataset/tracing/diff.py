"""What differs between two datasets: options, inputs, ledger and rows."""

from __future__ import annotations

import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from sparkseq.dataset.read.store import Store
from sparkseq.dataset.tracing import identities
from sparkseq.dataset.tracing.identities import Buckets, compared_columns, starts_of_runs
from sparkseq.dataset.tracing.places import place_of
from sparkseq.errors import ConfigError, on_full_disk
from sparkseq.kernels.sequences.branches import scramble

BUCKET_EXAMPLES = 1 << 20
_COUNTS = ("rows_in", "added", "merged", "rows_out", "tokens_cut")


def diff(first: Sequence[Store], second: Sequence[Store], by: str | None, shown: int) -> dict[str, Any]:
    """`by` is content or origin. `shown` is how many examples of each kind of change to give."""
    if len(first) > 1 or len(second) > 1:
        raise ConfigError("diff compares two datasets, but a path matches several. Name one folder.")
    a, b = first[0], second[0]
    is_comparable = compared_columns(a.manifest) == compared_columns(b.manifest)
    if by == "content" and not is_comparable:
        raise ConfigError(
            "rows cannot be compared by content, as the columns or vocabularies differ. Use --by origin."
        )
    return {
        "options": _changes(_options(a.manifest), _options(b.manifest)),
        "inputs": _changes(_inputs(a), _inputs(b)),
        "ledger": _changes(_ledger(a.manifest), _ledger(b.manifest)),
        "rows": _rows(a, b, by or ("content" if is_comparable else "origin"), shown),
    }


def _changes(a: dict[str, Any], b: dict[str, Any]) -> list[dict[str, Any]]:
    return [{"what": key, "a": a.get(key), "b": b.get(key)} for key in a | b if a.get(key) != b.get(key)]


def _step_names(steps: Iterable[tuple[str, str]]) -> Iterator[str]:
    """Not by number, so that a new step does not make all later ones differ."""
    seen: Counter[tuple[str, str]] = Counter()
    for step in steps:
        seen[step] += 1
        yield ".".join(step) + (f"#{seen[step]}" if seen[step] > 1 else "")


def _options(manifest: dict[str, Any]) -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for node, given in manifest.get("pipeline", {}).get("nodes", {}).items():
        steps = [pair for step in (given if isinstance(given, list) else [given]) for pair in step.items()]
        flat[node] = [op for op, _ in steps]
        for name, (_, options) in zip(_step_names((node, op) for op, _ in steps), steps, strict=True):
            flat |= {f"{name}.{key}": value for key, value in options.items()}
    return {
        **flat,
        **{f"output.{key}": manifest.get(key) for key in ("shuffle", "seed", "report_examples")},
        "output.keep_dropped": manifest.get("dropped", {}).get("values", False),
        **{f"columns.{name}": entry["type"] for name, entry in manifest["columns"].items()},
        **{f"vocabs.{name}": entry["sha256"] for name, entry in manifest.get("vocabs", {}).items()},
        **{f"versions.{name}": version for name, version in manifest.get("versions", {}).items()},
    }


def _inputs(store: Store) -> dict[str, int]:
    return {file.path: file.lines for file in store.sources.files()}


def _ledger(manifest: dict[str, Any]) -> dict[str, int]:
    flat: dict[str, int] = {}
    entries = manifest.get("ledger", [])
    for name, entry in zip(_step_names((e["node"], e["op"]) for e in entries), entries, strict=True):
        counts = {f"dropped.{reason}": rows for reason, rows in entry["dropped"].items()}
        counts |= {key: entry[key] for key in _COUNTS}
        flat |= {f"{name}.{key}": rows for key, rows in counts.items() if rows}
    return flat


def _rows(a: Store, b: Store, by: str, shown: int) -> dict[str, Any]:
    splits = list(a.manifest["splits"] | b.manifest["splits"])
    most = max(sum(split["examples"] for split in each.manifest["splits"].values()) for each in (a, b))
    count = most // BUCKET_EXAMPLES + 1
    tally = _Changes(a, b, splits, shown)
    with (
        on_full_disk("the rows' hashes", "Set TMPDIR to a folder with more room."),
        tempfile.TemporaryDirectory(prefix="sparkseq-diff-") as folder,
    ):
        sides = [Buckets(Path(folder, name), count) for name in "ab"]
        for name, store, buckets in zip("ab", (a, b), sides, strict=True):
            chunks = Buckets(Path(folder, f"chunks-{name}"), count, "document")
            if by == "content":
                for examples in identities.by_content(store, splits, chunks):
                    buckets.add(examples)
            else:
                for examples in identities.by_origin(store, splits):
                    tally.untraced[name] += int((examples["origin"] < 0).sum())
                    buckets.add(examples[examples["origin"] >= 0])
        for pair in zip(*sides, strict=True):
            tally.compare(*(_in_order(examples, once=by == "origin") for examples in pair))
    return {"by": by, **tally.to_json()}


def _in_order(examples: np.ndarray, *, once: bool) -> np.ndarray:
    """With `once`, a line that became several examples of a split counts as one."""
    examples = examples[np.lexsort([examples[name] for name in ("row", "origin", "split", "key")])]
    return examples[starts_of_runs(examples["key"], examples["split"])] if once else examples


def _has_match(ours: np.ndarray, theirs: np.ndarray) -> np.ndarray:
    """Pairs equal keys one to one, the earlier ones first."""
    order, theirs = np.argsort(ours, kind="stable"), np.sort(theirs)
    keys = ours[order]
    copies = np.searchsorted(theirs, keys, "right") - np.searchsorted(theirs, keys)
    matched = np.empty(len(ours), bool)
    matched[order] = np.arange(len(keys)) - np.searchsorted(keys, keys) < copies
    return matched


class _Changes:
    def __init__(self, a: Store, b: Store, splits: list[str], shown: int) -> None:
        self._stores, self._splits, self._shown = {"a": a, "b": b}, splits, shown
        self.untraced = {"a": 0, "b": 0}
        self._same = 0
        # By the split in each dataset, or None: how many, and the first few as (origin, row).
        self._rows: Counter[tuple[int | None, int | None]] = Counter()
        self._first: defaultdict[tuple[int | None, int | None], list[tuple[int, int]]] = defaultdict(list)

    def compare(self, old: np.ndarray, new: np.ndarray) -> None:
        ours, theirs = (scramble(side["key"]) + side["split"] for side in (old, new))
        stays = _has_match(ours, theirs)
        self._same += int(stays.sum())
        old, new = old[~stays], new[~_has_match(theirs, ours)]
        left, arrived = _has_match(old["key"], new["key"]), _has_match(new["key"], old["key"])
        for split in range(len(self._splits)):
            self._note(split, None, old[~left & (old["split"] == split)])
            self._note(None, split, new[~arrived & (new["split"] == split)])
            moved = new[arrived][old["split"][left] == split]  # both are sorted by key
            for target in np.unique(moved["split"]).tolist():
                self._note(split, target, moved[moved["split"] == target])

    def _note(self, before: int | None, after: int | None, examples: np.ndarray) -> None:
        if len(examples):
            self._rows[before, after] += len(examples)
            first = examples[np.lexsort((examples["row"], examples["origin"]))[: self._shown]]
            known = self._first[before, after] + first[["origin", "row"]].tolist()
            self._first[before, after] = sorted(known)[: self._shown]

    def to_json(self) -> dict[str, Any]:
        kinds: dict[str, list[dict[str, Any]]] = {"came": [], "went": [], "moved": []}
        for before, after in sorted(self._rows, key=lambda pair: [n or 0 for n in pair]):
            store = self._stores["a" if after is None else "b"]
            examples = [
                {**place_of(store, origin if origin >= 0 else None), "row": row}
                for origin, row in self._first[before, after]
            ]
            splits = {
                side: None if n is None else self._splits[n] for side, n in (("a", before), ("b", after))
            }
            kind = "came" if before is None else "went" if after is None else "moved"
            kinds[kind].append({**splits, "rows": self._rows[before, after], "examples": examples})
        return {"same": self._same, **kinds, "untraced": self.untraced}
