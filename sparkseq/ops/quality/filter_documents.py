from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import ClassVar

from sparkseq.engine.execute.frame import Frame
from sparkseq.engine.step import Step
from sparkseq.errors import ConfigError, suggest
from sparkseq.kernels.documents.kernel import DocumentKernel
from sparkseq.kernels.documents.rules import RULES, Rule, RuleSet
from sparkseq.ops.shared.sequence_doubts import warn_of_character_offsets
from sparkseq.ops.shared.splits import refuse_new_split, splits_option
from sparkseq.plan.op import BuiltinOp
from sparkseq.plan.options import option
from sparkseq.plan.schema import Schema


@dataclass(frozen=True, kw_only=True)
class FilterDocuments(BuiltinOp):
    """Drops documents by the published quality rules of Gopher, C4 and FineWeb.

    Each rule is a drop reason, and a document counts under the first that it breaks. `c4` also removes
    lines from the documents that it keeps. [Curation](curation.md#document-quality) lists the rules, and
    says which suit only English.
    """

    is_kernel: ClassVar[bool] = True
    drops_rows: ClassVar[bool] = True
    advice: ClassVar[dict[str, str]] = {
        **dict.fromkeys(
            ("too_few_words", "too_few_sentences", "top_2gram", "top_3gram", "top_4gram"),
            "These rules are for whole documents. Check that a row is not a single line of one.",
        ),
        "few_stop_words": "That rule is for English. For other text, set limits: {few_stop_words: false}.",
    }

    rules: tuple[RuleSet, ...] = option(
        "The rule sets, in the order in which they apply.",
        ("gopher_quality", "gopher_repetition"),
        positional=True,
    )
    limits: Mapping[str, float | bool | None] | None = option(
        "Other thresholds, by rule: `{too_few_words: 20, few_stop_words: false}`. `false` turns a rule off.",
        None,
    )
    columns: tuple[str, ...] | None = option("Default: the text columns.", None)
    splits: tuple[str, ...] = splits_option()

    def validate(self) -> None:
        if not self.rules or len(set(self.rules)) < len(self.rules):
            raise ConfigError(f"option 'rules' must name one or more of {', '.join(RULES)}, each once")
        known = {name: rule for chosen in self.rules for name, rule in RULES[chosen].items()}
        for name, limit in (self.limits or {}).items():
            if name not in known:
                home = next((each for each, rules in RULES.items() if name in rules), None)
                hint = f"It belongs to {home}: add that to 'rules'." if home else suggest(name, known)
                raise ConfigError(f"'limits' names {name!r}, which is not among this step's rules. {hint}")
            if limit is not None and not isinstance(limit, bool):
                _check_limit(name, known[name], limit)

    def check(self, schema: Schema) -> Schema:
        columns = schema.text_columns(self.columns)
        schema.droppable_splits(self.splits)
        if "c4" not in self.rules:
            return schema
        for name in columns:
            refuse_new_split(schema, name)
            if f"{name}_ids" in schema.tokens:
                raise ConfigError(
                    f"c4 removes lines, which '{name}_ids' would keep. Move it before tokenize."
                )
        spares_some = schema.may_hold_out and not {*self.splits} >= {*(schema.splits or [""])}
        return replace(
            schema, separated=False, veils=schema.veils + spares_some, history=schema.history | {"c4"}
        )

    def compile(self, step: Step, frame: Frame) -> Frame:
        columns = frame.schema.text_columns(self.columns)
        if "c4" in self.rules:  # which removes lines
            warn_of_character_offsets(step, frame, columns)
        return step.kernel(frame, self.kernel(columns))

    def kernel(self, columns: tuple[str, ...]) -> DocumentKernel:
        return DocumentKernel(
            columns, {chosen: self._limits_of(chosen) for chosen in self.rules}, self.splits
        )

    def _limits_of(self, chosen: RuleSet) -> dict[str, float]:
        given = {name: (self.limits or {}).get(name, True) for name in RULES[chosen]}
        return {
            name: RULES[chosen][name].limit or 0 if limit is True else limit
            for name, limit in given.items()
            if limit is not None and limit is not False
        }


def _check_limit(name: str, rule: Rule, limit: float) -> None:
    if rule.limit is None:
        raise ConfigError(f"the rule {name!r} has no threshold, so its limit can only be true or false")
    if limit < 0 or math.isinf(limit) or (rule.is_share and limit > 1):
        wanted = "a share from 0 to 1" if rule.is_share else "a number from 0 up"
        raise ConfigError(f"the limit of {name!r} must be {wanted}, such as {rule.limit}, but is {limit:g}")
