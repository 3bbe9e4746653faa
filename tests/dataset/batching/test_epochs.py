"""Every row once an epoch, equal steps on every rank, and states that resume exactly."""

import json
import pickle
from functools import cache
from itertools import islice

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

import sparkseq as ss
from tests.dataset.builder import as_lists, build, numbers, pairs

# rows: rows in a shard. The largest has several bundles, and several pools in each.
SHAPES = {0: 1, 1: 1, 2: 1, 3: 2, 5: 5, 23: 10, 110: 6}

sizes = st.sampled_from(list(SHAPES))
worlds = st.integers(1, 6)
options = st.builds(
    lambda size, shuffle, seed: {**size, "shuffle": shuffle, "seed": seed},
    st.sampled_from([{"batch_size": n} for n in (1, 2, 7, 200)] + [{"max_tokens": n} for n in (9, 20, 64)]),
    st.booleans(),
    st.integers(0, 2),
)


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    @cache
    def of(rows):
        root = tmp_path_factory.mktemp("pairs")
        return ss.load(build(root, pairs(rows), shard_rows=SHAPES[rows], group_bytes=100))

    return of


def ranks(data, world_size, state=None, **options):
    readers = [data.batches("train", rank=r, world_size=world_size, **options) for r in range(world_size)]
    for reader in readers if state else []:
        reader.load_state_dict(json.loads(json.dumps(state)))
    return readers


@settings(max_examples=60)
@given(sizes, worlds, options)
@example(0, 2, {"batch_size": 2})
@example(0, 2, {"max_tokens": 20, "shuffle": True})
@example(1, 1, {"batch_size": 2})
@example(2, 5, {"batch_size": 2})
@example(5, 2, {"batch_size": 2})
def test_every_row_comes_once_and_every_rank_takes_the_same_steps(dataset, rows, world_size, options):
    readers = ranks(dataset(rows), world_size, num_epochs=2, **options)
    for _ in range(2):
        epoch = [list(reader) for reader in readers]
        assert {len(batches) for batches in epoch} == {len(reader) for reader in readers} == {len(readers[0])}
        seen = [numbers(batch) for batches in epoch for batch in batches]
        assert sorted(n for batch in seen for n in batch) == list(range(rows))
        assert seen.count([]) == max(0, len(seen) - rows), "filler only when there are too few rows"
        for batch in (batch for batches in epoch for batch in batches):
            assert len(batch["encoder_ids"]) <= options.get("batch_size", rows)
            assert max(batch["encoder_ids"].size, batch["decoder_ids"].size) <= options.get(
                "max_tokens", 10**6
            )


def test_five_rows_on_two_ranks_split_a_batch(dataset):
    readers = ranks(dataset(5), 2, batch_size=2)
    assert [[numbers(batch) for batch in reader] for reader in readers] == [[[0, 1], [2]], [[3], [4]]]


@settings(max_examples=25)
@given(sizes, worlds, options)
def test_drop_last_gives_full_batches_and_drops_less_than_one_step(dataset, rows, world_size, options):
    epoch = [[numbers(b) for b in r] for r in ranks(dataset(rows), world_size, drop_last=True, **options)]
    seen = [n for batches in epoch for batch in batches for n in batch]
    assert len(seen) == len(set(seen))
    if size := options.get("batch_size"):
        steps = rows // size // world_size
        assert len(seen) == steps * size * world_size
    else:
        steps = len(dataset(rows).batches(**options)) // world_size
    assert {len(batches) for batches in epoch} == {steps}


@settings(max_examples=25)
@given(st.sampled_from([0, 1, 2, 3, 5, 23]), worlds, options, st.booleans(), st.integers(0, 5))
@example(5, 2, {"batch_size": 2}, False, 1)
@example(110, 3, {"max_tokens": 64, "shuffle": True}, False, 1)
@example(110, 3, {"batch_size": 7, "shuffle": True}, False, 2)
def test_a_state_resumes_exactly_at_every_step(dataset, rows, world_size, options, drop_last, rank):
    options = {**options, "rank": rank % world_size, "world_size": world_size, "drop_last": drop_last}
    reader = dataset(rows).batches(num_epochs=2, **options)
    first, states = [], [reader.state_dict()]
    for batch in reader:
        first.append(as_lists(batch))
        states.append(reader.state_dict())
    assert states == [reader.state_dict(steps=steps) for steps in range(len(states))]
    second = [as_lists(batch) for batch in reader]
    for step, state in enumerate(states):
        resumed = dataset(rows).batches(num_epochs=2, **options)
        resumed.load_state_dict(json.loads(json.dumps(state)))
        assert resumed.state_dict() == state
        assert [as_lists(batch) for batch in resumed] == first[step:]
    assert [as_lists(batch) for batch in resumed] == second


