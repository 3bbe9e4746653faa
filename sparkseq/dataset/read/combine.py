"""Several datasets read as one."""

from __future__ import annotations

import hashlib
import itertools
import logging
import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

from sparkseq.arrays.sequence_column import OPTIONAL_FACTS
from sparkseq.dataset.format.file_lists import joined
from sparkseq.dataset.format.steps import step_records
from sparkseq.dataset.format.totals import COUNTS, LOSS_TOKENS
from sparkseq.dataset.read.store import Store
from sparkseq.errors import DataError

log = logging.getLogger("sparkseq")

_VOCAB_FACTS = ("sha256", "pad_id", "eos_id", "bos_id")
_JOINED = ("ledger", "warnings", "warning_codes")


def combined_manifest(stores: Sequence[Store]) -> dict[str, Any]:
    """Counts are summed and lists joined. `datasets` holds each one's own manifest, with its `path`."""
    first, *others = stores
    if not others:
        return first.manifest
    for other in others:
        _check_alike(first, other)
    _warn_of_unlike_splits(stores)
    _warn_of_copies(stores)
    manifests = [store.manifest for store in stores]
    fingerprints = " ".join(str(manifest.get("fingerprint")) for manifest in manifests)
    batch_sizes = {manifest.get("batch_size") for manifest in manifests}
    names = dict.fromkeys(name for manifest in manifests for name in manifest["splits"])
    return {
        **{key: first.manifest.get(key, {}) for key in ("format_version", "columns", "vocabs")},
        "fingerprint": hashlib.sha256(fingerprints.encode()).hexdigest(),
        "batch_size": batch_sizes.pop() if len(batch_sizes) == 1 else None,
        "splits": {n: _sum([m["splits"][n] for m in manifests if n in m["splits"]]) for n in names},
        **{key: [item for m in manifests for item in m.get(key, [])] for key in _JOINED},
        "quarantine": {"rows": sum(manifest.get("quarantine", {}).get("rows", 0) for manifest in manifests)},
        "datasets": [{"path": store.root, **store.manifest} for store in stores],
    }


def _sum(splits: list[dict[str, Any]]) -> dict[str, Any]:
    columns = list(splits[0]["tokens"])
    counts = [key for key in (*COUNTS, LOSS_TOKENS) if key in splits[0]]
    lengths = {c: sum((Counter(dict(split["lengths"][c])) for split in splits), Counter()) for c in columns}
    return {
        **{key: sum(split[key] for split in splits) for key in ("rows", "examples")},
        **{key: {c: sum(split[key][c] for split in splits) for c in splits[0][key]} for key in counts},
        "longest": {c: max(split["longest"][c] for split in splits) for c in columns},
        "lengths": {c: [list(pair) for pair in sorted(lengths[c].items())] for c in columns},
        "files": joined([split["files"] for split in splits]),
    }


def _check_alike(first: Store, other: Store) -> None:
    ours, theirs = _described(first.manifest), _described(other.manifest)
    problem = None
    if ours.keys() != theirs.keys():
        problem = f"one has the columns {', '.join(ours)} and the other {', '.join(theirs)}"
    for name in ours.keys() & theirs.keys():
        for fact, value in ours[name].items():
            if fact == "vocabulary" and value != theirs[name][fact]:
                raise DataError(
                    f"{first.root} and {other.root} cannot be read as one: {name} has another vocabulary "
                    f"in each. Write the second with tokenize: {{vocab: {first.root}}}."
                )
            if value != theirs[name][fact]:
                problem = problem or f"{name} has {fact} {value} in one and {theirs[name][fact]} in the other"
    if problem:
        raise DataError(
            f"{first.root} and {other.root} cannot be read as one: {problem}. Write both with the same steps."
        )


def _warn_of_unlike_splits(stores: Sequence[Store]) -> None:
    """The same fractions and seed put a text into the same split of every dataset. Nothing else does."""
    rules = {s.root: [r.options for r in step_records(s.manifest) if r.op == "split"] for s in stores}
    split = [(root, rule) for root, rule in rules.items() if rule]
    for (first, ours), (other, theirs) in itertools.pairwise(split):
        is_counted = any(options.get("test_rows") or options.get("validation_rows") for options in ours)
        if ours != theirs or is_counted:
            log.warning(
                "%s and %s were split %s, so a text that both hold may be held out in one and be in train "
                "in the other. Write both with the same fractions and seed, or use decontaminate.",
                first,
                other,
                "by a number of rows" if ours == theirs else "with different options",
            )
            return


def _warn_of_copies(stores: Sequence[Store]) -> None:
    seen: dict[str, str] = {}
    for store in stores:
        fingerprint = store.manifest.get("fingerprint")
        if fingerprint and (first := seen.setdefault(fingerprint, store.root)) != store.root:
            log.warning("%s looks like a copy of %s, so its rows come twice.", store.root, first)


def _described(manifest: dict[str, Any]) -> dict[str, dict[str, Any]]:
    described = {}
    for name, entry in manifest["columns"].items():
        vocab = manifest.get("vocabs", {}).get(entry.get("vocab"), {})
        described[name] = {
            "vocabulary": [vocab.get(fact) for fact in _VOCAB_FACTS],
            "type": re.sub(r"(?<=list<)\w+: | not null", "", entry["type"]),
            **{fact: entry.get(fact) for fact in ("bos", "eos", *OPTIONAL_FACTS)},
        }
    return described
