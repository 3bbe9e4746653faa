"""Batches for PyTorch's DataLoader."""

from __future__ import annotations

import inspect
import logging
import os
import traceback
from collections.abc import Iterator, Mapping
from itertools import chain
from typing import Any

import numpy as np
import torch
from torch.utils.data import IterableDataset, get_worker_info

from sparkseq.dataset.batching.batches import Batches, Position, warn_of_unread_steps
from sparkseq.dataset.batching.layouts import Batch
from sparkseq.errors import ConfigError

log = logging.getLogger("sparkseq")

_LANES = 1024  # more than any loader has workers
_POSITION_CELLS = 4096
_RANK_COUNTS = ("WORLD_SIZE", "SLURM_STEP_NUM_TASKS", "SLURM_NTASKS", "OMPI_COMM_WORLD_SIZE", "PMI_SIZE")


class TorchBatches(IterableDataset):
    """For `DataLoader(..., batch_size=None)`. The batches are the same with any number of workers."""

    def __init__(self, batches: Batches, *, found_no_ranks: bool = False) -> None:
        self._batches, self._found_no_ranks = batches, found_no_ranks
        self._shared = _Shared(torch.zeros(1 + 2 * _LANES + _POSITION_CELLS, dtype=torch.int64))
        self._publish()

    def __len__(self) -> int:
        return len(self._batches)

    def __iter__(self) -> Iterator[dict[str, Any]]:
        self._refuse_second_sharding()
        if self._found_no_ranks:
            _warn_of_other_ranks()
        worker = get_worker_info()
        if worker is None:
            return self._in_this_process()
        # A loop that was left early did not finish its epoch in every lane, and is read again.
        epochs = int(self._shared.finished.min())
        self._shared.finished[worker.id :: worker.num_workers] = epochs
        self._shared.read_batches[worker.id :: worker.num_workers] = 0
        self._shared.begun[0] = epochs + 1
        return self._in_worker(epochs, worker.id, worker.num_workers)

    def set_epoch(self, epoch: int) -> None:
        self._refuse_second_sharding()
        self._catch_up()
        self._batches.set_epoch(epoch)
        self._publish()

    def state_dict(self, steps: int | None = None) -> dict[str, Any]:
        """With workers, `steps` is how many batches the current `for` loop has taken."""
        if not (begun := int(self._shared.begun[0])):
            return self._batches.state_dict(steps)
        if steps is None:
            raise ConfigError(
                "DataLoader workers read ahead, so only the training loop knows how far it is. "
                "Call state_dict(steps=N), where N is the number of batches that the loop has taken."
            )
        position = self._batches._after(self._start(begun - 1), steps)
        warn_of_unread_steps(steps, int(self._shared.read_batches.sum()))
        return self._batches._state(position)

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self._batches.load_state_dict(state)
        self._publish()

    def _refuse_second_sharding(self) -> None:
        if (ranks := self._batches._world_size) > 1 and _is_read_by_accelerates_sharding():
            raise ConfigError(
                f"these batches are one of {ranks} ranks' shares, and accelerate is sharing them out again, "
                "which would lose rows. Give a Trainer data.to_hf() and data.collator(). In a loop of your "
                "own, leave this DataLoader out of accelerator.prepare()."
            )

    def _in_this_process(self) -> Iterator[dict[str, Any]]:
        self._catch_up()
        self._begin_loop()
        for batch in self._batches:
            self._publish()
            yield self._as_tensors(batch)
        self._publish()

    def _in_worker(self, epochs: int, worker: int, workers: int) -> Iterator[dict[str, Any]]:
        start = self._start(epochs)
        turns = len(range(worker, self._batches._steps_left(start), workers))
        for turn, batch in enumerate(self._batches._read(start, worker, workers), 1):
            self._shared.read_batches[worker] = turn
            # Before the last batch is handed over, since a loop over len() steps never asks for more.
            if turn == turns:
                self._shared.finish(epochs, worker, workers)
            yield self._as_tensors(batch)
        if not turns:
            self._shared.finish(epochs, worker, workers)

    def _begin_loop(self) -> None:
        if (start := self._batches._loop_start()) != self._batches._position:
            self._batches._move_to(start)

    def _publish(self) -> None:
        self._shared.write(self._batches._loop_start(), self._batches._num_epochs)

    def _start(self, epochs: int) -> Position:
        """Where a loop begins that comes `epochs` whole epochs after the published position."""
        position, self._batches._num_epochs = self._shared.read()
        return Position(position.epoch + epochs) if epochs else position

    def _catch_up(self) -> None:
        """Moves on to the next epoch if the last loop took all batches, here or in workers."""
        batches, epochs = self._batches, int(self._shared.finished.min())
        if self._shared.begun[0]:
            self._begin_loop()
        if batches._position.step and batches._position != batches._start:
            epochs = epochs or int(not batches._steps_left(batches._position))
        if epochs:
            batches._move_to(self._start(epochs))
            self._publish()

    def _as_tensors(self, batch: Batch) -> dict[str, Any]:
        tensors: dict[str, Any] = {}
        for key, array in batch.items():
            if array.dtype.kind in "iu" and key not in self._batches._layout.others:
                array = array.astype(np.int64, copy=False)  # as losses and indexing want
            tensors[key] = array.tolist() if array.dtype.kind == "O" else torch.from_numpy(array)
        return tensors


