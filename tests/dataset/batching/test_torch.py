import json
import os
import pickle
import subprocess
import sys
from itertools import islice

import pytest

import sparkseq as ss
from tests.dataset.builder import as_lists, build, numbers, pairs, table

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.filterwarnings("ignore:This DataLoader will create")


def loader(batches, workers, **options):
    return torch.utils.data.DataLoader(
        batches, batch_size=None, num_workers=workers, timeout=60 * bool(workers), **options
    )


def lists(batches):
    return [as_lists(batch) for batch in batches]


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return ss.load(build(tmp_path_factory.mktemp("pairs"), pairs(90), shard_rows=20, group_bytes=200))


@pytest.mark.parametrize(("rows", "world_size"), [(0, 1), (1, 1), (2, 3), (5, 2), (23, 2)])
@pytest.mark.parametrize("workers", [0, 1, 3])
def test_any_number_of_workers_gives_the_batches_of_the_plain_reader(tmp_path, rows, world_size, workers):
    data = ss.load(build(tmp_path, pairs(rows), shard_rows=9))
    for rank in range(world_size):
        options = {"batch_size": 2, "shuffle": True, "rank": rank, "world_size": world_size}
        found = loader(data.torch("train", **options), workers)
        assert lists(found) == lists(data.batches("train", **options))
        assert len(found) == len(data.batches("train", **options))


@pytest.mark.parametrize(("workers", "persistent"), [(0, False), (2, False), (2, True)])
def test_each_loop_is_an_epoch_and_set_epoch_reaches_the_workers(data, workers, persistent):
    options = {"max_tokens": 60, "shuffle": True, "num_epochs": 2}
    expected = data.batches(**options)
    epochs = [lists(expected), lists(expected)]
    batches = data.torch(**options)
    found = loader(batches, workers, persistent_workers=persistent)
    assert [lists(found), lists(found)] == epochs
    beyond = iter(found)
    for _ in range(workers or 1):
        with pytest.raises(ss.ExhaustedError):
            next(beyond)
    assert list(beyond) == []  # lets the workers end
    batches.set_epoch(1)
    assert lists(found) == epochs[1]


def test_epochs_go_on_when_the_number_of_workers_changes(data):
    options = {"batch_size": 8, "shuffle": True, "num_epochs": -1}
    expected, batches = data.batches(**options), pickle.loads(pickle.dumps(data.torch(**options)))
    next(iter(loader(batches, 2)))  # a look at one batch does not use up an epoch
    for workers in (2, 3, 0, 1):
        assert lists(loader(batches, workers)) == lists(expected)


@pytest.mark.parametrize("workers", [0, 2])
def test_a_loop_that_stops_at_len_has_finished_its_epoch(data, workers):
    options = {"batch_size": 8, "shuffle": True, "num_epochs": 2}
    expected, found = data.batches(**options), loader(data.torch(**options), workers)
    assert [lists(islice(found, len(found))) for _ in range(2)] == [lists(expected), lists(expected)]


def test_a_state_resumes_at_every_step_with_other_workers(data):
    options = {"batch_size": 8, "shuffle": True, "num_epochs": 2, "rank": 1, "world_size": 2}
    batches = data.torch(**options)
    found = loader(batches, 2)
    list(found)
    epoch, states = [], []
    for step, batch in enumerate(found, 1):
        epoch.append(as_lists(batch))
        states.append(batches.state_dict(steps=step))
    with pytest.raises(ss.ConfigError, match="steps=N"):
        batches.state_dict()
    for step, state in enumerate(states, 1):
        resumed = data.torch(**options)
        resumed.load_state_dict(state)
        resumed.set_epoch(1)
        assert lists(loader(resumed, step % 4)) == epoch[step:]
        assert resumed.state_dict(steps=len(epoch) - step) == states[-1]


@pytest.mark.parametrize(("workers", "persistent"), [(0, False), (2, False), (2, True)])
def test_a_state_from_the_end_of_an_epoch_goes_on_with_the_next(data, workers, persistent):
    options = {"batch_size": 23, "shuffle": True, "num_epochs": 3}
    straight, resumed = data.batches(**options), data.torch(**options)
    state = straight.state_dict(steps=4)
    epochs = [lists(straight) for _ in range(3)]
    found = loader(resumed, workers, persistent_workers=persistent)
    resumed.load_state_dict(state)
    assert [lists(found), lists(found)] == epochs[1:]
    resumed.load_state_dict(state)
    list(islice(found, 1))
    assert resumed.state_dict(steps=1) == state | {"epoch": 1, "taken": [[1, 1]]}
    resumed.load_state_dict(state)
    for epoch, rest in enumerate([[], epochs[1]]):  # a loop that names its epochs repeats none
        resumed.set_epoch(epoch)
        assert lists(found) == rest


