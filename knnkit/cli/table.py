"""A file as named columns of text, in batches of bounded size."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from functools import partial
from itertools import chain, dropwhile, groupby, islice, zip_longest
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from knnkit.cli.blocks import Block, Row, rows_of
from knnkit.cli.layout import find_layout, folded
from knnkit.cli.messages import say
from knnkit.cli.numbers import find_mark
from knnkit.cli.options import Reading
from knnkit.cli.remarks import Remarks
from knnkit.cli.sources import DELIMITERS, Source, open_source
from knnkit.display import counted, listed, plain

Part = tuple[np.ndarray, pa.Table]  # Line numbers, and their cells.

TEXT = "string[pyarrow]"
PADDING = " \t\r\n\0\xa0\u2009\u200b\u202f\u3000\ufeff"
SAMPLE_ROWS = 1000
BATCH_CELLS = 250_000
FEWEST_BATCH_ROWS = 2500  # Each column of a batch costs a millisecond, however short it is.


class Table:
    """Batches are frames of stripped text, with the line numbers as their index.

    `decimal` is the mark that the file's first rows show, if they show one.
    """

    def __init__(
        self,
        name: str,
        source: Source,
        reading: Reading,
        expected: Iterable[str],
        expects_header: bool = True,
    ):
        self.name, self.source, self.reading = name, source, reading
        self.remarks = source.remarks or Remarks(name, source.row_word)
        # Where the format declares the header there is no layout to find.
        self._rows = source.rows
        sample = self._ahead() if source.header is None else []
        self.header, first_line = source.header, 1
        if not self.header:
            self.header, first_line = self._take_header(sample, expected, expects_header)
        width = max(map(_extent, [self.header or [], *(cells for _, cells in sample)]))
        if self.header is not None:
            self.header = self.header[:width]
        self.names = distinct(self.header or [""] * width)
        if len(set(self.header or ()) - {""}) < sum(map(bool, self.header or ())):
            say(f"Names repeat in the header of {name}, so its columns are {self._listing()}.")
        self.decimal = find_mark(map(list, zip_longest(*(c for _, c in sample), fillvalue="")))
        self._rows = _without_blank_end(dropwhile(lambda row: row[0] < first_line, self._rows))

    def peek(self, name: str) -> pd.Series:
        """The first cells of a column, which `batches` will still give."""
        place = self.names.index(name)
        cells = [cells[place] for _, cells in self._ahead() if place < len(cells)]
        return pd.Series(cells, dtype=TEXT, name=name)

    def _ahead(self) -> list[Row]:
        """The next rows that are not blank, stripped. They are put back."""
        seen, sample = list[Row](), list[Row]()
        for piece in self._rows:
            for line, cells in rows_of(piece):
                seen.append((line, cells))
                if len(sample) < SAMPLE_ROWS and any(texts := [c.strip(PADDING) for c in cells]):
                    sample.append((line, texts))
            if len(sample) == SAMPLE_ROWS:
                break
        self._rows = chain(seen, self._rows)
        return sample

    def batches(self) -> Iterator[pd.DataFrame]:
        size = max(FEWEST_BATCH_ROWS, BATCH_CELLS // len(self.names))
        parts = self._parts(size)
        for first in parts:
            lines, cells = [first[0]], [first[1]]
            while sum(map(len, lines)) < size and (part := next(parts, None)):
                lines.append(part[0])
                cells.append(part[1])
            if len(batch := self._batch(np.concatenate(lines), pa.concat_tables(cells))):
                yield batch

    def _parts(self, most_rows: int) -> Iterator[Part]:
        gathered = partial(self._gathered, most_rows=most_rows)
        for kind, pieces in groupby(_as_wide_as(len(self.names), self._rows), type):
            read: Any = self._blocks if kind is Block else gathered
            yield from read(pieces)

    def _blocks(self, blocks: Iterator[Block]) -> Iterator[Part]:
        for line, cells in blocks:
            yield np.arange(line, line + len(cells)), cells.rename_columns(self.names)

    def _gathered(self, rows: Iterator[Row], most_rows: int) -> Iterator[Part]:
        width = len(self.names)
        for first in rows:
            # One flat list, because a list for each row keeps the garbage collector busy.
            lines, flat = list[int](), list[str]()
            for line, cells in chain([first], islice(rows, most_rows - 1)):
                lines.append(line)
                flat += cells if len(cells) == width else self._fitted(line, cells)
            columns = [pa.array(flat[n::width], pa.large_string()) for n in range(width)]
            yield np.array(lines), pa.table(columns, self.names)

    def read(self) -> pd.DataFrame:
        batches = list(self.batches())
        if not batches:
            raise ValueError(f"{self.name} has a header and no rows. Add records below it.")
        return pd.concat(batches)

    def find(self, column: str) -> str:
        """The name of the column that a name, in any letter case, or a number from 1 means."""
        column = column.strip()
        if column in self.names:
            return column
        alike = [name for name in self.names if folded(name) == folded(column)]
        if len(alike) == 1:
            return alike[0]
        if alike:
            choices = " or ".join(map(repr, alike))
            raise ValueError(f"{column!r} could be {choices} in {self.name}. Spell it exactly.")
        if column.isdecimal() and 1 <= int(column) <= len(self.names):
            return self.names[int(column) - 1]
        if self.header is None:
            raise ValueError(
                f"{self.name} has no column {column!r}, and seems to have no header. Give a number "
                f"from 1 to {len(self.names)}, or pass --header."
            )
        near = get_close_matches(column, self.names, 1)
        hint = f"Did you mean {near[0]!r}?" if near else "If those are values, pass --no-header."
        if len(self.names) == 1 and self.source.delimiter == "" and not near:
            hint += " If it is several columns, pass --delimiter."
        raise ValueError(
            f"{self.name} has no column {column!r}. Its columns are {self._listing()}. {hint}"
        )

    def find_all(self, columns: Iterable[str]) -> list[str]:
        """Each may be a list with commas, unless it is itself a name."""
        known = set(map(folded, self.names))
        lists = ([c] if folded(c) in known and c.strip(", ") else c.split(",") for c in columns)
        return list(dict.fromkeys(map(self.find, chain.from_iterable(lists))))

    def place(self, line: int) -> str:
        return f"{self.name}, {self.source.row_word} {line}" if line else self.name

    def _listing(self) -> str:
        return listed(self.names, 60)

    def _take_header(
        self, sample: list[Row], expected: Iterable[str], expects_header: bool
    ) -> tuple[list[str] | None, int]:
        """The header, and the line where records start. Leaves only records in the sample."""
        if not sample:
            raise ValueError(f"{self.name} is empty. Save the table again.")
        rows = [cells for _, cells in sample]
        layout = find_layout(rows, expected, self.reading.header, expects_header)
        for line, cells in sample[: layout.start]:
            self.remarks.add("skipped above the table", [line], next(filter(None, cells)))
        line, first = sample[layout.start]
        del sample[: layout.start + layout.has_header]
        if layout.is_guess:
            say(f"{self.place(line)} is taken as the header. If it is a record, pass --no-header.")
        elif not layout.has_header and self.reading.header is None:
            say(f"{self.place(line)} is taken as a record. If it is the header, pass --header.")
        if not layout.has_header:
            return None, line
        if self._has_row_names(first, [cells for _, cells in sample]):
            self.remarks.add(
                "one name short, so each row's first cell is taken as its name", [line]
            )
            first = ["", *first]
        return first, line + 1

    def _has_row_names(self, header: list[str], rows: list[list[str]]) -> bool:
        """As R writes them. In one row or one column, a comma in a cell is as likely."""
        return (
            (self.source.delimiter == "\t" or min(len(header), len(rows)) > 1)
            and all(len(row) == len(header) + 1 for row in rows)
            and any(row[-1] for row in rows)
            and len({row[0] for row in rows}) == len(rows)
        )

    def _batch(self, lines: np.ndarray, cells: pa.Table) -> pd.DataFrame:
        width = len(self.names)
        columns = {
            name: pd.arrays.ArrowStringArray(pc.utf8_trim(column.combine_chunks(), PADDING))
            for name, column in zip(self.names, cells.columns, strict=True)
        }
        batch = pd.DataFrame(columns, lines, copy=False)
        if self.source.header is not None or width == 1:
            return batch  # A row of nulls in Parquet, or a gap in a list, is a record.
        is_blank = _rows_equal(batch, [""] * width)
        is_header = _rows_equal(batch, self.header) if self.header else is_blank
        self.remarks.add("skipped as blank", batch.index[is_blank])
        self.remarks.add("skipped as the header again", batch.index[is_header & ~is_blank])
        return batch[~skipped] if (skipped := is_blank | is_header).any() else batch

    def _fitted(self, line: int, cells: list[str]) -> list[str]:
        width = len(self.names)
        extent = _extent([cell.strip(PADDING) for cell in cells])
        if extent > width:
            delimiter = self.source.delimiter
            remedy = "Give every column a name in the header."
            if delimiter:
                remedy = (
                    f"Cells were split at {DELIMITERS.get(delimiter, repr(delimiter))}: put quotes "
                    "around a cell that holds one, or pass --delimiter (none, for one column)."
                )
            raise ValueError(
                f"{self.place(line)} has {extent} cells, ending in {plain(cells[extent - 1], 40)!r}"
                f", but the table has {counted(width, 'column')}. {remedy}"
            )
        if extent and len(cells) < width:
            self.remarks.add("too few cells, so the last columns are taken as empty", [line])
        return cells[:width] + [""] * (width - len(cells))


@contextmanager
def open_table(
    path: str, reading: Reading, expected: Iterable[str] = (), expects_header: bool = True
) -> Iterator[Table]:
    """`expected` are names that help to find the header. Remarks are made on closing."""
    name = "standard input" if path == "-" else path
    names = [part for each in expected for part in (each, *each.split(","))]
    with open_source(path, name, reading) as source:
        table = Table(name, source, reading, filter(None, names), expects_header)
        yield table
        table.remarks.flush()


def distinct(header: list[str]) -> list[str]:
    """A different name for each column: "column 3" for none, and "age (2)" for a repeat."""
    names: dict[str, None] = {}
    for number, given in enumerate(header, 1):
        name, n_seen = given or f"column {number}", 1
        while name in names:
            n_seen += 1
            name = f"{given or f'column {number}'} ({n_seen})"
        names[name] = None
    return list(names)


def _as_wide_as(width: int, pieces: Iterable[Row | Block]) -> Iterator[Row | Block]:
    """A block of another width is taken apart, so that each of its rows is fitted."""
    for piece in pieces:
        if isinstance(piece, Block) and piece.cells.num_columns != width:
            yield from rows_of(piece)
        else:
            yield piece


def _without_blank_end(rows: Iterable[Row | Block]) -> Iterator[Row | Block]:
    n_blank = 0
    for row in rows:
        if not len(row[1]):
            n_blank += 1
            continue
        if n_blank:
            yield from ((line, []) for line in range(row[0] - n_blank, row[0]))
            n_blank = 0
        yield row


def _extent(cells: list[str]) -> int:
    return next((n for n in range(len(cells), 0, -1) if cells[n - 1]), 0)


def _rows_equal(batch: pd.DataFrame, cells: list[str]) -> np.ndarray:
    equal = np.ones(len(batch), bool)
    for name, cell in zip(batch.columns, cells, strict=True):
        if equal.any():
            equal &= np.asarray(batch[name] == cell, bool)
    return equal
