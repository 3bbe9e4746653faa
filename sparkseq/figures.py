"""Numbers as people read them."""

from __future__ import annotations


def count(number: int, noun: str) -> str:
    return f"1 {noun}" if number == 1 else f"{number:,} {noun}s"


def percent(part: float, whole: float) -> str:
    """Never rounds some to none, nor most to all."""
    if part <= 0 or whole <= 0:
        return "0%"
    share = 100 * part / whole
    if share < 0.01:
        return "<0.01%"
    if 99.9 < share < 100:
        return ">99.9%"
    digits = 2 if share < 1 else 1 if share < 10 or 99 < share < 100 else 0
    return f"{share:.{digits}f}%"


def file_size(size: int) -> str:
    for unit, scale in (("TB", 1e12), ("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if size >= scale:
            return f"{size / scale:,.1f} {unit}"
    return count(size, "byte")


def duration(seconds: float) -> str:
    if seconds < 59.95:
        return f"{seconds:.1f} s"
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes} min {rest} s" if minutes < 60 else f"{minutes // 60} h {minutes % 60} min"
