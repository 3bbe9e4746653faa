"""The fluent API, and the one list of ops."""

from __future__ import annotations

import atexit
import dataclasses
import html
import inspect
import os
import time
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from sparkseq.engine.execute.run import Run
from sparkseq.engine.execute.workspace import RunSettings
from sparkseq.engine.outputs import results
from sparkseq.engine.outputs.caching import check_cache, would_reuse
from sparkseq.engine.outputs.iterator import RowIterator
from sparkseq.engine.outputs.preview import PREVIEW_ROWS, Preview, preview
from sparkseq.engine.outputs.summary import summarize
from sparkseq.engine.outputs.table import write_table
from sparkseq.engine.outputs.write import write_dataset
from sparkseq.engine.spark.failures import explained
from sparkseq.engine.spark.paths import locate_for_spark
from sparkseq.engine.walk import Walk
from sparkseq.errors import ConfigError, suggest
from sparkseq.ops.columns.compute import Compute
from sparkseq.ops.columns.explode import Explode
from sparkseq.ops.columns.format import Format
from sparkseq.ops.columns.map import Map
from sparkseq.ops.columns.select import Select
from sparkseq.ops.columns.swap import Swap
from sparkseq.ops.columns.then import Then
from sparkseq.ops.combine.concat import Concat
from sparkseq.ops.combine.merge import Merge
from sparkseq.ops.combine.mix import Mix
from sparkseq.ops.quality.dedup import Dedup
from sparkseq.ops.quality.drop_misaligned import DropMisaligned
from sparkseq.ops.quality.filter_documents import FilterDocuments
from sparkseq.ops.quality.filter_length import FilterLength
from sparkseq.ops.quality.filter_pairs import FilterPairs
from sparkseq.ops.quality.keep_top import KeepTop
from sparkseq.ops.quality.language import Language
from sparkseq.ops.quality.near_dedup import NearDedup
from sparkseq.ops.quality.normalize import Normalize
from sparkseq.ops.quality.redact import Redact
from sparkseq.ops.quality.where import Where
from sparkseq.ops.sequences.pack import Pack
from sparkseq.ops.sequences.pad import Pad
from sparkseq.ops.sequences.sequence_enumerate import SequenceEnumerate
from sparkseq.ops.sequences.span_corrupt import SpanCorrupt
from sparkseq.ops.sequences.tensors import Tensors
from sparkseq.ops.sequences.truncate import Truncate
from sparkseq.ops.sequences.window import Window
from sparkseq.ops.sources.from_dataframe import FromDataframe
from sparkseq.ops.sources.read_chat import ReadChat
from sparkseq.ops.sources.read_csv import ReadCsv
from sparkseq.ops.sources.read_dataset import ReadDataset
from sparkseq.ops.sources.read_jsonl import ReadJsonl
from sparkseq.ops.sources.read_parquet import ReadParquet
from sparkseq.ops.sources.read_table import ReadTable
from sparkseq.ops.sources.read_text import ReadText
from sparkseq.ops.sources.read_tmx import ReadTmx
from sparkseq.ops.splits.assign_split import AssignSplit
from sparkseq.ops.splits.decontaminate import Decontaminate
from sparkseq.ops.splits.split import Split
from sparkseq.ops.tokens.detokenize import Detokenize
from sparkseq.ops.tokens.tokenize import Tokenize
from sparkseq.ops.tokens.tokenize_chat import TokenizeChat
from sparkseq.ops.tokens.train_vocab import TrainVocab
from sparkseq.plan.explain import explain
from sparkseq.plan.node import Node, Ref
from sparkseq.plan.op import BuiltinOp, Op
from sparkseq.plan.options import at_least, build, default_of
from sparkseq.plan.output import Output, TableMode
from sparkseq.plan.tree import Tree
from sparkseq.plan.yaml_text import to_yaml
from sparkseq.vocab.vocab import Vocab, as_vocab

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession

    from sparkseq.dataset import Dataset

WorkDir = str | os.PathLike[str] | None

OPS: dict[str, type[BuiltinOp]] = {"then": Then}  # every op that a config may name


