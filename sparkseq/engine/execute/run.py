"""One execution of a plan: what it was told, what it gathers, and what it works with."""

from __future__ import annotations

from dataclasses import dataclass

from sparkseq.engine.cache.stages import StageCache
from sparkseq.engine.execute.record import RunRecord
from sparkseq.engine.execute.workspace import RunSettings, Workspace
from sparkseq.engine.spark.cluster import Cluster
from sparkseq.engine.spark.failures import explained


@dataclass(frozen=True)
class Run:
    settings: RunSettings
    record: RunRecord
    workspace: Workspace
    cluster: Cluster
    stages: StageCache

    @classmethod
    def of(cls, settings: RunSettings) -> Run:
        record, workspace = RunRecord(), Workspace(settings)
        cluster = Cluster(settings.spark, workspace.folders, record.timed)
        return cls(settings, record, workspace, cluster, StageCache(settings.attempt, workspace.stage_folder))

    def __enter__(self) -> Run:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self.workspace.clean_up()
        if error is not None:
            with explained():
                raise error
