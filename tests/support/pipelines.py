import random

import sparkseq as ss


def write_lines(path, lines):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes("".join(f"{line}\n" for line in lines).encode())
    return path


def source(path, lines, **options):
    return ss.read_text(write_lines(path, lines), **options)


def paired(folder, encoder, decoder):
    return ss.merge(encoder=[source(folder / "a.en", encoder)], decoder=[source(folder / "a.de", decoder)])


def pairs_of(rows):
    return [(row["encoder"], row["decoder"]) for row in rows]


def made_up_pairs(count, seed=0):
    """Distinct nonsense sentences whose two sides have like lengths, as translations do."""
    rng = random.Random(seed)
    words = ["".join(rng.choices("aeioubdklmnrst", k=rng.randint(2, 8))) for _ in range(500)]
    lengths = [round(2 ** rng.uniform(1, 5.5)) for _ in range(count)]
    encoder = [" ".join([f"e{n}", *rng.choices(words, k=k)]) for n, k in enumerate(lengths)]
    decoder = [
        " ".join([f"d{n}", *rng.choices(words, k=k + rng.randint(0, 2))]) for n, k in enumerate(lengths)
    ]
    return encoder, decoder


def step_of(dataset, op):
    return next(entry for entry in dataset.manifest["ledger"] if entry["op"] == op)


def contents(dataset):
    """All that must repeat from run to run."""
    manifest = dataset.manifest
    return {
        "rows": {split: list(dataset.rows(split)) for split in manifest["splits"]},
        "shards": {
            name: [file["rows"] for file in split["files"]] for name, split in manifest["splits"].items()
        },
        "vocabs": {name: vocab["sha256"] for name, vocab in manifest["vocabs"].items()},
        "ledger": manifest["ledger"],
    }


def assert_balances(dataset):
    ledger = dataset.manifest["ledger"]
    for entry in ledger:
        assert (
            entry["rows_in"] - sum(entry["dropped"].values()) + entry["added"] - entry["merged"]
            == entry["rows_out"]
        )
    assert ledger[-1]["rows_out"] == sum(
        1 for split in dataset.manifest["splits"] for _ in dataset.rows(split)
    )
