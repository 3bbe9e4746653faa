"""Writes a dataset: skip or refuse, compile, store the shards, and commit by the manifest."""

from __future__ import annotations

import contextlib
import functools
import json
import time
import uuid
from collections import Counter
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

import pyarrow as pa

from sparkseq.columns import SPLIT, TRAIN
from sparkseq.dataset.format import attempts, file_lists
from sparkseq.dataset.format.commit import commit, finish_commit
from sparkseq.dataset.format.manifest import assemble_manifest, manifest_bytes
from sparkseq.dataset.format.shard_writer import ShardWriter
from sparkseq.dataset.format.totals import SplitTotals
from sparkseq.engine.dropped import keep_dropped
from sparkseq.engine.execute.frame import Frame
from sparkseq.engine.execute.row_tasks import absorb_each, run_rows
from sparkseq.engine.execute.run import Run
from sparkseq.engine.execute.sharding import PlannedShard
from sparkseq.engine.execute.staging import shard_plan
from sparkseq.engine.execute.tasks import TaskFiles
from sparkseq.engine.outputs import gates, versions
from sparkseq.engine.outputs.by_source import by_source, counting_sources
from sparkseq.engine.outputs.caching import keeping_stages
from sparkseq.engine.outputs.card_and_report import (
    REPORT_NAME,
    refresh_card_and_report,
    write_card_and_report,
    write_failed_report,
)
from sparkseq.engine.outputs.described import stored_columns
from sparkseq.engine.walk import Walk
from sparkseq.errors import ConfigError, DataError
from sparkseq.plan.node import digest_of, name_object
from sparkseq.plan.op import NO_IDENTITY
from sparkseq.plan.output import Output
from sparkseq.plan.tree import Tree
from sparkseq.report import review
from sparkseq.storage.location import Location

_SHARDS_IN_A_FOLDER = 1000


def write_dataset(run: Run, tree: Tree, output: Output, root: Location) -> tuple[dict[str, Any], bool]:
    """Returns the manifest, and whether this call wrote it."""
    attempts.check_writable(root)
    walk = Walk(run, tree)
    inputs = walk.identities()
    unknown = [
        tree.where(node) for node, found in zip(tree.steps, inputs, strict=True) if found is NO_IDENTITY
    ]
    layout = [output.shuffle, output.seed, output.shard_bytes, output.version, output.report_examples]
    layout += ["keep_dropped"] * (output.dropped_detail == "values")
    fingerprint = digest_of([tree.root.digest, uuid.uuid4().hex if unknown else inputs, layout])
    try:
        existing = attempts.current_manifest(root)
    except DataError:
        if not output.overwrite:
            raise
        existing = None
    if existing and existing["fingerprint"] == fingerprint:
        if (
            not output.force
            and gates.can_judge(output.expect, existing)
            and attempts.is_whole(root, existing)
        ):
            return _up_to_date(run, tree, output, root, existing), False
    elif existing and not output.overwrite:
        reason = _difference(existing, _pipeline(tree), unknown)
        raise ConfigError(
            f"{root.shown} already holds a dataset, and {reason}. "
            "To replace it, set overwrite: true (or pass --overwrite); otherwise name another path."
        )

    def store() -> dict[str, Any]:
        manifest = _store(run, walk.compile(), tree, output, root, fingerprint)
        if missed := gates.misses(
            output.expect, tree, manifest, gates.rows_of(existing) if existing else None
        ):
            report = write_failed_report(root, manifest, missed)
            kept = ", and the dataset that was there is left as it was" if existing else ""
            outcome = f"Nothing was published{kept}. This run's report is {report.shown}"
            raise gates.failure(f"the run for {root.shown}", missed, outcome)
        return manifest

    return _attempt(run, root, keeping_stages(run, tree, inputs, output), store), True


def _up_to_date(
    run: Run, tree: Tree, output: Output, root: Location, existing: dict[str, Any]
) -> dict[str, Any]:
    finish_commit(root)
    refresh_card_and_report(root)
    if changes := versions.differences(existing):
        run.record.warn("versions_differ", changes)
    codes = dict(zip(existing["warnings"], existing["warning_codes"], strict=True))
    codes |= zip(run.record.warnings, run.record.warning_codes, strict=True)
    manifest = {**existing, "warnings": list(codes), "warning_codes": list(codes.values())}
    # The expectations are no part of the fingerprint, and may be tighter than when it was written.
    if missed := gates.misses(output.expect, tree, manifest, None):
        outcome = f"It is up to date, and is left as it is. Its report is {(root / REPORT_NAME).shown}"
        raise gates.failure(f"the dataset {root.shown}", missed, outcome)
    return manifest


