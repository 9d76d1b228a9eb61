"""Numbers as people write them: either decimal mark, grouped digits, a unit beside them."""

import re
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

_SPACES = " \xa0\u202f\u2009'’"
_CURRENCIES = "$€£¥₹"


def _number(mark: str, grouper: str) -> str:
    whole = f"(?:[0-9]+|[1-9][0-9]{{0,2}}(?:[{grouper}{_SPACES}][0-9]{{3}})+)"
    return f"[-+−]?(?:{whole}(?:[{mark}][0-9]*)?|[{mark}][0-9]+)(?:[eE][-+]?[0-9]+)?"


PATTERNS = {".": _number(".", ","), ",": _number(",", ".")}
NUMBER = f"(?:{PATTERNS['.']}|{PATTERNS[',']})"
# What stands for "no value" among numbers, dates and flags. Among text it is text.
GAP = r"(?i:|na|n/a|#n/a|n\.a\.|nan|nat|null|none|<na>|[-–—?*.]+)"

_NUMBER, _GAP = re.compile(NUMBER), re.compile(GAP)
_WITH_UNIT = re.compile(
    rf"-?([{_CURRENCIES}])\s?{NUMBER}|{NUMBER}\s?([{_CURRENCIES}%]|°?[^\W\d_]{{1,5}}|°)"
)
UNIT_SAMPLE = 200


def is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell) or _WITH_UNIT.fullmatch(cell))


def is_gap(cell: str) -> bool:
    return bool(_GAP.fullmatch(cell))


def as_arrow(cells: Any) -> pa.Array:
    """In one chunk, because Arrow compiles a pattern again for each."""
    texts = pa.array(getattr(cells, "array", cells), pa.large_string(), from_pandas=True)
    if isinstance(texts, pa.ChunkedArray):
        return texts.chunk(0) if texts.num_chunks == 1 else texts.combine_chunks()
    return texts


def matches(cells: Any, pattern: str) -> np.ndarray:
    return np.asarray(pc.match_substring_regex(as_arrow(cells), f"^(?:{pattern})$"), bool)


def plain_floats(cells: pd.Series) -> np.ndarray | None:
    """The values, if there are some and all are finite numbers as a program writes them."""
    texts = as_arrow(cells)
    if not len(texts) or not _NUMBER.fullmatch(texts[0].as_py()):
        return None
    try:
        values = np.array(texts.cast(pa.float64()))
    except pa.ArrowInvalid:
        return None
    return values if np.isfinite(values).all() else None


def find_unit(cells: pd.Series) -> str | None:
    """The currency sign, percent sign or short word that most of the cells have."""
    sample = cells.iloc[:: 1 + len(cells) // UNIT_SAMPLE].tolist()
    units = [found[1] or found[2] for found in map(_WITH_UNIT.fullmatch, sample) if found]
    commonest = max(units, key=units.count, default=None)
    return commonest if commonest and 2 * units.count(commonest) > len(sample) else None


def without_unit(cells: pd.Series, unit: str | None) -> pd.Series:
    if unit is None:
        return cells
    space = "[ \xa0\u202f]?"
    if unit in _CURRENCIES:
        cells = cells.str.replace(f"^(-?)[{unit}]{space}", r"\1", regex=True)
    return cells.str.replace(f"([0-9]){space}{re.escape(unit)}$", r"\1", regex=True)


def find_mark(columns: Iterable[list[str]]) -> str | None:
    """The decimal mark of the columns that are all numbers under only one, if they agree."""
    found: set[str] = set()
    for cells in columns:
        filled = [cell for cell in set(cells) if not is_gap(cell)]
        marks = [m for m, form in PATTERNS.items() if all(map(re.compile(form).fullmatch, filled))]
        found.update(marks if len(marks) == 1 else ())
    return found.pop() if len(found) == 1 else None


def to_floats(cells: pd.Series, mark: str) -> np.ndarray:
    """The cells must all match the mark's pattern."""
    if not matches(cells, "[-0-9.eE]*" if mark == "." else "[-0-9]*").all():
        cells = cells.str.replace("−", "-").str.replace(f"[^-0-9eE{mark}]", "", regex=True)
        cells = cells.str.replace(",", ".")
    return np.asarray(cells.astype("float64[pyarrow]"), np.float64)
