"""Which two languages of a translation memory make the pair."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Sequence

from sparkseq.cli.init.names import input_first
from sparkseq.cli.init.notes import doubt, named
from sparkseq.cli.init.reading import Part, Reading, opened
from sparkseq.engine.read.listing import InputFile
from sparkseq.errors import ConfigError, DataError
from sparkseq.formats.base import Block
from sparkseq.formats.tmx import Languages, TmxParser, language_code
from sparkseq.plan.schema import SIDES

_FILES_SEEN, _UNITS_SEEN = 5, 5000


def tmx_reading(files: Sequence[InputFile], asked: Sequence[str], encoding: str, notes: list[str]) -> Reading:
    seen = [_languages(file, encoding) for file in files[:: 1 + len(files) // _FILES_SEEN]]
    found = sum((each.found for each in seen), Counter[str]())
    codes = [code for code, _ in found.most_common() if code]
    if len(codes) < 2:
        held = f"only {named(codes)}" if codes else "none"
        raise DataError(f"a pair needs two languages, but the start of {files[0].name} has {held}.")
    # A region is left out unless it tells two codes apart, so that later files may have other regions.
    short = [code.partition("-")[0] for code in codes]
    names = [each if short.count(each) == 1 else code for code, each in zip(codes, short, strict=True)]
    if asked:
        if len(asked) != 2 or not set(map(language_code, asked)) <= {*codes, *short}:
            raise ConfigError(
                f"for TMX, give --field twice, each with one of the languages {named(codes, 30)}."
            )
        pair = list(asked)
    else:
        source = next((name for name, code in zip(names, codes, strict=True) if code == seen[0].source), None)
        first = source or min(names, key=lambda name: input_first(name)[:2])
        # Two regions of one language are a pair only if there is nothing else.
        others = [name for name in names if name.partition("-")[0] != first.partition("-")[0]]
        pair = [first, (others or [name for name in names if name != first])[0]]
        notes.append(
            f"The pairs go from {named(pair[:1])} to {named(pair[1:])}; see `encoder` and `decoder`."
        )
        if unread := [name for name in names if name not in pair]:
            note = f"These languages are not read: {named(unread, 30)}. To choose, give --field A --field B."
            notes.append(doubt(note))
    texts = {side: [Part(side)] for side in SIDES}
    return Reading(op="read_tmx", options=dict(zip(SIDES, pair, strict=True)), texts=texts)


def _languages(file: InputFile, encoding: str) -> Languages:
    block = Block(file.name)
    with opened(file) as stream:
        for _ in itertools.islice(
            TmxParser(codes=("-", "+"), encoding=encoding).units(stream, block), _UNITS_SEEN
        ):
            pass
    return block.facts
