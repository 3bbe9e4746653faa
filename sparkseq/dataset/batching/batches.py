"""The batch iterator: epochs, ranks, and a state to resume from."""

from __future__ import annotations

import hashlib
import logging
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any

from sparkseq.dataset.batching.batch_options import BatchOptions, integer
from sparkseq.dataset.batching.layouts import LAYOUTS, Batch
from sparkseq.dataset.batching.order import FixedSizeOrder, Order, TokenBudget, TokenBudgetOrder
from sparkseq.dataset.batching.selection import Selection
from sparkseq.dataset.batching.shares import Deal
from sparkseq.dataset.read.shard_reader import ShardReader, Shards
from sparkseq.errors import ConfigError, ExhaustedError

log = logging.getLogger("sparkseq")

# Raised whenever the same options come to give another order of rows.
STATE_VERSION = 1


@dataclass(frozen=True)
class Position:
    """`earlier` holds the world size and the steps of each part of this epoch that ran on another size."""

    epoch: int = 0
    earlier: tuple[tuple[int, int], ...] = ()
    step: int = 0


class Batches:
    """Dicts of numpy arrays. Each `for` loop is one epoch, and a loop left early goes on where it was."""

    def __init__(
        self,
        manifest: dict[str, Any],
        shards: Shards,
        options: BatchOptions,
        num_epochs: int,
        rank: int,
        world_size: int,
    ) -> None:
        self._options = options = options.checked(manifest)
        self._shards = shards
        self._world_size = integer("world_size", world_size, 1)
        self._rank = integer("rank", rank, 0)
        if self._rank >= self._world_size:
            raise ConfigError(f"rank is {rank}, but with world_size {world_size} it must be below that.")
        self._num_epochs = integer("num_epochs", num_epochs)
        if self._num_epochs < 1 and self._num_epochs != -1:
            raise ConfigError(f"num_epochs must be at least 1, or -1 for no end, not {num_epochs}.")
        selection = Selection(manifest, options.split, shards, options.columns, options.pad_value)
        self._layout = LAYOUTS[options.layout](selection)
        self._budget = None
        if options.max_tokens is not None:
            if not self._layout.sides:
                raise ConfigError("max_tokens needs a column of token ids, and none is read. Use batch_size.")
            seed = options.seed if options.shuffle else None
            self._budget = TokenBudget(shards, seed, self._layout.sides, options.max_tokens)
        order = self._order(0)
        batches = self._count(order)
        self._steps = batches // self._world_size if options.drop_last else -(-batches // self._world_size)
        if not self._steps:
            log.warning("every epoch is empty: %s", options.why_empty(order.rows, self._world_size))
        self._position = self._start = Position()
        self._stream: Iterator[Batch] | None = None
        self._just_loaded = self._is_epoch_named = False

    def __len__(self) -> int:
        """The steps of a whole epoch, which are the same on every rank and in every epoch."""
        return self._steps

    def __iter__(self) -> Batches:
        if not self._is_epoch_named and self._is_between_epochs():
            epoch = self._position.epoch
            cause = "the state was saved" if self._just_loaded else "the loop before this one was left"
            log.warning(
                f"{cause} after the last batch of epoch {epoch}, so this loop is empty. "
                f"Call set_epoch({epoch + 1}) to go straight on."
            )
        elif self._stream and (self._start.step, self._position.step) == (0, 1):
            self._warn_of_peek()
        return self

    def __next__(self) -> Batch:
        position, self._just_loaded, self._is_epoch_named = self._position, False, False
        if position.step == 0:
            self._start = position
        # A generator that raised is dead; taking it out first lets the next call try again.
        stream, self._stream = self._stream or self._read(position), None
        batch = next(stream, None)
        if batch is None:
            self._position = Position(position.epoch + 1)
            raise StopIteration
        self._stream, self._position = stream, Position(position.epoch, position.earlier, position.step + 1)
        return batch

    def set_epoch(self, epoch: int) -> None:
        """Goes to the start of that epoch, even one past `num_epochs`. Stays put if already within it."""
        epoch = integer("epoch", epoch, 0)
        if self._num_epochs != -1:
            self._num_epochs = max(self._num_epochs, epoch + 1)
        if self._stream and self._position == Position(epoch, (), 1):
            self._warn_of_peek()
        if self._just_loaded and epoch < self._position.epoch:
            log.warning(
                f"the state that was just loaded is of epoch {self._position.epoch}, and set_epoch({epoch}) "
                "discards it. To resume, start the loop over epochs at state['epoch']."
            )
        self._move_to(self._position if epoch == self._position.epoch else Position(epoch))
        self._is_epoch_named = True

    def state_dict(self, steps: int | None = None) -> dict[str, Any]:
        """Small JSON, the same on every rank, from which the next batch follows.

        If batches are fetched ahead, pass as `steps` how many the training loop has used in this
        epoch, counted from the epoch's start or from the last `load_state_dict` or `set_epoch`.
        """
        if steps is None:
            return self._state(self._position)
        position = self._after(self._start, steps)
        if self._position.epoch == position.epoch:
            warn_of_unread_steps(steps, self._position.step - self._start.step)
        return self._state(position)

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Resumes from a state, which may have been saved on another `world_size`."""
        self._check_origin(state)
        try:
            epoch = integer("epoch", state["epoch"], 0)
            taken = [(integer("size", size, 1), integer("steps", steps, 1)) for size, steps in state["taken"]]
        except (KeyError, TypeError, ValueError):
            raise ConfigError("this state is damaged: its epoch or steps are not counts.") from None
        step = taken.pop()[1] if taken and taken[-1][0] == self._world_size else 0
        self._move_to(self._after(Position(epoch, tuple(taken)), step))
        self._just_loaded = True
        if taken and not step and self._deal(self._order(epoch), self._position).is_all_dropped:
            log.warning(
                f"the rest of epoch {epoch} is too small to give each of {self._world_size} ranks a batch, "
                "so drop_last drops it, and the next loop has none of it."
            )

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_stream": None}

    def _move_to(self, position: Position) -> None:
        self._position = self._start = position
        self._stream, self._just_loaded, self._is_epoch_named = None, False, False

    def _warn_of_peek(self) -> None:
        log.warning(
            f"one batch of epoch {self._position.epoch} was taken already, and the next loop goes on after "
            "it. If that was only a look at the data, take it from a reader of its own."
        )

    def _loop_start(self) -> Position:
        """The start of the next epoch, if a state from the end of one was loaded and no epoch was named."""
        is_done = self._just_loaded and self._is_between_epochs()
        return Position(self._position.epoch + 1) if is_done else self._position

    def _is_between_epochs(self) -> bool:
        position = self._position
        has_next = self._num_epochs == -1 or position.epoch + 1 < self._num_epochs
        return has_next and position != Position(position.epoch) and not self._steps_left(position)

    def _read(self, position: Position, worker: int = 0, workers: int = 1) -> Iterator[Batch]:
        """The rest of the epoch, or one worker's turns in it."""
        if self._num_epochs != -1 and position.epoch >= self._num_epochs:
            raise ExhaustedError(
                f"all {self._num_epochs} epoch(s) have been read. Pass a larger num_epochs, or -1 for no end."
            )
        order = self._order(position.epoch)
        deal = self._deal(order, position)
        for step in range(position.step + worker, deal.steps, workers):
            if (piece := deal.piece(self._rank, step)) is None:
                first_rows = ShardReader(self._shards[0]).read([0], self._layout.columns).to_batches()[0]
                yield self._layout.filler(first_rows.slice(0, 1))
            else:
                yield self._layout(order.read(piece[0], piece[1].start, piece[1].stop))

    def _order(self, epoch: int) -> Order:
        seed = (self._options.seed, epoch) if self._options.shuffle else None
        if self._budget is not None:
            return TokenBudgetOrder(self._budget, self._layout.columns, seed)
        assert self._options.batch_size is not None
        return FixedSizeOrder(self._shards, self._layout.columns, seed, self._options.batch_size)

    def _count(self, order: Order) -> int:
        size = self._options.batch_size
        return order.rows // size if size and self._options.drop_last else len(order)

    def _deal(self, order: Order, position: Position) -> Deal:
        drop_last = self._options.drop_last
        return Deal.of_epoch(order, self._count(order), position.earlier, self._world_size, drop_last)

    def _steps_left(self, position: Position) -> int:
        steps = self._deal(self._order(position.epoch), position).steps if position.earlier else self._steps
        return steps - position.step

    def _after(self, position: Position, steps: int) -> Position:
        steps = integer("steps", steps, 0)
        if steps > (left := self._steps_left(position)):
            raise ConfigError(
                f"steps is {steps:,}, but epoch {position.epoch} had only {left:,} left. "
                "Count the steps of this epoch alone, from its start or from where it was resumed."
            )
        return replace(position, step=position.step + steps)

    def _state(self, position: Position) -> dict[str, Any]:
        taken = [*position.earlier, *([(self._world_size, position.step)] if position.step else [])]
        return {
            "version": STATE_VERSION,
            "dataset": hashlib.sha256(" ".join(self._shards.checksums).encode()).hexdigest(),
            "options": asdict(self._options),
            "epoch": position.epoch,
            "taken": [list(part) for part in taken],
        }

    def _check_origin(self, state: Any) -> None:
        if not isinstance(state, Mapping) or not isinstance(state.get("options"), Mapping):
            raise ConfigError("this is not a reader's state. Pass what state_dict() returned.")
        own = self._state(Position())
        if state.get("version") != own["version"]:
            raise ConfigError(
                f"this state has version {state.get('version')!r}, and this sparkseq reads version "
                f"{STATE_VERSION}. Resume with the sparkseq that saved it, or call set_epoch() instead."
            )
        differences = [
            f"{name}={state['options'].get(name)!r} (now {value!r})"
            for name, value in own["options"].items()
            if state["options"].get(name) != value
        ]
        if differences:
            raise ConfigError(
                f"this state was saved with other options: {', '.join(differences)}. "
                "Use the same ones, or call set_epoch() instead."
            )
        if state.get("dataset") != own["dataset"]:
            raise ConfigError(
                "this state was saved from another dataset, or from this one before it was written again. "
                "Load that dataset, or call set_epoch() instead."
            )


def warn_of_unread_steps(steps: int, read: int) -> None:
    """A reader that has read nothing is only asked to work a state out."""
    if 0 < read < steps:
        log.warning(
            f"steps is {steps:,}, but only {read:,} batches were read, so this state skips some. Count the "
            "steps of this epoch alone, from its start or from where it was resumed."
        )
