"""Where a text holds an email address, an IP address, a phone number or a card number.

Every repetition in these patterns has a bound, and so has every look around a match: the time is linear.
"""

from __future__ import annotations

import ipaddress
import re
from collections.abc import Callable, Iterator
from typing import Literal, NamedTuple

Kind = Literal["email", "ip", "phone", "card"]
Spans = Iterator[tuple[int, int]]

# Latin, Greek and Cyrillic. Other scripts may run right up to an address, with no space between.
_LETTERS = "A-Za-zÀ-ÖØ-öø-ɏ\u0300-\u036fΆ-ԯ"
_ALNUM = _LETTERS + "0-9"
# A spelled-out `\n`, as in a log or in JSON, parts words like a real one.
_START = rf"(?:(?<![{_ALNUM}])|(?<=\\[nrt]))"
_END = rf"(?![{_ALNUM}])"
_NUMBER_START = rf"{_START}(?<![0-9][.-])"
_NUMBER_END = rf"{_END}(?![.-][0-9])"
_CONTEXT = 40


def _before(found: re.Match[str]) -> str:
    return found.string[max(found.start() - _CONTEXT, 0) : found.start()]


def _digits(text: str) -> str:
    return re.sub("[^0-9]", "", text)


_DOMAIN = re.compile(
    rf"(?:[@＠]|%40)(?![0-9]{{1,4}}\.[0-9]{{1,4}}\.[0-9])(?:[{_ALNUM}][{_ALNUM}_-]{{0,62}}\.){{1,8}}"
    rf"(xn--[a-z0-9-]{{1,59}}|[{_LETTERS}]{{2,24}})"
)
_LOCAL_PART_BACKWARDS = re.compile(rf"(?:(?![nrt]\\)[{_ALNUM}._%+'’-]){{0,255}}(?![nrt]\\)[{_ALNUM}]")
_IMAGES = ("png", "jpg", "jpeg", "gif", "svg", "webp")  # as in logo@2x.png


def _emails(text: str) -> Spans:
    """Looks for the domain first, which is rare and begins with a fixed sign."""
    free = 0
    for domain in _DOMAIN.finditer(text):
        at = domain.start()
        local = _LOCAL_PART_BACKWARDS.match(text[max(free, at - 257) : at][::-1])
        if local and domain[1].lower() not in _IMAGES:
            yield at - local.end(), (free := domain.end())


_OCTET = "(?:25[0-5]|2[0-4][0-9]|[01]?[0-9]?[0-9])"
_IPV4 = re.compile(rf"(?=[0-9]){_START}(?<![0-9]\.)(?:{_OCTET}\.){{3}}{_OCTET}{_END}(?!\.[0-9])")
_IPV6 = re.compile(
    rf"(?=[0-9A-Fa-f]{{0,4}}:){_START}(?<![0-9A-Fa-f]::)(?:[0-9A-Fa-f]{{1,4}}|:(?=:))(?:::?[0-9A-Fa-f]{{1,4}}){{1,7}}"
    rf"(?:(?:\.[0-9]{{1,3}}){{3}}|::)?{_END}"
)
_VERSION_BEFORE = re.compile(
    r"(?i)(?:(?<!con)versi[oó]n(?:s|en|e)?|vers[aã]o|версия|版本|バージョン|§|\b(?:v|ver|rev|revision|section"
    r"|chapter|clause|oid|(?:up|down)grad(?:e|ed|ing) (?:to|from)|(?:chrome|firefox|safari|edge?|opr)/))"
    r"(?: number| is)?[ .:=_\"'(>]{0,5}$"
)
_PERHAPS_VERSION_BEFORE = re.compile(
    r"(?i)(?:\b(?:release|build|firmware|kernel|driver|patch|update):? |[=~<>]= ?|\^|[a-z]-)$"
)
_VERSION_AFTER = re.compile(
    r"(?i)[-+~.](?:alpha|beta|rc|dev|pre|post|snapshot|final|release|build|tar|tgz|zip|jar|exe|whl|rpm|deb)(?![a-z])"
)
_ADDRESS_BEFORE = re.compile(
    r"(?i)(?<![a-z])(?:ip(?:s|v4)?|addr|address(?:es)?)(?![a-z])|(?:\bat |//|@)$"
    r"|\b(?:host(?:name|s)?|(?:name)?servers?|dns|resolver|ping|gateway|router|proxy|client|ssh|inet"
    r"|connect\w{0,4}|log(?:ged)? ?in|requests?|traffic|block(?:ed)?)"
    r"(?:[^a-z]|is|was|to|from|for|and|or){1,32}$"
)
_ADDRESS_AFTER = re.compile(r"[:/][0-9]| port | - - ")
_RESOLVERS = ("8.8.8.8", "8.8.4.4", "1.1.1.1", "9.9.9.9")


