"""Users' text on a terminal stays text."""

from __future__ import annotations

import re

# Controls, line breaks, lone surrogates, and the marks that reorder what follows them.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str, *, keep_newlines: bool = False) -> str:
    """The text with each character that a terminal would obey written as its escape."""

    def escape(match: re.Match[str]) -> str:
        return match[0] if keep_newlines and match[0] == "\n" else ascii(match[0])[1:-1]

    return _UNSAFE.sub(escape, text)
