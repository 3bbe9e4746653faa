"""Calls a user's function on blocks of rows, and checks what it returns."""

from __future__ import annotations

import functools
import itertools
import pickle
import traceback
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from sparkseq.arrays.rows import RowError, with_columns, with_field
from sparkseq.arrays.sizes import joined
from sparkseq.columns import POSITION
from sparkseq.errors import SparkseqError
from sparkseq.figures import count
from sparkseq.kernels.base import Kernel, Tally

_SCALARS = {
    "double": pa.float64(),
    "float": pa.float32(),
    "bigint": pa.int64(),
    "int": pa.int32(),
    "boolean": pa.bool_(),
    "string": pa.string(),
}
TYPES = _SCALARS | {f"array<{name}>": pa.list_(kind) for name, kind in _SCALARS.items()}


@dataclass(frozen=True)
class MapKernel(Kernel):
    """Takes rows in source order. No call crosses a multiple of `block` positions.

    So as long as no task has half a block, each call gets the same rows on any cluster. That matters
    because a model's score for a row changes a little with the rows that it is padded to.
    """

    payload: bytes  # the function or class and its `args`, pickled
    token: str  # the step's own in this run, so that a worker keeps no model from an earlier one
    inputs: tuple[str, ...]
    column: str
    kind: str
    batch_size: int
    block: int

    def schema(self, incoming: pa.Schema) -> pa.Schema:
        return with_field(incoming, self.column, TYPES[self.kind])

    def run(self, batches: Iterator[pa.RecordBatch], tally: Tally) -> Iterator[pa.RecordBatch]:
        for batch in self._calls(batches):
            function = _built(self.payload, self.token)
            try:
                values = self._values(function, batch)
            except (Exception, SystemExit) as error:
                raise self._culprit(function, batch, error) from None
            yield with_columns(batch, self.schema(batch.schema), {self.column: values})

    def _calls(self, batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for _, pieces in itertools.groupby(self._by_block(batches), lambda pair: pair[0]):
            rest: list[pa.RecordBatch] = []
            for _, piece in pieces:
                rows = joined([*rest, piece])
                full = len(rows) - len(rows) % self.batch_size
                yield from (rows.slice(at, self.batch_size) for at in range(0, full, self.batch_size))
                rest = [rows.slice(full)] if full < len(rows) else []
            yield from rest

    def _by_block(self, batches: Iterator[pa.RecordBatch]) -> Iterator[tuple[int, pa.RecordBatch]]:
        for batch in batches:
            blocks, starts = np.unique(batch[POSITION].to_numpy() // self.block, return_index=True)
            for block, (start, stop) in zip(blocks, itertools.pairwise([*starts, len(batch)]), strict=True):
                yield block, batch.slice(start, stop - start)

    def _values(self, function: Callable[..., Any], batch: pa.RecordBatch) -> pa.Array:
        result = _plain(function(*(batch[name].to_pylist() for name in self.inputs)))
        if not isinstance(result, list | tuple | Iterator):
            raise _BadResult(f"must return a list with a value for each row, but returned {result!r:.80}")
        values = list(map(_plain, result))
        if len(values) != len(batch):
            raise _BadResult(f"returned {count(len(values), 'value')} for {count(len(batch), 'row')}")
        try:
            array = pa.array(values)
            if _fits(array.type, TYPES[self.kind]):
                return array.cast(TYPES[self.kind])
        except (pa.ArrowException, OverflowError, UnicodeError):
            pass
        raise _BadResult(f"returned {values[0]!r:.80}, which is no {self.kind}. Check the option 'type'")

    def _culprit(self, function: Callable[..., Any], batch: pa.RecordBatch, error: BaseException) -> RowError:
        """Tries the rows one by one, to name the first that fails by itself."""
        for row in range(len(batch)):
            try:
                self._values(function, batch.slice(row, 1))
            except (Exception, SystemExit) as own:
                return RowError(f"the function {_described(own)}.", batch, row)
        return RowError(
            f"on the {count(len(batch), 'row')} from here on, the function {_described(error)}. It takes "
            "each of them alone; if it ran out of memory, lower 'batch_size'.",
            batch,
        )


class _BadResult(Exception):
    pass


@functools.lru_cache(maxsize=4)
def _built(payload: bytes, token: str) -> Callable[..., Any]:
    try:
        function, args = pickle.loads(payload)
        return function(**args) if isinstance(function, type) else functools.partial(function, **args)
    except (Exception, SystemExit) as error:
        remedy = " Install that module on the executors too." if isinstance(error, ImportError) else ""
        raise SparkseqError(f"loading the function on an executor {_described(error)}.{remedy}") from None


def _plain(value: Any) -> Any:
    """The arrays of numpy, torch, pandas and Arrow as lists, and their scalars as Python's."""
    return value.tolist() if hasattr(value, "tolist") else value


def _fits(found: pa.DataType, wanted: pa.DataType) -> bool:
    """Arrow would also turn numbers into text, text into numbers, and 0.3 into true."""
    if pa.types.is_list(found) and pa.types.is_list(wanted):
        return _fits(found.value_type, wanted.value_type)
    are_numbers = all(pa.types.is_integer(kind) or pa.types.is_floating(kind) for kind in (found, wanted))
    return are_numbers or found in (wanted, pa.null())


def _described(error: BaseException) -> str:
    if isinstance(error, _BadResult):
        return str(error)
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename != __file__]
    own = [frame for frame in frames if frame.filename == frames[0].filename]
    place = f" at {own[-1].filename}:{own[-1].lineno}" if own else ""
    return f"raised {type(error).__name__}{place}: {error!s:.600}".rstrip(".: ")
