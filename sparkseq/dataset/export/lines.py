"""Line-aligned files of text or of pieces: line i of each file is example i."""

from __future__ import annotations

import itertools
import logging
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from sparkseq.arrays.sequence_column import SequenceColumn, sequence_columns
from sparkseq.dataset.export.documents import whole_documents
from sparkseq.dataset.export.target import Target
from sparkseq.dataset.read.shard_reader import Shard, scan
from sparkseq.errors import ConfigError, DataError
from sparkseq.figures import count
from sparkseq.vocab.tokenizer import Tokenizer

log = logging.getLogger("sparkseq")

_SIDES = ("encoder", "decoder")
_TEXT_TYPES = ("string", "large_string")
# All that some reader takes for the end of a line; Python's splitlines takes the most.
_LINE_BREAK = re.compile("\r\n|[\n\r\v\f\x1c-\x1e\x85\u2028\u2029]")
_SPACE = re.compile(r"\s")
_ENDING = re.compile(r"(?P<txt>\.txt)?(?P<compression>\.(?:gz|bz2|zst))?$")

VocabNamed = Callable[[str], Tokenizer]
Lines = Iterator[list[str]]  # in batches


def write_aligned(
    manifest: dict[str, Any], shards: Sequence[Shard], target: Target, vocab: VocabNamed, *, as_pieces: bool
) -> int:
    source = (_Pieces if as_pieces else _Texts)(manifest, shards, vocab)
    stems, ending = source.stems(), _ENDING.search(target.path)
    assert ending is not None
    endings = ["txt"] if len(stems) == 1 and stems[0] not in _SIDES else stems
    base, compression = target.path[: ending.start()], ending["compression"] or ""
    files = [target.create(f"{base}.{own.replace('/', '_')}{compression}") for own in endings]
    totals = []
    for stem, file in zip(stems, files, strict=True):
        totals.append(0)
        for lines in filter(None, source.lines(stem)):
            file.write("\n".join([*lines, ""]).encode())
            totals[-1] += len(lines)
    if len(set(totals)) > 1:
        found = " and ".join(f"{total:,} in {stem}" for stem, total in zip(stems, totals, strict=True))
        raise DataError(f"the columns hold unequal numbers of examples ({found}). Export before pack.")
    return totals[0]


class _Source:
    """Finds what each file is made from: a stored column with this suffix and type, or else ids."""

    suffix: str
    lacking: str

    def __init__(self, manifest: dict[str, Any], shards: Sequence[Shard], vocab: VocabNamed) -> None:
        self.manifest, self.shards, self.vocab = manifest, shards, vocab
        self.ids = {column.stem: column for column in sequence_columns(manifest["columns"]) if column.vocab}
        self.stored = [
            name.removesuffix(self.suffix)
            for name, entry in manifest["columns"].items()
            if name.endswith(self.suffix) and self.holds(entry["type"])
        ]

    def holds(self, kind: str) -> bool:
        raise NotImplementedError

    def lines(self, stem: str) -> Lines:
        raise NotImplementedError

    def stems(self) -> list[str]:
        if any(column.role for column in self.ids.values()):
            raise ConfigError("a line cannot hold a conversation's turns and loss mask. Export it as jsonl.")
        names = self.manifest["columns"]
        sides = [side for side in _SIDES if any(side + end in names for end in ("", "_ids", "_pieces"))]
        usable = [*self.ids, *(self.stored if self.suffix else {"text"}.intersection(self.stored))]
        stems = sides or (["text"] if "text" in usable else list(dict.fromkeys(usable)))
        if not stems or not {*self.ids, *self.stored}.issuperset(stems):
            raise ConfigError(f"this dataset has the columns {', '.join(names)}, but {self.lacking}")
        return stems

    def stored_values(self, stem: str) -> Iterator[list[Any]]:
        name = stem + self.suffix
        return (batch[name].to_pylist() for batch in scan(self.shards, [name]))

    def documents(self, column: SequenceColumn) -> Iterator[list[list[int]]]:
        for batch in whole_documents(column, self.shards):
            ids = batch.values[:, 0].tolist()
            yield [ids[start:stop] for start, stop in itertools.pairwise(batch.offsets.tolist())]


class _Texts(_Source):
    suffix = ""
    lacking = (
        "the text format needs text or ids of `text`, or of `encoder` and `decoder`. Keep or select those."
    )

    def holds(self, kind: str) -> bool:
        return kind in _TEXT_TYPES

    def lines(self, stem: str) -> Lines:
        broken = 0
        for texts in self.stored_values(stem) if stem in self.stored else self._decoded(self.ids[stem]):
            joined = [_LINE_BREAK.subn(" ", text or "") for text in texts]
            broken += sum(bool(breaks) for _, breaks in joined)
            yield [line for line, _ in joined]
        if broken:
            log.warning(
                "%s: in %s, each line break became a space. The jsonl format keeps them.",
                *(stem, count(broken, "example")),
            )

    def _decoded(self, column: SequenceColumn) -> Iterator[list[str]]:
        log.warning(
            "%s: the text is decoded from ids, so it is as the vocabulary normalised it, and lacks what that "
            "does not know. For references to score against, give tokenize keep_text: true, and do not pack.",
            column.stem,
        )
        return map(self.vocab(column.vocab or "").decode, filter(None, self.documents(column)))


class _Pieces(_Source):
    suffix = "_pieces"
    lacking = "the pieces format needs ids or pieces of each text. Add tokenize."

    def holds(self, kind: str) -> bool:
        return re.fullmatch(r"(large_)?list<\w+: (large_)?string>", kind) is not None

    def lines(self, stem: str) -> Lines:
        if column := self.ids.get(stem):
            vocabs = [self.vocab(column.vocab or "")]
            rows: Iterator[Any] = (map(vocabs[0].pieces, batch) for batch in self.documents(column))
        else:
            vocabs, rows = list(map(self.vocab, self.manifest.get("vocabs", ()))), self.stored_values(stem)
        starts, ends = _outer_pieces(vocabs)
        spelled = 0
        for batch in rows:
            lines = []
            for row in batch:
                pieces = _inner(row or [], starts, ends)
                if _SPACE.search("".join(pieces)):
                    pieces, spelled = [_SPACE.sub(_as_bytes, piece) for piece in pieces], spelled + 1
                lines.append(" ".join(pieces))
            yield lines
        if spelled:
            log.warning(
                "%s: in %s, a piece holds white space, which is spelled as bytes such as <0x0A>.",
                *(stem, count(spelled, "example")),
            )


def _outer_pieces(vocabs: Sequence[Tokenizer]) -> tuple[set[str], set[str]]:
    """What tokenize may have put around a text. Marian and fairseq add their own."""
    starts: set[str] = set()
    ends: set[str] = set()
    for vocab in vocabs:
        before, after = vocab.frame() or ([], [])
        starts.update(vocab.pieces(token for token in (vocab.bos_id, *before) if token is not None))
        ends.update(vocab.pieces(token for token in (vocab.eos_id, *after) if token is not None))
    return starts, ends


def _inner(pieces: list[str], starts: set[str], ends: set[str]) -> list[str]:
    start, stop = 0, len(pieces)
    while start < stop and pieces[start] in starts:
        start += 1
    while start < stop and pieces[stop - 1] in ends:
        stop -= 1
    return pieces[start:stop]


def _as_bytes(space: re.Match[str]) -> str:
    return "".join(f"<0x{byte:02X}>" for byte in space[0].encode())
