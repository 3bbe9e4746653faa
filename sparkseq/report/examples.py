"""Shows an example: its text in its own direction, its pieces, and where it came from."""

from __future__ import annotations

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from itertools import takewhile

from sparkseq.report.markup import Html, tag
from sparkseq.report.samples import Example, Piece, Value

_SPACE_PIECE = "▁"
# These tell a browser which regional forms of the Han characters to draw.
_LANGUAGE_SIGNS = {"ja": re.compile("[\u3041-\u3096\u30a1-\u30fa]"), "ko": re.compile("[\uac00-\ud7a3]")}


def shared_folder(examples: Iterable[Example]) -> str:
    """The start that all file paths have in common, so that the page can give it once."""
    origins = (origin.partition(" (key ")[0] for example in examples for origin in example.origins)
    folders = [origin.split("/")[:-1] for origin in origins if _is_path(origin)]
    shared = [
        names[0] for names in takewhile(lambda names: len(set(names)) == 1, zip(*folders, strict=False))
    ]
    return "/".join(shared) + "/" if any(shared[1:]) else ""


def example_html(example: Example, folder: str) -> Html:
    origins = (tag("bdi.origin", origin.removeprefix(folder), dir="ltr") for origin in example.origins)
    match = example.match and tag("bdi.origin", f"matches {example.match.removeprefix(folder)}", dir="ltr")
    heading = tag("p.from", tag("span", example.place) if example.place else None, origins, match)
    return tag("div.example", heading, tag("dl.values", map(_value, example.values)))


def _is_path(origin: str) -> bool:
    return re.match(r"/|[a-z][a-z0-9+]*:/", origin) is not None


def _value(value: Value) -> Html:
    script = _script(value.text or "".join(piece.text for piece in value.pieces))
    parts = []
    if value.transcript:
        spelled = (
            tag("mark", text, title="has loss") if trained else text for text, trained in value.transcript
        )
        parts.append(tag("p.text", spelled, **script))
    elif value.text is not None:
        parts.append(tag("p.text", value.text, **script) if value.text.strip() else tag("p.blank", "blank"))
    if value.pieces:
        parts.append(tag("p.pieces", map(_piece, value.pieces), **script))
    if value.literal is not None:
        parts.append(tag("p.literal", value.literal))
    name = tag("dt", tag("bdi", value.column), tag("small", value.note) if value.note else None)
    return tag("div", name, tag("dd", parts))


def _piece(piece: Piece) -> Html:
    title = None if piece.id is None else f"id {piece.id}"
    before, space, after = piece.text.replace("\n", r"\n").partition(_SPACE_PIECE)
    spelled = [before, tag("i", space) if space else None, after]
    return tag(f"span.{piece.kind}", spelled, title=title, dir="ltr" if piece.kind else None)


def _script(text: str) -> dict[str, str]:
    """Most letters decide the direction: by the first alone, a tag such as <2ar> would turn Arabic round."""
    kinds = Counter(map(unicodedata.bidirectional, text))
    language = next((code for code, signs in _LANGUAGE_SIGNS.items() if signs.search(text)), "")
    return {"dir": "rtl" if kinds["R"] + kinds["AL"] > kinds["L"] else "ltr", "lang": language}