class _Shared:
    """What a dataset and its workers tell each other. Workers are copies that may outlive an epoch.

    The dataset writes its position. Workers count the epochs that they have `begun` and `finished`
    since; worker k of n finishes in every n-th lane from k, so that n may change between loops.
    Each also counts the batches that it has read in its current loop.
    """

    def __init__(self, memory: torch.Tensor) -> None:
        self._memory = memory.share_memory_()
        cells = np.split(memory.numpy(), [1, 1 + _LANES, 1 + 2 * _LANES])
        self.begun, self.finished, self.read_batches, self._position = cells

    def __reduce__(self) -> tuple[Any, ...]:
        return _Shared, (self._memory,)

    def write(self, position: Position, num_epochs: int) -> None:
        cells = [num_epochs, position.epoch, position.step, len(position.earlier), *chain(*position.earlier)]
        self._position[: len(cells)] = cells
        self.begun[0] = 0
        self.finished.fill(0)

    def read(self) -> tuple[Position, int]:
        num_epochs, epoch, step, parts = self._position[:4].tolist()
        earlier = self._position[4:].reshape(-1, 2)[:parts].tolist()
        return Position(epoch, tuple((size, steps) for size, steps in earlier), step), num_epochs

    def finish(self, epochs: int, worker: int, workers: int) -> None:
        if self.begun[0] == epochs + 1:  # or else the dataset has moved since this worker began
            self.finished[worker::workers] = epochs + 1


def _is_read_by_accelerates_sharding() -> bool:
    """accelerate tells a dataset nothing, but its loaders call `set_epoch` and `__iter__` themselves."""
    for frame, _ in traceback.walk_stack(inspect.currentframe()):
        if frame.f_globals.get("__name__") == "accelerate.data_loader":
            caller = frame.f_locals.get("self")
            # A DataLoaderDispatcher has a `state`; an IterableDatasetShard has the number itself.
            if getattr(getattr(caller, "state", caller), "num_processes", 1) > 1:
                return True
    return False


def _warn_of_other_ranks() -> None:
    if (ranks := find_rank(None, None)[1]) > 1:
        log.warning(
            "torch() was called before this process became one of %d ranks, so each gets all rows. "
            "Call it once the process group has started, or give it rank and world_size.",
            ranks,
        )
    elif name := next((name for name in _RANK_COUNTS if os.environ.get(name, "") not in ("", "1")), None):
        log.warning(
            f"{name} is {os.environ[name]}, but torch() found no process group and no RANK with WORLD_SIZE, "
            "so this process gets all rows. Give it rank and world_size, or world_size=1 if that is meant."
        )


def find_rank(rank: int | None, world_size: int | None) -> tuple[int, int]:
    """The given place, else that in the default process group, else the one that a launcher set."""
    if rank is not None and world_size is not None:
        return rank, world_size
    if rank is not None or world_size is not None:
        if rank is None and world_size == 1:
            return 0, 1
        raise ConfigError("give both rank and world_size, or neither.")
    if torch.distributed.is_available() and torch.distributed.is_initialized():
        return torch.distributed.get_rank(), torch.distributed.get_world_size()
    if "RANK" in os.environ and "WORLD_SIZE" in os.environ:
        return int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
    return 0, 1
