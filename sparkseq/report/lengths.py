"""A card for each sequence column: its lengths in each split, its cut-offs, and the state of its tokens."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from sparkseq.arrays.sequence_column import SequenceColumn
from sparkseq.columns import TRAIN
from sparkseq.dataset.format.steps import StepRecord
from sparkseq.dataset.format.totals import EXACT_LENGTHS
from sparkseq.figures import count, percent
from sparkseq.report.markup import Content, Html, at, bar, table, tag

_MOST_CUT_OFFS = 3
_FARTHEST_CUT_OFF = 8  # times the length of nearly all examples; beyond that the bars would be a sliver
_SHORTEST_AXIS = 16
_MOST_TICKS = 5
# In pixels. A column's first chart is taller, and its bars stay below the cut-offs' labels.
_LINE, _FIRST_BARS, _OTHER_BARS = 14, 64, 32

Histogram = list[list[int]]  # lengths in order, each with its number of examples


def quantile(histogram: Histogram, share: float) -> int:
    """The least length that this share of the examples does not exceed."""
    left = share * sum(examples for _, examples in histogram)
    for length, examples in histogram:
        left -= examples
        if left <= 0:
            return length
    return 0


@dataclass(frozen=True)
class _Axis:
    """Bar `i` holds the lengths above `i * width`, up to `(i + 1) * width`. One more holds all the rest."""

    width: int
    bars: int
    has_tail: bool

    @classmethod
    def fitting(cls, histograms: list[Histogram], cut_offs: list[int]) -> _Axis:
        usual = max(_SHORTEST_AXIS, *(quantile(histogram, 0.99) for histogram in histograms))
        longest = max(histogram[-1][0] for histogram in histograms)
        end = max([usual, *(length for length in cut_offs if length <= _FARTHEST_CUT_OFF * usual)])
        end = max(end, longest) if longest <= 1.25 * end else end
        # A bar must not be narrower than the bins in which long lengths are counted.
        width = _power_of_two(end / (64 if end <= EXACT_LENGTHS else 32))
        bars = -(-end // width)
        return cls(width, bars, longest > bars * width)

    @property
    def end(self) -> int:
        return self.bars * self.width

    @property
    def slots(self) -> int:
        return self.bars + (2 if self.has_tail else 1)

    def place(self, length: float) -> float:
        return length / self.width / self.slots

    def counts(self, histogram: Histogram) -> list[int]:
        found = [0] * (self.bars + 1)
        for length, examples in histogram:
            found[min(max(length - 1, 0) // self.width, self.bars)] += examples
        return found

    def label(self, index: int) -> str:
        if index == self.bars:
            return f"over {self.end:,}"
        first, last = index * self.width + (index > 0), (index + 1) * self.width
        return f"{first:,}" if first == last else f"{first:,} to {last:,}"


def column_card(column: SequenceColumn, splits: dict[str, Any], steps: list[StepRecord]) -> Html:
    """For splits that have rows."""
    ops_by_length: dict[int, dict[str, None]] = {}
    for step in steps:
        if (length := step.entry["limits"].get(column.name)) is not None:
            ops_by_length.setdefault(length, {})[step.op] = None
    cut_offs = {length: ", ".join(ops) for length, ops in sorted(ops_by_length.items())[:_MOST_CUT_OFFS]}
    axis = _Axis.fitting([split["lengths"][column.name] for split in splits.values()], list(cut_offs))
    charts = [
        _chart(name, split, column.name, axis, cut_offs, labelled=index == 0)
        for index, (name, split) in enumerate(splits.items())
    ]
    # No step sets a limit on a column that is padded already.
    limits = [step.entry["limits"].get(column.name) for step in steps]
    padded = next(filter(None, reversed(limits)), None) if column.padded else None
    room = column.packed_length or padded
    shape = f"{'packed' if column.packed else 'padded'} to {room:,}" if room else None
    heading = tag("h3", tag("bdi", column.name), tag("small", shape) if shape else None)
    return tag("div.card.column", heading, charts, _ticks(axis), _token_table(column, splits, room))


def _chart(
    name: str, split: dict[str, Any], column: str, axis: _Axis, cut_offs: dict[int, str], labelled: bool
) -> Html:
    histogram, longest = split["lengths"][column], split["longest"][column]
    counts = axis.counts(histogram)
    tallest = _FIRST_BARS if labelled else _OTHER_BARS
    floor = tallest + 4 + _LINE * len(cut_offs) * labelled
    shapes = []
    for index, examples in enumerate(counts):
        if examples:
            height, is_tail = max(round(tallest * examples / max(counts)), 1), index == axis.bars
            tip = tag("title", f"length {axis.label(index)}: {count(examples, 'example')}")
            left, width = (index + is_tail + 0.06) / axis.slots, 0.88 / axis.slots
            box = {"x": at(left), "y": floor - height, "width": at(width), "height": height}
            shapes.append(tag("rect.tail" if is_tail else "rect.kept", tip, **box))
    shapes += _cut_off_marks(axis, cut_offs, labelled)

    facts = []
    for label, share in (("median", 0.5), ("p99", 0.99)):
        length = min(quantile(histogram, share), longest)
        facts.append(f"{label} {'≤ ' * (length > EXACT_LENGTHS)}{length:,}")
    facts.append(f"longest {longest:,}")
    stats = " · ".join(facts)
    caption = tag("figcaption", tag("bdi", name), tag("span", stats), _over(histogram, longest, cut_offs))
    label = f"Lengths of {column} in {name}: {stats}"
    return tag("figure", caption, tag("svg.histogram", shapes, height=floor, role="img", aria_label=label))


def _over(histogram: Histogram, longest: int, cut_offs: dict[int, str]) -> Html | None:
    """Held-out rows are kept even if they are too long, which a model of fixed length must expect."""
    least = min(cut_offs, default=longest)
    if longest <= least:
        return None
    over = sum(examples for length, examples in histogram if length > least)
    return tag("span.over", f"{'up to ' * (least > EXACT_LENGTHS)}{over:,} over {least:,}")


def _cut_off_marks(axis: _Axis, cut_offs: dict[int, str], labelled: bool) -> Iterator[Html]:
    for line, (length, ops) in enumerate(cut_offs.items(), 1):
        is_drawn = length <= axis.end
        place = axis.place(length) if is_drawn else 1
        if is_drawn:
            yield tag("line.cut", x1=at(place), x2=at(place), y1=(line - 1) * _LINE * labelled, y2="100%")
        if labelled:
            anchor, shift = ("end", -5) if place > 0.5 else ("start", 5)
            text = f"{ops} {length:,}" + ("" if is_drawn else " →")
            yield tag("text.cut", text, x=at(place), y=line * _LINE, dx=shift, text_anchor=anchor)


def _ticks(axis: _Axis) -> Html:
    labels = []
    for length in range(0, axis.end + 1, _power_of_two(axis.end / _MOST_TICKS)):
        place = axis.place(length)
        anchor = "start" if not length else "end" if place > 0.9 and length >= 1000 else "middle"
        if not (axis.has_tail and place > 0.8):
            labels.append(tag("text", f"{length:,}", x=at(place), y=_LINE, text_anchor=anchor))
    if axis.has_tail:
        labels.append(tag("text", f">{axis.end:,}", x="100%", y=_LINE, text_anchor="end"))
    return tag("svg.ticks", labels, aria_hidden="true")


def _token_table(column: SequenceColumn, splits: dict[str, Any], room: int | None) -> Html:
    rates = {"unknown": "unknown"} if column.unk_id is not None else {}
    if any(column.byte_ids):
        rates["byte_fallback"] = "byte fallback"
    if column.loss:
        rates["loss_tokens"] = "with loss"
    rows = []
    for name, split in splits.items():
        tokens = split["tokens"][column.name]
        cells: list[Content] = [tag("bdi", name), f"{tokens:,}"]
        for kind in rates:
            found = split[kind][column.name]
            cells.append(tag("span", percent(found, tokens), title=count(found, "token")))
        if column.packed and name != TRAIN and split["rows"] == split["examples"]:
            cells.append(tag("span.note", "one to a row"))
        elif room:
            places = room * split["rows"]
            cells.append(tag("span.fill", bar(places, kept=tokens), tag("span", percent(tokens, places))))
        rows.append(cells)
    return table(["split", "tokens", *rates.values(), *["fill"] * bool(room)], rows, "numbers")


def _power_of_two(least: float) -> int:
    power = 1
    while power < least:
        power *= 2
    return power
