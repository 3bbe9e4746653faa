"""One spelling for each language: ISO 639-1 where it has a code, and otherwise ISO 639-3."""

from __future__ import annotations

import functools
from types import ModuleType

from sparkseq.errors import require

UNDETERMINED = "und"
# CLDR would turn `tl` into `fil`, and Serbo-Croatian into Serbian. Models say `no` or `nb` for the same text.
_OWN = {"fil": "tl", "nb": "no"}
_SERBO_CROATIAN = ("sh", "hbs")


@functools.cache
def usual_code(code: str) -> str | None:
    """`en` for `en`, `eng`, `eng_Latn` and `en-GB`. None for what is no language code."""
    if code.lower() in _SERBO_CROATIAN:
        return "sh"
    try:
        language = _langcodes().Language.get(code).prefer_macrolanguage().language
    except ValueError:
        return None
    return _OWN.get(language, language)


def macrolanguage(code: str) -> str | None:
    """`zh` for Cantonese, and `ar` for Egyptian Arabic. One with two letters, as Indonesian, stands alone."""
    return _langcodes().data_dicts.MACROLANGUAGES.get(code) if len(code) == 3 else None


def _langcodes() -> ModuleType:
    return require("langcodes", extra="language", purpose="The op language")
