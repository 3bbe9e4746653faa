"""URIs as messages may show them."""

from __future__ import annotations

import os
import re

URI = re.compile(r"([A-Za-z][A-Za-z0-9+.-]+):/")

# The second form is for a password with a bare slash, as S3 keys have. Digits before a slash are a port.
_LOGIN = re.compile(r"(?<=://)(?:[^/]*:[^/]*@|[^/]*:(?!\d+/)[^@?]*@)")


def without_secrets(path: str | os.PathLike[str]) -> str:
    """The path without the password or the options that a URI may hold."""
    text = os.fspath(path)
    return _LOGIN.sub("", text).partition("?")[0] if URI.match(text) else text
