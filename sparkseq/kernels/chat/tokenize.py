"""Conversations to ids and a loss mask, and preferences to the ids of a prompt and two replies."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparkseq.arrays.conversations import LABELS, MESSAGES, REPLIES, TOOLS, is_conversation
from sparkseq.arrays.ragged import Ragged, offsets_of, ranges
from sparkseq.arrays.rows import RowError, with_columns, with_field
from sparkseq.columns import TRAIN
from sparkseq.errors import ConfigError
from sparkseq.findings import Finding
from sparkseq.kernels.base import Kernel, Tally, in_splits
from sparkseq.kernels.chat import notes
from sparkseq.kernels.chat.encoder import encode
from sparkseq.kernels.chat.model import ChatModel
from sparkseq.kernels.chat.renderer import ForgedTokenError, Rendered
from sparkseq.kernels.chat.rows import ChatRows, called_functions, has_loss, is_quoted_in
from sparkseq.kernels.chat.template import Message, RefusedError, TemplateError
from sparkseq.kernels.chat.turns import UnclearTurnError
from sparkseq.kernels.tokens.tokenize import note_path
from sparkseq.vocab.tokenizer import Tokenizer

IDS, LOSS = f"{MESSAGES}_ids", f"{MESSAGES}_loss"
PREFERENCE_IDS = ("prompt_ids", "chosen_ids", "rejected_ids")


@dataclass(frozen=True)
class TokenizeChatKernel(Kernel):
    vocab: Tokenizer
    templates: Mapping[str, str]  # by name
    arguments: Mapping[str, Any]
    train_on: str = "assistant"
    preferences: bool = False
    keep_text: bool = False
    splits: tuple[str, ...] = (TRAIN,)

    @property
    def model(self) -> ChatModel:
        return ChatModel.of(self.vocab, self.templates, self.arguments)

    def schema(self, incoming: pa.Schema) -> pa.Schema:
        columns = (MESSAGES, *REPLIES) if self.preferences else (MESSAGES,)
        for name in columns:
            if not is_conversation(kind := incoming.field(name).type):
                raise ConfigError(
                    f"column {name!r} must be a list of structs with text in `role` and `content`, but is "
                    f"{kind}. Read files with read_chat, which takes the other usual forms too."
                )
        if not self.keep_text:
            incoming = pa.schema([each for each in incoming if each.name not in (*columns, TOOLS)])
        for name in PREFERENCE_IDS if self.preferences else (IDS,):
            incoming = with_field(incoming, name, pa.list_(pa.int32()))
        return incoming if self.preferences else with_field(incoming, LOSS, pa.list_(pa.int8()))

    def run(self, batches: Iterator[pa.RecordBatch], tally: Tally) -> Iterator[pa.RecordBatch]:
        model = self.model
        note_path(tally, MESSAGES, model.vocabulary.codec)
        for batch in batches:
            work = _BatchWork(model, batch)
            made = work.preferences() if self.preferences else work.conversations(self.train_on)
            kept = np.ones(len(batch), bool)
            is_held_out = ~in_splits(batch, self.splits)
            for reason, rows in sorted(work.faults.items()):
                is_faulty = np.isin(np.arange(len(batch)), rows) & kept
                work.notes[notes.held_out(reason)] = int((is_faulty & is_held_out).sum())
                if reason not in notes.NO_IDS:
                    is_faulty &= ~is_held_out
                tally.drop(batch, is_faulty, reason)
                kept &= ~is_faulty
            result = with_columns(batch, self.schema(batch.schema), made)
            result = result if kept.all() else result.filter(pa.array(kept))
            for name in LABELS:
                if name in batch.schema.names and pa.types.is_boolean(batch[name].type):
                    work.notes[notes.bad_label(name)] = pc.sum(pc.invert(result[name])).as_py() or 0
            for note, count in (+work.notes).items():
                tally.warn(note, count)
            yield result


class _BatchWork:
    """Makes the new columns for every row of a batch. Those of a row that cannot be rendered are empty."""

    def __init__(self, model: ChatModel, batch: pa.RecordBatch) -> None:
        self._model, self._batch = model, batch
        self._rows = ChatRows(batch, model.vocabulary.controls)
        self._tools = self._rows.tools()
        self.faults: dict[str, list[int]] = defaultdict(list)  # by drop reason
        self._noted: dict[Finding, set[int]] = defaultdict(set)
        self.notes: Counter[Finding] = Counter()

    def conversations(self, train_on: str) -> dict[str, pa.Array]:
        rendered = []
        for row, messages in enumerate(self._rows.conversations(MESSAGES)):
            if train_on == "all":  # then the spans are those without loss
                numbers = [number for number, message in enumerate(messages) if not has_loss(message)]
            else:
                numbers = [
                    number for number, message in enumerate(messages) if message["role"] == "assistant"
                ]
                numbers = numbers[-1:] if train_on == "last" else numbers
                numbers = [number for number in numbers if has_loss(messages[number])]
            rendered.append(self._rendered(messages, row, numbers) if messages else None)
        ids, spans = self._encoded(rendered)
        loss = np.full(len(ids.values), train_on == "all", np.int8)
        for start, end in spans.tolist():
            loss[start:end] = train_on != "all"
        without = ids.lengths == 0
        without[~without] = np.maximum.reduceat(loss, ids.offsets[:-1][~without]) == 0
        failed = {row for rows in self.faults.values() for row in rows}
        self.faults["no_loss"] = [row for row in np.flatnonzero(without).tolist() if row not in failed]
        return {IDS: ids.to_arrow(), LOSS: Ragged(loss, ids.offsets).to_arrow()}

    def preferences(self) -> dict[str, pa.Array]:
        columns = [self._rows.conversations(name) for name in (MESSAGES, *REPLIES)]
        rendered = [
            side for row, each in enumerate(zip(*columns, strict=True)) for side in self._pair(row, *each)
        ]
        ids, spans = self._encoded(rendered)
        starts, stops = ids.offsets[:-1].reshape(-1, 2), ids.offsets[1:].reshape(-1, 2)
        rows = np.flatnonzero([side is not None for side in rendered[::2]])
        cuts = np.zeros(len(starts), np.int64)
        cuts[rows] = (spans[:, 0].reshape(-1, 2) - starts[rows]).min(axis=1)
        for row in rows.tolist():
            chosen, rejected = (ids.values[starts[row, side] : stops[row, side]] for side in (0, 1))
            # A reply's first characters can change the prompt's last token.
            if len(differing := np.flatnonzero(chosen[: cuts[row]] != rejected[: cuts[row]])):
                cuts[row] = differing[0]
            if np.array_equal(chosen, rejected):
                self.faults["equal_answers"].append(row)
        edges = [(starts[:, 0], starts[:, 0] + cuts), *((starts[:, i] + cuts, stops[:, i]) for i in (0, 1))]
        return {
            name: Ragged(ids.values[ranges(first, last - first)], offsets_of(last - first)).to_arrow()
            for name, (first, last) in zip(PREFERENCE_IDS, edges, strict=True)
        }

    def _pair(self, row: int, prompt: list[Message], *replies: list[Message]) -> Sequence[Rendered | None]:
        if not prompt or any(not reply or reply[0]["role"] != "assistant" for reply in replies):
            message = "a preference needs a prompt in 'messages', and two replies that the assistant starts."
            raise RowError(message, self._batch, row)
        sides = []
        for reply in replies:
            if (side := self._rendered(prompt + reply, row, [len(prompt)])) is None:
                return None, None
            sides.append(side)
        if len({"".join(side.parts)[: side.spans[0][0]] for side in sides}) > 1:
            self.faults[notes.UNCLEAR].append(row)
            self._noted[notes.TWO_PROMPTS].add(row)
            return None, None
        if any(start == end for side in sides for start, end in side.spans):
            self.faults["no_loss"].append(row)
        return sides

    def _without_lost_calls(
        self, rendered: Rendered, messages: list[Message], numbers: list[int], row: int
    ) -> Rendered:
        """Takes the loss off a turn that is empty since its calls are not printed: it would teach silence."""
        for index, number in enumerate(numbers):
            message = messages[number]
            if len(message) > 2 or "content" not in message:
                start, end = rendered.spans[index]
                turn, calls = "".join(rendered.parts)[start:end], called_functions(message)
                if any(is_quoted_in(turn, call.get("arguments")) for call in calls):
                    self._noted[notes.QUOTED_ARGUMENTS].add(row)
                if not all(str(call["name"]) in turn for call in calls):
                    self._noted[notes.CALLS_LEFT_OUT].add(row)
                    if not message.get("content", "").strip() or number in rendered.left_out:
                        rendered.spans[index] = start, start
        return rendered

    def _rendered(self, messages: list[Message], row: int, numbers: list[int]) -> Rendered | None:
        tools, is_spelled = self._tools[row], self._rows.spell_controls[row]
        renderer = self._model.renderer(tools)
        try:
            rendered = (renderer.render_disguised if is_spelled else renderer.render)(
                messages, tools, numbers
            )
        except RefusedError as error:
            reason, note = notes.REFUSED, notes.refused(str(error), renderer.template.text)
        except TemplateError as error:
            raise RowError(f"the chat template failed on this row: {error}", self._batch, row) from None
        except UnclearTurnError:
            reason, note = notes.UNCLEAR, notes.UNCLEAR_TURNS
        except ForgedTokenError:
            reason, note = notes.FORGED, notes.FORGED_TOKENS
        else:
            if is_spelled:
                self._noted[notes.SPELLED_TOKENS].add(row)
            if rendered.left_out and any(messages[number].get("content") for number in rendered.left_out):
                self._noted[notes.MESSAGES_LEFT_OUT].add(row)
            if tools and TOOLS not in renderer.template.names:
                self._noted[notes.TOOLS_LEFT_OUT].add(row)
            return self._without_lost_calls(rendered, messages, numbers, row)
        self.faults[reason].append(row)
        self._noted[note].add(row)
        return None

    def _encoded(self, rendered: Sequence[Rendered | None]) -> tuple[Ragged, np.ndarray]:
        self.notes.update({note: len(rows) for note, rows in self._noted.items()})
        return encode(self._model.vocabulary, [each or Rendered([""], [], set()) for each in rendered])