def _fluent(cls: type[BuiltinOp], *, as_method: bool = False) -> Callable[..., Pipeline]:
    """Lists an op, and makes its function (a source or combiner) or its method.

    Required options may also be given by position.
    """
    OPS[cls.op_name()] = cls
    is_function = cls.starts_node and not as_method
    fields = dataclasses.fields(cls)
    leading = [f.name for f in fields if default_of(f) is dataclasses.MISSING or f.metadata.get("positional")]

    def add(*args: Any, **options: Any) -> Pipeline:
        parent, args = (None, args) if is_function else (args[0]._node, args[1:])
        with explained(cls.op_name()):
            by_position = dict(zip(leading, args, strict=False))
            if len(args) > len(leading) or by_position.keys() & options:
                example = fields[min(len(leading), len(fields) - 1)].name
                raise ConfigError(f"give options by name, as in {example}=..., and each once")
            return Pipeline(Node(build(cls, {**by_position, **options}), parent))

    parameter = inspect.Parameter
    parameters = [] if is_function else [parameter("self", parameter.POSITIONAL_OR_KEYWORD)]
    for field in sorted(fields, key=lambda field: field.name not in leading):
        kind = parameter.POSITIONAL_OR_KEYWORD if field.name in leading else parameter.KEYWORD_ONLY
        default = parameter.empty if default_of(field) is dataclasses.MISSING else default_of(field)
        parameters.append(parameter(field.name, kind, default=default))
    add.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    add.__name__ = add.__qualname__ = cls.op_name()
    lines = [f"    {field.name}: {field.metadata.get('doc', '')}" for field in fields]
    add.__doc__ = "\n".join([inspect.getdoc(cls) or "", "", "Options:", *lines])
    return add


read_text = _fluent(ReadText)
read_jsonl = _fluent(ReadJsonl)
read_csv = _fluent(ReadCsv)
read_parquet = _fluent(ReadParquet)
read_chat = _fluent(ReadChat)
read_tmx = _fluent(ReadTmx)
read_table = _fluent(ReadTable)
read_dataset = _fluent(ReadDataset)
merge = _fluent(Merge)
concat = _fluent(Concat)
mix = _fluent(Mix)


def from_dataframe(df: DataFrame, columns: Any = None, key: Any = None) -> Pipeline:
    """Starts from a DataFrame. `columns` keeps and renames; `key` gives the rows an order and an origin."""
    with explained("from_dataframe"):
        return Pipeline(Node(FromDataframe(df=df, columns=columns, key=key)))


def then(op: Op) -> Pipeline:
    """Starts from a source of your own: an `ss.Op` with a `read` method."""
    with explained("then"):
        return Pipeline(Node(Then.of(op)))


