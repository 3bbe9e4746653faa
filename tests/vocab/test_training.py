import os
import random
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sparkseq import ConfigError, DataError, SparkseqError
from sparkseq.vocab.training import sample
from sparkseq.vocab.training.trainer import Trainer, cut_up
from sparkseq.vocab.vocab import as_tokenizer
from tests.vocab.models import LINES, trained

TEXTS = [line.encode() for line in LINES]
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="finds processes through /proc")


@pytest.mark.parametrize("model_type", ["unigram", "bpe"])
def test_training_repeats_byte_for_byte_and_in_silence(model_type, capfd):
    assert Trainer(vocab_size=800, model_type=model_type).train(iter(TEXTS)) == trained(model_type)
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(
    ("model_type", "asked"),
    [("unigram", 50_000), ("bpe", 50_000), ("word", 50_000), ("unigram", 9), ("bpe", 270)],
)
def test_a_size_out_of_reach_names_one_that_works(model_type, asked):
    with pytest.raises(ConfigError, match=f"vocab_size is {asked}") as error:
        Trainer(vocab_size=asked, model_type=model_type).train(TEXTS)
    size = int(re.search(r"Set vocab_size to (\d+)", str(error.value))[1])
    assert len(Trainer(vocab_size=size, model_type=model_type).train(TEXTS)) == size


def test_options_reach_the_trainer():
    vocab = Trainer(
        vocab_size=300,
        byte_fallback=False,
        character_coverage=0.98,
        user_defined_symbols=["a,b", '"'],
        params={"unk_id": 0, "pad_id": -1, "control_symbols": ["<c>"], "input_sentence_size": 400},
    ).train(TEXTS)
    assert (vocab.unk_id, vocab.pad_id, as_tokenizer(vocab).byte_ids) == (0, None, range(0))
    assert as_tokenizer(vocab).pieces([2, 4, 5]) == ["<c>", "a,b", '"']
    assert vocab.encode("ä")[-1] == vocab.encode("z")[-1] == 0  # past the 400 sentences, and too rare


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"params": {"vocab_size": 9}}, "repeats the option 'vocab_size'"),
        ({"params": {"input": "a.txt"}}, "cannot set 'input'"),
        ({"params": {"split_digit": True}}, "Did you mean 'split_digits'"),
        ({"params": {"split_digits": "perhaps"}}, 'cannot parse "perhaps"'),
        ({"params": {"split_digits": None}}, "must be a string"),
        ({"params": {"unk_id": 0}}, "two special ids are the same"),
        ({"params": {"unk_id": "0"}}, "whole number"),
        ({"character_coverage": 0.5}, "from 0.98 to 1"),
        ({"user_defined_symbols": ["a b"]}, "for a space"),
        ({"model_type": "char", "vocab_size": 100}, "above 260"),
    ],
)
def test_bad_options_are_explained(options, message):
    with pytest.raises(ConfigError, match=message):
        Trainer(**{"vocab_size": 800, **options}).train(TEXTS)


@pytest.mark.parametrize("texts", [[], [b"", b"  "], [b"\x01"]])
def test_no_text_is_explained(texts):
    with pytest.raises(DataError, match="no text to train"):
        Trainer(vocab_size=800).train(texts)


def test_lines_that_the_library_would_skip_are_learned_from():
    draw, words = random.Random(0), " ".join(LINES).split()
    long = [" ".join(draw.choices(words, k=18_000)).encode() for _ in range(2)]
    assert min(map(len, long)) > 100_000
    vocab = Trainer(vocab_size=800).train([*long, *["▅Ж".encode()] * 300])
    assert as_tokenizer(vocab).pieces(vocab.encode("theЖ")) == ["▁the", "Ж"]


@given(st.text("a 語😀", max_size=80), st.integers(10, 20))
def test_cutting_up_loses_only_blanks(text, limit):
    parts = list(cut_up(text.encode(), limit))
    assert all(len(part) <= limit for part in parts)
    assert "".join(part.decode() for part in parts).replace(" ", "") == text.replace(" ", "")


@pytest.mark.parametrize("alphabet", ["a語😀", "abc語😀 "])
@pytest.mark.parametrize("size", [1, 2048, 2049, 2050, 2051, 9000])
def test_chunks_fit_together_again(alphabet, size):
    text = (
        "".join(random.Random(size).choices(alphabet, k=size))
        .encode()[:size]
        .decode(errors="ignore")
        .encode()
    )
    starts = range(0, len(text), sample.CHUNK_BYTES)
    reach = sample.CHUNK_BYTES + sample.OVERLAP_BYTES
    chunks = [(start / size, number, text[start : start + reach]) for number, start in enumerate(starts)]
    assert "".join(part.decode() for part in sample.choose(chunks[::-1], 10_000)).encode() == text
    assert sum(map(len, sample.choose(chunks, 5000))) in range(min(len(text), 2500), 5001)


def trainer_of(parent):
    """The id of the trainer that this process has started."""
    for _ in range(600):
        for children in Path(f"/proc/{parent}/task").glob("*/children"):
            for child in children.read_text().split():
                if b"trainer_process" in Path(f"/proc/{child}/cmdline").read_bytes():
                    return int(child)
        time.sleep(0.05)
    raise AssertionError("no trainer started")


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


@on_linux
@pytest.mark.parametrize(
    ("sent", "message"), [(signal.SIGKILL, "out of memory"), (signal.SIGTERM, "crashed")]
)
def test_a_trainer_that_dies_is_explained(sent, message):
    def texts():
        yield from TEXTS
        os.kill(trainer_of(os.getpid()), sent)
        yield from TEXTS * 10

    with pytest.raises(SparkseqError, match=message):
        Trainer(vocab_size=800).train(texts())


@on_linux
@pytest.mark.slow
def test_a_trainer_that_cannot_allocate_is_explained():
    import resource

    def texts():
        yield from TEXTS
        resource.prlimit(trainer_of(os.getpid()), resource.RLIMIT_AS, (200 << 20, 200 << 20))
        yield from [b"many words " * 300] * 100_000

    with pytest.raises(SparkseqError, match=r"out of memory.*sample_bytes"):
        Trainer(vocab_size=800).train(texts())


LONG_TRAINING = """
import signal
import random
from sparkseq.vocab.training.trainer import Trainer

def texts():
    for _ in range(200_000):
        yield random.randbytes(40).hex().encode()
    print("sent", flush=True)

signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job starts with it ignored
Trainer(vocab_size=8000).train(texts())
"""


@on_linux
@pytest.mark.slow
@pytest.mark.parametrize("sent", [signal.SIGINT, signal.SIGKILL])
def test_the_trainer_does_not_outlive_its_parent(sent):
    command = [sys.executable, "-c", LONG_TRAINING]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as parent:
        assert parent.stdout.readline() == b"sent\n"
        trainer = trainer_of(parent.pid)
        time.sleep(1)
        assert is_running(trainer)
        parent.send_signal(sent)
    for _ in range(50):
        if not is_running(trainer):
            return
        time.sleep(0.1)
    os.kill(trainer, signal.SIGKILL)
    pytest.fail("the trainer was left running")
