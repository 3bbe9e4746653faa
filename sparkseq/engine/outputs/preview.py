"""A quick look at what a pipeline makes of the start of its input."""

from __future__ import annotations

import html
import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from sparkseq.arrays.rows import python_rows
from sparkseq.columns import ORIGINS
from sparkseq.engine.execute.frame import Frame
from sparkseq.engine.execute.run import Run
from sparkseq.engine.outputs.results import in_source_order
from sparkseq.figures import count, percent
from sparkseq.plan.tree import Tree
from sparkseq.terminal import printable
from sparkseq.vocab.transcript import CLOSE, OPEN, marked, shortened, stretches

PREVIEW_ROWS = 2000
_SHOWN_CHARS = 400


@dataclass(frozen=True, repr=False)
class Preview:
    """Prints as text, and shows as a table in a notebook."""

    rows: list[dict[str, Any]]
    _shown: list[tuple[str, list[tuple[str, str]]]]  # each row's origin, and its labelled values
    _title: str

    def __repr__(self) -> str:
        lines = [self._title]
        for origin, values in self._shown:
            width = max(len(label) for label, _ in values)
            lines += ["", origin, *(f"  {label:{width}}  {text}" for label, text in values)]
        return "\n".join(map(printable, lines))

    def _repr_html_(self) -> str:
        def cell(tag: str, text: str, more: str = "") -> str:
            return f'<{tag} dir="auto" style="text-align:start"{more}>{html.escape(text)}</{tag}>'

        rows = [
            row
            for origin, values in self._shown
            for row in [
                cell("th", origin, ' colspan="2"'),
                *(cell("td", k) + cell("td", v) for k, v in values),
            ]
        ]
        return f"<p>{html.escape(self._title)}</p><table>{''.join(f'<tr>{row}</tr>' for row in rows)}</table>"


def preview(run: Run, tree: Tree, wanted: int) -> Preview:
    frame, batches = in_source_order(run, tree)
    rows = list(itertools.islice((row for batch in batches() for row in python_rows(batch)), wanted))
    shown = [
        (
            " and ".join(run.record.describe_origins({name: row.get(name) for name in ORIGINS}))
            or f"row {number}",
            list(_labelled(frame, row)),
        )
        for number, row in enumerate(rows, 1)
    ]
    title = (
        f"Preview on a sample: at most the first {run.settings.preview_rows:,} rows of each input. "
        "A full run's vocabulary, splits and packing will differ."
    )
    visible = [{name: row[name] for name in frame.schema.columns} for row in rows]
    return Preview(visible, shown, title if rows else f"{title} No row of the sample was left.")


def _labelled(frame: Frame, row: dict[str, Any]) -> Iterator[tuple[str, str]]:
    masks = {tokens.loss_column for tokens in frame.schema.tokens.values() if tokens.loss}
    for name in (name for name in frame.schema.columns if name not in masks):
        tokens, value = frame.schema.sequence(name), row[name]
        if not tokens.vocab or value is None:
            yield name, _cut(str(value))
            continue
        vocab = frame.vocabs[tokens.vocab]
        ids = [token for token in value[:_SHOWN_CHARS] if 0 <= token < len(vocab)]
        if (tokens.role or tokens.loss) and all(0 <= token < len(vocab) for token in value):
            loss = row[tokens.loss_column] if tokens.loss else None
            yield f"{name} as text", marked(shortened(stretches(vocab, value, loss)))
        else:
            yield f"{name} as text", _cut(vocab.decode(ids))
        yield f"{name} as pieces", _cut(" ".join(vocab.pieces(ids)))
        if tokens.loss:
            trained, total = (
                sum(row[tokens.loss_column]),
                row[tokens.length_column] if tokens.padded else len(value),
            )
            yield (
                f"{OPEN}with loss{CLOSE}",
                f"{trained:,} of {count(total, 'token')} ({percent(trained, total)})",
            )


def _cut(text: str) -> str:
    return text if len(text) <= _SHOWN_CHARS else text[:_SHOWN_CHARS] + "…"
