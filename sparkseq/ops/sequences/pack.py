from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar, Literal

from sparkseq.columns import SPLIT
from sparkseq.engine.execute.frame import Frame
from sparkseq.engine.step import Step
from sparkseq.errors import ConfigError
from sparkseq.kernels.sequences.pack import PackKernel
from sparkseq.ops.shared import sequences
from sparkseq.ops.shared.followers import with_followers
from sparkseq.ops.shared.sequence_doubts import warn_of_parted_ends, watched_for_no_loss, watched_for_padding
from sparkseq.ops.shared.sequences import COLUMNS_DOC, Lengths
from sparkseq.plan.op import BuiltinOp
from sparkseq.plan.options import option
from sparkseq.plan.schema import Kind, Schema


@dataclass(frozen=True, kw_only=True)
class Pack(BuiltinOp):
    """Puts several examples into each row, and adds `c_segment_lengths`. Stores no padding.

    A pair stays together, in the same place on both sides. Other columns become lists, with an item
    for each segment. Rows never mix splits. Held-out examples are never dropped or reordered, and
    held-out pairs stay one to a row. A loss mask is packed with its ids, and a training example or
    chunk with `no_loss` token is dropped.
    """

    is_kernel: ClassVar[bool] = True
    drops_rows: ClassVar[bool] = True
    multiplies_rows: ClassVar[bool] = True
    advice: ClassVar[dict[str, str]] = {
        "too_long": "Raise 'length', or keep their start with overflow: truncate.",
        "no_loss": "Raise 'length', so that more than the prompt fits.",
    }

    length: Lengths | None = option(
        "The most tokens in a row: one number, or one for each column.", None, positional=True
    )
    total: int | None = option(
        "In place of `length`: the most tokens in both sides of a row together, for the layout `causal`.",
        None,
    )
    strategy: Literal["best_fit", "concat"] = option(
        "best_fit chooses examples that fill a row. concat joins one column end to end and cuts it into "
        "full blocks; the last block of each shard may be short.",
        "best_fit",
    )
    overflow: Literal["drop", "chunk", "truncate", "fail"] | None = option(
        "What happens to an example that is longer than a row. By default a pair or a conversation is "
        "dropped, and any other single column is cut into chunks.",
        None,
    )
    columns: tuple[str, ...] | None = option(COLUMNS_DOC, None)

    def validate(self) -> None:
        if self.length is None and self.total is None:
            raise ConfigError(
                "option 'length' is missing. Give it, or 'total' for both sides of a pair together."
            )
        if self.length is not None and self.total is not None:
            raise ConfigError("give either 'length' or 'total', not both")
        sequences.check_lengths(length=self.length)
        sequences.check_lengths(2, sequences.MOST_WIDTH, total=self.total)
        if self.strategy == "concat" and self.overflow not in (None, "chunk"):
            raise ConfigError(
                "strategy concat runs a long example on into the next row, so overflow cannot be "
                f"{self.overflow}. Leave 'overflow' out, or use best_fit."
            )

    def check(self, schema: Schema) -> Schema:
        lengths = self._lengths(schema)
        if "pack" in schema.history:
            raise ConfigError("the rows were packed before. Keep one pack step, after nodes are combined.")
        sequences.refuse_packed(schema, lengths)
        sequences.refuse_padded(schema, lengths)
        sequences.refuse_preference(
            schema,
            lengths,
            "a trainer compares the answers of one prompt at a time. Leave pack out, and use truncate.",
        )
        if self.total and len(lengths) > 2:
            raise ConfigError(
                f"'total' bounds a pair, but this step has {', '.join(lengths)}. Name two in 'columns'."
            )
        if len(lengths) > 1 and self._overflow(schema) == "chunk":
            setting = "strategy concat" if self.strategy == "concat" else "overflow chunk"
            raise ConfigError(
                f"{setting} takes one column, since it would tear {' from '.join(lengths)}. "
                "Use best_fit, with overflow drop, truncate or fail."
            )
        if self._overflow(schema) in ("chunk", "truncate"):
            sequences.refuse_windows(schema, lengths)
        if not lengths:
            return schema

        flat = {name for column in lengths for name in (column, *schema.sequence(column).companions)}
        for name, kind in schema.columns.items():
            if name not in flat and name != SPLIT:
                is_nested = kind in (Kind.TEXT, Kind.INTEGERS)
                schema = schema.with_column(name, Kind.OTHER if is_nested else Kind.UNKNOWN)
        for column, length in lengths.items():
            schema = sequences.with_new_column(schema, schema.sequence(column).segments_column, Kind.INTEGERS)
            schema = schema.with_sequence(
                schema.sequence(column), packed_length=length, packed_total=bool(self.total)
            )
        return schema

    def compile(self, step: Step, frame: Frame) -> Frame:
        lengths, overflow = self._lengths(frame.schema), self._overflow(frame.schema)
        columns = [frame.schema.sequence(name) for name in lengths]
        if overflow in ("chunk", "truncate"):
            frame, columns = with_followers(step, frame, list(lengths))
        if overflow == "chunk":
            warn_of_parted_ends(step, frame, columns)
        if (width := max(lengths.values())) > sequences.MOST_WIDTH:
            step.warn(
                "wide_rows",
                f"the reader pads each packed row to {width:,} tokens, which may not fit in memory.",
            )
        frame = watched_for_padding(step, frame)
        cuts = sequences.cuts_of(step, frame, columns, lengths, {})
        frame = step.kernel(frame, PackKernel(cuts, self.strategy, overflow, total=self.total))
        return watched_for_no_loss(step, frame, columns)

    def physical_steps(self) -> tuple[str, ...]:
        return ("Arrow kernel over whole shards",)

    def _lengths(self, schema: Schema) -> dict[str, int]:
        columns = sequences.chosen_columns(schema, self.columns, self.length)
        if columns and self.columns is None:  # a length for one side must not leave the other unpacked
            columns = tuple(dict.fromkeys([*columns, *schema.tokens]))
        return sequences.for_each("length", self.length or self.total, columns)

    def _overflow(self, schema: Schema) -> str:
        columns = [schema.sequence(name) for name in self._lengths(schema)]
        stays_whole = len(columns) > 1 or any(column.role for column in columns)
        return self.overflow or ("drop" if stays_whole and self.strategy == "best_fit" else "chunk")
