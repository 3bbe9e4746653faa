from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace

from sparkseq.columns import SPLIT
from sparkseq.engine.execute.frame import Frame
from sparkseq.engine.step import Step
from sparkseq.errors import ConfigError
from sparkseq.ops.shared.sequence_doubts import warn_of_replaced_lengths
from sparkseq.ops.shared.splits import refuse_new_split
from sparkseq.plan.op import BuiltinOp
from sparkseq.plan.options import option
from sparkseq.plan.schema import Kind, Schema


@dataclass(frozen=True, kw_only=True)
class Select(BuiltinOp):
    """Keeps and renames columns.

    `split` always stays, and so do the loss mask and the lengths that sparkseq made for a column of ids.
    Labels and masks of your own stay only if you name them.
    """

    columns: tuple[str, ...] | Mapping[str, str] = option(
        "The names to keep, or a mapping from new names to old: `{encoder: article, decoder: summary}`."
    )

    def validate(self) -> None:
        if not self.columns:
            raise ConfigError("option 'columns' is empty. Name the columns to keep.")

    def check(self, schema: Schema) -> Schema:
        sources = self._sources(schema)
        schema.require(self.columns if isinstance(self.columns, tuple) else dict.fromkeys(sources.values()))
        for new, old in sources.items():
            if new != old:
                refuse_new_split(schema, new)
            schema.with_column(new, Kind.UNKNOWN)  # checks the name
        # The data may still turn out to have a split.
        return replace(schema.select(sources), open=schema.open and SPLIT not in sources)

    def compile(self, step: Step, frame: Frame) -> Frame:
        sources = self._sources(frame.schema)
        known = {name for ids in frame.schema.tokens.values() for name in ids.companions}
        warn_of_replaced_lengths(step, [new for new, old in sources.items() if old not in known])
        return frame.select(sources)

    def _sources(self, schema: Schema) -> dict[str, str]:
        named = {name: name for name in self.columns} if isinstance(self.columns, tuple) else self.columns
        sources = dict(named)
        for new, old in named.items():
            if (theirs := schema.tokens.get(old)) is None:
                continue
            ours = replace(theirs, name=new)
            for name, source in zip(ours.family, theirs.family, strict=True):
                if source in schema.columns and source != theirs.windows_column:
                    sources.setdefault(name, source)
            if ours.loss and sources.get(ours.loss_column, theirs.loss_column) != theirs.loss_column:
                raise ConfigError(
                    f"{ours.loss_column!r} is where the loss mask of {new!r} goes. Choose another name, "
                    "or change the mask with compute."
                )
        if SPLIT in schema.columns:
            sources.setdefault(SPLIT, SPLIT)
        return sources
