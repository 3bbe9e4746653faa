from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace

from sparkseq.arrays.sequence_column import SequenceColumn
from sparkseq.columns import SPLIT
from sparkseq.engine.execute.frame import Frame
from sparkseq.engine.step import Step
from sparkseq.errors import ConfigError
from sparkseq.ops.shared.splits import refuse_new_split
from sparkseq.plan.op import BuiltinOp
from sparkseq.plan.options import option
from sparkseq.plan.schema import Kind, Schema


@dataclass(frozen=True, kw_only=True)
class Select(BuiltinOp):
    """Keeps and renames columns.

    `split` always stays, and so do the lengths that belong to a padded or packed column.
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
        return frame.select(self._sources(frame.schema))

    def _sources(self, schema: Schema) -> dict[str, str]:
        named = {name: name for name in self.columns} if isinstance(self.columns, tuple) else self.columns
        sources = dict(named)
        for new, old in named.items():
            ours, theirs = SequenceColumn(new), SequenceColumn(old)
            for name, source in zip(ours.family, theirs.family, strict=True):
                if old in schema.tokens and source in schema.columns and source != theirs.windows_column:
                    sources.setdefault(name, source)
        if SPLIT in schema.columns:
            sources.setdefault(SPLIT, SPLIT)
        return sources