def _difference(existing: dict[str, Any], pipeline: dict[str, Any], unknown: list[str]) -> str:
    if existing["pipeline"] != pipeline:
        return "it was made by another pipeline"
    if unknown:
        return f"there is no telling whether the input of {unknown[0]} has changed"
    return "an input file, a supplied vocabulary, your own code or an output option has changed since"


def _attempt(
    run: Run, root: Location, cache: AbstractContextManager[None], store: Callable[[], dict[str, Any]]
) -> dict[str, Any]:
    run.cluster.spark  # noqa: B018 - without Java or pyspark, fail before the folder is touched
    attempts.claim(root)
    elsewhere = run.workspace.scratch().uri if run.settings.work_dir else None
    with attempts.lease(root, run.settings.attempt, elsewhere), cache:
        data = (root / run.settings.data_path).create_folder()
        committing = False
        try:
            manifest = store()
            with run.record.working("committing"):
                content = manifest_bytes(manifest)
                committing = True
                write_card_and_report(root, manifest)
                commit(root, data, content)
                (root / attempts.FAILED_REPORT).remove()
                refresh_card_and_report(root)
            return json.loads(content)
        except BaseException:
            with contextlib.suppress(Exception):
                if committing:
                    finish_commit(root)
                current = attempts.current_manifest(root) if committing else None
                if current is None or current["attempt"] != run.settings.data_path:
                    data.remove()
                    if current:
                        refresh_card_and_report(root)
            raise
        finally:
            run.workspace.clean_up()


def _store(
    run: Run, frame: Frame, tree: Tree, output: Output, root: Location, fingerprint: str
) -> dict[str, Any]:
    record, attempt, columns = run.record, run.settings.data_path, stored_columns(frame)
    schema = pa.schema([field for field in frame.arrow if field.name != SPLIT])
    plan = shard_plan(run, frame)
    kernels = dict.fromkeys(record.ledger.entries[step].op for step, _ in frame.kernels)
    splits = {name: SplitTotals(columns) for name in frame.schema.splits or [TRAIN]}
    stored: dict[str, Counter[int | None]] = {name: Counter() for name in splits}

    def take(shard: PlannedShard, summary: dict[str, Any]) -> None:
        if (name := shard.split or TRAIN) not in splits:
            splits[name], stored[name] = SplitTotals(columns), Counter()
        splits[name].add(shard.index, summary)
        stored[name].update(summary["by_source"])

    with record.working(", ".join(["shuffle" if output.shuffle else "sort", *kernels, "write"])):
        crowded = [split for split, count in plan.counts.items() if count > file_lists.MOST_IN_MANIFEST]
        per_folder = dict.fromkeys(crowded, _SHARDS_IN_A_FOLDER)
        opener = counting_sources(record.ledger, functools.partial(_open_shard, schema, columns, per_folder))
        absorb_each(run, run_rows(run, frame, plan, opener, root / attempt, prefix=f"{attempt}/"), take)
    record.close_ledger(sum(split.rows for split in splits.values()))
    if output.keep_dropped and not output.report_examples:
        record.notes.append("keep_dropped stored no values, as report_examples is false.")
    aside = record.quarantined, keep_dropped(run, root / attempt)
    manifest = {
        **assemble_manifest(root, attempt, columns, splits, frame.vocabs, record.sources, *aside),
        "fingerprint": fingerprint,
        "created": time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime()),
        "versions": versions.in_use(),
        "pipeline": _pipeline(tree),
        "shuffle": output.shuffle,
        "seed": output.seed,
        "batch_size": frame.schema.batch_size,
        "report_examples": output.report_examples,
        "ledger": record.ledger_json(with_text=output.report_examples),
        "by_source": by_source(record.ledger, stored),
        **record.warned,
        "notes": record.notes,
        "reused": run.stages.reused,
        "timings": record.timings,
    }
    for warning in review(manifest, tree.op_classes):
        record.warn(*warning)
    return manifest


def _open_shard(
    schema: pa.Schema,
    columns: dict[str, Any],
    per_folder: dict[str | None, int],
    files: TaskFiles,
    shard: PlannedShard,
) -> ShardWriter:
    # HDFS allows a folder about a million entries, and lists it all at once.
    folder = f"{shard.index // per_folder[shard.split]:04d}/" if shard.split in per_folder else ""
    return ShardWriter(schema, columns, files.create, f"{shard.split}/{folder}part-{shard.index:05d}")


def _pipeline(tree: Tree) -> dict[str, Any]:
    return json.loads(json.dumps(tree.to_config(), default=name_object))
