"""Checks of integer types, and of the options that must fit them."""

from __future__ import annotations

import numbers

import numpy as np
import pyarrow as pa

from sparkseq.arrays.ragged import is_list
from sparkseq.errors import ConfigError


def item_type(kind: pa.DataType, what: str) -> pa.DataType:
    """The type of the integers in a list type."""
    if not is_list(kind) or not pa.types.is_integer(kind.value_type):
        raise ConfigError(f"{what} must be an array of integers, but is {kind}. Cast it first.")
    return kind.value_type


def column_item_type(schema: pa.Schema, column: str) -> pa.DataType:
    return item_type(schema.field(column).type, f"column {column!r}")


def check_fits(name: str, value: object, dtype: np.dtype | str) -> None:
    """Refuses an option that integers of this type cannot hold."""
    limits = np.iinfo(dtype)
    if not is_whole(value) or not limits.min <= int(value) <= limits.max:  # type: ignore[call-overload]
        raise ConfigError(
            f"{name} is {value!r}, but {limits.dtype} sequences hold whole numbers "
            f"from {limits.min:,} to {limits.max:,}. Choose one of those, or use a wider type."
        )


def is_whole(value: object) -> bool:
    return isinstance(value, numbers.Integral) and not isinstance(value, bool)


def numpy_type(kind: pa.DataType) -> np.dtype:
    return pa.array([], kind).to_numpy(zero_copy_only=False).dtype