@settings(max_examples=40)
@given(sizes, st.lists(st.tuples(worlds, st.floats(0, 1)), min_size=1, max_size=3), worlds, options)
@example(5, [(2, 0.5)], 3, {"batch_size": 2})
def test_resuming_on_other_world_sizes_loses_and_repeats_nothing(dataset, rows, stops, last_size, options):
    seen, state = [], None
    for world_size, share in [*stops, (last_size, 1)]:
        rest = [[numbers(b) for b in r] for r in ranks(dataset(rows), world_size, state, **options)]
        assert len({len(batches) for batches in rest}) == 1
        steps = round(share * len(rest[0]))
        seen += [n for batches in rest for batch in batches[:steps] for n in batch]
        state, *others = [r.state_dict(steps) for r in ranks(dataset(rows), world_size, state, **options)]
        assert all(other == state for other in others)
    assert sorted(seen) == list(range(rows))
    assert len(json.dumps(state)) < 400


def test_epochs_end_in_stop_and_then_in_exhausted(dataset):
    reader = dataset(2).batches(batch_size=1, num_epochs=2)
    for _ in range(2):
        assert [numbers(next(reader)), numbers(next(reader))] == [[0], [1]]
        with pytest.raises(StopIteration):
            next(reader)
    for _ in range(2):
        with pytest.raises(ss.ExhaustedError, match="num_epochs"):
            next(reader)


def test_a_loop_left_early_goes_on_and_minus_one_never_runs_out(dataset):
    reader = dataset(3).batches(batch_size=1, num_epochs=-1)
    for _ in reader:
        break
    copy = pickle.loads(pickle.dumps(reader))
    assert [numbers(batch) for batch in reader] == [numbers(batch) for batch in copy] == [[1], [2]]
    assert [len(list(reader)) for _ in range(5)] == [3] * 5


@pytest.mark.parametrize("size", [{"batch_size": 7}, {"max_tokens": 40}])
def test_the_order_follows_from_seed_and_epoch(dataset, size):
    def order(reader):
        return [n for batch in reader for n in numbers(batch)]

    reader = dataset(110).batches(shuffle=True, num_epochs=2, **size)
    first, second = order(reader), order(reader)
    other_seed = order(dataset(110).batches(shuffle=True, seed=1, **size))
    assert len({tuple(found) for found in (first, second, other_seed, range(110))}) == 4
    fresh = dataset(110).batches(shuffle=True, **size)
    fresh.set_epoch(1)
    assert order(fresh) == second
    fresh.set_epoch(0)
    head = numbers(next(fresh))
    fresh.set_epoch(0)
    assert head + order(fresh) == first


def test_without_shuffle_rows_come_in_stored_order(dataset):
    assert [n for batch in dataset(110).batches(batch_size=7) for n in numbers(batch)] == list(range(110))


@pytest.mark.parametrize(
    "change",
    [
        {"batch_size": 3},
        {"batch_size": None, "max_tokens": 20},
        {"shuffle": True},
        {"seed": 1},
        {"drop_last": True},
        {"layout": "hf"},
        {"columns": ["encoder"]},
    ],
)
def test_a_state_of_other_options_is_refused(dataset, change):
    state = dataset(5).batches(batch_size=2).state_dict()
    with pytest.raises(ss.ConfigError, match=f"other options: {next(iter(change))}="):
        dataset(5).batches(**{"batch_size": 2, **change}).load_state_dict(state)


def test_a_state_follows_the_rows_and_not_the_path(dataset, tmp_path):
    state = dataset(5).batches(batch_size=2).state_dict(1)
    copy = ss.load(build(tmp_path / "copy", pairs(5), group_bytes=100)).batches(batch_size=2)
    copy.load_state_dict(state)
    assert numbers(next(copy)) == [2, 3]
    other = ss.load(build(tmp_path / "other", pairs(5, seed=1), group_bytes=100))
    with pytest.raises(ss.ConfigError, match="another dataset"):
        other.batches(batch_size=2).load_state_dict(state)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": 2}, "version 2"),
        ({"options": None}, "not a reader's state"),
        ({"epoch": -1}, "damaged"),
        ({"taken": [[1]]}, "damaged"),
        ({"taken": [[1, 4]]}, "only 3 left"),
    ],
)
def test_a_damaged_state_is_refused(dataset, change, message):
    reader = dataset(5).batches(batch_size=2)
    with pytest.raises(ss.ConfigError, match=message):
        reader.load_state_dict({**reader.state_dict(), **change})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "no default batch size"),
        ({"batch_size": 2, "max_tokens": 9}, "not both"),
        ({"batch_size": 0}, "at least 1"),
        ({"batch_size": 2.0}, "whole number"),
        ({"max_tokens": 3}, "longest row needs 9"),
        ({"batch_size": 2, "split": "trian"}, "Did you mean 'train'"),
        ({"batch_size": 2, "layout": "t5"}, "Did you mean 't5x'"),
        ({"batch_size": 2, "columns": ["encodr_ids"]}, "Did you mean 'encoder_ids'"),
        ({"batch_size": 2, "rank": 2, "world_size": 2}, "rank is 2"),
        ({"batch_size": 2, "num_epochs": 0}, "num_epochs"),
        ({"batch_size": 2, "shuffle": "no"}, "True or False"),
    ],
)
def test_bad_options_are_refused_before_the_first_batch(dataset, options, message):
    with pytest.raises(ss.ConfigError, match=message):
        dataset(23).batches(**options)


