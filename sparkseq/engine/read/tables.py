"""Turns a DataFrame into a frame: positions and origins."""

from __future__ import annotations

from dataclasses import replace

from sparkseq.columns import HIDDEN_PREFIX, KEY, ORIGIN, POSITION
from sparkseq.engine.execute import staging
from sparkseq.engine.execute.frame import Frame
from sparkseq.engine.execute.ledger import Entry
from sparkseq.engine.execute.run import Run
from sparkseq.engine.execute.source_groups import SourceGroup, grouped
from sparkseq.engine.spark.sql import DataFrame, F, content_hash

_SORT_KEY = HIDDEN_PREFIX + "key_values"


def ingest_table(run: Run, entry: Entry, df: DataFrame, name: str) -> Frame:
    order = [*content_hash("order", [name for name in df.columns if name != KEY])]
    if limit := run.settings.preview_rows:
        df = (df.orderBy(KEY) if KEY in df.columns else df).limit(limit)
    frame = Frame(df)
    if KEY in df.columns:
        key_fields = df.schema[KEY].dataType.names  # type: ignore[attr-defined]
        as_text = F.concat_ws(", ", *(F.col(KEY)[field].cast("string") for field in key_fields))
        keyed = frame.with_columns({_SORT_KEY: F.col(KEY), KEY: as_text})
        frame = staging.number(run, keyed, [F.col(_SORT_KEY), *order], name)
        frame = frame.with_df(frame.df.drop(_SORT_KEY))
    else:
        frame = staging.number(run, frame, order, name)
    entry.rows_read = frame.span
    first = run.record.sources.add(name, frame.span, "row")
    entry.groups = grouped([SourceGroup({}, [(first, first + frame.span)], frame.span)])
    frame = frame.with_columns({ORIGIN: F.col(POSITION) + first})
    return replace(frame, staged=True, partial=bool(limit))
