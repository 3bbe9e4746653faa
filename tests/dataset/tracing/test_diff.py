import itertools
import json
import random
from collections import Counter

import pyarrow as pa
import pytest

from sparkseq.cli import main
from sparkseq.columns import CHUNK_START, DOCUMENT, ORIGIN
from sparkseq.dataset.format.sources import Sources
from sparkseq.dataset.tracing import diff as diffs
from tests.dataset.builder import build, table


@pytest.fixture
def diff(capsys):
    def diff(a, b, *flags):
        assert main(["diff", str(a), str(b), "--json", *flags]) == 0
        return json.loads(capsys.readouterr().out)

    return diff


def one_file(lines=1000):
    sources = Sources()
    sources.add("/in/a.txt", lines)
    return sources


def plain(root, splits, **more):
    """Each split is a list of (origin, ids)."""
    tables = {
        name: table(text_ids=[ids for _, ids in rows], tag=[str(len(ids)) for _, ids in rows]).append_column(
            ORIGIN, pa.array([origin for origin, _ in rows], pa.int64())
        )
        for name, rows in splits.items()
    }
    return build(root, tables, sources=one_file(), shard_rows=37, group_bytes=200, **more)


def chunked(root, splits, size):
    """The same examples, cut into chunks that are packed three to a row in another order."""
    tables = {}
    for name, rows in splits.items():
        chunks = [
            (origin, ids[start : start + size], str(len(ids)), -(number + 1) * (len(ids) > size), start)
            for number, (origin, ids) in enumerate(rows)
            for start in range(0, len(ids), size)
        ]
        random.Random(0).shuffle(chunks)
        packed = [zip(*chunks[n : n + 3], strict=True) for n in range(0, len(chunks), 3)]
        origins, parts, tags, documents, starts = zip(*packed, strict=True)
        tables[name] = table(
            text_ids=[list(itertools.chain(*row)) for row in parts],
            text_segment_lengths=[list(map(len, row)) for row in parts],
            tag=tags,
            **{ORIGIN: origins, DOCUMENT: documents, CHUNK_START: starts},
        )
    entries = {"text_ids": {"packed_length": 3 * size}}
    return build(root, tables, sources=one_file(), shard_rows=11, group_bytes=200, entries=entries)


def drawn(rng, rows):
    pool = [[rng.randrange(3) for _ in range(rng.randint(1, 5))] for _ in range(rows)]
    splits = {"train": [], "test": []}
    for ids in pool:
        splits[rng.choice(["train", "train", "test"])].append((rng.randrange(200), ids))
    return splits


def oracle(old, new):
    """Of multisets of (identity, split)."""
    left, right = (Counter(key for key, _ in side.elements()) for side in (old - new, new - old))
    moved = (left & right).total()
    return {
        "same": (old & new).total(),
        "moved": moved,
        "went": left.total() - moved,
        "came": right.total() - moved,
    }


def totals(rows):
    return {"same": rows["same"], **{k: sum(c["rows"] for c in rows[k]) for k in ("moved", "went", "came")}}


@pytest.mark.parametrize("seed", range(3))
def test_rows_against_multisets_however_they_are_packed(tmp_path, diff, monkeypatch, seed):
    rng = random.Random(seed)
    old, new = drawn(rng, 200), drawn(rng, 230)
    a, b = plain(tmp_path / "a", old), plain(tmp_path / "b", new)
    in_one_bucket = diff(a, b)
    monkeypatch.setattr(diffs, "BUCKET_EXAMPLES", 40)
    assert diff(a, b) == in_one_bucket
    contents = [
        Counter((tuple(ids), s) for s, rows in side.items() for _, ids in rows) for side in (old, new)
    ]
    origins = [
        Counter({(origin, s) for s, rows in side.items() for origin, _ in rows}) for side in (old, new)
    ]
    assert all(oracle(*contents).values()) and all(oracle(*origins).values())
    for other in (b, chunked(tmp_path / "c", new, 2)):
        assert totals(diff(a, other)["rows"]) == oracle(*contents)
        assert totals(diff(a, other, "--by", "origin")["rows"]) == oracle(*origins)


