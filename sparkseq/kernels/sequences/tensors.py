"""Columns as tensors: flat values with a shape."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparkseq.arrays.integers import numpy_type
from sparkseq.arrays.ragged import lengths_of, list_array, offsets_of, row_of
from sparkseq.arrays.rows import RowError, with_columns, with_field
from sparkseq.arrays.sequence_column import SequenceColumn
from sparkseq.arrays.sizes import bounded_slices, value_bytes
from sparkseq.errors import ConfigError
from sparkseq.kernels.base import Kernel, Tally
from sparkseq.kernels.sequences.named_input import fits

DTYPES = {
    "bool": pa.bool_(),
    "int8": pa.int8(),
    "int16": pa.int16(),
    "int32": pa.int32(),
    "int64": pa.int64(),
    "float32": pa.float32(),
    "float64": pa.float64(),
    "string": pa.string(),
}


@dataclass(frozen=True)
class Tensor:
    """The values of a column; or, as a mask, 1 for each real value and 0 for padding."""

    column: str
    dtype: str | None = None
    shape: tuple[int, ...] | None = None
    mask_of: SequenceColumn | None = None

    def item_type(self, schema: pa.Schema) -> pa.DataType:
        whole = found = schema.field(self.column).type
        if self.mask_of:
            if not pa.types.is_list(whole) or pa.types.is_nested(whole.value_type):
                raise ConfigError(f"'mask_of' needs a flat array, but column {self.column!r} is {whole}.")
            found = pa.int64()
        while pa.types.is_list(found):
            found = found.value_type
        if found not in DTYPES.values():
            raise ConfigError(
                f"column {self.column!r} is {whole}, but a tensor holds {', '.join(DTYPES)}. "
                "Cast it with compute."
            )
        wanted = DTYPES[self.dtype] if self.dtype else found
        if pa.types.is_string(wanted) != pa.types.is_string(found):
            raise ConfigError(
                f"column {self.column!r} gives {found} values, which do not become {self.dtype}. "
                "Choose another 'dtype', or cast the column with compute."
            )
        return wanted

    def build(self, batch: pa.RecordBatch) -> pa.StructArray:
        items, offsets, sizes = self._flatten(batch)
        if self.mask_of:
            is_real = np.zeros(len(items), np.int8)
            is_real[self.mask_of.real(batch)] = 1
            items = pa.array(is_real)
        items = self._cast(batch, items, offsets)
        shapes = self._shapes(batch, np.diff(offsets), sizes)
        shape_lists = list_array(pa.array(shapes.ravel()), np.arange(len(shapes) + 1) * shapes.shape[1])
        return pa.StructArray.from_arrays([list_array(items, offsets), shape_lists], ["values", "shape"])

    def _flatten(self, batch: pa.RecordBatch) -> tuple[pa.Array, np.ndarray, list[np.ndarray]]:
        """All values, each row's offset into them, and each row's size in each dimension."""
        items, offsets = batch[self.column], np.arange(batch.num_rows + 1)
        sizes: list[np.ndarray] = []
        while True:
            if items.null_count:
                row = row_of(offsets, pc.index(items.is_null(), True).as_py())
                remedy = "Fill it with compute, or drop the row with where."
                raise self._error(f"has a null, which a tensor cannot hold. {remedy}", batch, row)
            if not pa.types.is_list(items.type):
                return items, offsets, sizes
            lengths, counts = lengths_of(items), np.diff(offsets)
            sizes.append(np.append(lengths, 0)[offsets[:-1]] * (counts > 0))
            uneven = lengths != np.repeat(sizes[-1], counts)
            if uneven.any():
                row = row_of(offsets, int(uneven.argmax()))
                raise self._error("holds arrays of different lengths, so it has no shape.", batch, row)
            items, offsets = items.flatten(), offsets_of(lengths)[offsets]

    def _cast(self, batch: pa.RecordBatch, items: pa.Array, offsets: np.ndarray) -> pa.Array:
        kind = self.item_type(batch.schema)
        if items.type == kind:
            return items
        values = items.to_numpy(zero_copy_only=False)
        with np.errstate(all="ignore"):
            cast = values.astype(numpy_type(kind))
            if values.dtype.kind == cast.dtype.kind == "f":
                changed = np.isinf(cast) != np.isinf(values)
            else:
                changed = cast.astype(values.dtype) != values
        if changed.any():
            item = int(changed.argmax())
            message = f"holds {values[item]}, which {self.dtype} cannot hold. Choose another 'dtype'."
            raise self._error(message, batch, row_of(offsets, item))
        return pa.array(cast)

    def _shapes(self, batch: pa.RecordBatch, counts: np.ndarray, sizes: list[np.ndarray]) -> np.ndarray:
        if self.shape is None:
            return np.stack(sizes or [counts], axis=1)
        fitting = fits(self.shape, counts)
        if not fitting.all():
            row = int(fitting.argmin())
            raise self._error(
                f"has {counts[row]:,} values, which do not fit the shape {list(self.shape)}. "
                "Put -1 for the size that varies, or truncate and pad first.",
                batch,
                row,
            )
        shapes = np.tile(np.array(self.shape, np.int64), (len(counts), 1))
        if -1 in self.shape:
            shapes[:, self.shape.index(-1)] = counts // -math.prod(self.shape)
        return shapes

    def _error(self, message: str, batch: pa.RecordBatch, row: int) -> RowError:
        return RowError(f"column {self.column!r} {message}", batch, row)


@dataclass(frozen=True)
class TensorsKernel(Kernel):
    inflates: ClassVar[bool] = True

    inputs: Mapping[str, Tensor]

    def schema(self, incoming: pa.Schema) -> pa.Schema:
        schema = incoming
        for name, tensor in self.inputs.items():
            fields = [("values", pa.list_(tensor.item_type(incoming))), ("shape", pa.list_(pa.int64()))]
            schema = with_field(schema, name, pa.struct(fields))
        return schema

    def run(self, batches: Iterator[pa.RecordBatch], tally: Tally) -> Iterator[pa.RecordBatch]:
        for batch in batches:
            schema = self.schema(batch.schema)
            # Most often int32 ids become int64.
            growth = sum(2 * value_bytes(batch[tensor.column]) for tensor in self.inputs.values())
            for part in bounded_slices(batch, growth):
                built = {name: tensor.build(part) for name, tensor in self.inputs.items()}
                yield with_columns(part, schema, built)
