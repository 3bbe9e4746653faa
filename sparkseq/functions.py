"""Column functions for plain DataFrames, over the kernels that pipelines use."""

from __future__ import annotations

import logging
import os

import numpy as np
import pyarrow as pa

from sparkseq.arrays.ragged import offsets_of
from sparkseq.engine.spark.sql import Column, F, arrow_call
from sparkseq.errors import ConfigError
from sparkseq.kernels.sequences.enumerate import enumerate_lists
from sparkseq.kernels.tokens.tokenize import Encoding
from sparkseq.vocab import Vocab
from sparkseq.vocab.vocab import as_tokenizer

__all__ = ["detokenize", "sequence_enumerate", "tokenize"]

log = logging.getLogger("sparkseq")

_INTEGERS = {"tinyint": pa.int8(), "smallint": pa.int16(), "int": pa.int32(), "bigint": pa.int64()}


def tokenize(
    col: Column | str,
    vocab: Vocab | str | os.PathLike[str],
    *,
    add_bos: bool = False,
    add_eos: bool = True,
    output: str = "ids",
) -> Column:
    """Text to `array<int>`, or to `array<string>` with `output="pieces"`. A null stays a null."""
    if output not in ("ids", "pieces"):
        raise ConfigError(f"output must be 'ids' or 'pieces', but is {output!r}.")
    loaded, before, after = encoding = Encoding.of(as_tokenizer(vocab), add_bos, add_eos)
    if form := encoding.missed_form():
        log.warning("the model's own tokenizer gives `%s`, unlike these add_bos and add_eos.", form)
    if output == "pieces":
        return arrow_call(
            "tokenize", "array<string>", lambda texts: loaded.encode_pieces(texts, before, after), col
        )
    return arrow_call(
        "tokenize", "array<int>", lambda texts: loaded.encode(texts, add_bos=add_bos, add_eos=add_eos), col
    )


def detokenize(col: Column | str, vocab: Vocab | str | os.PathLike[str]) -> Column:
    """An array of ids to text. Control tokens such as eos leave no text."""
    return arrow_call("detokenize", "string", as_tokenizer(vocab).decode, col)


def sequence_enumerate(col: Column | str, win_size: int, pad_value: int = 0) -> Column:
    """One window for each item of an integer array: it and the next `win_size - 1`, padded on the right.

    The items keep their type.
    """
    enumerate_lists(pa.array([], pa.list_(pa.int64())), win_size, pad_value)  # checks the arguments
    values = F.col(col) if isinstance(col, str) else col

    def place_windows(lengths: pa.Array, types: pa.Array) -> pa.Array:
        for name in types[:1].to_pylist():
            kind = _INTEGERS.get(name.removeprefix("array<").removesuffix(">"))
            if kind is None:
                raise ConfigError(f"sequence_enumerate takes an array of integers, but the column is {name}.")
            enumerate_lists(pa.array([], pa.list_(kind)), win_size, pad_value)
        counts = lengths.to_numpy()
        offsets = offsets_of(counts)
        places = np.arange(offsets[-1]) - np.repeat(offsets[:-1], counts)
        return enumerate_lists(
            pa.ListArray.from_arrays(offsets.astype(np.int32), places.astype(np.int32)), win_size, -1
        )

    # A UDF has one return type, and a column's type is not known here. So the kernel makes windows of
    # places in the array, and Spark looks the values up: they never pass through pandas and its floats.
    length = F.when(values.isNull(), 0).otherwise(F.size(values))
    places = arrow_call("sequence_enumerate", "array<array<int>>", place_windows, length, F.typeof(values))
    narrowest = next(name for name, kind in _INTEGERS.items() if _holds(kind, pad_value))
    pad = F.lit(int(pad_value)).cast(narrowest)

    def look_up(row: Column) -> Column:
        def item(place: Column) -> Column:
            return F.when(place < 0, pad).otherwise(row["values"][place])

        return F.when(row["values"].isNotNull(), F.transform(row["places"], lambda w: F.transform(w, item)))

    # Bound outside the lambdas, where `values` is computed once a row and may be a UDF itself.
    return F.transform(F.array(F.struct(values.alias("values"), places.alias("places"))), look_up)[0]


def _holds(kind: pa.DataType, value: int) -> bool:
    return -(1 << kind.bit_width - 1) <= value < 1 << kind.bit_width - 1