def test_what_is_printed(tmp_path, capsys):
    def facts(steps, dropped):
        counts = {
            "rows_in": 5,
            "added": 0,
            "merged": 0,
            "rows_out": 5 - sum(dropped.values()),
            "tokens_cut": 0,
        }
        ledger = [{"node": "web", "op": "dedup", "dropped": dropped, **counts}]
        return {"pipeline": {"nodes": {"web": steps}}, "ledger": ledger}

    old = {"train": [(0, [5]), (1, [6]), (2, [7])], "test": [(3, [8])]}
    new = {"train": [(1, [5]), (9, [9])], "test": [(4, [8]), (3, [7])]}
    a = plain(tmp_path / "a", old, **facts([{"dedup": {}}], {"duplicate": 1}))
    b = plain(tmp_path / "b", new, **facts([{"normalize": {}}, {"dedup": {"loose": True}}], {"duplicate": 2}))
    assert main(["diff", str(a), str(b)]) == 0
    assert capsys.readouterr().out.splitlines() == [
        "Options:",
        '  web: ["dedup"] → ["normalize", "dedup"]',
        "  web.dedup.loose: (not set) → true",
        "Inputs, by their lines: the same.",
        "Ledger:",
        "  web.dedup.dropped.duplicate: 1 → 2",
        "  web.dedup.rows_out: 4 → 3",
        "Rows, by content: 2 the same.",
        "  1 came to train",
        "    /in/a.txt:10, row 1 of B",
        "  1 went from train",
        "    /in/a.txt:2, row 1 of A",
        "  1 moved from train to test",
        "    /in/a.txt:4, row 1 of B",
    ]


def test_another_vocabulary_is_compared_by_origin(tmp_path, diff, capsys):
    a = plain(tmp_path / "a", {"train": [(0, [5]), (1, [6]), (None, [7])]})
    b = plain(tmp_path / "b", {"train": [(1, [50, 60])]}, model=b"another")
    found = diff(a, b)
    assert [change["what"] for change in found["options"]] == ["vocabs.shared"]
    assert (found["rows"]["by"], found["rows"]["untraced"]) == ("origin", {"a": 1, "b": 0})
    assert totals(found["rows"]) == {"same": 1, "moved": 0, "went": 1, "came": 0}
    assert main(["diff", str(a), str(b), "--by", "content"]) == 2
    plain(tmp_path / "a2", {"train": [(0, [5])]})
    assert main(["diff", str(b), str(tmp_path / "a*")]) == 2
    errors = capsys.readouterr().err
    assert "Use --by origin" in errors and "matches several" in errors


def test_padding_does_not_count_but_a_loss_mask_does(tmp_path, diff):
    def masked(name, ids, loss, entry=None, **more):
        rows = table(text_ids=ids, text_loss=pa.array(loss, pa.list_(pa.int8())), **more)
        return build(tmp_path / name, rows, entries={"text_ids": {"loss": True, **(entry or {})}})

    a = masked("a", [[5, 6], [7]], [[0, 1], [1]])
    b = masked("b", [[0, 5, 6], [0, 0, 7]], [[0, 1, 1], [0, 0, 1]], {"padded": "left"}, text_length=[2, 1])
    assert totals(diff(a, b)["rows"]) == {"same": 1, "moved": 0, "went": 1, "came": 1}


def test_inputs_and_an_empty_dataset(tmp_path, diff):
    a = build(tmp_path / "a", {"train": table(text=["x", "y"]), "test": table(text=["z"])})
    b = build(tmp_path / "b", table(text=pa.array([], pa.string())))
    found = diff(a, b)
    assert found["inputs"] == [{"what": "train.txt", "a": 2, "b": 0}, {"what": "test.txt", "a": 1, "b": None}]
    assert [(change["a"], change["rows"]) for change in found["rows"]["went"]] == [("train", 2), ("test", 1)]
