"""Small files that stand for huge values are refused before they grow."""

import subprocess
import sys

import pytest

NODES = "nodes: {a: {read_text: {path: '${v20}'}}}\n"


def doubling(first, template):
    levels = [
        f"  v{n}: {template.replace('THIS', f'v{n}').replace('LAST', f'v{n - 1}')}\n" for n in range(1, 30)
    ]
    return f"vars:\n  v0: {first}\n" + "".join(levels) + NODES


BOMBS = {
    "aliases": (doubling("&v0 [ha, ha]", "&THIS [" + "*LAST, " * 9 + "]"), "100,000 values"),
    "merge keys": (doubling("&v0 {a: 1}", "&THIS {a: {<<: *LAST}, b: {<<: *LAST}}"), "100,000 values"),
    "long text": (doubling("&v0 " + "ha" * 50_000, "&THIS [*LAST, *LAST]"), "4,000,000 characters"),
    "text variables": (doubling("ha", "'" + "${LAST}" * 9 + "'"), "4,000,000 characters"),
    "list variables": (doubling("ha", "[" + "'${LAST}', " * 9 + "]"), "100,000 values"),
    "brackets": ("nodes: " + "[" * 200_000, "32 levels"),
    "nested aliases": (doubling("&v0 x", "&THIS [[[*LAST]]]"), "32 levels"),
    "nested variables": (doubling("x", "[" * 28 + "'${LAST}'" + "]" * 28), "32 levels"),
    "chained variables": (
        "vars:\n" + "".join(f"  v{n}: ${{v{n + 1}}}\n" for n in range(20, 999)) + NODES,
        "32 levels",
    ),
    "size": ("#" * (1 << 20) + "\n", "larger than 1 MiB"),
}

_UNDER_A_CAP = """
import resource, sys
import sparkseq.config
from sparkseq.cli import main
with open("/proc/self/statm") as file:
    cap = int(file.read().split()[0]) * resource.getpagesize() + (64 << 20)
resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
print(*(main(["check", path]) for path in sys.argv[1:]))
"""


@pytest.mark.parametrize("name", ["aliases", "merge keys", "list variables"])
def test_the_refusal_has_a_line(refusal, name):
    text, words = BOMBS[name]
    place, _, message = refusal(text).partition(": ")
    assert 2 < int(place.removeprefix("job.yaml:")) < 31
    assert words in message


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_each_is_refused_with_64_mib_to_spare(tmp_path):
    for name, (text, _) in BOMBS.items():
        (tmp_path / name).write_text(text)
    done = subprocess.run(
        [sys.executable, "-c", _UNDER_A_CAP, *BOMBS],
        cwd=tmp_path,
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert done.stdout.split() == ["2"] * len(BOMBS), done.stderr
    for message, (name, (_, words)) in zip(done.stderr.splitlines(), BOMBS.items(), strict=True):
        assert message.startswith(name)
        assert words in message
