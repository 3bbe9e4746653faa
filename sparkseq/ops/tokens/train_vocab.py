from __future__ import annotations

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Literal

from sparkseq.arrays.conversations import is_conversation, message_texts_sql
from sparkseq.columns import BRANCH, POSITION, TRAIN
from sparkseq.engine.execute.frame import Extent, Frame
from sparkseq.engine.spark.sql import F, column, row_hash, unit_hash
from sparkseq.engine.step import Step
from sparkseq.errors import ConfigError
from sparkseq.ops.tokens._vocabs import check_name
from sparkseq.plan.node import digest_of
from sparkseq.plan.op import BuiltinOp
from sparkseq.plan.options import at_least, option
from sparkseq.plan.schema import Kind, Schema, VocabUse
from sparkseq.storage.paths import local
from sparkseq.vocab.tokenizer import Tokenizer
from sparkseq.vocab.training import sample
from sparkseq.vocab.training.byte_bpe import ByteBpeTrainer
from sparkseq.vocab.training.round_trip import describe_loss
from sparkseq.vocab.training.trainer import LOSSLESS_PARAMS, Trainer
from sparkseq.vocab.vocab import as_tokenizer

FILE_PARAMS = ("normalization_rule_tsv", "denormalization_rule_tsv", "seed_sentencepieces_file")


