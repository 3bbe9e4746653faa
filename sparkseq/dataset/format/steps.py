"""The ledger's entries, each joined to its step in the pipeline."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class StepRecord:
    entry: dict[str, Any]
    options: dict[str, Any]
    continues: str | None  # the node whose rows it takes, if it follows a `use`

    @property
    def op(self) -> str:
        return self.entry["op"]

    @property
    def title(self) -> str:
        return "{node}, step {step}, {op}".format_map(self.entry)

    @property
    def packed(self) -> int:
        """The examples that joined a row. What merges without a length limit are the sides of a pair."""
        return self.entry["merged"] if self.entry["limits"] else 0

    @property
    def dropped(self) -> int:
        return sum(self.entry["dropped"].values())


def step_records(manifest: dict[str, Any]) -> list[StepRecord]:
    nodes = manifest.get("pipeline", {}).get("nodes", {})
    # The ledger lists a node's steps in their order, though other nodes' may come between.
    pending = {name: iter(steps if isinstance(steps, list) else [steps]) for name, steps in nodes.items()}
    records = []
    for entry in manifest.get("ledger", ()):
        steps = pending.get(entry["node"], iter(()))
        step: dict[str, Any] = next(steps, {})
        continues = None
        if "use" in step:
            step, continues = next(steps, {}), step["use"]["node"]
        records.append(StepRecord(entry, step.get(entry["op"], {}), continues))
    return records
