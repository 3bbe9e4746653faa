"""For steps that drop copies by the text alone."""

from __future__ import annotations

from collections.abc import Collection

from sparkseq.columns import SPLIT
from sparkseq.engine.execute.frame import Frame
from sparkseq.engine.step import Step


def warn_of_uncompared(step: Step, frame: Frame, compared: Collection[str]) -> None:
    others = (name for name in frame.schema.columns if name not in compared and name != SPLIT)
    if used := ", ".join(map(repr, filter(step.later.use, others))):
        step.warn(
            "column_not_compared",
            f"rows count as copies even if they differ in {used}, which a later step uses. If that "
            "step filters, move it before this one. Otherwise list what tells rows apart in 'columns'.",
        )
