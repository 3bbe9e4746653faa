"""Tensors under a name, as a model takes them."""

from __future__ import annotations

import math
import numbers
from collections.abc import Sequence
from typing import Any

import numpy as np

from sparkseq.arrays.integers import is_whole
from sparkseq.errors import ConfigError


class NamedInput:
    """One input of a model: a name, and any number of tensors.

    `tensors` is one tensor or a list of them. A tensor is a numpy array, a flat list of numbers
    (float32), a flat list of strings (an object array), or a `(values, shape)` tuple of one of those
    and a list of sizes, of which one may be -1. The values are copied.

    >>> NamedInput("x", ([1, 2, 3, 4], [2, 2])).activity().tolist()
    [[1.0, 2.0], [3.0, 4.0]]
    """

    def __init__(self, name: str, tensors: Any = ()) -> None:
        if not isinstance(name, str) or not name:
            raise ConfigError(f"an input's name must be text and not empty, but is {name!r}.")
        self.name = name
        try:
            self._tensors = tuple(map(_tensor, _each_tensor(tensors)))
        except ConfigError as error:
            raise ConfigError(f"input {name!r}: {error}") from None

    def activity(self) -> np.ndarray | tuple[np.ndarray, ...]:
        """An empty float32 array for no tensor, the array for one, and a tuple of arrays for several."""
        if not self._tensors:
            return np.empty(0, np.float32)
        return self._tensors[0] if len(self._tensors) == 1 else self._tensors

    def __repr__(self) -> str:
        tensors = ", ".join(f"{tensor.dtype}{list(tensor.shape)}" for tensor in self._tensors)
        return f"NamedInput({self.name!r}, {tensors or 'no tensor'})"


def check_shape(shape: Sequence[int]) -> None:
    if min(shape, default=0) < -1 or list(shape).count(-1) > 1 or (-1 in shape and 0 in shape):
        raise ConfigError(
            f"{list(shape)} is not a shape: sizes cannot be negative, except for one -1 among sizes above 0."
        )


def fits(shape: Sequence[int], counts: Any) -> Any:
    """Whether so many values, a number or an array of numbers, can take this shape."""
    known = abs(math.prod(shape))
    return counts % known == 0 if -1 in shape else counts == known


def _each_tensor(given: Any) -> Sequence[Any]:
    if given is None:
        return ()
    if not isinstance(given, list | tuple) or _is_pair(given) or any(map(_is_scalar, given)):
        return [given]
    if any(isinstance(item, list) for item in given):
        raise ConfigError(
            "a list inside a list could be a row, a tensor or a shape. "
            "Give each tensor as a (values, shape) tuple or as a numpy array."
        )
    return given


def _is_pair(given: Any) -> bool:
    if not isinstance(given, tuple) or len(given) != 2 or _is_scalar(given[0]):
        return False
    values, shape = given
    if isinstance(shape, np.ndarray):  # two arrays are two tensors, as `activity` returns them
        return isinstance(values, list) and shape.ndim == 1
    return isinstance(shape, list | tuple) and all(map(_is_scalar, shape))


def _is_scalar(value: Any) -> bool:
    return isinstance(value, numbers.Real | str | bytes | np.generic)


def _tensor(given: Any) -> np.ndarray:
    if not _is_pair(given):
        return _array(given)
    values, shape = _array(given[0]), list(given[1])
    if not all(map(is_whole, shape)):
        raise ConfigError(f"a shape holds whole numbers, unlike {shape!r:.60}.")
    shape = [int(size) for size in shape]
    check_shape(shape)
    if not fits(shape, values.size):
        raise ConfigError(f"{values.size:,} values do not fit the shape {shape}.")
    return values.reshape(shape)


def _array(given: Any) -> np.ndarray:
    if isinstance(given, np.ndarray):
        return given.copy()
    if isinstance(given, list | tuple):
        if all(isinstance(value, numbers.Real | np.bool_) for value in given):
            return _float32(given)
        if all(isinstance(value, str | bytes) for value in given):
            return np.array(given, object)
    raise ConfigError(
        f"{given!r:.60} is not a tensor. Give a numpy array, a flat list of numbers or of strings, "
        "or a (values, shape) tuple."
    )


def _float32(values: Sequence[Any]) -> np.ndarray:
    try:
        exact = np.array(values, np.float64)
    except OverflowError:
        raise ConfigError("a number is too large for any numpy type.") from None
    with np.errstate(over="ignore"):
        rounded = exact.astype(np.float32)
    # Fractions are expected to round, but an id must stay that id.
    for index in np.flatnonzero(np.isfinite(exact) & (np.abs(exact) >= 2**24)).tolist():
        value, stored = values[index], float(rounded[index])
        if math.isinf(stored) or (is_whole(value) and int(value) != stored):
            raise ConfigError(
                f"a list of numbers becomes float32, which cannot hold {value}. "
                "Give a numpy array of the type that you need."
            )
    return rounded
