"""Over random pipelines, held-out text reaches neither train nor a vocabulary without a warning."""

import random
from collections import Counter

import pytest

import sparkseq as ss
from sparkseq.vocab.training.trainer import Trainer
from tests.conftest import FULL
from tests.ops.splits.test_held_out import VOCAB, Sql, records
from tests.support.text_oracles import loose

STEPS = {
    "dedup": lambda plan: plan.dedup(),
    "filter_length": lambda plan: plan.filter_length(max=12),
    "normalize": lambda plan: plan.normalize(form="NFKC"),
    "swap": lambda plan: plan.swap(),
    "both ways": lambda plan: plan.swap(both=True),
    "mirror": lambda plan: ss.concat([plan, plan.swap()]),
    "shorten": lambda plan: plan.compute("encoder", "substring(encoder, 1, 6)"),
    "tag": lambda plan: plan.format("decoder", "{decoder}"),
    "mix": lambda plan: plan.mix(by="lang", temperature=9, rows=90),
    "decontaminate": lambda plan: plan.decontaminate(),
    "train_vocab": lambda plan: plan.train_vocab(**VOCAB),
    "own op": lambda plan: plan.then(Sql(where="n % 7 != 0")),
}
COLUMNS = ["n", "encoder", "decoder", "lang", "part"]
SPLITS = {
    "split": lambda plan: plan.split(test=0.3),
    "select": lambda plan: plan.select({**{name: name for name in COLUMNS}, "split": "part"}),
    "compute": lambda plan: plan.compute("split", "part"),
}


def random_plan(rng, start):
    """Draws until the plan is not refused. Returns it with the names of its steps."""
    while True:
        names = rng.sample(sorted(STEPS), rng.randint(1, 4))
        names.insert(rng.randint(0, len(names)), rng.choice(sorted(SPLITS)))
        plan = start
        try:
            for name in names:
                plan = {**STEPS, **SPLITS}[name](plan)
        except ss.ConfigError:
            continue
        return plan, names


@pytest.mark.parametrize("seed", range(150 if FULL else 20))
def test_random_pipelines(seed, tmp_path, warnings_of, monkeypatch):
    rng, sample = random.Random(seed), []
    distinct = rng.choice([25, 10_000])
    rows = [
        {
            "n": n,
            "encoder": f"{rng.choice(['fi', 'ﬁ', 'Fi'])} s{rng.randrange(distinct)}"
            + "!" * rng.choice([0, 0, 9]),
            "decoder": f"t{seed}x{rng.randrange(distinct)}",
            "lang": "aaab"[n % 4],
            "part": "test" if n % 5 == 0 else "train",
        }
        for n in range(60)
    ]
    plan, names = random_plan(rng, records(tmp_path / "a", rows, columns=COLUMNS))
    train = Trainer.train
    monkeypatch.setattr(Trainer, "train", lambda self, texts: (sample.extend(texts), train(self, texts))[1])
    found, said = warnings_of(plan)

    def key(text):
        # split must keep its rows, so to it alone a ligature is another letter. docs/limits.md says so.
        return loose(text.replace("ﬁ", "þ") if "split" in names else text)

    held_out = [row for row in found if row["split"] != "train"]
    seen = {key(row[side]) for row in found if row["split"] == "train" for side in ("encoder", "decoder")}
    seen |= {key(text.decode()) for text in sample}
    leaked = [row for row in held_out if key(row["encoder"]) in seen]
    assert not leaked or "also in train" in said, names

    copies = 2 ** len({"both ways", "mirror"} & set(names))
    if "split" not in names:
        expected = {row["n"]: copies for row in rows if row["part"] == "test"}
        is_whole = Counter(row["n"] for row in held_out) == expected
        assert is_whole or "held-out rows may be among them" in said or "the op dropped" in said, names
    assert max(Counter(row["n"] for row in held_out).values(), default=0) <= copies, names
