"""One of two processes. It prints the number of each example that the model got, epoch by epoch."""

import json
import sys

import torch
from accelerate.data_loader import prepare_data_loader

import sparkseq as ss
from tests.dataset.trainers.models import llama, trainer

text, preferences, folder = sys.argv[1:]
found = {}
for name, path in (("Trainer", text), ("SFTTrainer", text), ("DPOTrainer", preferences)):
    data, model, seen = ss.load(path), llama(), found.setdefault(name, [[], []])
    options = {"num_train_epochs": 2, "per_device_train_batch_size": 3, "gradient_checkpointing": False}
    running = trainer(name, model, data.to_hf(cache_dir=folder), data.collator(), folder, **options)

    def note(_, inputs, seen=seen, running=running):
        seen[int(running.state.epoch)] += sorted(set((inputs[0][:, 0] - 10).tolist()))

    model.get_input_embeddings().register_forward_pre_hook(note)
    running.train()


def refusal(read):
    try:
        read()
    except ss.ConfigError as error:
        return str(error)


def prepared(workers=0, **options):
    loader = torch.utils.data.DataLoader(data.torch("train", 3, layout="hf"), None, num_workers=workers)
    return list(prepare_data_loader(loader, torch.device("cpu"), put_on_device=True, **options))


data = ss.load(text)
batches = data.torch("train", 3, layout="hf")
found["sharded again"] = [
    refusal(prepared),
    refusal(lambda: prepared(workers=1)),
    refusal(lambda: prepared(dispatch_batches=False)),
    refusal(trainer("Trainer", llama(), batches, lambda rows: rows[0], folder, max_steps=1).train),
]
only_moved = prepared(dispatch_batches=False, num_processes=1, process_index=0)
found["only moved"] = [number - 10 for batch in only_moved for number in batch["input_ids"][:, 0].tolist()]
torch.distributed.destroy_process_group()
print(json.dumps(found))
