"""Turns what Spark raises into a few lines that say where and why."""

from __future__ import annotations

import contextlib
import re
import traceback
from collections.abc import Iterator

from sparkseq.errors import ConfigError, DataError, SparkseqError, short_reason

_BAD_EXPRESSION = {"AnalysisException", "ParseException"}
_BAD_VALUE = {
    "ArithmeticException",
    "ArrayIndexOutOfBoundsException",
    "DateTimeException",
    "NumberFormatException",
    "SparkRuntimeException",
}
_OWN_DATA_ERROR = re.compile(r"^sparkseq\.errors\.DataError: (.+)", re.MULTILINE)
_UNREAD_FILE = re.compile(r"Encountered error while reading file (\S+?)\.\s")
_QUOTED_SQL = re.compile(r"^== SQL ?\(line \d+, position \d+\) ==\n(.+)", re.MULTILINE)
_WORKER_DIED = re.compile(r"Python worker exited unexpectedly|ExecutorLostFailure")
_WORKER_GONE = (
    "a worker of Spark was killed or crashed, as often as Spark would retry, and nothing was published. Most "
    "often it ran out of memory: raise spark.executor.memoryOverhead, run fewer tasks at once "
    "(--master local[N]), or lower shard_bytes. The machine's log (dmesg) says if it was killed for that."
)
_JVM_GONE = (
    "Spark's JVM is gone, and nothing was published. If nobody stopped it, the system probably killed it for "
    "lack of memory: lower spark.driver.memory, or free some. Then run again, from a new Python process."
)


def placed(error: SparkseqError, where: str) -> SparkseqError:
    """The error with its place first. An error that has its place keeps it."""
    if not getattr(error, "placed", False):
        error.args = (f"{where}: {error}",)
        error.placed = True  # type: ignore[attr-defined]
    return error


@contextlib.contextmanager
def explained(where: str | None = None) -> Iterator[None]:
    """Within this, failures of Spark and of storage become sparkseq errors, chained to the original."""
    try:
        yield
    except SparkseqError as error:
        if where:
            placed(error, where)
        raise
    except Exception as error:
        translated = _translate(error)
        if translated is None:
            raise
        raise (placed(translated, where) if where else translated) from error


def _translate(error: Exception) -> SparkseqError | None:
    if _jvm_is_gone(error):
        return SparkseqError(_JVM_GONE)
    if isinstance(error, OSError):
        return SparkseqError(_with_remedy(str(error)))
    kinds = type(error).__mro__
    if not any(kind.__module__.partition(".")[0] in ("pyspark", "py4j", "grpc") for kind in kinds):
        return None
    names, reason = {kind.__name__ for kind in kinds}, short_reason(error)
    if _WORKER_DIED.search(str(error)):
        return SparkseqError(_WORKER_GONE)
    if raised := _OWN_DATA_ERROR.search(str(error)):
        return DataError(raised[1])
    if unread := _UNREAD_FILE.search(str(error)):
        return SparkseqError(
            _with_remedy(f"Spark could not read {unread[1]} ({reason}). If it is damaged, copy it again.")
        )
    if names & _BAD_EXPRESSION:
        # Spark's list of near names would show the hidden columns.
        return ConfigError(re.sub(r"`_ss_\w+`, |, `_ss_\w+`", "", reason).rstrip(";"))
    cause = reason.partition(":")[0]  # Spark 3.5 wraps a task's failure in another
    if {*names, cause, cause.removeprefix("Spark")} & _BAD_VALUE:
        quoted = _QUOTED_SQL.search(str(error))
        which = f"the SQL expression {quoted[1].strip()!r}" if quoted else "a SQL expression"
        return DataError(f"{which} failed on some row: {reason}")
    return SparkseqError(_with_remedy(f"Spark failed: {reason}"))


def _jvm_is_gone(error: BaseException) -> bool:
    """py4j says so in many ways, by when it notices, and pyspark may wrap that in an error of its own."""
    earlier = error.__cause__ or error.__context__
    if earlier and type(error).__module__.startswith(("pyspark", "py4j")) and _jvm_is_gone(earlier):
        return True
    modules = (frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_tb(error.__traceback__))
    from_py4j = any(module.startswith("py4j") for module in modules)
    is_cut_off = isinstance(error, ConnectionError | EOFError) or type(error).__name__ == "Py4JNetworkError"
    has_no_answer = type(error).__name__ == "Py4JError" and "Trace:" not in str(error)
    if has_no_answer and str(error).endswith("does not exist in the JVM"):
        return not _jvm_answers(error)
    return from_py4j and (is_cut_off or (has_no_answer and str(error).startswith("An error occurred")))


def _jvm_answers(error: BaseException) -> bool:
    """py4j reports a name that it could not look up as one that is missing, so ask its gateway again."""
    from py4j.java_gateway import JVMView
    from py4j.protocol import DEFAULT_JVM_ID, Py4JError

    *_, (frame, _) = traceback.walk_tb(error.__traceback__)
    try:
        JVMView(frame.f_locals["self"]._gateway_client, "default", DEFAULT_JVM_ID).java  # noqa: B018
    except (Py4JError, OSError):
        return False
    except KeyError:  # pyspark raised it itself
        pass
    return True


def _with_remedy(message: str) -> str:
    if "No space left" in message or "quota exceeded" in message:
        return f"{message}\nNothing was published. Free some space or choose another work_dir, and run again."
    if "OutOfMemoryError" in message:
        return f"{message}\nGive Spark more memory (spark.executor.memory; locally, spark.driver.memory)."
    if 'No FileSystem for scheme "s3"' in message:
        return f"{message}\nOutside EMR and Databricks, Spark knows S3 as s3a://."
    return message
