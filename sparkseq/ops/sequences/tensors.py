from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

from sparkseq.columns import SPLIT
from sparkseq.engine.execute.frame import Frame
from sparkseq.engine.step import Step
from sparkseq.errors import ConfigError
from sparkseq.kernels.sequences.named_input import check_shape
from sparkseq.kernels.sequences.tensors import Tensor, TensorsKernel
from sparkseq.ops.shared import sequences
from sparkseq.ops.shared.sequence_doubts import warn_of_changed_origin, watched_for_padding
from sparkseq.plan.op import BuiltinOp
from sparkseq.plan.options import Options, build, option
from sparkseq.plan.schema import Kind, Schema


@dataclass(frozen=True, kw_only=True)
class _Input(Options):
    column: str | None = None
    mask_of: str | None = None
    dtype: Literal["bool", "int8", "int16", "int32", "int64", "float32", "float64", "string"] | None = None
    shape: tuple[int, ...] | None = None

    def validate(self) -> None:
        if (self.column is None) == (self.mask_of is None):
            raise ConfigError("give either 'column' or 'mask_of'")
        check_shape(self.shape or ())

    def tensor(self, schema: Schema) -> Tensor:
        if self.mask_of is None:
            (column,) = schema.require([self.column or ""])
            return Tensor(column, self.dtype, self.shape)
        (column,) = schema.require([self.mask_of], Kind.INTEGERS)
        tokens = schema.sequence(column)
        if tokens.packed_length:
            raise ConfigError(
                f"column {column!r} is packed, and a mask would let its examples attend to each other. "
                f"Leave pack out, or give the model '{tokens.segments_column}'."
            )
        schema.require(tokens.companions)
        return Tensor(column, self.dtype, self.shape, mask_of=tokens)


@dataclass(frozen=True, kw_only=True)
class Tensors(BuiltinOp):
    """Adds a `struct<values, shape>` column for each input of a model. Other columns stay,
    unless an input takes the name of its own column.

    A null, a value that the type cannot hold, or values that do not fit the shape stop the run.
    """

    is_kernel: ClassVar[bool] = True

    inputs: Mapping[str, Mapping[str, Any]] = option(
        "For each input's name: `column`, or `mask_of` for 1 at each real token and 0 at padding; `dtype` "
        "(bool, int8, int16, int32, int64, float32, float64 or string; by default the column's own, and "
        "int64 for a mask); `shape` (one size may be -1; by default the value's own, and [1] for a scalar)."
    )

    def validate(self) -> None:
        if not self.inputs:
            raise ConfigError(
                "option 'inputs' is empty. Name an input, as in {input_ids: {column: text_ids}}."
            )
        self._tensors(Schema(open=True))

    def check(self, schema: Schema) -> Schema:
        for name, tensor in self._tensors(schema).items():
            if name == tensor.column and name != SPLIT and not tensor.mask_of:
                schema = schema.with_column(name, Kind.OTHER)
            else:
                schema = sequences.with_new_column(schema, name, Kind.OTHER)
        return schema

    def compile(self, step: Step, frame: Frame) -> Frame:
        tensors = self._tensors(frame.schema)
        is_reshaped = step.later.include("truncate", "window", "pad", "span_corrupt")
        for name, ids in ((name, tensor.column) for name, tensor in tensors.items()):
            if step.schema.columns[ids] is Kind.INTEGERS and (is_reshaped or step.later.rewrite(ids)):
                warn_of_changed_origin(step, name, ids)
        if any(tensor.mask_of for tensor in tensors.values()):
            frame = watched_for_padding(step, frame)
        return step.kernel(frame, TensorsKernel(tensors))

    def _tensors(self, schema: Schema) -> dict[str, Tensor]:
        tensors = {}
        for name, options in self.inputs.items():
            try:
                tensors[name] = build(_Input, options).tensor(schema)
            except ConfigError as error:
                raise ConfigError(f"input {name!r}: {error}") from None
        return tensors
