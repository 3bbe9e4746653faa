"""Plain Python statements of what the text ops promise, sharing no code with them."""

import functools
import itertools
import re
import unicodedata


def is_noise(letter):
    category = unicodedata.category(letter)
    return category[0] in "PZ" or category in ("Cc", "Cf")


def split_text(text):
    return "".join(letter for letter in (text or "").lower() if not is_noise(letter)).replace("ς", "σ")


def loose(text):
    text = (text or "").lower().replace("ς", "σ")
    for wide in set(text) & {
        *"０１２３４５６７８９ａｂｃｄｅｆｇｈｉｊｋｌｍｎｏｐｑｒｓｔｕｖｗｘｙｚ．％ﬀﬁﬂﬃﬄﬅﬆ"
    }:
        text = text.replace(wide, unicodedata.normalize("NFKD", wide))
    marks = {0x61C, 0x200B, 0x200E, 0x200F, *range(0x202A, 0x202F), *range(0x2066, 0x206A)}
    text = "".join(letter for letter in text if ord(letter) not in marks)
    text = "".join("-" if unicodedata.category(letter) == "Pd" else letter for letter in text)
    runs = ["".join(run) for _, run in itertools.groupby(text, is_noise)]
    stops = itertools.accumulate(map(len, runs))
    operators = set(_operators(text))
    return "".join(
        _marks(
            run, text[: stop - len(run)][-2:], text[stop : stop + 6], {n - stop + len(run) for n in operators}
        )
        if is_noise(run[0])
        else run
        for run, stop in zip(runs, stops, strict=True)
    )


def _operators(text):
    """Their places in formulas. Intervals are left to the tests that name them."""

    def is_letter(n):
        return 0 <= n < len(text) and "a" <= text[n] <= "z"

    def is_operand(n):
        is_lone = is_letter(n) and not is_letter(n - 1) and not is_letter(n + 1)
        return is_lone or "0" <= text[n] <= "9" or (text[n] in ".," and "0" <= text[n + 1 : n + 2] <= "9")

    symbols, marks = "=+<>^", "-*/()[]{}"
    for _, run in itertools.groupby(
        range(len(text)), lambda n: is_operand(n) or text[n] in f" \t\n\v\f\r\xa0\u2009\u202f{symbols}{marks}"
    ):
        if (ends := list(filter(is_operand, run))) and set(symbols) & set(text[ends[0] : ends[-1]]):
            has_sign = text[: ends[0]].endswith("-") and not is_letter(ends[0] - 2)
            yield from (n for n in range(ends[0] - has_sign, ends[-1]) if text[n] in marks)


def _marks(gap, before, after, operators):
    """What counts of the punctuation and spacing between two texts."""
    if before[-1:].isdecimal() and after[:1].isdecimal():
        punctuation = "".join(letter for letter in gap if unicodedata.category(letter)[0] == "P")
        return punctuation or " " * any(map(str.isspace, gap))
    return "".join(
        letter
        for n, letter in enumerate(gap)
        if n in operators or letter in "%#‰‱％＃٪" or _is_sign(before + gap[:n], letter, gap[n + 1 :] + after)
    )


def _is_sign(before, letter, after):
    if letter == "・":
        return all(each and each in "〇一二三四五六七八九十" for each in (before[-1:], after[:1]))
    if letter in "*/" and {before[-1:], after[:1]} <= {" ", "\xa0", "\u202f"}:
        return before[-2:-1].isdecimal() or after[1:2].isdecimal()
    if letter in "*/!":
        return after[:1] == "=" if letter == "!" else before[-1:].isdecimal() or after[:1].isdecimal()
    is_exponent = before[-1:] == "e" and before[-2:-1].isdecimal()
    if not after or ("a" <= before[-1:] <= "z" and not is_exponent):
        return False
    kind = unicodedata.category(after[0])
    amount = re.match(r"[a-z]{0,3}([^a-z])[ .\xa0\u202f]?\d", after)
    is_number = kind in ("Nd", "No") or (after[0] == "." and after[1:2].isdecimal())
    is_number = is_number or bool(amount and unicodedata.category(amount[1]) == "Sc")
    is_number = is_number or bool(re.match(r"\((-?\d|[a-z][-+*/^)])", after))
    return is_number if letter == "-" else letter == "." and kind == "Nd"


def normalize(text, form="NFC", lowercase=False, collapse_spaces=False, trim=True):
    if text is None:
        return None
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    text = "".join(" " if letter in "\v\f\x85" else letter for letter in text).replace("\ufeff", "")
    text = "".join(letter for letter in text if letter in "\t\n" or unicodedata.category(letter) != "Cc")
    in_form = (lambda same: same) if form == "none" else (lambda other: unicodedata.normalize(form, other))
    text = in_form(in_form(text).lower()) if lowercase else in_form(text)
    if collapse_spaces:
        text = "\n".join(map(_collapse, text.split("\n")))
    return text.strip() if trim else text


def _collapse(line):
    runs = ["".join(run) for _, run in itertools.groupby(line, str.isspace)]
    return "".join(" " if number and run.isspace() else run for number, run in enumerate(runs))


def length_fault(sides, unit, min=1, max=None, max_ratio=None):
    lengths = sorted(len((side or "").split() if unit == "words" else side or "") for side in sides)
    if lengths[0] < min:
        return "too_short"
    if max is not None and lengths[-1] > max:
        return "too_long"
    return "length_ratio" if max_ratio and lengths[-1] > max_ratio * lengths[0] else None


def has_repeats(text, times):
    text = split_text(text)
    return any(
        text[start].isalpha() and text[start : start + size * times] == text[start : start + size] * times
        for size in range(3, 51)
        for start in range(len(text) - size * times + 1)
    )


def fingerprints(texts, ngram=None):
    """Two rows overlap if they share one of these."""
    found = {loose(text) for text in texts} - {""}
    for text in texts if ngram else ():
        spaced = (" " if is_noise(c) else f" {c} " if "ぁ" <= c <= "鿿" else c for c in (text or "").lower())
        words = "".join(spaced).split()
        found |= {tuple(words[start : start + ngram]) for start in range(len(words) - ngram + 1)}
    return found


_UNSPACED = ("CJK UNIFIED", "IDEOGRAPHIC ITERATION", "HIRAGANA LETTER", "KATAKANA LETTER", "THAI CHARACTER")


@functools.cache
def _spelled(character):
    category = unicodedata.category(character)
    if category == "Cf" and character != "\u200b":
        return ""
    if category[0] in "PZ" or category in ("Cc", "Cf"):
        return " "
    return f" {character} " if unicodedata.name(character, "").startswith(_UNSPACED) else character


def shingle_set(text, ngram=5):
    words = "".join(map(_spelled, (text or "").lower().replace("ς", "σ"))).split()
    return {tuple(words[at : at + ngram]) for at in range(max(len(words) - ngram + 1, 1))} - {()}


def jaccard(first, second):
    return len(first & second) / len(first | second) if first and second else 0
