from __future__ import annotations

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal

import sentencepiece

from sparkseq.columns import BRANCH, POSITION, TRAIN
from sparkseq.engine.execute.frame import Extent, Frame
from sparkseq.engine.spark.sql import F, column, row_hash, unit_hash
from sparkseq.engine.step import Step
from sparkseq.errors import ConfigError
from sparkseq.ops.tokens._vocabs import check_name
from sparkseq.plan.node import digest_of
from sparkseq.plan.op import BuiltinOp
from sparkseq.plan.options import at_least, option
from sparkseq.plan.schema import Schema, VocabUse
from sparkseq.storage.paths import local
from sparkseq.vocab.tokenizer import Tokenizer
from sparkseq.vocab.training import sample
from sparkseq.vocab.training.trainer import Trainer
from sparkseq.vocab.vocab import as_tokenizer

FILE_PARAMS = ("normalization_rule_tsv", "denormalization_rule_tsv", "seed_sentencepieces_file")


@dataclass(frozen=True, kw_only=True)
class TrainVocab(BuiltinOp):
    """Trains a SentencePiece vocabulary on a bounded, repeatable sample of the `train` rows.

    Rows pass through. Long rows are cut up, not skipped. By default pad is 0, eos 1, unk 2 and bos 3.
    """

    vocab_size: int = option("How many pieces, special ids and byte pieces included.")
    columns: tuple[str, ...] | None = option("The columns to learn from; by default the text columns.", None)
    model_type: Literal["unigram", "bpe", "char", "word"] = option("The kind of model.", "unigram")
    character_coverage: float = option("The share of characters that get a piece, from 0.98 to 1.", 0.9995)
    byte_fallback: bool = option("Spell other characters as bytes, not as unk. Takes 256 pieces.", True)
    user_defined_symbols: tuple[str, ...] = option("Strings that each become one piece.", ())
    extra_ids: int = option("Sentinels for span_corrupt, added on top of vocab_size.", 0)
    params: Mapping[str, Any] | None = option("Further options of the SentencePiece trainer.", None)
    sample_bytes: int = option("The most text to collect to the driver.", sample.DEFAULT_SAMPLE_BYTES)
    seed: int = option("Chooses the sample.", 0)
    name: str = option("What tokenize and the dataset call this vocabulary.", "shared")

    def validate(self) -> None:
        at_least(1, vocab_size=self.vocab_size)
        at_least(2 * sample.CHUNK_BYTES, sample_bytes=self.sample_bytes)
        check_name(self.name)
        self._trainer()

    def check(self, schema: Schema) -> Schema:
        if self.name in schema.vocabs:
            raise ConfigError(f"there is a vocabulary called {self.name!r} already. Give this one a 'name'.")
        use = VocabUse("", schema.text_columns(self.columns), self.extra_ids)
        return replace(schema, vocabs={**schema.vocabs, self.name: use})

    def identity(self, step: Step, *inputs: Any) -> Any:
        return self._file_digests() or None

    def physical_steps(self) -> tuple[str, ...]:
        return ("stage", "collect a sample of train", "train in a child process")

    def compile(self, step: Step, frame: Frame) -> Frame:
        frame = step.stage(frame)
        with step.working("sampling text for the vocabulary"):
            texts = self._sample(frame)
        trainer = self._trainer()
        if step.previewing:
            trainer = replace(trainer, params={**trainer.params, "hard_vocab_limit": False})

        def train() -> bytes:
            with step.working("training the vocabulary"):
                return as_tokenizer(trainer.train(texts)).model

        key = hashlib.sha256(
            digest_of([repr(trainer), self._file_digests(), sentencepiece.__version__]).encode()
        )
        for text in texts:
            key.update(b"%d:%b" % (len(text), text))
        vocab = Tokenizer(step.reuse(key.hexdigest(), train))
        return replace(frame, vocabs={**frame.vocabs, self.name: vocab})

    def _sample(self, frame: Frame) -> list[bytes]:
        columns = [column(name).cast("binary") for name in frame.schema.text_columns(self.columns)]
        texts = frame.df.where(frame.split == TRAIN)
        texts = texts.select(POSITION, BRANCH, F.posexplode(F.array(*columns)).alias("side", "text"))
        size = F.length("text")
        texts = texts.where(size > 0)

        extent = frame.extents.get(TRAIN, Extent())
        total = extent.bytes + extent.rows * len(columns) * sample.LEAST_BYTES
        if total > self.sample_bytes:  # an upper bound, which is good enough when all of it fits
            total = texts.agg(F.sum(F.greatest(size, F.lit(sample.LEAST_BYTES)))).collect()[0][0] or 0

        numbers = F.sequence(F.lit(0), ((size - 1) / sample.CHUNK_BYTES).cast("int"))
        chunks = texts.select("*", F.explode(numbers).alias("number"))
        hashed = unit_hash(F.xxhash64(row_hash(f"train_vocab/{self.seed}"), "side", "number"))
        length = sample.CHUNK_BYTES + sample.OVERLAP_BYTES
        chunk = F.expr(f"substring(text, number * {sample.CHUNK_BYTES} + 1, {length})")
        chunks = chunks.where(hashed < sample.share_to_collect(total, self.sample_bytes))
        rows = chunks.select(hashed, "number", chunk).collect()
        return sample.choose(map(tuple, rows), self.sample_bytes)

    def _trainer(self) -> Trainer:
        return Trainer(
            vocab_size=self.vocab_size,
            model_type=self.model_type,
            character_coverage=self.character_coverage,
            byte_fallback=self.byte_fallback,
            user_defined_symbols=self.user_defined_symbols,
            extra_ids=self.extra_ids,
            params=self.params or {},
        )

    def _file_digests(self) -> dict[str, str]:
        digests = {}
        for name, path in (self.params or {}).items():
            if name in FILE_PARAMS and path:
                if (content := local(str(path)).read()) is None:
                    raise ConfigError(f"cannot read params.{name} on the driver: there is no file {path}")
                digests[name] = hashlib.sha256(content).hexdigest()
        return digests
