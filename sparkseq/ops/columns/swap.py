from __future__ import annotations

from dataclasses import dataclass, replace

from sparkseq.columns import ORIGIN, PARTNER
from sparkseq.engine.execute.frame import GROUP, Frame
from sparkseq.engine.spark.sql import Column, F, column, stable_hash
from sparkseq.engine.spark.texts import split_text
from sparkseq.engine.step import ITEM, Step
from sparkseq.errors import ConfigError
from sparkseq.plan.op import BuiltinOp
from sparkseq.plan.options import option
from sparkseq.plan.schema import SIDES, Kind, Schema

_OTHER_SIDE_WORDS = {"src": "tgt", "source": "target"}


@dataclass(frozen=True, kw_only=True)
class Swap(BuiltinOp):
    """Exchanges `encoder` and `decoder`, and every other pair such as `encoder_lang` and `decoder_lang`."""

    both: bool = option(
        "Keeps each pair and adds its mirror right after it. A later `split` keeps the two together.", False
    )

    def check(self, schema: Schema) -> Schema:
        schema.refuse_after(["tokenize"], "swap exchanges text")
        schema.require(SIDES, Kind.TEXT)
        if not self.both:
            opposite = _opposites(schema)
            return replace(schema.select({n: opposite.get(n, n) for n in schema.columns}), open=schema.open)
        for name, use in schema.vocabs.items():
            if len(set(use.columns) & set(SIDES)) == 1:
                raise ConfigError(
                    f"vocabulary {name!r} was trained on one side, but each side is about to hold the "
                    "text of both. Move this before train_vocab."
                )
        return replace(
            schema, multiplied=True, separated=False, lineage=replace(schema.lineage, repeats=True)
        )

    def compile(self, step: Step, frame: Frame) -> Frame:
        _warn_of_other_pairs(step, frame.schema)
        if not self.both:
            return frame.with_columns(_mirror(frame))
        if GROUP not in frame.df.columns:
            frame = frame.with_columns({GROUP: stable_hash("group", [split_text(column("encoder"))])})
        frame = step.expand(frame, F.array(F.lit(False), F.lit(True)), growth=2)
        frame = frame.with_columns(
            {
                name: F.when(F.col(ITEM), other).otherwise(column(name))
                for name, other in _mirror(frame).items()
            }
        )
        return frame.with_df(frame.df.drop(ITEM))


def _opposites(schema: Schema) -> dict[str, str]:
    """Each column that belongs to one side, with its like on the other."""
    opposite: dict[str, str] = {}
    for name in schema.columns:
        other = "decoder" + name.removeprefix("encoder")
        if name.partition("_")[0] == "encoder" and other in schema.columns:
            opposite |= {name: other, other: name}
    return opposite


def _warn_of_other_pairs(step: Step, schema: Schema) -> None:
    for name in schema.columns:
        other = "_".join(_OTHER_SIDE_WORDS.get(word, word) for word in name.split("_"))
        if other != name and other in schema.columns:
            step.warn(
                "misaligned",
                f"{name!r} and {other!r} are not exchanged. If they describe the two sides, rename them "
                "first, as in encoder_lang and decoder_lang.",
            )


def _mirror(frame: Frame) -> dict[str, Column]:
    types = dict(frame.df.dtypes)
    mirror = {}
    for name, other in _opposites(frame.schema).items():
        if types[name] != types[other]:
            raise ConfigError(
                f"column {name!r} is {types[name]} but {other!r} is {types[other]}. Cast one with compute."
            )
        mirror[name] = column(other)
    if PARTNER in types:
        # A row with no partner had both its sides on one line.
        mirror[ORIGIN] = F.coalesce(PARTNER, ORIGIN)
        mirror[PARTNER] = F.when(F.col(PARTNER).isNotNull(), F.col(ORIGIN))
    return mirror
