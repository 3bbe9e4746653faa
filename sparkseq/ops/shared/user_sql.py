"""Users' own Spark SQL, for `where` and `compute`."""

from __future__ import annotations

from sparkseq.engine.execute.frame import Frame
from sparkseq.engine.spark.sql import Column, F
from sparkseq.errors import ConfigError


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
