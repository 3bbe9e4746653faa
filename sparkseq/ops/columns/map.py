from __future__ import annotations

import functools
import inspect
import uuid
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from sparkseq.columns import BRANCH, POSITION, SPLIT
from sparkseq.engine.execute.frame import Frame
from sparkseq.engine.spark.session import setting
from sparkseq.engine.spark.sql import F
from sparkseq.engine.step import Step
from sparkseq.errors import ConfigError, suggest
from sparkseq.kernels.map import TYPES, MapKernel
from sparkseq.ops.shared.sequence_doubts import labels_beside, warn_of_text_beside_ids
from sparkseq.ops.shared.splits import refuse_late_split, refuse_new_split
from sparkseq.ops.shared.user_code import digest_of_code, imported, name_of, shipped
from sparkseq.plan.op import NO_IDENTITY, BuiltinOp
from sparkseq.plan.options import at_least, option
from sparkseq.plan.schema import Kind, Schema

_TASK_BYTES = 32 << 20
_USUAL_TASKS = 200  # where Spark does not show its own number
_KINDS = {"string": Kind.TEXT, "array<int>": Kind.INTEGERS, "array<bigint>": Kind.INTEGERS}


@dataclass(frozen=True, kw_only=True)
class Map(BuiltinOp):
    """Adds or replaces a column, from your own Python function or model.

    The function gets a list for each of `inputs`, and returns a list as long. A class is built once in each
    worker, and then called. It sees each row once, in every split. See [Scores](scores.md).
    """

    function: str = option("A function or class, as `package.module:name`. In Python, also the thing itself.")
    inputs: tuple[str, ...] = option("The columns that it gets, in this order.")
    column: str = option("The column to write.")
    type: str = option(
        "Its type: `double`, `float`, `bigint`, `int`, `boolean`, `string`, or `array<...>` of one.",
        "double",
        positional=True,
    )
    args: Mapping[str, Any] | None = option(
        "Keyword arguments for the function, or to build the class.", None
    )
    batch_size: int = option("The most rows in one call.", 256)

    def __post_init__(self) -> None:
        if callable(self.function):
            self.__dict__["_function"] = self.function
            object.__setattr__(self, "function", name_of(self.function))
        super().__post_init__()

    @functools.cached_property
    def _function(self) -> Callable[..., Any]:
        return imported(self.function, "function", "package.module:name")

    def validate(self) -> None:
        at_least(1, batch_size=self.batch_size)
        if not self.inputs:
            raise ConfigError("option 'inputs' is empty. Name the columns that the function gets.")
        if self.type not in TYPES:
            raise ConfigError(f"option 'type' cannot be {self.type!r}. {suggest(self.type, TYPES)}")
        function = self._function
        is_class = inspect.isclass(function)
        if not callable(function) or (is_class and "__call__" not in dir(function)):
            raise ConfigError(f"{self.function} is neither a function nor a class with __call__")
        try:
            inspect.signature(function).bind(*(() if is_class else self.inputs), **(self.args or {}))
        except TypeError as error:
            given = "be built from 'args'" if is_class else "take a list for each of 'inputs', and 'args'"
            raise ConfigError(f"{self.function} cannot {given}: {error}") from None
        except ValueError:  # compiled code need not show its signature
            pass

    def check(self, schema: Schema) -> Schema:
        schema.require(self.inputs)
        refuse_new_split(schema, self.column)
        if self.column == SPLIT:
            refuse_late_split(schema)
        if any(self.column in (name, *tokens.companions) for name, tokens in schema.tokens.items()):
            raise ConfigError(f"column {self.column!r} belongs to the tokens. Write another, or use compute.")
        return schema.rewriting(self.column, self.inputs).with_column(
            self.column, _KINDS.get(self.type, Kind.OTHER)
        )

    def check_portable(self) -> None:
        if imported(self.function, "function", "package.module:name") is not self._function:
            raise ConfigError(f"{self.function} does not name the function that is in the pipeline")

    def identity(self, step: Step, schema: Schema) -> Any:
        digests = [digest_of_code(self._function), digest_of_code(self.args)]
        return NO_IDENTITY if None in digests else digests

    def physical_steps(self) -> tuple[str, ...]:
        return ("stage the rows, and deal them out in blocks", "your function", "stage its results")

    def compile(self, step: Step, frame: Frame) -> Frame:
        warn_of_text_beside_ids(step, frame, [self.column])
        for name in labels_beside(step, frame, self.column):
            step.warn(
                "stale_column",
                f"{name!r} was left as it is. If it has an item for each token of {self.column!r}, and the "
                "function adds or removes tokens, change it alike.",
            )
        payload = shipped(self._function, self.args or {})
        frame = step.stage(frame)
        rows = max(frame.total.rows, 1)
        block = max(self.batch_size * frame.span // rows, 1)  # the positions that hold a call's rows
        # A model is slow enough that even one small file is worth spreading over all cores.
        usual = setting(step.spark, "spark.sql.shuffle.partitions") or ""
        tasks = min(int(usual) if usual.isdigit() else _USUAL_TASKS, -(-rows // self.batch_size))
        tasks = max(tasks, frame.total.bytes // _TASK_BYTES)
        dealt = frame.df.repartition(tasks, F.expr(f"{POSITION} div {block}")).sortWithinPartitions(
            POSITION, BRANCH
        )
        kernel = MapKernel(
            payload, uuid.uuid4().hex, self.inputs, self.column, self.type, self.batch_size, block
        )
        return step.stage(step.kernel(frame.with_df(dealt), kernel))
