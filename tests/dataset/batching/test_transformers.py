"""Real models take the layouts."""

import pytest

import sparkseq as ss
from tests.dataset.builder import build, pairs, table

pytestmark = pytest.mark.slow


@pytest.fixture
def torch():
    torch = pytest.importorskip("torch")
    torch.manual_seed(0)
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield torch
    torch.set_num_threads(threads)


@pytest.fixture
def transformers():
    return pytest.importorskip("transformers")


def test_t5_learns_from_hf_batches_and_nothing_from_filler(tmp_path, torch, transformers):
    ids = pairs(32)["encoder_ids"].to_pylist()
    data = ss.load(build(tmp_path, table(encoder_ids=ids, decoder_ids=ids)))
    sizes = {"d_model": 32, "d_kv": 8, "d_ff": 64, "num_layers": 1, "num_heads": 4}
    config = transformers.T5Config(vocab_size=100, decoder_start_token_id=0, dropout_rate=0, **sizes)
    model = transformers.T5ForConditionalGeneration(config)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
    batches = data.torch("train", max_tokens=64, layout="hf", shuffle=True, num_epochs=20)
    losses = []
    for _ in range(20):
        losses.append(0)
        for batch in batches:
            loss = model(**batch).loss
            loss.backward()
            optimizer.step()
            optimizer.zero_grad()
            losses[-1] += loss.item()
    assert losses[-1] < losses[0] / 2

    (filler,) = data.torch("train", 1, layout="hf", rank=32, world_size=33)
    model(**filler).loss.backward()
    assert all(not p.grad.any() for p in model.parameters() if p.grad is not None)


@pytest.mark.parametrize(
    ("layout", "sides"), [("hf", ["encoder"]), ("causal", ["encoder", "decoder"])], ids=["text", "pairs"]
)
def test_the_loss_on_a_packed_batch_is_the_loss_on_its_examples(tmp_path, torch, transformers, layout, sides):
    examples = pairs(12).select([f"{side}_ids" for side in sides])
    packed = {}
    for side in sides:
        lists = examples[f"{side}_ids"].to_pylist()
        rows = [lists[:3], lists[3:4], lists[4:8], lists[8:]]
        packed[f"{side}_ids"] = [[token for ids in row for token in ids] for row in rows]
        packed[f"{side}_segment_lengths"] = [list(map(len, row)) for row in rows]
    entries = {f"{side}_ids": {"packed_length": 40} for side in sides}
    (together,) = ss.load(build(tmp_path / "packed", table(**packed), entries=entries)).torch(
        "train", 4, layout=layout
    )
    (apart,) = ss.load(build(tmp_path / "plain", examples)).torch("train", 12, layout=layout)

    sizes = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2, "num_attention_heads": 4}
    model = transformers.LlamaForCausalLM(
        transformers.LlamaConfig(vocab_size=100, initializer_range=0.5, **sizes)
    )

    def loss(batch):
        return model(**batch, use_cache=False).loss.item()

    assert loss(together) == pytest.approx(loss(apart), abs=1e-4)
    del together["position_ids"]
    assert loss(together) != pytest.approx(loss(apart), abs=1e-2), "the comparison can fail"
