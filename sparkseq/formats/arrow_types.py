"""Arrow data as other programs write it, in the types that Spark has."""

from __future__ import annotations

import functools

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

from sparkseq.arrays.ragged import is_list

_WIDER = {
    pa.null(): pa.string(),
    pa.large_string(): pa.string(),
    pa.large_binary(): pa.binary(),
    pa.uint8(): pa.int16(),
    pa.uint16(): pa.int32(),
    pa.uint32(): pa.int64(),
    pa.uint64(): pa.decimal128(20, 0),
    pa.float16(): pa.float32(),
    pa.date64(): pa.date32(),
}


def spark_type(kind: pa.DataType) -> pa.DataType:
    """The type that holds these values in Spark. Raises TypeError if there is none."""
    if isinstance(kind, pa.BaseExtensionType):
        return spark_type(kind.storage_type)
    if types.is_dictionary(kind):
        return spark_type(kind.value_type)
    if types.is_map(kind):
        return pa.map_(spark_type(kind.key_type), spark_type(kind.item_type))
    if _holds_items(kind):
        return pa.list_(spark_type(kind.value_type))
    if types.is_struct(kind):
        return pa.struct([(each.name, spark_type(each.type)) for each in kind])
    if types.is_timestamp(kind):
        return pa.timestamp("us", kind.tz and "UTC")
    if types.is_duration(kind):
        return pa.duration("us")
    if types.is_time(kind) or str(kind) == "string_view":
        return pa.string()
    if types.is_fixed_size_binary(kind) or str(kind) == "binary_view":
        return pa.binary()
    if types.is_decimal(kind):
        if kind.precision > 38:
            raise TypeError(f"Spark has no type for {kind}")
        return pa.decimal128(kind.precision, kind.scale)
    return _WIDER.get(kind, kind)


def convert(array: pa.Array, target: pa.DataType, *, cut_nanoseconds: bool = False) -> pa.Array:
    """The same values as `target`. Raises TypeError, or an ArrowException, rather than lose any."""
    inner = functools.partial(convert, cut_nanoseconds=cut_nanoseconds)
    kind = array.type
    if kind == target:
        return array
    if array.null_count == len(array):
        return pa.nulls(len(array), target)
    if isinstance(kind, pa.BaseExtensionType):
        return inner(array.storage, target)
    if types.is_dictionary(kind):
        return inner(array.dictionary_decode(), target)
    if types.is_struct(kind) and types.is_struct(target):
        children = dict(zip((each.name for each in kind), array.flatten(), strict=True))
        if set(children) == {each.name for each in target}:
            converted = [inner(children[each.name], each.type) for each in target]
            return pa.StructArray.from_arrays(converted, fields=list(target), mask=array.is_null())
    elif _holds_items(kind) and types.is_list(target):
        # A null offset makes a null list.
        sizes = pc.list_value_length(array).fill_null(0).to_numpy()
        offsets = pa.array(np.append(0, sizes.cumsum()), pa.int32(), mask=np.append(array.is_null(), False))
        return pa.ListArray.from_arrays(offsets, inner(array.flatten(), target.value_type))
    elif _is_exact(spark_type(kind), target):
        return array.cast(
            options=pc.CastOptions(target, allow_time_truncate=cut_nanoseconds)
        )  # checks each value
    raise TypeError(f"{kind} does not fit {target}")


def _holds_items(kind: pa.DataType) -> bool:
    return is_list(kind) or str(kind).startswith(("list_view<", "large_list_view<"))


def is_pandas_period(stored: pa.Field) -> bool:
    """It has a type of its own only in a process that has loaded pandas' extension types."""
    named = (stored.metadata or {}).get(b"ARROW:extension:name", b"").decode(errors="replace")
    return getattr(stored.type, "extension_name", named) == "pandas.period"


def _is_exact(kind: pa.DataType, target: pa.DataType) -> bool:
    if types.is_integer(kind):
        return types.is_integer(target) or types.is_floating(target) or types.is_decimal(target)
    both_decimal = types.is_decimal(kind) and types.is_decimal(target)
    return kind == target or both_decimal or (kind, target) == (pa.float32(), pa.float64())


def is_plain(kind: pa.DataType) -> bool:
    """Whether every Parquet reader takes it alike. Times, unsigned numbers and the like are not."""
    if types.is_struct(kind):
        names = {field.name.lower() for field in kind}
        return 0 < len(names) == kind.num_fields and all(is_plain(field.type) for field in kind)
    if types.is_list(kind) or types.is_large_list(kind) or types.is_dictionary(kind):
        return is_plain(kind.value_type)
    others = (pa.string(), pa.large_string(), pa.binary(), pa.bool_(), pa.float32(), pa.float64())
    return types.is_signed_integer(kind) or kind in others
