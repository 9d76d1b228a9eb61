"""Single values as short, printable text."""

import unicodedata
from collections.abc import Mapping, Sequence, Set
from itertools import islice
from typing import Any

import numpy as np

from knnkit.records.cells import is_missing

MOST_ITEMS = 100  # No line has room for more of a collection than this.

_JOINERS = "\u200c\u200d"  # Invisible, but part of the spelling in Persian and of emoji.


def plain(value: Any, limit: int | None = None) -> str:
    """One line of at most `limit` characters, with control characters spelt out as in Python."""
    text = _text(value)
    if not text.isprintable():
        text = "".join(c if _is_harmless(c) else ascii(c)[1:-1] for c in text)
    return text if limit is None or len(text) <= limit else text[: limit - 1] + "…"


def rounded(number: float) -> str:
    """Four significant digits, but every digit before the point."""
    return f"{number:,.0f}" if 1000 <= abs(number) < 1e15 else f"{number:.4g}"


def counted(count: int, noun: str) -> str:
    ending = "" if count == 1 else "es" if noun.endswith("s") else "s"
    return f"{count:,} {noun}{ending}"


def listed(values: Sequence[Any], most: int = 5) -> str:
    """As in "a, b and c", or "a, b and 7 more"."""
    texts = [plain(value, 40) for value in values[:most]]
    if len(values) > most:
        texts.append(f"{len(values) - most:,} more")
    return " and ".join([", ".join(texts[:-1]), texts[-1]] if len(texts) > 1 else texts)


def width(text: str) -> int:
    """How many cells of a terminal the text takes."""
    if text.isascii():
        return len(text)
    spacing = [c for c in text if unicodedata.category(c) not in ("Mn", "Me", "Cf")]
    return sum(1 + (unicodedata.east_asian_width(c) in "WF") for c in spacing)


def _is_harmless(character: str) -> bool:
    return character.isprintable() or character in _JOINERS or character == "\xa0"


def _text(value: Any) -> str:
    if isinstance(value, str):
        return str(value)
    if is_missing(value):
        return "(missing)"
    if isinstance(value, float | np.floating):
        return f"{value:.0f}" if 1e6 <= abs(float(value)) < 1e15 else f"{value:.7g}"
    if isinstance(value, np.datetime64):
        return str(np.datetime_as_string(value, "auto"))
    if isinstance(value, Set):
        return "{" + ", ".join(sorted(map(_text, value))[:MOST_ITEMS]) + "}"
    if isinstance(value, Mapping):
        pairs = islice(value.items(), MOST_ITEMS)
        return ", ".join(f"{_text(key)}: {_text(item)}" for key, item in pairs)
    if isinstance(value, list | tuple) or (isinstance(value, np.ndarray) and value.ndim):
        return "(" + ", ".join(map(_text, islice(value, MOST_ITEMS))) + ")"
    return str(value)
