import gzip
import json
from pathlib import Path

import sparkseq as ss
from sparkseq.plan.tree import Tree
from tests.conftest import ROOT

DATA = ROOT / "examples/data"
EN, DE = ((DATA / f"corpus.{lang}").read_text("utf-8").splitlines() for lang in ("en", "de"))
PAIRS = list(zip(EN, DE, strict=True))[:40]


def write(name, lines):
    Path(name).parent.mkdir(exist_ok=True, parents=True)
    content = "".join(f"{line}\n" for line in lines).encode()
    Path(name).write_bytes(gzip.compress(content) if name.endswith(".gz") else content)
    return name


def objects(make):
    return [make(en, de, number) for number, (en, de) in enumerate(PAIRS)]


def records(make):
    return list(map(json.dumps, objects(make)))


def plan_of(text):
    Path("job.yaml").write_text(text, "utf-8")
    return ss.from_yaml("job.yaml")


def ops_of(text):
    return [node.op for node in Tree(plan_of(text)._node).steps]


def comments_of(text):
    return " ".join(line[2:] for line in text.splitlines() if line.startswith("# "))


def pair(encoder, decoder):
    return {"encoder": encoder, "decoder": decoder}
