"""The real trainers of transformers and TRL take `to_hf` and `collator`."""

import json
import os
import subprocess
import sys

import pytest

import sparkseq as ss
from tests.dataset.builder import EOS
from tests.dataset.trainers.data import KINDS, NO_LOSS, examples, expected, preferences, stored
from tests.support.servers import free_ports

pytestmark = pytest.mark.slow


@pytest.fixture
def models():
    """Imported here, so that collecting the tests does not import torch."""
    pytest.importorskip("trl")
    from tests.dataset.trainers import models

    threads = models.torch.get_num_threads()
    models.torch.set_num_threads(1)
    yield models
    models.torch.set_num_threads(threads)


def losses(trainer):
    trainer.train()
    return [entry["loss"] for entry in trainer.state.log_history if "loss" in entry]


def loss_one_by_one(models, model, rows):
    """The mean over all labelled tokens, with each example alone in its batch."""
    total = count = 0
    for row in rows:
        tokens = sum(label != NO_LOSS for label in row["labels"][not model.config.is_encoder_decoder :])
        total += tokens * model(**{name: models.torch.tensor([v]) for name, v in row.items()}).loss.item()
        count += tokens
    return pytest.approx(total / count, abs=1e-3)


@pytest.mark.parametrize("per_row", [None, 3], ids=["unpacked", "packed"])
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("name", ["Trainer", "SFTTrainer"])
def test_a_causal_model_starts_at_the_loss_of_its_examples_alone_and_learns(
    tmp_path, models, name, kind, per_row
):
    data, model = stored(tmp_path / "data", kind, examples(8), per_row), models.llama()
    alone = loss_one_by_one(models, model, [expected(kind, *example) for example in examples(8)])
    layout = "causal" if kind == "pairs" else None
    rows, collator = data.to_hf("train", layout), data.collator(layout)
    found = losses(models.trainer(name, model, rows, collator, tmp_path, learning_rate=0.02))
    assert found[0] == alone and found[-1] < found[0] - 1


def test_an_encoder_and_a_decoder_learn_and_generate(tmp_path, models):
    data, model = stored(tmp_path / "data", "pairs", examples(8)), models.t5()
    alone = loss_one_by_one(models, model, [{"input_ids": [*p, EOS], "labels": a} for p, a in examples(8)])
    settings = {"learning_rate": 0.01, "predict_with_generate": True}
    trainer = models.trainer("Seq2SeqTrainer", model, data.to_hf(), data.collator(), tmp_path, **settings)
    found = losses(trainer)
    assert found[0] == alone and found[-1] < found[0] - 0.3
    assert len(trainer.predict(data.to_hf(), max_new_tokens=2).predictions) == 8


@pytest.mark.parametrize("precompute", [False, True])
def test_dpo_learns_from_the_stored_ids(tmp_path, models, precompute):
    from trl.trainer.dpo_trainer import DataCollatorForPreference

    data = preferences(tmp_path / "data", examples(8))
    settings = {"learning_rate": 0.01, "precompute_ref_log_probs": precompute}
    trainer = models.trainer(
        "DPOTrainer", models.llama(), data.to_hf(), data.collator(), tmp_path, **settings
    )
    rows = list(trainer.train_dataset)
    assert trainer.train_dataset.select_columns(list(data.manifest["columns"])).to_list() == list(data.rows())
    ours, trls = (
        {k: v.tolist() for k, v in c(rows).items()} for c in (data.collator(), DataCollatorForPreference(0))
    )
    assert ours == trls
    found = losses(trainer)
    assert found[0] == pytest.approx(0.6931, abs=1e-3) and found[-1] < 0.5


@pytest.mark.parametrize("name", ["SFTTrainer", "DPOTrainer"])
def test_trl_neither_cuts_nor_drops_long_rows_and_a_warning_counts_them(tmp_path, models, caplog, name):
    pairs = [([5] * 1500, [6, EOS]), *examples(3), ([7] * 1500, [8, EOS])]
    data = (
        preferences(tmp_path / "a", pairs) if name == "DPOTrainer" else stored(tmp_path / "a", "pairs", pairs)
    )
    rows = data.to_hf(layout="causal").select(range(4)).shuffle(seed=0).map(dict).filter(bool)
    trainer = models.trainer(name, models.llama(), rows, data.collator(), tmp_path)
    assert trainer.train_dataset.to_list() == rows.to_list()
    assert next(iter(trainer.get_train_dataloader()))["input_ids"].shape[1] >= 1502
    assert sum("1 of 4 rows are longer than the trainer's max_length" in m for m in caplog.messages) == 1