def _ips(text: str) -> Spans:
    for found in _IPV6.finditer(text) if text.count(":") > 1 else ():
        if _is_ipv6(found[0]):
            yield found.span()
    for found in _IPV4.finditer(text):
        if _is_ipv4(found):
            yield found.span()


def _is_ipv6(text: str) -> bool:
    try:
        ipaddress.IPv6Address(text)
    except ValueError:
        return False
    # Slices such as `a[100::2]`, names such as `Face::add` and key fingerprints are valid too.
    groups = [group for group in text.split(":") if group]
    is_long = len(groups) > 2 and any(len(group) > 2 for group in groups) and bool(_digits(text))
    return is_long or text.lower().startswith(("fe80:", "fd", "2001:", "::ffff:"))


def _is_ipv4(found: re.Match[str]) -> bool:
    before, parts = _before(found), [int(part) for part in found[0].split(".")]
    if _VERSION_BEFORE.search(before) or _VERSION_AFTER.match(found.string, found.end()):
        return False
    is_doubtful = (
        (max(parts) < 32 and parts[0] != 10)  # as most versions are, and one address in 4,000
        or not any(parts[1:])
        or re.search(r"\b0[0-9]", found[0])  # a sum such as 1.250.000.000
        or _PERHAPS_VERSION_BEFORE.search(before)
    )
    return (
        not is_doubtful
        or found[0] in _RESOLVERS
        or bool(_ADDRESS_BEFORE.search(before) or _ADDRESS_AFTER.match(found.string, found.end()))
    )


_GAP = "[ \xa0\u202f.\\-‐‑–]"
_DIALLED = re.compile(
    rf"(?=[0-9+(]){_NUMBER_START}(?:\(?\+ ?|\()?[0-9]{{1,15}}"
    rf"(?:(?:{_GAP}|/| - | ?\(|\){_GAP}?)[0-9]{{1,10}}){{0,7}}{_END}"
)
_NORTH_AMERICAN = re.compile(
    rf"(?=[0-9+(]){_NUMBER_START}(?:\+?1{_GAP}?)?(?:\([0-9]{{3}}\){_GAP}?[0-9]{{3}}{_GAP}?[0-9]{{4}}"
    r"|[0-9]{3}([.\-‐‑–])[0-9]{3}\1[0-9]{4}|(?<![0-9] )[2-9][0-9]{2}[ -][0-9]{3}[ -][0-9]{4}(?! [0-9]))"
    + _NUMBER_END
)
_WITH_TRUNK_ZERO = re.compile(rf"\(?0[1-9][0-9]{{0,3}}\)?(?:(?:{_GAP}|/)[0-9]{{2,8}}){{1,4}}")
# Dates with four digits in the year, spans of years, months, short dates, compact dates and opening hours.
_DATE = re.compile(
    r"(?<![0-9])(?:(?:19|20)[0-9]{2}([-./ ])[01]?[0-9]\1[0-3]?[0-9]"
    r"|[0-3]?[0-9]([-./ ])[0-3]?[0-9]\2(?:19|20)[0-9]{2}"
    r"|(?:1[0-9]|20)[0-9]{2} ?[-–/] ?(?:1[0-9]|20)[0-9]{2}|[01][0-9][./](?:19|20)[0-9]{2})(?![0-9])"
    r"|^[0-3][0-9]([-./])[0-3][0-9]\3[0-9]{2}(?!\3|[0-9])|^(?:19|20)[0-9]{2}[01][0-9][0-3][0-9]$"
    r"|^[0-2]?[0-9]\.[0-5][05] ?[-–] ?[0-2]?[0-9]\.[0-5][05]$"
)
_PHONE_BEFORE = re.compile(
    r"(?i)(?:\b(?:t[eé]l(?:[eé](?:phone|fono?))?|(?:cell)?phone|ph|mobile?|cell|fax|call|dial|whatsapp|hotline|тел)"
    r"(?:[ _](?:number|no|is|us|me|at|on|now|today)){0,3}|电话|電話)[ .:：#\"]{0,4}$"
)
_MOST_DIGITS = 15


