"""Spark column expressions that ops share, and pyspark itself, imported on first use."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from sparkseq.columns import BRANCH, POSITION
from sparkseq.errors import require

if TYPE_CHECKING:
    from pyspark.sql import Column, DataFrame, SparkSession
    from pyspark.sql import functions as F
else:

    class _Lazy:
        """Building and checking a plan must work without pyspark, and start fast."""

        def __init__(self, module: str) -> None:
            self._module = module

        def __getattr__(self, name: str) -> Any:
            if name.startswith("__"):
                raise AttributeError(name)
            return getattr(require(self._module, extra="spark", purpose="Running a pipeline"), name)

    F = _Lazy("pyspark.sql.functions")
    Column = DataFrame = SparkSession = Any


def column(name: str) -> Column:
    """The column of exactly this name; `F.col` would read a dot in it as a field."""
    return F.col(quoted(name))


def quoted(name: str) -> str:
    return "`" + name.replace("`", "``") + "`"


def quoted_table(name: str) -> str:
    """A name such as `catalog.schema.table`, for a statement."""
    parts = re.findall(r"`((?:[^`]|``)*)`|([^.`]+)", name)
    return ".".join(f"`{given or plain}`" for given, plain in parts)


def arrow_call(
    name: str, return_type: str, kernel: Callable[..., pa.Array], *columns: Column | str
) -> Column:
    """Runs a function of Arrow arrays; through pandas only before Spark 4.1."""

    def on_arrow(*arrays: Any) -> Any:
        return kernel(*arrays)

    def on_pandas(*series: Any) -> Any:
        return kernel(*map(pa.Array.from_pandas, series)).to_pandas()

    has_arrow = hasattr(F, "arrow_udf")
    function = on_arrow if has_arrow else on_pandas
    make_udf: Any = F.arrow_udf if has_arrow else F.pandas_udf
    function.__name__, function.__annotations__ = name, {}  # Spark would read the annotations
    return make_udf(function, return_type)(*columns)


def stable_hash(purpose: str, values: Iterable[Column]) -> Column:
    """64 bits that depend on the values alone. Hashes for different purposes are unrelated."""
    # xxhash64 skips nulls, which would make (a, null) equal (null, a).
    return F.xxhash64(F.lit(purpose), *(part for value in values for part in (value.isNull(), value)))


def identity_hash(purpose: str, values: Sequence[Column]) -> tuple[Column, Column]:
    """128 bits, for telling rows apart among billions."""
    return stable_hash(f"{purpose}/high", values), stable_hash(f"{purpose}/low", values)


def row_hash(purpose: str) -> Column:
    """A row's own random number, from its place in source order."""
    return F.xxhash64(F.lit(purpose), F.col(POSITION), F.col(BRANCH))


def unit_hash(hashed: Column) -> Column:
    """A 64-bit hash as a double in [0, 1)."""
    return F.shiftrightunsigned(hashed, 11) / float(1 << 53)


def lookup(numbers: Iterable[int], index: Column) -> Column:
    """`numbers[index]`. Spark folds the text into one constant array, however long it is."""
    return F.split(F.lit(",".join(map(str, numbers)) or "0"), ",").cast("array<bigint>")[index.cast("int")]


def content_hash(purpose: str, names: Sequence[str]) -> tuple[Column, Column]:
    """`identity_hash` of whole columns of any type. It goes by their JSON, as Spark hashes no maps."""
    return identity_hash(purpose, [as_json(*map(column, names))])


def as_json(*values: Column) -> Column:
    """Text that differs wherever the values do. Spark's own hash skips the nulls and edges within them."""
    return F.to_json(F.struct(*values), _EXACT_JSON)


_EXACT_JSON = {
    "timeZone": "UTC",
    "timestampFormat": "yyyy-MM-dd'T'HH:mm:ss.SSSSSS",
    "timestampNTZFormat": "yyyy-MM-dd'T'HH:mm:ss.SSSSSS",
}
