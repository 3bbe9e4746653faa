"""Applies rule sets to documents, one after another."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparkseq.arrays.rows import with_columns
from sparkseq.arrays.sizes import even_batches
from sparkseq.findings import Finding
from sparkseq.kernels.base import Kernel, Tally, in_splits
from sparkseq.kernels.documents import c4
from sparkseq.kernels.documents.measures import Documents
from sparkseq.kernels.documents.rules import RULES, RuleSet
from sparkseq.kernels.filter import drop_for_reasons

_BATCH_BYTES = 1 << 19  # the hash tables of so much text stay in the processor's cache


@dataclass(frozen=True)
class DocumentKernel(Kernel):
    columns: tuple[str, ...]
    limits: Mapping[RuleSet, Mapping[str, float]]  # the rules that are on, in order
    splits: tuple[str, ...]

    def run(self, batches: Iterator[pa.RecordBatch], tally: Tally) -> Iterator[pa.RecordBatch]:
        for batch in even_batches(batches, _BATCH_BYTES):
            for column in self.columns:
                batch = self._filter(batch, column, tally)
            yield batch

    def _filter(self, batch: pa.RecordBatch, column: str, tally: Tally) -> pa.RecordBatch:
        documents, droppable = Documents(batch[column]), in_splits(batch, self.splits)
        self._warn(documents, column, droppable, tally)
        broken: dict[str, np.ndarray] = {}
        cleaned = None
        for name, limits in self.limits.items():
            if name == "c4":
                cleaned = c4.clean(documents, limits)
                documents, found = Documents(cleaned.texts), cleaned.broken
            else:
                found = {rule: RULES[name][rule].broken(documents, limit) for rule, limit in limits.items()}
            broken |= {rule: mask | broken.get(rule, False) for rule, mask in found.items()}
        # Dropped rows are shown as they came.
        kept = drop_for_reasons(batch, broken, self.splits, tally)
        if cleaned is None:
            return kept
        stays = ~(droppable & np.any([np.zeros(len(batch), bool), *broken.values()], axis=0))
        tally.counted.update({rule: int(n[stays & droppable].sum()) for rule, n in cleaned.removed.items()})
        texts = pc.if_else(
            pc.and_(pa.array(droppable), batch[column].is_valid()), cleaned.texts, batch[column]
        )
        return with_columns(kept, kept.schema, {column: texts.filter(pa.array(stays))})

    def _warn(self, documents: Documents, column: str, droppable: np.ndarray, tally: Tally) -> None:
        def needing(what: str) -> str:
            return ", ".join(
                rule
                for name, rules in self.limits.items()
                for rule in rules
                if RULES[name][rule].needs == what
            )

        judged = droppable & documents.can_be_judged
        remedy = "Keep only such text with language, or set them to false in 'limits'."
        if rules := needing("english"):
            message = f"{column!r} does not look like English, which these rules need: {rules}. {remedy}"
            tally.warn_if_common(Finding("not_english", message), documents.looks_foreign[judged])
        if rules := needing("spaces"):
            message = f"{column!r} has no spaces between its words, which these rules need: {rules}. {remedy}"
            tally.warn_if_common(Finding("unspaced_script", message), documents.looks_unspaced[judged])
