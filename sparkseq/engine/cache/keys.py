"""What stages depend on, as hashes."""

from __future__ import annotations

import contextlib
import functools
import hashlib
import sys
from collections.abc import Sequence
from importlib import metadata
from pathlib import Path
from typing import Any, NamedTuple

from sparkseq.plan.node import digest_of
from sparkseq.plan.op import NO_IDENTITY
from sparkseq.plan.tree import Tree
from sparkseq.version import __version__

_LIBRARIES = ("pyspark", "pyarrow", "numpy", "sentencepiece", "tokenizers", "jinja2")


class StepKeys(NamedTuple):
    """None where there is no telling what has changed."""

    own: str | None  # of the step alone, which is enough for a source's parsed files
    # Also of every step that is compiled before it, since those number the lines and the ledger's entries.
    so_far: str | None


def step_keys(tree: Tree, identities: Sequence[Any], settings: Any) -> list[StepKeys]:
    """One for each step, and a last one for what follows the root. `settings` bear on all stages."""
    base = digest_of([_software(), settings])
    keys = [StepKeys(None, base)]
    for node, identity in zip(tree.steps, identities, strict=True):
        parts = [identity, node.op.code_identity()]
        own = None if any(part is NO_IDENTITY for part in parts) else digest_of([base, node.digest, parts])
        before = keys[-1].so_far
        from_later = [tree.uses[node] > 1, node in tree.before_mending]
        keys.append(StepKeys(own, own and before and digest_of([before, own, from_later])))
    last = keys[-1].so_far
    return [*keys[1:], StepKeys(None, last and digest_of([last]))]


@functools.cache
def _software() -> list[Any]:
    """A checkout's code moves on under one version number."""
    code = hashlib.sha256()
    for file in sorted(Path(__file__).parents[2].rglob("*.py")):
        code.update(file.read_bytes())
    versions = {}
    for name in _LIBRARIES:
        with contextlib.suppress(metadata.PackageNotFoundError):
            versions[name] = metadata.version(name)
    return [__version__, code.hexdigest(), sys.version_info[:2], versions]
