"""Split lines into cells. A quote that does not enclose a cell is text."""

import csv
import re
from collections.abc import Iterator
from typing import TextIO

from knnkit.cli.blocks import Block, Row, split_regular
from knnkit.cli.remarks import Remarks

LONGEST_CELL = 1 << 24
FIRST_LINES = 1100  # Split one by one, because they are looked at for the table's layout.
BLOCK_LETTERS = 1 << 20
_REMOVED = "quotes around a cell that needs none are removed; if they are text, pass --no-quotes"
_KEPT = "quotes are kept as text; --no-quotes also keeps those around whole cells"
_NEEDLESS = re.compile(r'(?:^|\t)("[^"\t,]+")(?=[\t\r\n]|$)')  # Excel also quotes for a comma.
_JOINED = "a quoted cell takes in the lines below; if they are rows, pass --no-quotes"


def plain_rows(text: Iterator[str], delimiter: str) -> Iterator[Row]:
    return enumerate((_split(line, delimiter) for line in text), 1)


def quoted_rows(text: TextIO, delimiter: str, remarks: Remarks) -> Iterator[Row | Block]:
    csv.field_size_limit(LONGEST_CELL)
    number, width = 1, 0
    lines: list[str] = []  # Those of the row that is being read.
    unread: list[str] = []  # Those that a stray quote took in, or that made no block, last first.
    may_be_plain = False  # A TSV with a row free of quotes may come from a program that has none.

    def remembered() -> Iterator[str]:
        while line := unread.pop() if unread else text.readline():
            lines.append(line)
            yield line

    while True:
        try:
            reader = csv.reader(
                remembered(), delimiter=delimiter, skipinitialspace=True, strict=True
            )
            for cells in reader:
                is_odd = len(lines) > 1 or (len(cells) < width and '"' in lines[0])
                if is_odd and _are_rows(lines, delimiter, max(width, len(cells))):
                    remarks.add(_KEPT, [number])
                    yield from enumerate((_split(line, delimiter) for line in lines), number)
                else:
                    if len(lines) > 1:
                        remarks.add(_JOINED, [number])
                    elif '"' not in lines[0]:
                        may_be_plain |= delimiter == "\t" and len(cells) > 1
                    elif may_be_plain and (needless := _NEEDLESS.search(lines[0])):
                        remarks.add(_REMOVED, [number], needless[1])
                    width = len(cells) or width
                    yield number, cells
                number += len(lines)
                lines.clear()
                while number > FIRST_LINES and not unread:
                    ahead = text.readlines(BLOCK_LETTERS)
                    block = split_regular(ahead, delimiter, width, quotes=not may_be_plain)
                    if block is None:
                        unread += reversed(ahead)
                        break
                    yield Block(number, block)
                    number += len(ahead)
            return
        except csv.Error:
            cells, has_stray = _split_leniently(lines[0], delimiter)
            remarks.add(_KEPT, [number] * has_stray)
            yield number, cells
            number += 1
            unread += reversed(lines[1:])
            lines.clear()


def _split(line: str, delimiter: str) -> list[str]:
    line = line.rstrip("\r\n")
    return line.split(delimiter) if line else []


def _are_rows(lines: list[str], delimiter: str, width: int) -> bool:
    """Whether two quotes pair up by chance: each line is a full row without them.

    Real cells often hold commas, so there only ditto marks count. They hardly ever hold tabs.
    """
    rows = [cells for line in lines if (cells := _split(line, delimiter))]
    are_dittos = all('"' in map(str.strip, row) for row in (rows[0], rows[-1]))
    are_full = all(len(row) == width for row in rows)
    return are_full and (are_dittos or (delimiter == "\t" and width > 1))


def _split_leniently(line: str, delimiter: str) -> tuple[list[str], bool]:
    """The cells, and whether one starts with a quote that is text."""
    mark = re.escape(delimiter)
    cell = rf'{mark}(?: *"((?:[^"]|"")*)"[ \xa0]*(?={mark}|$)|([^{mark}]*))'
    found = re.findall(cell, delimiter + line.rstrip("\r\n"))
    has_stray = any(bare.lstrip().startswith('"') for _, bare in found)
    return [bare or quoted.replace('""', '"') for quoted, bare in found], has_stray
