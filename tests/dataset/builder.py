"""Writes datasets without Spark, through the code that a run writes them with."""

import io
import json
import random
from pathlib import Path
from unittest import mock

import pyarrow as pa
import pyarrow.parquet as pq

from sparkseq.columns import ORIGIN, is_hidden
from sparkseq.dataset.format import shard_writer as shards
from sparkseq.dataset.format.card import data_card
from sparkseq.dataset.format.commit import MANIFEST_NAME
from sparkseq.dataset.format.manifest import assemble_manifest, manifest_bytes
from sparkseq.dataset.format.sources import Sources
from sparkseq.dataset.format.totals import SplitTotals
from sparkseq.storage.paths import locate
from sparkseq.vocab.tokenizer import Tokenizer

ATTEMPT = "data/first"
IDS = pa.list_(pa.int32())
PAD, EOS, UNK, BOS = 0, 1, 2, 3


class Output(io.FileIO):
    def __init__(self, root, name):
        path = Path(root, ATTEMPT, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        super().__init__(path, "w")
        self.name = f"{ATTEMPT}/{name}"


def table(**columns):
    """Columns named `*_ids` and `*_segment_lengths` get their stored type."""
    is_int32 = ("_ids", "_segment_lengths")
    return pa.table({k: pa.array(v, IDS) if k.endswith(is_int32) else v for k, v in columns.items()})


def tensors(kind, rows, axes=(1,)):
    stored = pa.struct([("values", pa.list_(kind)), ("shape", pa.list_(pa.int64()))])
    return pa.array([{"values": values, "shape": [*axes, len(values)]} for values in rows], stored)


def pairs(count, longest=9, seed=0):
    """Each encoder side starts with 10 plus its row number, which `numbers` reads back."""
    rng = random.Random(seed)

    def ids(first):
        return [first, *(rng.randrange(4, 100) for _ in range(rng.randrange(longest - 1))), EOS]

    return table(encoder_ids=[ids(10 + n) for n in range(count)], decoder_ids=[ids(7) for _ in range(count)])


def numbers(batch):
    """The row numbers in a plain batch of `pairs`, filler left out."""
    return [
        int(ids[0]) - 10
        for ids, mask in zip(batch["encoder_ids"], batch["encoder_mask"], strict=True)
        if mask[0]
    ]


def as_lists(batch):
    return {key: value if isinstance(value, list) else value.tolist() for key, value in batch.items()}


def build(
    root,
    splits,
    *,
    shard_rows=1_000_000,
    group_bytes=shards.GROUP_BYTES,
    entries=None,
    vocab=None,
    model=b"not a model",
    sources=None,
    quarantine=None,
    vocabs=None,
    **more,
):
    """`splits` is a table, or a dict of them. `entries` and `vocab` add to what the manifest would say.

    Tokenizers in `vocabs`, by name, take the place of the one made-up vocabulary "shared".
    """
    splits = splits if isinstance(splits, dict) else {"train": splits}
    schema = next(iter(splits.values())).schema
    columns = {field.name: _entry(field, entries or {}) for field in schema if not is_hidden(field.name)}
    table_of_files = sources or Sources()
    summaries = {}
    for split, rows in splits.items():
        if sources is None:
            first = table_of_files.add(f"{split}.txt", len(rows))
            rows = rows.append_column(ORIGIN, pa.array(range(first, first + len(rows)), pa.int64()))
        with mock.patch.object(shards, "GROUP_BYTES", group_bytes):
            summaries[split] = SplitTotals(columns)
            for index, start in enumerate(range(0, len(rows), shard_rows)):
                name = f"{split}/part-{index:05}"
                summaries[split].add(index, write_shard(root, name, rows.slice(start, shard_rows), columns))

    facts = {"size": 32_000, "pad_id": PAD, "eos_id": EOS, "unk_id": UNK, "bos_id": BOS, "extra_ids": 0}
    vocabs = {"shared": Tokenizer(model, facts | (vocab or {}))} if vocabs is None else vocabs
    aside = [] if quarantine is None else [_set_aside(root, quarantine)]
    manifest = assemble_manifest(locate(root), ATTEMPT, columns, summaries, vocabs, table_of_files, aside)
    manifest |= {"fingerprint": "0" * 64, **more}
    Path(root, MANIFEST_NAME).write_bytes(manifest_bytes(manifest))
    Path(root, "README.md").write_text(data_card(manifest))
    return Path(root)


def write_shard(root, name, rows, columns, batch_rows=10_000):
    writer = shards.ShardWriter(rows.schema, columns, lambda file: Output(root, file), name)
    for batch in rows.to_batches(batch_rows):
        writer.write(batch)
    return writer.close()


def edit_manifest(root, change):
    path = Path(root, MANIFEST_NAME)
    manifest = json.loads(path.read_text())
    change(manifest)
    path.write_text(json.dumps(manifest))


def _entry(field, entries):
    entry = {"type": str(field.type)}
    if field.name.endswith("_ids") and field.type == IDS:
        entry.update(sequence=True, vocab="shared", bos=False, eos=True, unk_id=UNK, byte_ids=[4, 6])
    return {**entry, **entries.get(field.name, {})}


def _set_aside(root, rows):
    file = shards.CheckedFile(Output(root, "quarantine/part-00000.parquet"))
    pq.write_table(rows, file)
    return {**file.finish(), "rows": len(rows)}