def test_a_packed_batch_keeps_examples_apart_outside_a_trainer_too(tmp_path, models):
    from trl.trainer.sft_trainer import DataCollatorForLanguageModeling

    data, model = stored(tmp_path / "data", "text", examples(8), per_row=3), models.llama()
    rows = list(data.to_hf())
    alone = loss_one_by_one(models, model, [expected("text", *example) for example in examples(8)])
    batch, trls = data.collator()(rows), DataCollatorForLanguageModeling(0)(rows)
    assert model.config.use_cache and model(**batch).loss.item() == alone
    assert model(**batch | {"use_cache": True}).loss.item() != alone, "the comparison can fail"
    assert batch["cu_seq_lens_q"].tolist() == trls["cu_seq_lens_q"].unique().tolist()
    assert batch["max_length_k"] == trls["max_length_k"]


def test_a_model_without_positions_is_refused_packed_rows_and_takes_them_unpacked(tmp_path, models):
    config = models.transformers.BloomConfig(vocab_size=100, hidden_size=32, n_layer=2, initializer_range=0.5)
    data, model = (
        stored(tmp_path / "data", "text", examples(8), 3),
        models.transformers.BloomForCausalLM(config),
    )
    with pytest.raises(ss.ConfigError, match="would attend to each other"):
        models.trainer("Trainer", model, data.to_hf(), data.collator(), tmp_path).train()
    alone = loss_one_by_one(models, model, [expected("text", *example) for example in examples(8)])
    collator, settings = data.collator(unpack=True), {"remove_unused_columns": False}
    assert losses(models.trainer("Trainer", model, data.to_hf(), collator, tmp_path, **settings))[0] == alone


def test_what_would_train_on_the_wrong_thing_is_refused(tmp_path, models):
    pairs, packed = (
        stored(tmp_path / "a", "pairs", examples(8)),
        stored(tmp_path / "b", "text", examples(8), 3),
    )
    with pytest.raises(ss.ConfigError, match="layout='causal'"):
        models.trainer("SFTTrainer", models.llama(), pairs.to_hf(), pairs.collator(), tmp_path)
    with pytest.raises(ss.ConfigError, match="packing=False"):
        models.trainer("SFTTrainer", models.llama(), packed.to_hf(), None, tmp_path, packing=True)
    plain = sys.modules["datasets"].Dataset.from_list(packed.to_hf().to_list())
    with pytest.raises(ss.ConfigError, match="max_length=None"):
        models.trainer("SFTTrainer", models.llama(), plain, packed.collator(), tmp_path, max_length=9).train()
    with pytest.raises(ss.ConfigError, match="to_hf"):
        models.trainer(
            "Trainer", models.llama(), packed.torch("train", 2, layout="hf"), packed.collator(), tmp_path
        ).train()


def test_two_processes_see_every_row_once_an_epoch_or_get_an_error(tmp_path, models):
    stored(tmp_path / "text", "text", examples(24), shard_rows=7)
    preferences(tmp_path / "preferences", examples(24))
    environment = os.environ | {
        "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo",
        "MASTER_ADDR": "127.0.0.1",
        "MASTER_PORT": str(free_ports(1)[0]),
        "WORLD_SIZE": "2",
        "LOCAL_WORLD_SIZE": "2",
        "OMP_NUM_THREADS": "1",
    }
    paths = [tmp_path / name for name in ("text", "preferences", "out")]
    command = [sys.executable, "-m", "tests.dataset.trainers.rank", *paths]
    ranks = [
        subprocess.Popen(command, stdout=subprocess.PIPE, env=environment | {"RANK": n, "LOCAL_RANK": n})
        for n in "01"
    ]
    try:
        first, second = (json.loads(rank.communicate(timeout=400)[0].splitlines()[-1]) for rank in ranks)
    finally:
        for rank in ranks:
            rank.kill()
    for name in ("Trainer", "SFTTrainer", "DPOTrainer"):
        epochs = [one + other for one, other in zip(first[name], second[name], strict=True)]
        assert epochs[0] != epochs[1] and sorted(epochs[0]) == sorted(epochs[1]) == list(range(24))
    assert all(
        "sharing them out again" in error for error in first["sharded again"] + second["sharded again"]
    )
    assert sorted(first["only moved"] + second["only moved"]) == list(range(24))
