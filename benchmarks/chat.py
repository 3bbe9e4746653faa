"""Conversations from a JSONL file to a packed dataset, against `datasets.map` with `apply_chat_template`.

    python -m benchmarks.chat CORPORA --megabytes 1000

Each contender is a process of its own with two cores, and they take turns. The peer does less: it makes no
loss mask, and it neither shuffles nor packs.
"""

import argparse
import json
import os
import random
import shutil
import statistics
import sys
import tempfile
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.growth import Growth
from benchmarks.job.measure import measure, row_sums

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
CORES = 2
LENGTH = 8192  # the model's own
MOST_CHARACTERS = 12_000  # so that every conversation fits, and both contenders keep all tokens
ROLES = {
    "human": "user",
    "gpt": "assistant",
    "system": "system",
    "observation": "tool",
    "function_call": "assistant",
}


def sparkseq(source: str, out: str, model: str) -> None:
    import sparkseq as ss

    ss.read_chat(source).tokenize_chat(vocab=f"hf:{model}").pack(length=LENGTH).write(out)


def hf_datasets(source: str, out: str, model: str) -> None:
    os.environ["TOKENIZERS_PARALLELISM"] = "false"  # each core has a process already
    import datasets
    import transformers

    tokenizer = transformers.AutoTokenizer.from_pretrained(model)

    def tokenize(batch: dict) -> dict:
        return {"input_ids": tokenizer.apply_chat_template(batch["messages"], return_dict=False)}

    talks = datasets.Dataset.from_json(source, cache_dir=f"{out}/cache")
    ids = datasets.Features({"input_ids": [datasets.Value("int32")]})
    options = {"remove_columns": talks.column_names, "features": ids, "cache_file_name": f"{out}/ids.arrow"}
    talks.map(tokenize, batched=True, num_proc=CORES, **options)


CONTENDERS = {"sparkseq": sparkseq, "hf_datasets": hf_datasets}


def real_conversations(corpora: Path) -> list[list[tuple[str, str]]]:
    found = []
    for path in sorted((corpora / "chat").glob("*.json")):
        for record in json.loads(path.read_text()):
            if "instruction" in record:
                question = f"{record['instruction']}\n{record['input']}".strip()
                found.append([("user", question), ("assistant", record["output"])])
            elif "messages" in record:
                found.append([(each["role"], each["content"]) for each in record["messages"]])
            else:
                turns = record["conversations"] + ([record["chosen"]] if "chosen" in record else [])
                found.append([(ROLES[each["from"]], each["value"]) for each in turns])
    return [talk for talk in found if sum(len(text) for _, text in talk) <= MOST_CHARACTERS]


def write_conversations(path: Path, real: list[list[tuple[str, str]]], size: int) -> str:
    """Copies of the real ones, with the copy's number in each message, so that none repeats."""
    real = random.Random(0).sample(real, len(real))  # so that both halves have talks of every kind
    growth, rows = Growth([text for talk in real for _, text in talk]), 0
    with path.open("wb") as file:
        for copy, texts in enumerate(map(iter, growth)):
            talks = [
                [{"role": role, "content": f"{next(texts)} {copy}"} for role, _ in talk] for talk in real
            ]
            for messages in random.Random(copy).sample(talks, len(talks)):
                file.write(json.dumps({"messages": messages}, ensure_ascii=False).encode() + b"\n")
                rows += 1
                if file.tell() >= size:
                    return f"{rows:,} conversations; {growth}"


def checksum(out: Path) -> tuple[int, int, int]:
    """Conversations, tokens, and a sum that depends on each one's ids, but not on the rows' order."""
    if (out / "manifest.json").exists():
        files = json.loads((out / "manifest.json").read_text())["splits"]["train"]["files"]
        batches = (batch for file in files for batch in pq.ParquetFile(out / file["path"]).iter_batches(256))
        parts = ((batch["messages_ids"], batch["messages_segment_lengths"].flatten()) for batch in batches)
    else:
        batches = (batch for path in out.glob("ids*.arrow") for batch in pa.ipc.open_stream(str(path)))
        parts = ((batch["input_ids"], batch["input_ids"].value_lengths()) for batch in batches)
    rows = tokens = total = 0
    for column, sizes in parts:
        ids, lengths = column.flatten().to_numpy(), sizes.to_numpy()
        each = row_sums(ids, lengths)
        rows, tokens, total = rows + len(lengths), tokens + len(ids), (total + int(each.sum())) % 2**64
    return rows, tokens, total


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("corpora", type=Path, help="the folder that holds chat/*.json")
    parser.add_argument("--megabytes", type=float, default=1000)
    parser.add_argument("--repeats", type=int, default=1)
    parser.add_argument("--contenders", nargs="+", choices=CONTENDERS, default=list(CONTENDERS))
    parser.add_argument("--model", default=MODEL)
    options = parser.parse_args()
    seconds: dict[str, list[float]] = {name: [] for name in options.contenders}
    checksums = set()
    with tempfile.TemporaryDirectory() as folder:
        source, out = Path(folder, "chat.jsonl"), Path(folder, "out")
        print(write_conversations(source, real_conversations(options.corpora), int(options.megabytes * 1e6)))
        for name in options.contenders * options.repeats:
            call = f"import sys, benchmarks.chat; benchmarks.chat.{name}(*sys.argv[1:])"
            result = measure([sys.executable, "-c", call, source, out, options.model])
            seconds[name].append(result.seconds)
            checksums.add(found := checksum(out))
            print(f"{name}: {found[1]:,} tokens in {result.describe(out)}", flush=True)
            if len(checksums) > 1:
                sys.exit(f"{name} gave other ids: {checksums}")
            shutil.rmtree(out)
    if len(seconds) == len(CONTENDERS):
        ratio = statistics.median(seconds["hf_datasets"]) / statistics.median(seconds["sparkseq"])
        print(f"The ids are equal, and sparkseq is {ratio:.2f} times as fast.")


if __name__ == "__main__":
    main()
