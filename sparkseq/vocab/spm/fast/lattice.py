"""The best unigram path of many short units at once, and how sure it is."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from sparkseq.arrays.ragged import Ragged, offsets_of
from sparkseq.vocab.cache.int_table import IntTable
from sparkseq.vocab.spm.fast.normalizer import as_rows

_CHARACTER_BITS = 21


class Paths(NamedTuple):
    ids: np.ndarray  # for each character, the id of the piece that ends there, or -1
    margins: np.ndarray  # for each unit, how much worse its second best path is
    depths: np.ndarray  # for each unit, the largest size of the best total up to any of its characters


class Lattice:
    def __init__(self, ids: Mapping[str, int], scores: np.ndarray, unk_id: int) -> None:
        self._scores, self._unk_id = scores.astype(np.float32), unk_id
        pieces, tokens = as_rows(list(ids)), np.fromiter(ids.values(), np.int32, len(ids))
        lengths = pieces.lengths
        self._longest = int(lengths.max())
        # A trie: the key of an edge is its parent's number and its character. The root is node 1.
        edges, count = [], 2
        nodes = np.ones(len(ids), np.int64)
        for depth in range(self._longest):
            alive = np.flatnonzero(lengths > depth)
            keys = _edge_keys(nodes[alive], pieces.values[pieces.offsets[alive] + depth])
            distinct, numbers = np.unique(keys, return_inverse=True)
            nodes[alive] = count + numbers
            edges.append(distinct)
            count += len(distinct)
        self._children = IntTable(np.concatenate(edges), np.arange(2, count))
        self._token_at = np.full(count + 1, -1, np.int32)  # the last entry answers for node -1
        self._token_at[nodes] = tokens

    def best_paths(self, units: Ragged) -> Paths:
        """Takes normalized code points. All units advance together, one character a step."""
        lengths = units.lengths
        steps = int(lengths.max(initial=0))
        # Longest first, so that the units still going at a step are a prefix. A cell is a unit's character.
        order = np.argsort((-lengths).astype(np.int16), kind="stable")
        ranks = np.empty_like(order)
        ranks[order] = np.arange(len(order))
        going = len(order) - np.cumsum(np.bincount(lengths))[:steps]
        first_cells = offsets_of(going)
        places = np.arange(len(units.values)) - np.repeat(units.offsets[:-1], lengths)
        cells = first_cells[places] + np.repeat(ranks, lengths)

        # Row k is about the piece of k + 1 characters that ends in a cell.
        scores = np.full((min(steps, self._longest), len(cells)), -np.inf, np.float32)
        tokens = np.empty(scores.shape, np.int32)
        for k, (ends, found) in enumerate(self._matches(units)):
            ends = cells.take(ends)
            scores[k, ends], tokens[k, ends] = self._scores.take(found), found

        best = np.empty((steps + 1, len(order)), np.float32)
        best[0] = 0
        depths = np.zeros(len(order), np.float32)
        choices, gaps = np.empty(len(cells), np.uint8), np.empty(len(cells), np.float32)
        numbers, columns = np.arange(len(scores), dtype=np.uint8)[:, None], np.arange(len(order))
        for step, count in enumerate(going.tolist()):
            here = slice(first_cells[step], first_cells[step + 1])
            reach = min(step + 1, len(scores))
            totals = best[step::-1][:reach, :count] + scores[:reach, here]
            best[step + 1, :count] = top = totals.max(axis=0)
            choices[here] = choice = ((totals == top) * numbers[:reach]).max(axis=0)
            totals[choice, columns[:count]] = -np.inf
            gaps[here] = top - totals.max(axis=0)
            np.maximum(depths[:count], np.abs(top), out=depths[:count])

        # The second best path joins the best one for the last time at one of its cells.
        ids, margins = np.full(len(cells), -1, np.int32), np.full(len(order), np.inf, np.float32)
        walking = np.flatnonzero(lengths)
        ends = units.offsets[walking + 1] - 1
        while len(walking):
            at = cells.take(ends)
            choice = choices.take(at)
            ids[ends] = tokens[choice, at]
            margins[walking] = np.minimum(margins.take(walking), gaps.take(at))
            left = np.flatnonzero(places.take(ends) > choice)
            walking, ends = walking.take(left), (ends - choice - 1).take(left)
        return Paths(ids, margins, depths[ranks])

    def _matches(self, units: Ragged) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """For pieces of 1, 2, 3... characters: the places where one ends, and its id."""
        goes_on = np.ones(len(units.values), bool)
        goes_on[units.offsets[units.offsets > 0] - 1] = False
        places, nodes = np.arange(len(units.values)), np.ones(len(units.values), np.int32)
        for depth in range(self._longest):
            if not len(places):
                return
            nodes = self._children.find(_edge_keys(nodes, units.values.take(places)))
            found = self._token_at.take(nodes)
            if depth == 0:
                found[found < 0] = self._unk_id
            matched = np.flatnonzero(found >= 0)
            yield places.take(matched), found.take(matched)
            left = np.flatnonzero((nodes >= 0) & goes_on.take(places))
            places, nodes = places.take(left) + 1, nodes.take(left)


def _edge_keys(nodes: np.ndarray, characters: np.ndarray) -> np.ndarray:
    keys = nodes.astype(np.uint64)
    keys <<= np.uint64(_CHARACTER_BITS)
    keys |= characters
    return keys
