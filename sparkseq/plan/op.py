"""The two kinds of op: a user's own, and sparkseq's."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

from sparkseq.plan.options import Options
from sparkseq.plan.schema import Schema

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession

NO_IDENTITY = object()


@dataclass(frozen=True, kw_only=True)
class Op(Options):
    """Your own step, for `Pipeline.then`: a frozen dataclass whose fields are its options.

    Override `apply` to transform rows, or `read` to be a source. `validate` may check the options.
    """

    def apply(self, df: DataFrame) -> DataFrame:
        """Columns that start with `_ss_` hold each row's order and origin: keep them if you can."""
        raise NotImplementedError

    def read(self, spark: SparkSession) -> DataFrame:
        raise NotImplementedError


@dataclass(frozen=True, kw_only=True)
class BuiltinOp(Options):
    """An op of sparkseq. Its docstring and `option` fields are its page in the reference.

    `check` and `compile` get the previous step first, unless `starts_node`, and then the nodes
    that the op's `Ref` options name, in the order of the fields. `step` is an `engine.step.Step`.
    """

    # A source or a combiner.
    starts_node: ClassVar[bool] = False
    # It only calls `step.kernel`, so it shares one Arrow UDF with the kernels around it.
    is_kernel: ClassVar[bool] = False
    # Every row of the nodes it names goes on unseen, so their drops can be counted later.
    passes_rows_through: ClassVar[bool] = False
    # It puts its inputs' rows one after another, and those without a split become `train`.
    stacks_rows: ClassVar[bool] = False
    # It picks the rows to hold out, where other ops only say which they are.
    chooses_split: ClassVar[bool] = False
    # With `output.cache`, its rows are stored, so that a change to the later steps does not repeat it.
    is_costly: ClassVar[bool] = False
    # It may give a name to a new vocabulary.
    names_vocabs: ClassVar[bool] = False
    # What it may do to rows; the plan records these in `Schema.dropped` and `Schema.multiplied`.
    drops_rows: ClassVar[bool] = False
    multiplies_rows: ClassVar[bool] = False
    # For the report: what to do if much is lost for a drop reason, or as `tokens_cut`.
    advice: ClassVar[Mapping[str, str]] = {}
    # The report does not warn if it drops most rows: ever, or in one of several nodes that use the same one.
    drops_on_purpose: ClassVar[bool] = False
    shares_rows_out: ClassVar[bool] = False

    @classmethod
    def advice_for(cls, finding: str, options: Mapping[str, Any]) -> str | None:
        """`finding` is a drop reason, `tokens_cut` or `empty SPLIT`; `options` are those that were given."""
        return cls.advice.get(finding)

    @classmethod
    def op_name(cls) -> str:
        return re.sub(r"(?<!^)(?=[A-Z])", "_", cls.__name__).lower()

    def begins_node(self) -> bool:
        return self.starts_node

    def mends_shifts(self) -> bool:
        """It drops pairs that are out of line and checks the rest, so earlier steps need not warn of them."""
        return False

    def check(self, *inputs: Any) -> Schema:
        """The output's Schema from those of the inputs, or a ConfigError. Reads no data."""
        return inputs[0]

    def check_portable(self) -> None:
        """Raises ConfigError if no config file can say this step."""

    def prepare(self, step: Any) -> None:
        """Called on every op before any compiles, so that sources can share one Spark job."""

    def compile(self, step: Any, *inputs: Any) -> Any:
        """The output's Frame, from those of the inputs."""
        raise NotImplementedError

    def identity(self, step: Any, *inputs: Any) -> Any:
        """What the result depends on besides the options, as JSON, or NO_IDENTITY. Gets the Schemas."""
        return None

    def code_identity(self) -> Any:
        """What else a cached stage depends on: the user's code that `identity` leaves out, or NO_IDENTITY."""
        return None

    def physical_steps(self) -> tuple[str, ...]:
        """What `explain` says that the op becomes."""
        return ("Arrow kernel",) if self.is_kernel else ("column expressions",)