def _phones(text: str) -> Spans:
    yield from (found.span() for found in _NORTH_AMERICAN.finditer(text))
    place = 0
    while found := _DIALLED.search(text, place):
        number = found[0]
        while len(_digits(number)) > _MOST_DIGITS and " " in number:  # another number follows
            number = number.rpartition(" ")[0]
        if len(number) >= 7 and _is_phone(number, _before(found)):
            yield found.start(), (place := found.start() + len(number))
        else:
            place = found.start() + len(number.partition(" ")[0])


def _is_phone(number: str, before: str) -> bool:
    digits = len(_digits(number))
    if not 7 <= digits <= _MOST_DIGITS:
        return False
    if number.lstrip("(").startswith("+"):
        is_amount = re.fullmatch(
            r"\+ ?[0-9]{1,3}(?:\.[0-9]{1,15}|(?:\W[0-9]{3}){0,3}\W000)|\+ [0-9]*", number
        )
        return digits >= 9 and not is_amount and not _DATE.match(number.lstrip("(+ "))
    if _DATE.search(number):
        return False
    has_trunk_zero = 10 <= digits <= 12 and _WITH_TRUNK_ZERO.fullmatch(number)
    return bool((has_trunk_zero and not re.search("[0-9] $", before)) or _PHONE_BEFORE.search(before))


# Inside a look-ahead, so that a number before the card does not hide it.
_CARD = re.compile(
    rf"(?=[2-6]){_NUMBER_START}(?=([0-9]{{13,19}}|[0-9]{{4}}([ \xa0-])"
    rf"(?:[0-9]{{4}}\2[0-9]{{4}}\2[0-9]{{4}}|[0-9]{{6}}\2[0-9]{{4,5}}))(\2[0-9]{{3}})?{_NUMBER_END})"
)
# Visa, Mastercard, American Express, Diners Club, JCB, and Discover, UnionPay and Maestro.
_ISSUED = re.compile(
    r"4(?:.{12}|.{15}|.{18})|(?:5.|2[2-7]).{14}|3[47].{13}|3[0689].{12}|35.{14,17}|6.{15,18}"
)


def _cards(text: str) -> Spans:
    for found in _CARD.finditer(text):
        for number in (found[1], found[1] + (found[3] or "")):
            if _ISSUED.fullmatch(digits := _digits(number)) and _passes_luhn(digits):
                yield found.start(), found.start() + len(number)
                break


def _passes_luhn(digits: str) -> bool:
    return sum(sum(divmod(int(digit) << place % 2, 10)) for place, digit in enumerate(digits[::-1])) % 10 == 0


class Finder(NamedTuple):
    spans: Callable[[str], Spans]
    hint: str  # an RE2 pattern that every text with a match has, so that Python sees few others


# Where two overlap, the one that starts first wins, and then the one that stands first here.
FINDERS: dict[Kind, Finder] = {
    "email": Finder(_emails, r"[@＠]|%40"),
    "card": Finder(_cards, r"(?:[0-9][ \xa0-]?){13}"),
    "ip": Finder(_ips, r"[0-9]\.[0-9]+\.[0-9]+\.[0-9]|::|(?::[0-9A-Fa-f]{1,4}){7}"),
    "phone": Finder(_phones, r"(?:[0-9][^0-9A-Za-z]{0,3}){7}"),
}