def test_workers_resume_a_state_from_another_world_size(data):
    state = data.batches("train", 8, shuffle=True, world_size=3).state_dict(steps=2)
    options = {"shuffle": True, "rank": 1, "world_size": 2}
    expected, batches = data.batches("train", 8, **options), data.torch("train", 8, **options)
    for reader in (expected, batches):
        reader.load_state_dict(state)
    found = lists(loader(batches, 2))
    assert (len(found), found) == (3, lists(expected))


def test_without_workers_the_state_needs_no_count(data):
    batches = data.torch("train", 8)
    list(islice(loader(batches, 0), 3))
    assert batches.state_dict() == data.batches("train", 8).state_dict(steps=3)
    assert numbers(next(iter(loader(batches, 0)))) == list(range(24, 32))


def test_ids_are_int64_and_text_is_a_list(tmp_path):
    data = ss.load(build(tmp_path, table(text_ids=[[5, 1]], lang=["de"], weight=[0.5])))
    (batch,) = loader(data.torch("train", 1), 0)
    assert batch.pop("lang") == ["de"]
    expected = {"text_ids": torch.int64, "text_mask": torch.bool, "weight": torch.float64}
    assert {key: tensor.dtype for key, tensor in batch.items()} == expected


def test_a_launchers_variables_give_the_rank(data, monkeypatch):
    monkeypatch.setenv("RANK", "2")
    monkeypatch.setenv("WORLD_SIZE", "3")
    assert lists(data.torch("train", 8)) == lists(data.batches("train", 8, rank=2, world_size=3))
    assert len(data.torch("train", 8, world_size=1)) == 12
    with pytest.raises(ss.ConfigError, match="both rank and world_size"):
        data.torch("train", 8, rank=1)


RANK = """
import json, sys, torch, torch.distributed as dist, sparkseq as ss

root, rendezvous, rank = sys.argv[1:]
dist.init_process_group("gloo", init_method=f"file://{rendezvous}", rank=int(rank), world_size=2)
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Embedding(200, 2))
batches = ss.load(root).torch("train", batch_size=7, shuffle=True)
seen = []
for batch in torch.utils.data.DataLoader(batches, batch_size=None, num_workers=2):
    model(batch["encoder_ids"]).sum().backward()  # waits for the other rank
    seen.append((batch["encoder_ids"][:, 0] - 10).tolist())
dist.barrier()
dist.destroy_process_group()
print(json.dumps(seen))
"""


@pytest.mark.slow
def test_two_ranks_with_two_workers_each_finish_an_epoch(tmp_path):
    root = build(tmp_path / "data", pairs(90), shard_rows=20)  # 13 batches, so one must be split
    environment = {**os.environ, "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}
    command = [sys.executable, "-c", RANK, str(root), str(tmp_path / "rendezvous")]
    ranks = [subprocess.Popen([*command, rank], stdout=subprocess.PIPE, env=environment) for rank in "01"]
    try:
        seen = [json.loads(rank.communicate(timeout=150)[0].splitlines()[-1]) for rank in ranks]
    finally:
        for rank in ranks:
            rank.kill()
    assert [len(steps) for steps in seen] == [7, 7]
    assert sorted(n for steps in seen for step in steps for n in step) == list(range(90))


@pytest.mark.slow
def test_spawned_workers_share_the_epoch(data):
    options = {"batch_size": 8, "shuffle": True, "num_epochs": 2}
    expected = data.batches(**options)
    found = loader(data.torch(**options), 1, multiprocessing_context="spawn", persistent_workers=True)
    assert [lists(found), lists(found)] == [lists(expected), lists(expected)]


def test_ranks_that_appear_after_the_call_get_a_warning(data, monkeypatch, caplog):
    early, alone = data.torch("train", 8), data.torch("train", 8, world_size=1)
    monkeypatch.setenv("RANK", "1")
    monkeypatch.setenv("WORLD_SIZE", "2")
    assert len(list(alone)) == 12 and not caplog.text
    assert len(list(early)) == 12 and "before this process became one of 2 ranks" in caplog.text


@pytest.mark.parametrize("name", ["WORLD_SIZE", "SLURM_NTASKS"])
def test_a_launcher_that_gives_no_rank_gets_a_warning(data, monkeypatch, caplog, name):
    monkeypatch.setenv(name, "4")
    assert len(list(data.torch("train", 8, world_size=1))) == 12 and not caplog.text
    assert len(list(data.torch("train", 8))) == 12 and f"{name} is 4" in caplog.text


@pytest.mark.parametrize("workers", [0, 2])
def test_a_state_past_what_was_read_gets_a_warning(data, caplog, workers):
    batches = data.torch("train", 1, num_epochs=2)
    found = loader(batches, workers)
    assert len(list(found)) == 90 and len(list(islice(found, 3))) == 3
    batches.state_dict(steps=3)
    assert not caplog.text
    batches.state_dict(steps=60)
    assert "this state skips some" in caplog.text
