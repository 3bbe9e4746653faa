"""Writes a real fastText classifier, in which each word of a list votes for its label."""

import struct

import numpy as np

WORDS = {
    "eng_Latn": ["the", "house", "is", "small"],
    "deu_Latn": ["das", "haus", "ist", "klein"],
    "arb_Arab": ["البيت", "صغير"],
    "arz_Arab": ["ده", "صغير", "أوي"],
    "ceb_Latn": ["gamay", "ang", "balay"],
}


def write_model(path, words=WORDS):
    vocabulary = ["</s>", *sorted({word for each in words.values() for word in each})]
    labels = len(words)
    softmax = supervised = 3
    content = struct.pack(
        "<2i12id", 793712314, 12, labels, 5, 5, 1, 5, 1, softmax, supervised, 0, 0, 0, 100, 1e-4
    )
    content += struct.pack("<3i2q", len(vocabulary) + labels, len(vocabulary), labels, 100, -1)
    for kind, entries in enumerate([vocabulary, [f"__label__{label}" for label in words]]):
        content += b"".join(entry.encode() + b"\0" + struct.pack("<qb", 1, kind) for entry in entries)
    votes = [[word in each for each in words.values()] for word in vocabulary]
    for matrix in (np.array(votes, "<f4"), 10 * np.eye(labels, dtype="<f4")):
        content += struct.pack("<?2q", False, *matrix.shape) + matrix.tobytes()
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
    return path
