"""Many rows at once, as Arrow's columns of text. A row at a time is ten times slower."""

from collections.abc import Iterator
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

Row = tuple[int, list[str]]  # The number of a line, and its cells.


class Block(NamedTuple):
    """The rows of consecutive lines, from this one on."""

    line: int
    cells: pa.Table


def rows_of(piece: Row | Block) -> Iterator[Row]:
    if not isinstance(piece, Block):
        return iter([piece])
    columns = (column.to_pylist() for column in piece.cells.columns)
    return enumerate(map(list, zip(*columns, strict=True)), piece.line)


def split_regular(lines: list[str], delimiter: str, width: int, quotes: bool) -> pa.Table | None:
    """The cells, if each line is a row of this width; with `quotes`, some may be quoted."""
    if not (lines and width) or not delimiter.isascii() or delimiter == " ":
        return None
    text = "".join(lines)
    if '"' in text and not (quotes and _only_enclose(text, delimiter)):
        return None
    names, data = list(map(str, range(width))), text.encode()
    try:
        cells = csv.read_csv(
            pa.py_buffer(data),
            csv.ReadOptions(use_threads=False, block_size=len(data) + 1, column_names=names),
            csv.ParseOptions(delimiter=delimiter),
            csv.ConvertOptions(column_types=dict.fromkeys(names, pa.large_string())),
        )
    except pa.ArrowInvalid:
        return None
    return cells if len(cells) == len(lines) else None  # Arrow passes over blank lines.


def _only_enclose(text: str, delimiter: str) -> bool:
    """Whether all quotes are around whole cells of one line, or doubled within those."""
    ends = rf"\r\n\x{{{ord(delimiter):x}}}"
    cell = rf'(?:"(?:[^"\r\n]|"")*"|[^"{ends}]*)'
    return bool(pc.match_substring_regex(text, rf"^{cell}(?:[{ends}]{cell})*$").as_py())
