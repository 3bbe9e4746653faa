"""Trains a tiny translator on the CPU from packed pairs, and resumes from its checkpoint if there is one.

    sparkseq run conf/translate.yaml
    python examples/train_translator.py --steps 100
    python examples/train_translator.py --steps 300    # goes on at step 101

It needs torch, but neither Spark nor Java. The example corpus is far too small to learn German from.
"""

from __future__ import annotations

import argparse
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import torch
from torch import Tensor, nn

import sparkseq as ss

WIDTH, HEADS = 64, 4
REPORT_EVERY = 50


class Translator(nn.Module):
    """Takes the t5x layout. A token attends only to tokens of its own segment, that is, of its own pair."""

    def __init__(self, vocab_size: int, longest: int) -> None:
        super().__init__()
        self.tokens = nn.Embedding(vocab_size, WIDTH)
        self.positions = nn.Embedding(longest, WIDTH)
        self.encoder = nn.TransformerEncoderLayer(WIDTH, HEADS, 2 * WIDTH, dropout=0, batch_first=True)
        self.decoder = nn.TransformerDecoderLayer(WIDTH, HEADS, 2 * WIDTH, dropout=0, batch_first=True)
        self.output = nn.Linear(WIDTH, vocab_size)

    def forward(self, batch: dict[str, Tensor]) -> Tensor:
        source, target = (
            self.tokens(batch[f"{side}_input_tokens"]) + self.positions(batch[f"{side}_positions"])
            for side in ("encoder", "decoder")
        )
        source_segments, target_segments = batch["encoder_segment_ids"], batch["decoder_segment_ids"]
        future = torch.ones(target.shape[1], target.shape[1], dtype=torch.bool).triu(1)
        memory = self.encoder(source, src_mask=apart(source_segments, source_segments))
        hidden = self.decoder(
            target,
            memory,
            tgt_mask=apart(target_segments, target_segments) | future,
            memory_mask=apart(target_segments, source_segments),
        )
        return self.output(hidden)


def apart(queries: Tensor, keys: Tensor) -> Tensor:
    """True where attention is barred. Padding (segment 0) may look anywhere, as nothing looks at it."""
    barred = (queries[:, :, None] != keys[:, None, :]) & (queries[:, :, None] != 0)
    return barred.repeat_interleave(HEADS, dim=0)


def summed_loss(model: Translator, batch: dict[str, Tensor]) -> tuple[Tensor, Tensor]:
    """The loss over all real target tokens, and their number."""
    real = batch["decoder_loss_weights"] > 0
    loss = nn.functional.cross_entropy(
        model(batch)[real], batch["decoder_target_tokens"][real], reduction="sum"
    )
    return loss, real.sum()


@torch.no_grad()
def validation_loss(model: Translator, dataset: ss.Dataset) -> float:
    parts = [summed_loss(model, batch) for batch in dataset.torch("validation", batch_size=32, layout="t5x")]
    return float(sum(loss for loss, _ in parts) / sum(count for _, count in parts))


def epoch_after_epoch(loader: torch.utils.data.DataLoader) -> Iterator[dict[str, Tensor]]:
    while True:
        yield from loader


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("dataset", nargs="?", default="out/translate")
    parser.add_argument("--steps", type=int, default=100, help="the step to stop at")
    parser.add_argument("--checkpoint", type=Path, default=Path("out/translator.pt"))
    arguments = parser.parse_args()

    dataset = ss.load(arguments.dataset)
    splits = dataset.manifest["splits"]
    if not all(splits.get(name, {}).get("rows") for name in ("train", "validation")):
        parser.error(f"{arguments.dataset} needs rows in both train and validation")
    torch.manual_seed(0)
    torch.set_num_threads(1)  # the model is too small to gain from more
    model = Translator(len(dataset.vocab()), max(n for s in splits.values() for n in s["longest"].values()))
    optimizer = torch.optim.AdamW(model.parameters(), lr=0.003)
    batches = dataset.torch("train", batch_size=4, layout="t5x", shuffle=True, num_epochs=-1)
    stateful = {"model": model, "optimizer": optimizer, "batches": batches}

    done = 0
    if arguments.checkpoint.exists():
        checkpoint = torch.load(arguments.checkpoint)
        for name, part in stateful.items():
            part.load_state_dict(checkpoint[name])
        done = checkpoint["step"]
        print(f"resuming after step {done}")

    loader = torch.utils.data.DataLoader(batches, batch_size=None)
    for step, batch in enumerate(islice(epoch_after_epoch(loader), max(0, arguments.steps - done)), done + 1):
        loss, count = summed_loss(model, batch)
        loss = loss / count.clamp(min=1)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        if step == 1 or step % REPORT_EVERY == 0 or step == arguments.steps:
            print(f"step {step}: loss {loss.item():.4f}, validation {validation_loss(model, dataset):.4f}")
            draft = arguments.checkpoint.with_suffix(".partial")
            draft.parent.mkdir(parents=True, exist_ok=True)
            torch.save({"step": step, **{name: part.state_dict() for name, part in stateful.items()}}, draft)
            draft.replace(arguments.checkpoint)


if __name__ == "__main__":
    try:
        main()
    except ss.SparkseqError as error:
        raise SystemExit(str(error)) from None