def test_the_stored_batch_size_is_the_default(tmp_path):
    data = ss.load(build(tmp_path, pairs(5), batch_size=3))
    assert [numbers(batch) for batch in data.batches("train")] == [[0, 1, 2], [3, 4]]


@pytest.mark.parametrize("saved_on", [1, 2])
def test_the_empty_rest_of_an_epoch_is_warned_of_unless_the_epoch_is_named(dataset, caplog, saved_on):
    options = {"batch_size": 2, "num_epochs": 3}
    saver, reader = dataset(5).batches(world_size=saved_on, **options), dataset(5).batches(**options)
    state = saver.state_dict(steps=len(saver))
    reader.load_state_dict(state)
    reader.set_epoch(0)
    assert [len(list(reader)) for _ in range(2)] == [0, 3] and not caplog.messages
    reader.load_state_dict(state)
    assert [len(list(reader)) for _ in range(2)] == [0, 3]
    (message,) = caplog.messages
    assert "set_epoch(1)" in message


@pytest.mark.parametrize(
    ("rows", "options", "words"),
    [
        (3, {"batch_size": 4}, "the 3 rows of 'train' cannot fill one batch, and drop_last"),
        (5, {"batch_size": 3, "world_size": 2}, "on each of 2 ranks"),
        (5, {"max_tokens": 500, "world_size": 2}, "Lower max_tokens"),
        (0, {"batch_size": 4}, "has no rows"),
    ],
)
def test_an_empty_epoch_is_warned_of(dataset, caplog, rows, options, words):
    assert len(dataset(110).batches(drop_last=True, **options)) and not caplog.messages
    assert list(dataset(rows).batches(drop_last=True, **options)) == []
    (message,) = caplog.messages
    assert words in message


def test_an_empty_loop_after_one_that_took_every_batch_is_warned_of(dataset, caplog):
    reader = dataset(5).batches(batch_size=2, num_epochs=3)
    assert [len(list(islice(reader, 3))) for _ in range(2)] == [3, 0]
    (message,) = caplog.messages
    assert "was left after the last batch of epoch 0" in message and "set_epoch(1)" in message
    for epoch in (1, 2):
        reader.set_epoch(epoch)
        assert len(list(islice(reader, 3))) == 3
    assert len(caplog.messages) == 1


@pytest.mark.parametrize(("world_size", "steps"), [(3, 1), (4, 0)])
def test_a_resumed_rest_that_drop_last_drops_is_warned_of(dataset, caplog, world_size, steps):
    data, options = dataset(5), {"batch_size": 1, "drop_last": True}
    first, resumed = data.batches(**options, world_size=2), data.batches(**options, world_size=world_size)
    assert len(list(islice(first, 1))) == 1
    resumed.load_state_dict(first.state_dict())
    assert len(list(resumed)) == steps and ("the rest of epoch 0 is too small" in caplog.text) == (not steps)


@pytest.mark.parametrize("names_epoch", [False, True])
def test_a_look_at_the_first_batch_is_warned_of(dataset, caplog, names_epoch):
    reader = dataset(5).batches(batch_size=2)
    next(iter(reader))
    if names_epoch:
        reader.set_epoch(0)
    assert len(list(reader)) == 2
    (message,) = caplog.messages
    assert "one batch of epoch 0 was taken already" in message


@pytest.mark.parametrize("epoch", [0, 1, 2])
def test_an_earlier_epoch_that_discards_a_loaded_state_is_warned_of(dataset, caplog, epoch):
    data = dataset(5)
    first, resumed = (data.batches(batch_size=2, num_epochs=3) for _ in range(2))
    first.set_epoch(1)
    next(first)
    resumed.load_state_dict(first.state_dict())
    resumed.set_epoch(epoch)
    assert ("discards it" in caplog.text) == (epoch == 0)
