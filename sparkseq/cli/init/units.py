"""Whether one text of a plain file is a line, a paragraph or the whole file."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

from sparkseq.cli.init.files import Corpus, Side
from sparkseq.cli.init.names import holds_code
from sparkseq.cli.init.notes import doubt
from sparkseq.cli.init.second_look import count_lines

_FILES_SEEN, _FEWEST_FILES = 20, 4
_WRAP_WIDTHS = range(60, 101)
_SEPARATOR = re.compile(r"^(<\|\w+\|>|</s>|</doc>|\f|-DOCSTART-)\s*$", re.MULTILINE)


def unit_options(corpus: Corpus, head: str, encoding: str) -> dict[str, Any]:
    """For `read_text`. `head` is the start of the first file."""
    sides, notes = corpus.training_sides, corpus.notes
    if len(sides) == 2:
        if not _are_documents(sides, encoding):
            return {}
        note = "Most files differ from their partners in their number of lines, so each file is one text."
        notes.append(doubt(f"{note} If they should go together line by line, remove `unit`."))
        return {"unit": "file"}
    if all(map(holds_code, sides[0].files)):
        note = "By its name, this is source code or markup, so each file is one text. See `unit` for others."
        notes.append(doubt(note) if len(sides[0].files) < _FEWEST_FILES else note)
        return {"unit": "file"}
    if _is_wrapped(head):
        unit = "paragraph" if re.search(r"\S\s*\n\r?\n\s*\S", head) else "file"
        note = f"The lines seem to be wrapped at a fixed width, so each {unit} is one text."
        notes.append(doubt(f"{note} If each line is a text, remove `unit`."))
        return {"unit": unit}
    if len(separators := _SEPARATOR.findall(head)) > 1:
        note = (
            f"Lines of {separators[0]!r} seem to part documents, but each line is read as one text, those "
            "too. To keep the documents whole, set unit: file, and cut it with `compute` and `explode`."
        )
        notes.append(doubt(note))
    else:
        notes.append(
            "Each line is one text. If texts run over several lines, set unit: paragraph or unit: file."
        )
    return {}


def _are_documents(sides: Sequence[Side], encoding: str) -> bool:
    first, second = (side.files for side in sides)
    if len(first) != len(second) or len(first) < _FEWEST_FILES:
        return False
    pairs = list(zip(first, second, strict=True))[:_FILES_SEEN]
    unequal = sum(count_lines(one, encoding) != count_lines(other, encoding) for one, other in pairs)
    return unequal > len(pairs) / 2


def _is_wrapped(head: str) -> bool:
    """Most lines are nearly as long as the longest ones, and stop inside a sentence."""
    lines = sorted((line for line in head.splitlines() if line.strip()), key=len)
    if len(lines) < 10 or (width := len(lines[len(lines) * 95 // 100])) not in _WRAP_WIDTHS:
        return False
    unfinished = (line for line in lines if len(line) > 0.8 * width and re.search(r"[\w,]$", line.rstrip()))
    return sum(1 for _ in unfinished) > len(lines) / 2 and len(set(map(len, lines))) > 5
