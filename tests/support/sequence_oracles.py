"""The sequence ops in plain Python, one sequence at a time."""

from itertools import accumulate, pairwise


def enumerated(tokens, size, pad):
    if tokens is None:
        return None
    return [(tokens[start : start + size] + [pad] * size)[:size] for start in range(len(tokens))]


def windows(tokens, size, stride):
    if tokens is None:
        return [None]
    found, start = [tokens[:size]], 0
    while start + size < len(tokens):
        start += stride
        found.append(tokens[start : start + size])
    return found


def truncated(tokens, length, side="right", bos=None, eos=None):
    """Takes out one token at a time, sparing bos and eos for as long as there is another."""
    if tokens is None:
        return None
    tokens, has_bos, has_eos = list(tokens), tokens[:1] == [bos], tokens[-1:] == [eos]
    while len(tokens) > length:
        spare = range(has_bos, len(tokens) - has_eos) or [0]
        del tokens[spare[-1] if side == "right" else spare[0]]
    return tokens


def pair_lengths(first, second, total, trim):
    """How long both sides are once they fit `total`. `trim` is 0, 1 or None."""
    lengths = [first, second]
    while sum(lengths) > total:
        if trim is None:
            lengths[lengths[1] >= lengths[0]] -= 1
        else:
            lengths[trim if lengths[trim] > 1 else 1 - trim] -= 1
    return lengths


def padded(tokens, length, side, value):
    if tokens is None:
        return None
    padding = [value] * (length - len(tokens))
    return tokens + padding if side == "right" else padding + tokens


def segments(row, name):
    """The examples in one column of a packed row."""
    edges = [0, *accumulate(row[f"{name}_segment_lengths"])]
    assert edges[-1] == len(row[f"{name}_ids"])
    return [row[f"{name}_ids"][start:stop] for start, stop in pairwise(edges)]


def packed_in_order(examples, length):
    rows = []
    for tokens in examples:
        if rows and sum(map(len, rows[-1])) + len(tokens) <= length:
            rows[-1].append(tokens)
        else:
            rows.append([tokens])
    return rows


def concatenated(examples, length):
    """Each block as its parts of examples."""
    blocks, filled = [], 0
    for tokens in examples:
        part = None
        for token in tokens or [None]:
            if not blocks or (filled == length and token is not None):
                blocks.append([])
                part, filled = None, 0
            if part is None:
                blocks[-1].append(part := [])
            if token is not None:
                part.append(token)
                filled += 1
    return blocks


def best_fit_decreasing_rows(sizes, capacity):
    """How many rows the textbook algorithm needs."""
    gaps = []
    for size in sorted(sizes, reverse=True):
        gap = min((gap for gap in gaps if gap >= size), default=None)
        if gap is not None:
            gaps.remove(gap)
        gaps.append((capacity if gap is None else gap) - size)
    return len(gaps)


def hidden_spans(decoder, sentinels):
    """A corrupted row's spans, in order. The targets end in eos."""
    spans = []
    for token in decoder[:-1]:
        if token in sentinels:
            assert token == sentinels[len(spans)]
            spans.append([])
        else:
            spans[-1].append(token)
    return spans


def restored(encoder, decoder, sentinels):
    """The text that a corrupted row was made from, with a final eos."""
    spans = dict(zip(sentinels, hidden_spans(decoder, sentinels), strict=False))
    assert [token for token in encoder if token in sentinels] == list(spans)
    return [part for token in encoder for part in spans.get(token, [token])]
