"""The sequence ops on Spark, many to a run."""

import random

import pytest

import sparkseq as ss
from tests.kernels.sequences.running import values
from tests.support import sequence_oracles as oracles

WORDS = ["ash", "birch", "cedar", "elm", "fir", "hazel", "larch", "oak", "pine", "willow"]


def write_lines(path, seed, count=120):
    chance = random.Random(seed)
    lines = [f"{n} " + " ".join(chance.choices(WORDS, k=chance.randrange(12))) for n in range(count)]
    path.write_text("".join(f"{line.strip()}\n" for line in lines))
    return [line.strip() for line in lines]


def ledger_of(dataset, op):
    (entry,) = (entry for entry in dataset.manifest["ledger"] if entry["op"] == op)
    return entry


def test_integer_arrays_need_no_text(spark):
    given = [[2**63 - 1, -(2**63), 3, 4, 5, 6, 7], [], None, [8]]
    rows = [(number, tokens, [number, 1, 2], {"k": number}) for number, tokens in enumerate(given)]
    df = spark.createDataFrame(
        rows, "id int, `a.b` array<bigint>, small array<tinyint>, tags map<string,int>"
    )
    plan = (
        ss.from_dataframe(df, key="id")
        .window(size=4, stride=3, columns="a.b")
        .truncate(length={"a.b": 3, "small": 2}, side={"small": "left"})
        .sequence_enumerate(win_size=2, pad_value=-1)
        .pad(length=3, side="left", value={"small": -100})
        .tensors(
            inputs={
                "x": {"column": "small", "dtype": "float32", "shape": [1, -1]},
                "mask": {"mask_of": "small"},
                "id": {"column": "id"},
            }
        )
    )
    found = list(plan.iterator(spark=spark))
    expected = [
        (number, oracles.truncated(window, 3))
        for number, tokens in enumerate(given)
        for window in oracles.windows(tokens, 4, 3)
    ]
    assert len(found) == len(expected)
    for row, (number, tokens) in zip(found, expected, strict=True):
        assert dict(row.pop("tags")) == {"k": number}
        assert row == {
            "id": {"values": [number], "shape": [1]},
            "a.b": oracles.padded(tokens, 3, "left", 0),
            "a.b_windows": oracles.enumerated(tokens, 2, -1),
            "a.b_length": None if tokens is None else len(tokens),
            "small": [-100, 1, 2],
            "small_windows": [[1, 2], [2, -1]],
            "small_length": 2,
            "x": {"values": [-100.0, 1.0, 2.0], "shape": [1, 3]},
            "mask": {"values": [0, 1, 1], "shape": [3]},
        }


def test_packed_pairs_are_accounted_for(spark, tmp_path):
    sides = write_lines(tmp_path / "a.txt", 1), write_lines(tmp_path / "b.txt", 2)
    pairs = ss.merge(encoder=[ss.read_text(tmp_path / "a.txt")], decoder=[ss.read_text(tmp_path / "b.txt")])
    plan = pairs.split(test=0.2).train_vocab(vocab_size=30, model_type="char", byte_fallback=False)
    plan = plan.tokenize(keep_text=True).truncate(length={"decoder": 30})
    plan = plan.pack(length={"encoder": 50, "decoder": 70}).sequence_enumerate(win_size=2)
    dataset = plan.write(tmp_path / "out", spark=spark)

    vocab, numbers = dataset.vocab(), {}
    encoders, decoders = (vocab.encode(lines, add_eos=True) for lines in sides)
    for split in ("train", "test"):
        numbers[split] = [[sides[0].index(text) for text in row["encoder"]] for row in dataset.rows(split)]
        for row, inside in zip(dataset.rows(split), numbers[split], strict=True):
            targets = [oracles.truncated(decoders[n], 30, eos=vocab.eos_id) for n in inside]
            assert oracles.segments(row, "encoder") == [encoders[n] for n in inside]
            assert oracles.segments(row, "decoder") == targets
            assert row["decoder_windows"] == [w for ids in targets for w in oracles.enumerated(ids, 2, 0)]

    held_out = [number for (number,) in numbers["test"]]
    assert held_out == sorted(held_out)
    assert max(len(encoders[number]) for number in held_out) > 50
    training = set(range(len(encoders))) - set(held_out)
    kept = sorted(number for number in training if len(encoders[number]) <= 50)
    assert sorted(number for inside in numbers["train"] for number in inside) == kept
    assert ledger_of(dataset, "pack")["dropped"] == {"too_long": len(training) - len(kept)}
    assert ledger_of(dataset, "pack")["merged"] == len(kept) - len(numbers["train"]) > 0
    assert ledger_of(dataset, "truncate")["tokens_cut"] == sum(max(len(ids) - 30, 0) for ids in decoders)
    assert dataset.manifest["splits"]["train"]["examples"] == len(kept)


def test_blocks_of_text_become_t5_examples(spark, tmp_path):
    lines = write_lines(tmp_path / "a.txt", 3)
    plan = ss.read_text(tmp_path / "a.txt").train_vocab(
        vocab_size=40, model_type="char", byte_fallback=False, extra_ids=8
    )
    plan = plan.tokenize().window(size=20).pack(length=64, strategy="concat").span_corrupt().pad(length=64)
    dataset = plan.write(tmp_path / "out", spark=spark, shuffle=False)

    vocab = dataset.vocab()
    stream = [token for ids in vocab.encode(lines, add_eos=True) for token in ids]
    blocks = oracles.windows(stream, 64, 64)
    sentinels = [len(vocab) - 1 - k for k in range(8)]
    rows = list(dataset.rows())
    for row, block in zip(rows, blocks, strict=True):
        encoder, decoder = (row[f"{side}_ids"][: row[f"{side}_length"]] for side in ("encoder", "decoder"))
        assert row["decoder_ids"] == oracles.padded(decoder, 64, "right", vocab.pad_id)
        assert oracles.restored(encoder, decoder, sentinels) == block + [1] * (block[-1] != vocab.eos_id)
    assert len(set(map(tuple, values(rows, "decoder_ids")))) == len(rows)


def test_bad_data_is_explained(spark, tmp_path):
    (tmp_path / "a.jsonl").write_text('{"a": [1], "b": [0.5]}\n{"a": [1, 2, 3], "b": [1.5]}\n')
    rows = ss.read_jsonl(tmp_path / "a.jsonl")
    with pytest.raises(ss.DataError, match=r"a\.jsonl.*2.*column 'a' has 3 tokens"):
        list(rows.pad(length=2, columns="a").iterator(spark=spark))
    with pytest.raises(ss.ConfigError, match="'b' must be an array of integers"):
        list(rows.sequence_enumerate(win_size=2, columns="b").iterator(spark=spark))
