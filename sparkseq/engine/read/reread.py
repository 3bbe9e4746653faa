"""A scan's rows as a feed: parsed again if they were only counted, and otherwise as they were staged."""

from __future__ import annotations

import functools
import io
import pickle
import zlib
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import xxhash

from sparkseq.arrays.ragged import offsets_of
from sparkseq.columns import BRANCH, ORIGIN, POSITION
from sparkseq.engine.execute.feed import Feed, Mapped, StoredRows
from sparkseq.engine.execute.scratch import TASK
from sparkseq.engine.execute.tasks import Batches
from sparkseq.engine.read.blocks import CHANGED, SLOT, BlockReport, Piece, open_piece
from sparkseq.engine.read.scan import Scan
from sparkseq.errors import DataError
from sparkseq.formats.base import LINE, Block, UnreadableError
from sparkseq.formats.compression import stored_chunks

_PACKED_TOGETHER = 256
# The checksums may be from the stage cache, which would hand them to every rerun.
_IF_SO_AGAIN = "If it changed but kept its size and time, run with --force."


class Reread(Feed):
    def __init__(self, scan: Scan, reports: Sequence[BlockReport], origins: Sequence[int]) -> None:
        """`origins` has that of the line before each block."""
        blocks = [(report, origin) for report, origin in zip(reports, origins, strict=True) if report.rows]
        hidden = [(POSITION, pa.int64()), (BRANCH, pa.string()), (ORIGIN, pa.int64())]
        self.schema = pa.schema([*scan.parser.schema, *((n, pa.string()) for n in scan.captures), *hidden])
        self.edges = offsets_of(np.array([report.rows for report, _ in blocks], np.int64))
        self.filled = offsets_of(np.array([report.bytes for report, _ in blocks], np.int64))
        self.task_bytes, self._parser = scan.block_bytes, scan.parser
        # Every task gets the whole list, and unpacks only its own part.
        pieces = [(scan.piece(r.file, r.start, r.stop), r.checksum, origin) for r, origin in blocks]
        self._packed = [
            zlib.compress(pickle.dumps(pieces[first : first + _PACKED_TOGETHER]), 1)
            for first in range(0, len(pieces), _PACKED_TOGETHER)
        ]

    def read(self, start: int, stop: int) -> Batches:
        for number in (numbers := self.parts_between(start, stop)):
            group, index = divmod(number, _PACKED_TOGETHER)
            if number == numbers.start or not index:
                pieces = pickle.loads(zlib.decompress(self._packed[group]))
            piece, checksum, origin = pieces[index]
            position = int(self.edges[number])
            stream = io.BufferedReader(io.BytesIO(_unchanged(piece, checksum)))  # type: ignore[type-var]
            for batch in self._parser.parse(stream, Block(piece.path, is_first=piece.start == 0)):
                skipped = max(start - position, 0)
                if len(wanted := batch[skipped : stop - position]):
                    yield self._placed(wanted, piece, position + skipped, origin)
                position += len(batch)
                if position >= stop:
                    return

    def _placed(self, batch: pa.RecordBatch, piece: Piece, position: int, origin: int) -> pa.RecordBatch:
        *captures, branches = (
            pa.repeat(pa.scalar(v, pa.string()), len(batch)) for v in (*piece.captures, "")
        )
        positions = pa.array(np.arange(position, position + len(batch), dtype=np.int64))
        values = batch.columns[: len(self._parser.schema)]
        columns = [*values, *captures, positions, branches, pc.add(batch[LINE], origin)]
        return pa.RecordBatch.from_arrays(columns, schema=self.schema)


def staged_rows(
    scan: Scan, reports: Sequence[BlockReport], positions: Sequence[int], origins: Sequence[int]
) -> Feed:
    """Takes the blocks in source order, with the position of each and the origin of the line before it."""
    assert scan.folder is not None
    keys = np.array([_block_key(report.task, report.slot) for report in reports], np.int64)
    # The members of an archive are read in the order that it holds them.
    in_order = bool(((keys == _block_key(keys >> 32, 0)) | (keys == np.append(-2, keys[:-1]) + 1)).all())
    files = [file for report in reports for file in report.stored]
    stored = StoredRows(scan.folder, files, scan.block_parser().schema, scan.block_bytes, is_aligned=in_order)
    table = np.array([keys, positions, origins], np.int64)[:, np.argsort(keys)]
    return Mapped(stored, functools.partial(_placed, [*scan.parser.schema.names, *scan.captures], table))


def _block_key(task: Any, slot: Any) -> Any:
    return (task << 32) + slot


def _placed(names: list[str], blocks: np.ndarray, batch: pa.RecordBatch) -> pa.RecordBatch:
    keys = _block_key(batch[TASK].to_numpy().astype(np.int64), batch[SLOT].to_numpy())
    _, positions, origins = blocks[:, np.searchsorted(blocks[0], keys)]
    hidden = pc.add(batch[POSITION], positions), pa.repeat("", len(batch)), pc.add(batch[LINE], origins)
    columns = [*(batch[name] for name in names), *hidden]
    return pa.RecordBatch.from_arrays(columns, [*names, POSITION, BRANCH, ORIGIN])


def _unchanged(piece: Piece, checksum: int) -> bytes:
    try:
        with open_piece(piece) as stream:
            content = b"".join(stored_chunks(stream))  # `read()` would take 8 KB at a time
    except (UnreadableError, FileNotFoundError):
        content = None
    if content is None or xxhash.xxh3_64_intdigest(content) != checksum:
        raise DataError(f"{piece.path} {CHANGED} {_IF_SO_AGAIN}")
    return content
