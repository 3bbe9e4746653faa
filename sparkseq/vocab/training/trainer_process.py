"""The process that trains. It is imported by its bare name, so it starts without the rest of sparkseq.

Standard input holds a line of JSON options, then sentences that each follow their length, then a
length of zero. The model goes to standard output.
"""

from __future__ import annotations

import contextlib
import ctypes
import json
import os
import signal
import sys
import threading
from collections.abc import Iterator

import sentencepiece

LENGTH_BYTES = 4
REFUSED = 3  # the exit code when the library raised an error, whose text ends standard error
_PR_SET_PDEATHSIG = 1


def main() -> None:
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
        # When memory runs out, the kernel should pick this process, not the user's notebook.
        with contextlib.suppress(OSError), open("/proc/self/oom_score_adj", "w") as score:
            score.write("1000")
    options = json.loads(sys.stdin.buffer.readline())
    try:
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=_sentences(), model_writer=sys.stdout.buffer, **options
        )
    except Exception as error:
        sys.stderr.write(f"\n{type(error).__name__}: {' '.join(str(error).split())}\n")
        sys.exit(REFUSED)


def _sentences() -> Iterator[bytes]:
    while True:
        length = sys.stdin.buffer.read(LENGTH_BYTES)
        if len(length) < LENGTH_BYTES:
            os._exit(1)
        if not any(length):
            break
        yield sys.stdin.buffer.read(int.from_bytes(length, "little"))
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _exit_with_parent() -> None:
    """For systems without a parent-death signal: the parent holds standard input open while it lives."""
    os.read(0, 1)
    os._exit(1)
