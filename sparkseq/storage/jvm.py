"""The way to a Spark session's JVM, also from other processes on its machine, such as a loader's workers."""

from __future__ import annotations

import os
import sys
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from sparkseq.errors import SparkseqError
from sparkseq.storage.processes import is_running, machine


def active_session() -> Any:
    """Found without importing pyspark, which a training machine lacks."""
    if "pyspark.sql" not in sys.modules:
        return None
    try:
        session = sys.modules["pyspark.sql"].SparkSession.active()
    except Exception:  # pyspark's way to say that there is none differs between its versions
        return None
    return None if getattr(session, "is_stopped", False) else session


def jvm_of(spark: Any) -> Any:
    """The gateway to a classic session's JVM, or None on Spark Connect."""
    return None if "connect" in type(spark).__module__ else getattr(spark, "_jvm", None)


class Connection(NamedTuple):
    gateway: Any
    conf: Any  # Hadoop's, with the session's credentials


@dataclass(frozen=True)
class _Address:
    machine: str
    owner: int  # the process that has the session
    port: int
    token: str = field(repr=False)
    conf: str  # its name in the gateway

    def _get_object_id(self) -> str:
        """By this py4j takes the address for the configuration itself."""
        return self.conf


_lent: dict[_Address, Connection] = {}  # the JVM forgets an object that its owner no longer holds


class Jvm:
    def __init__(self, spark: Any) -> None:
        own = _connection_of(spark)
        door = own.gateway.gateway_parameters
        self._address = _Address(machine(), os.getpid(), door.port, door.auth_token, own.conf._target_id)
        self._connections = {os.getpid(): own}  # a forked process must not use its parent's

    @property
    def connection(self) -> Connection:
        if os.getpid() not in self._connections:
            self._connections[os.getpid()] = self._connect()
        return self._connections[os.getpid()]

    def __getstate__(self) -> dict[str, Any]:
        if own := self._connections.get(self._address.owner):
            _lent[self._address] = own
        return {"_address": self._address, "_connections": {}}

    def _connect(self) -> Connection:
        address = self._address
        if address.machine == machine() and is_running(address.owner):
            from py4j.java_gateway import GatewayParameters, JavaGateway

            door = GatewayParameters(port=address.port, auth_token=address.token)
            gateway = JavaGateway(gateway_parameters=door)
            return Connection(gateway, gateway.jvm.org.apache.hadoop.conf.Configuration(address))
        if jvm_of(active_session()) is None:
            raise SparkseqError(
                "these files are reached through the Spark session of a process that has ended, or that is "
                "on another machine. Open them here with ss.load, or start a Spark session first."
            )
        return _connection_of(active_session())


def _connection_of(spark: Any) -> Connection:
    return Connection(spark.sparkContext._gateway, spark._jsparkSession.sessionState().newHadoopConf())
