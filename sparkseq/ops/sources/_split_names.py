"""Warns when the rows of a file that is named as held out go to train."""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from sparkseq.columns import POSITION, SPLIT, TRAIN
from sparkseq.engine.execute.frame import Frame
from sparkseq.engine.execute.gauges import Gauge
from sparkseq.engine.read.file_checks import (
    doubt_about_sources,
    doubt_about_splits,
    named_as_held_out,
)
from sparkseq.engine.read.listing import InputFile
from sparkseq.engine.spark.sql import F
from sparkseq.engine.step import Step
from sparkseq.figures import count
from sparkseq.findings import Finding
from sparkseq.storage.glob import capture_names

_STRETCHES_SEEN = 50  # each is a term of one SQL expression


def warn_of_held_out_names(step: Step, patterns: Sequence[str], files: Sequence[InputFile]) -> None:
    """For a source without a split."""
    doubts = [doubt_about_splits(step.list_files(pattern), step.later.may_go_by) for pattern in patterns]
    names = (SPLIT, *capture_names(patterns[0]))
    if files and doubts == [None] and not step.consulted and not any(map(step.later.may_go_by, names)):
        _warn_of_one_more(step, files[:1])
    for doubt in filter(None, doubts):
        step.warn("split_not_read", doubt)


def warn_of_held_out_part(step: Step, name: str) -> None:
    """For a source without a split that is a table, or one of a file's lists of records."""
    if not step.consulted and not step.later.may_go_by(SPLIT):
        _warn_of_one_more(step, parts=[name])


def _warn_of_one_more(step: Step, firsts: Sequence[InputFile] = (), parts: Sequence[str] = ()) -> None:
    seen: tuple[list[InputFile], list[str]] = step.once("the sources without a split", lambda: ([], []))
    if not doubt_about_sources(*seen):  # one warning is enough
        seen[0].extend(firsts)
        seen[1].extend(parts)
        if doubt := doubt_about_sources(*seen):
            step.warn("split_not_read", doubt)


def watched_for_overruled_names(step: Step, frame: Frame, files: Sequence[InputFile]) -> Frame:
    """A test set that was cut from another corpus's `train` may still say so in each record."""
    names = named_as_held_out(files)
    if not names or step.consulted or dict(frame.df.dtypes)[SPLIT] != "string":
        return frame
    stretches, start = [], 0
    for is_named, parts in itertools.groupby(frame.parts, lambda part: part.name in names):
        stop = start + sum(part.rows for part in parts)
        stretches += [(start, stop - 1)] * is_named
        start = stop
    within = (F.col(POSITION).between(*stretch) for stretch in stretches[:_STRETCHES_SEEN])
    trains = F.when(functools.reduce(operator.or_, within, F.lit(False)), F.lower(SPLIT) == TRAIN)
    return step.gauge(frame, trains.cast("bigint"), _TrainingRows(min(names), len(names) < len(files)))


@dataclass(frozen=True)
class _TrainingRows(Gauge):
    file: str
    has_others: bool  # alone, a `test.jsonl` with several splits is more likely a trial

    def review(self, sums: np.ndarray) -> Iterable[Finding]:
        training, rows = sums.tolist()
        if training and (self.has_others or training == rows):
            yield Finding(
                "split_not_read",
                f"{SPLIT!r} puts {count(training, 'row')} into train from files that are named as held out, "
                f"such as {self.file}. If the names are right, leave that field out of 'columns', and put "
                f"{{{SPLIT}}} in 'path'.",
            )
