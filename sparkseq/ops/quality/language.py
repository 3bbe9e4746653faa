from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

from sparkseq.engine.execute.frame import Frame
from sparkseq.engine.step import Step
from sparkseq.errors import ConfigError, suggest
from sparkseq.kernels.language import models
from sparkseq.kernels.language.codes import macrolanguage, usual_code
from sparkseq.kernels.language.kernel import LanguageKernel, label_column, languages_by_label, score_column
from sparkseq.ops.shared.splits import splits_option
from sparkseq.plan.op import BuiltinOp
from sparkseq.plan.options import option
from sparkseq.plan.schema import Kind, Schema

_MOST_LISTED = 200


@dataclass(frozen=True, kw_only=True)
class Language(BuiltinOp):
    """Adds `c_lang` and `c_lang_score` for each column `c`, and drops other languages as `wrong_language`.

    The code is ISO 639-1 where there is one, and otherwise ISO 639-3. Text that is too short to tell gets
    `und`, and is kept. It needs the extra `language`; see [Curation](curation.md#language).
    """

    is_kernel: ClassVar[bool] = True
    advice: ClassVar[dict[str, str]] = {
        "wrong_language": "Check 'keep' and 'min_score', and that the sides are not swapped."
    }

    columns: tuple[str, ...] | None = option(
        "Default: those that `keep` names, or else the text columns or the conversation.", None
    )
    keep: tuple[str, ...] | Mapping[str, tuple[str, ...]] | None = option(
        "The languages to keep, for all columns or for each: `{encoder: en, decoder: [de, lb]}`. "
        "`en`, `eng` and `eng_Latn` mean the same.",
        None,
    )
    min_score: float | None = option("Also drops text whose score, from 0 to 1, is lower.", None)
    model: str | None = option("A fastText file, or `hf:ORG/NAME[/FILE]`. Default: py3langid's model.", None)
    splits: tuple[str, ...] = splits_option()

    @property
    def drops_rows(self) -> bool:  # type: ignore[override]
        return self.keep is not None or self.min_score is not None

    def validate(self) -> None:
        if self.min_score is not None and not 0 <= self.min_score <= 1:
            raise ConfigError(f"option 'min_score' must be from 0 to 1, but is {self.min_score:g}")
        if self.keep is None:
            return
        lists = list(self.keep.values()) if isinstance(self.keep, Mapping) else [self.keep]
        if not lists or not all(lists):
            raise ConfigError("option 'keep' has an empty list. Name a language, or leave the option out.")
        for name in self.keep if isinstance(self.keep, Mapping) and self.columns else ():
            if name not in (columns := self.columns or ()):
                raise ConfigError(
                    f"'keep' names {name!r}, which is not in 'columns'. {suggest(name, columns)}"
                )
        if self.model is None:
            self._check_languages(models.open_model(None))

    def check(self, schema: Schema) -> Schema:
        schema.droppable_splits(self.splits)
        for name in self._columns(schema):
            schema = schema.with_column(label_column(name), Kind.TEXT)
            schema = schema.with_column(score_column(name), Kind.OTHER)
        return schema

    def identity(self, step: Step, *inputs: Any) -> Any:
        return self.kernel(()).sha256

    def compile(self, step: Step, frame: Frame) -> Frame:
        return step.kernel(frame, self.kernel(self._columns(frame.schema)))

    def kernel(self, columns: tuple[str, ...]) -> LanguageKernel:
        model = models.open_model(self.model)
        self._check_languages(model)
        given = self.keep if isinstance(self.keep, Mapping) else dict.fromkeys(columns, self.keep)
        keep = {name: tuple(usual_code(c) or c for c in codes) for name, codes in given.items() if codes}
        languages = {
            name: languages_by_label(model, keep.get(name, ()), is_default=self.model is None)
            for name in columns
        }
        return LanguageKernel(self.model, model.sha256, languages, keep, self.min_score, self.splits)

    def _columns(self, schema: Schema) -> tuple[str, ...]:
        named = tuple(self.keep) if isinstance(self.keep, Mapping) else None
        return schema.compared_columns(named if self.columns is None else self.columns)

    def _check_languages(self, model: models.Model) -> None:
        own = set(languages_by_label(model, (), is_default=False).values())
        known = sorted(own | set(filter(None, map(macrolanguage, own))))
        lists = self.keep.values() if isinstance(self.keep, Mapping) else [self.keep or ()]
        for code in (code for codes in lists for code in codes):
            if (usual_code(code) or code) not in known:
                listed = ", ".join(known[:_MOST_LISTED]) + ", …" * (len(known) > _MOST_LISTED)
                raise ConfigError(
                    f"'keep' names {code!r}, which is not the code of a language that the model knows. "
                    f"Give another 'model', or choose from: {listed}."
                )
