"""A pipeline's rows on the driver, epoch after epoch."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Iterator
from typing import Any

import pyarrow as pa

from sparkseq.arrays.integers import is_whole
from sparkseq.arrays.rows import python_rows
from sparkseq.engine.execute.run import Run
from sparkseq.engine.outputs.results import in_source_order
from sparkseq.engine.spark.failures import explained
from sparkseq.errors import ConfigError, ExhaustedError, SparkseqError
from sparkseq.plan.tree import Tree


class RowIterator:
    """Each `for` loop over it is one epoch; a loop that was left early goes on where it was."""

    def __init__(self, new_run: Callable[[], Run], tree: Tree, num_epochs: int) -> None:
        if not is_whole(num_epochs) or num_epochs == 0 or num_epochs < -1:
            raise ConfigError(f"num_epochs must be at least 1, or -1 for no end, but is {num_epochs!r}")
        self._new_run, self._tree, self._num_epochs = new_run, tree, num_epochs
        self._epochs_done = 0
        self._names = None if tree.root.schema.open else list(tree.root.schema.columns)
        self._batches: Callable[[], Iterator[pa.RecordBatch]] | None = None
        self._rows: Iterator[dict[str, Any]] | None = None
        self._clean_up: Callable[[], Any] = lambda: None

    @property
    def column_names(self) -> list[str]:
        """Known at once, unless a source takes its columns from the data: then this starts the work."""
        if self._names is None:
            self._start()
        return list(self._names or [])

    @property
    def column_index(self) -> dict[str, int]:
        return {name: index for index, name in enumerate(self.column_names)}

    def __iter__(self) -> RowIterator:
        return self

    def __next__(self) -> dict[str, Any]:
        if self._epochs_done == self._num_epochs:
            raise ExhaustedError(
                f"all {self._num_epochs} epochs of this iterator are over. Make a new one, or raise "
                "num_epochs."
            )
        if self._rows is None:
            batches, names = self._start()(), self.column_names
            self._rows = (row for batch in batches for row in python_rows(batch.select(names)))
        try:
            return next(self._rows)
        except StopIteration:
            self._epochs_done, self._rows = self._epochs_done + 1, None
            if self._epochs_done == self._num_epochs:
                self._clean_up()
            raise
        except BaseException as error:
            # A generator that has failed would go on to look like a complete epoch.
            self._rows = _Broken(error)
            raise

    def _start(self) -> Callable[[], Iterator[pa.RecordBatch]]:
        if self._batches is None:
            run = self._new_run()
            self._clean_up = weakref.finalize(self, run.workspace.clean_up)
            with explained():
                frame, self._batches = in_source_order(run, self._tree)
            self._names = self._names or list(frame.schema.columns)
        return self._batches


class _Broken(Iterator[dict[str, Any]]):
    def __init__(self, cause: BaseException) -> None:
        self._cause = cause

    def __next__(self) -> dict[str, Any]:
        raise SparkseqError("this iterator failed in mid-epoch. Make a new one.") from self._cause
