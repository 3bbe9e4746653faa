"""Users' own Spark SQL, for `where` and `compute`."""

from __future__ import annotations

import re
from typing import Any

from sparkseq.engine.execute.frame import Frame
from sparkseq.engine.spark.sql import Column, F
from sparkseq.errors import ConfigError
from sparkseq.plan.op import NO_IDENTITY

# Quoted text is matched only to be passed over.
_BEYOND_THE_ROW = re.compile(
    r"""(\b(?:current_(?:date|time|timestamp)|curdate|localtimestamp|select|table)\b
        |\b(?:now|unix_timestamp)\s*\(\s*\)
        |\b(?:date|timestamp|cast)[\s(]*['"](?:now|today|yesterday|tomorrow)['"])
    |'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"|`[^`]*`""",
    re.IGNORECASE | re.VERBOSE,
)


def sql_identity(sql: str) -> Any:
    """For the stage cache: what reads the clock or a table may give other rows each time."""
    return NO_IDENTITY if any(_BEYOND_THE_ROW.findall(sql)) else None


def row_expression(frame: Frame, sql: str) -> tuple[Column, str]:
    """The expression and the name of its type, if it gives one value for each row, from that row alone."""
    from pyspark.errors import AnalysisException

    value = F.expr(sql)
    # SQL that does not parse or resolve fails here, and the engine explains it.
    types = [kind for _, kind in frame.df.select(value).dtypes]
    try:
        # Spark allows no generator, aggregate or window in a filter.
        row_wise = len(types) == 1 and bool(frame.df.where(value.isNull()).columns)
    except AnalysisException:
        row_wise = False
    if not row_wise:
        raise ConfigError(
            f"{sql!r} must give one value for each row, from that row alone. For a row per item, compute "
            "an array and add an explode step. For aggregates and windows, write an op for 'then'."
        )
    return value, types[0]