class Pipeline:
    """An immutable plan. Each method checks its step and returns a new one; nothing runs until asked."""

    def __init__(self, node: Node) -> None:
        self._node = node

    select = _fluent(Select)
    explode = _fluent(Explode)
    where = _fluent(Where)
    compute = _fluent(Compute)
    map = _fluent(Map)
    format = _fluent(Format)
    swap = _fluent(Swap)
    normalize = _fluent(Normalize)
    drop_misaligned = _fluent(DropMisaligned)
    filter_length = _fluent(FilterLength)
    filter_pairs = _fluent(FilterPairs)
    filter_documents = _fluent(FilterDocuments)
    language = _fluent(Language)
    redact = _fluent(Redact)
    dedup = _fluent(Dedup)
    near_dedup = _fluent(NearDedup)
    keep_top = _fluent(KeepTop)
    split = _fluent(Split)
    assign_split = _fluent(AssignSplit)
    decontaminate = _fluent(Decontaminate)
    mix = _fluent(Mix, as_method=True)
    train_vocab = _fluent(TrainVocab)
    tokenize = _fluent(Tokenize)
    tokenize_chat = _fluent(TokenizeChat)
    detokenize = _fluent(Detokenize)
    sequence_enumerate = _fluent(SequenceEnumerate)
    window = _fluent(Window)
    truncate = _fluent(Truncate)
    pad = _fluent(Pad)
    pack = _fluent(Pack)
    span_corrupt = _fluent(SpanCorrupt)
    tensors = _fluent(Tensors)

    def then(self, op: Op) -> Pipeline:
        """Applies your own subclass of `ss.Op`."""
        with explained("then"):
            return Pipeline(Node(Then.of(op), self._node))

    def write(
        self, path: str | os.PathLike[str], *, spark: SparkSession | None = None, **output: Any
    ) -> Dataset:
        """Runs the pipeline, unless `path` holds its result. Takes the keys of a config's `output`."""
        from sparkseq.dataset.read.store import Store
        from sparkseq.dataset.reader import Dataset

        with explained("write"):
            options = build(Output, {"path": path, **output})
        self._write(options, spark)
        return Dataset([Store(locate_for_spark(os.fspath(path), spark))])

    def write_table(
        self, name: str, mode: TableMode = "error", *, spark: SparkSession | None = None, **output: Any
    ) -> None:
        """Runs the pipeline into a catalog table."""
        with explained("write_table"):
            options = build(Output, {"table": name, "mode": mode, **output})
        self._write(options, spark)

    def to_dataframe(self, spark: SparkSession | None = None, *, work_dir: WorkDir = None) -> DataFrame:
        """Runs the pipeline. The DataFrame reads scratch files, which last until Python exits."""
        run = self._new_run(spark, work_dir)
        atexit.register(run.workspace.clean_up)
        with explained():
            return results.to_dataframe(run, Tree(self._node))

    def iterator(
        self, num_epochs: int = 1, *, spark: SparkSession | None = None, work_dir: WorkDir = None
    ) -> RowIterator:
        """The rows as dicts, in source order. The work starts at the first row, and is done once."""
        return RowIterator(lambda: self._new_run(spark, work_dir), Tree(self._node), num_epochs)

    def vocab(
        self, name: str = "shared", spark: SparkSession | None = None, *, work_dir: WorkDir = None
    ) -> Vocab:
        """Runs the pipeline as far as this vocabulary. The other calls arrive at the same one."""
        steps, known = Tree(self._node).steps, self._node.schema.vocabs
        uses = ((node, node.schema.vocabs.get(name)) for node in steps if name in known)
        maker = next((node for node, use in uses if use and use.maker == known[name].maker), self._node)
        # Where the data gives the columns, only a run shows which vocabularies they get.
        vocabs: Mapping[str, Any] = known
        if name in known or any(node.schema.open for node in steps):
            with self._new_run(spark, work_dir) as run:
                vocabs = Walk(run, Tree(maker)).compile().vocabs
            if name in vocabs:
                return as_vocab(vocabs[name])
        raise ConfigError(f"the pipeline has no vocabulary {name!r}. {suggest(name, vocabs)}")

    def preview(self, n: int = 10, *, spark: SparkSession | None = None, work_dir: WorkDir = None) -> Preview:
        """The first rows, text beside pieces, from a run on the start of each input."""
        at_least(1, n=n)
        with self._new_run(spark, work_dir, preview_rows=max(PREVIEW_ROWS, n)) as run:
            return preview(run, Tree(self._node), n)

    def explain(self) -> str:
        """The tree of nodes, and the work that each step becomes."""
        return explain(self._node)

    def to_yaml(self) -> str:
        """A config from which `ss.from_yaml` builds an equal pipeline."""
        return to_yaml(Tree(self._node))

    def __getitem__(self, column: str) -> Ref:
        """One column, as an entry of `merge`."""
        if not isinstance(column, str):
            raise TypeError("a Pipeline is indexed by a column's name. For its rows, use iterator().")
        self._node.schema.require([column])
        return Ref(self._node, column)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Pipeline) and self._node == other._node

    def __hash__(self) -> int:
        return hash(self._node)

    def __repr__(self) -> str:
        return f"<Pipeline {' > '.join(node.op.op_name() for node in Tree(self._node).steps)}>"

    def _repr_html_(self) -> str:
        return f"<pre>{html.escape(self.explain())}</pre>"

    def _as_ref(self) -> Ref:
        return Ref(self._node)

    def _session(self, spark: SparkSession | None) -> SparkSession | None:
        given = (node.op.df for node in Tree(self._node).steps if isinstance(node.op, FromDataframe))
        return spark or next((df.sparkSession for df in given), None)

    def _new_run(self, spark: SparkSession | None, work_dir: WorkDir, **settings: Any) -> Run:
        scratch = os.fspath(work_dir) if work_dir else os.environ.get("SPARKSEQ_WORK_DIR")
        return Run.of(RunSettings(self._session(spark), scratch, **settings))

    def _write(self, output: Output, spark: SparkSession | None = None) -> dict[str, Any]:
        """Runs the pipeline, and returns the JSON-ready summary."""
        started, tree = time.monotonic(), Tree(self._node)
        with self._run_for(output, spark) as run:
            if root := run.settings.dataset:
                summary = summarize(root, *write_dataset(run, tree, output, root))
            else:
                summary = write_table(run, tree, output)
        return {**summary, "seconds": round(time.monotonic() - started, 2)}

    def _would_reuse(self, output: Output) -> list[str]:
        with self._run_for(output, None) as run:
            return would_reuse(run, Tree(self._node), output)

    def _run_for(self, output: Output, spark: SparkSession | None) -> Run:
        with explained():
            if output.expect:
                output.expect.check(self._node.schema)
            paths = (output.path, output.cache)
            root, cache = (locate_for_spark(path, self._session(spark)) if path else None for path in paths)
            if cache:
                check_cache(cache, root)
        seed = output.seed if root and output.shuffle else None
        settings = {"shuffle_seed": seed, "shard_bytes": output.shard_bytes, "force": output.force}
        return self._new_run(
            spark,
            output.work_dir,
            dataset=root,
            cache=cache,
            dropped_detail=output.dropped_detail,
            **settings,
        )
