"""Builds HTML in which every plain string is escaped, so that no caller can forget to."""

from __future__ import annotations

import html
from collections.abc import Iterable, Sequence
from typing import TypeAlias

from sparkseq.terminal import printable


class Html(str):
    """Text that is markup already. Joining or formatting it gives a plain string, which is escaped."""


Content: TypeAlias = "str | Iterable[Content] | None"


def tag(selector: str, *children: Content, **attributes: object) -> Html:
    """An element from `name.class.class`. Children and attributes that are None are left out."""
    name, *classes = selector.split(".")
    given = {"class": " ".join(filter(None, classes)) or None, **attributes}
    pairs = [f' {k.replace("_", "-")}="{_escape(str(v))}"' for k, v in given.items() if v is not None]
    return Html(f"<{name}{''.join(pairs)}>{_render(children)}</{name}>")


def section(title: str, note: Content, *children: Content) -> Html:
    return tag("section", tag("h2", title), tag("p.note", note) if note else None, children)


def table(header: Sequence[str], rows: Iterable[Sequence[Content]], kind: str = "") -> Html:
    """The first cell of a row names it. A table too wide for the page scrolls by itself."""
    head = tag("thead", tag("tr", (tag("th", name, scope="col") for name in header)))
    body = (
        tag("tr", tag("th", first, scope="row"), (tag("td", cell) for cell in rest)) for first, *rest in rows
    )
    return tag("div.scroll", tag(f"table.{kind}", head, tag("tbody", body)))


def bar(whole: float, **parts: float) -> Html:
    """Parts side by side, each coloured by its keyword."""
    start, shapes = 0.0, []
    for kind, size in parts.items():
        if size > 0 and whole > 0:
            width = max(min(size / whole, 1), 0.004)  # the least that shows
            shapes.append(tag(f"rect.{kind}", x=at(min(start, 1 - width)), width=at(width), height="100%"))
            start += size / whole
    return tag("svg.bar", shapes, aria_hidden="true")


def at(share: float) -> str:
    """A place in a drawing. Percentages let it stretch with the page while its text does not."""
    return f"{100 * share:.4g}%"


def _render(content: Content) -> str:
    if content is None or isinstance(content, Html):
        return content or ""
    return _escape(content) if isinstance(content, str) else "".join(map(_render, content))


def _escape(text: str) -> str:
    return html.escape(printable(text, keep_newlines=True))