@dataclass(frozen=True, kw_only=True)
class TrainVocab(BuiltinOp):
    """Trains a vocabulary on a bounded, repeatable sample of the `train` rows.

    Rows pass through. Long rows are cut up, not skipped. By default pad is 0, eos 1, unk 2 and bos 3.
    """

    names_vocabs: ClassVar[bool] = True

    vocab_size: int = option("How many pieces, special ids and byte pieces included.")
    columns: tuple[str, ...] | None = option(
        "The columns to learn from; by default the text or the conversation.", None
    )
    model_type: Literal["unigram", "bpe", "char", "word", "byte_bpe"] = option(
        "The kind of model. byte_bpe is a tokenizer.json like GPT-2's; the others are SentencePiece's.",
        "unigram",
    )
    lossless: bool = option(
        "Keep newlines, indentation and all that NFKC would change. byte_bpe always does.", False
    )
    character_coverage: float = option("The share of characters that get a piece, from 0.98 to 1.", 0.9995)
    byte_fallback: bool = option("Spell other characters as bytes, not as unk. Takes 256 pieces.", True)
    user_defined_symbols: tuple[str, ...] = option("Strings that each become one piece.", ())
    extra_ids: int = option("Sentinels for span_corrupt, added on top of vocab_size.", 0)
    params: Mapping[str, Any] | None = option("Further options of the library's trainer.", None)
    sample_bytes: int = option("The most text to collect to the driver.", sample.DEFAULT_SAMPLE_BYTES)
    seed: int = option("Chooses the sample.", 0)
    name: str = option("What tokenize and the dataset call this vocabulary.", "shared")

    def validate(self) -> None:
        at_least(1, vocab_size=self.vocab_size)
        at_least(2 * sample.CHUNK_BYTES, sample_bytes=self.sample_bytes)
        at_least(0, extra_ids=self.extra_ids)
        check_name(self.name)
        self._trainer()

    def check(self, schema: Schema) -> Schema:
        if self.name in schema.vocabs:
            raise ConfigError(f"there is a vocabulary called {self.name!r} already. Give this one a 'name'.")
        use = VocabUse("", schema.compared_columns(self.columns), self.extra_ids)
        return replace(schema, vocabs={**schema.vocabs, self.name: use})

    @property
    def suffix(self) -> str:
        return ".json" if self.model_type == "byte_bpe" else ".model"

    def identity(self, step: Step, *inputs: Any) -> Any:
        self._trainer().library_version()  # a library that cannot train fails before any data is read
        return self._file_digests() or None

    def physical_steps(self) -> tuple[str, ...]:
        return ("stage", "collect a sample of train", "train in a child process")

    def compile(self, step: Step, frame: Frame) -> Frame:
        frame = step.stage(frame)
        model, loss = step.remember(f"the vocabulary {self.name}", lambda: self._trained(step, frame))
        if loss:
            step.warn("lossy_vocab", f"{loss} {self._remedy()}")
        return replace(frame, vocabs={**frame.vocabs, self.name: Tokenizer(model)})

    def _trained(self, step: Step, frame: Frame) -> tuple[bytes, str | None]:
        """The model, and what it would lose of the sample."""
        with step.working("sampling text for the vocabulary"):
            texts = self._sample(frame)
        trainer = self._trainer()
        if step.previewing:
            trainer = replace(trainer, params={**trainer.params, "hard_vocab_limit": False})

        def train() -> bytes:
            with step.working("training the vocabulary"):
                return as_tokenizer(trainer.train(texts)).model

        key = hashlib.sha256(
            digest_of([repr(trainer), self._file_digests(), trainer.library_version()]).encode()
        )
        for text in texts:
            key.update(b"%d:%b" % (len(text), text))
        model = step.reuse(key.hexdigest(), train)
        return model, describe_loss(Tokenizer(model), texts) if self._wants_its_text_back() else None

    def _wants_its_text_back(self) -> bool:
        params = self.params or {}
        return params.get("normalization_rule_name", "identity") == "identity" and not params.get(
            "normalization_rule_tsv"
        )

    def _remedy(self) -> str:
        if self.lossless or self.model_type == "word":
            return "model_type: byte_bpe keeps all text."
        also = "" if self.byte_fallback else " and byte_fallback: true"
        return (
            f"To keep the text as it is, set lossless: true{also}. "
            "If the change is wanted, set params: {normalization_rule_name: nmt_nfkc}."
        )

    def _sample(self, frame: Frame) -> list[bytes]:
        columns = frame.schema.compared_columns(self.columns)
        conversations = [name for name in columns if is_conversation(frame.arrow.field(name).type)]
        frame.schema.require([name for name in columns if name not in conversations], Kind.TEXT)
        # Each message is a text of its own.
        parts = [
            F.expr(message_texts_sql(name)) if name in conversations else F.array(column(name))
            for name in columns
        ]
        sides = F.posexplode(F.concat(*(part.cast("array<binary>") for part in parts))).alias("side", "text")
        texts = frame.df.where(frame.split == TRAIN).select(POSITION, BRANCH, sides)
        size = F.length("text")
        texts = texts.where(size > 0)

        extent = frame.extents.get(TRAIN, Extent())
        total = extent.bytes + extent.rows * len(columns) * sample.LEAST_BYTES
        if conversations or total > self.sample_bytes:  # else the bound will do, since all of it fits
            total = texts.agg(F.sum(F.greatest(size, F.lit(sample.LEAST_BYTES)))).collect()[0][0] or 0

        numbers = F.sequence(F.lit(0), ((size - 1) / sample.CHUNK_BYTES).cast("int"))
        chunks = texts.select("*", F.explode(numbers).alias("number"))
        hashed = unit_hash(F.xxhash64(row_hash(f"train_vocab/{self.seed}"), "side", "number"))
        length = sample.CHUNK_BYTES + sample.OVERLAP_BYTES
        chunk = F.expr(f"substring(text, number * {sample.CHUNK_BYTES} + 1, {length})")
        chunks = chunks.where(hashed < sample.share_to_collect(total, self.sample_bytes))
        rows = chunks.select(hashed, "number", chunk).collect()
        return sample.choose(map(tuple, rows), self.sample_bytes)

    def _trainer(self) -> Trainer | ByteBpeTrainer:
        params = dict(self.params or {})
        if self.model_type == "byte_bpe":
            return ByteBpeTrainer(
                vocab_size=self.vocab_size,
                user_defined_symbols=self.user_defined_symbols,
                extra_ids=self.extra_ids,
                params=params,
            )
        if self.lossless:
            if not self.byte_fallback or self.model_type == "word":
                raise ConfigError("lossless needs byte_fallback, and a model_type other than word")
            for name, needed in {**LOSSLESS_PARAMS, "normalization_rule_tsv": ""}.items():
                if params.get(name, needed) != needed:
                    raise ConfigError(f"params.{name} changes the text, so it cannot go with lossless")
            params = {"allow_whitespace_only_pieces": True, **params, **LOSSLESS_PARAMS}
        return Trainer(
            vocab_size=self.vocab_size,
            model_type=self.model_type,
            character_coverage=self.character_coverage,
            byte_fallback=self.byte_fallback,
            user_defined_symbols=self.user_defined_symbols,
            extra_ids=self.extra_ids,
            params=params,
        )

    def _file_digests(self) -> dict[str, str]:
        digests = {}
        for name, path in (self.params or {}).items():
            if name in FILE_PARAMS and path:
                if (content := local(str(path)).read()) is None:
                    raise ConfigError(f"cannot read params.{name} on the driver: there is no file {path}")
                digests[name] = hashlib.sha256(content).hexdigest()
        return digests
