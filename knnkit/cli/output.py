"""Write CSV that is safe to open in a spreadsheet."""

import gzip
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from knnkit.atomic import replacing
from knnkit.cli.numbers import NUMBER, as_arrow, matches
from knnkit.cli.table import TEXT

Write = Callable[[Sequence[Any]], None]

_FORMULA = r"(?s:[-+=@\t\n].+)"
_AMOUNT = rf"-?[$€£]?{NUMBER} ?[%€]?"
_OTHER_FORMATS = (".xlsx", ".xls", ".ods", ".parquet", ".json")


def check_apart(output: str | None, *inputs: str | None) -> None:
    """Refuse to write over a file that is being read."""
    for path in filter(None, inputs):
        if output and path != "-" and os.path.isfile(output) and os.path.samefile(output, path):
            raise ValueError(f"{output} is also an input, and would be lost. Write another file.")


@contextmanager
def writing(path: str, header: list[str], bom: bool) -> Iterator[Write]:
    """A function that writes some rows, given as columns. A file changes only on success."""
    name = path.lower().removesuffix(".gz")
    if name.endswith(_OTHER_FORMATS):
        raise ValueError(f"The result is CSV, which {path} would not be. Name it .csv or .tsv.")
    delimiter = "\t" if name.endswith((".tsv", ".tab")) else ","
    with ExitStack() as stack:
        file: Any = sys.stdout.buffer if path == "-" else stack.enter_context(replacing(path))
        if name != path.lower():
            file = stack.enter_context(gzip.GzipFile("", "wb", 6, file, mtime=0))
        # The header waits for the first rows, so that a mistake in them leaves nothing behind.
        waiting = ["\ufeff".encode() * bom, _lines([[name] for name in header], delimiter)]

        def write(columns: Sequence[Any]) -> None:
            file.writelines([*waiting, _lines(columns, delimiter)])
            waiting.clear()

        yield write
        file.writelines(waiting)


def _lines(columns: Sequence[Any], delimiter: str) -> bytes:
    """As the csv module writes them, which would take longer than reading and predicting."""
    rows = _joined([_cells(column, delimiter) for column in columns], delimiter)
    return _letters(_joined([rows, ""], "\n"))


def _joined(parts: list[Any], between: str) -> pa.Array:
    texts = (
        pa.scalar(p, pa.large_string()) if isinstance(p, str) else p for p in [*parts, between]
    )
    return pc.binary_join_element_wise(*texts)


def _letters(texts: pa.Array) -> bytes:
    """The texts end to end."""
    _, offsets, letters = texts.buffers()
    ends = np.frombuffer(offsets, np.int64)
    return bytes(letters[ends[texts.offset] : ends[texts.offset + len(texts)]]) if letters else b""


def _cells(values: Any, delimiter: str) -> pa.Array:
    """Missing values are empty, and an apostrophe keeps a spreadsheet from running a formula."""
    if isinstance(values, np.ndarray) and values.dtype == float:
        codes, amounts = pd.factorize(values)
        texts = [f"{amount:.15g}" for amount in amounts.tolist()]
        return as_arrow([*texts, ""]).take(codes % (len(texts) + 1))
    is_text = getattr(values, "dtype", None) == TEXT
    cells = as_arrow(values if is_text else pd.array(values, TEXT)).fill_null("")
    letters = _letters(cells)  # One search of these spares most columns the patterns.
    if b"\r" in letters:
        cells = pc.replace_substring_regex(cells, "\r\n?", "\n")
    if any(sign in letters for sign in b"-+=@\t\n\r") and (risky := matches(cells, _FORMULA)).any():
        risky[risky] = ~matches(cells.filter(risky), _AMOUNT)
        cells = pc.if_else(risky, _joined(["'", cells], ""), cells) if risky.any() else cells
    if any(sign in letters for sign in f'"\n\r{delimiter}'.encode()):
        quoted = _joined(['"', pc.replace_substring(cells, '"', '""'), '"'], "")
        cells = pc.if_else(pc.match_substring_regex(cells, f'["\n{delimiter}]'), quoted, cells)
    return cells
