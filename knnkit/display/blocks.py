"""Paragraphs, tables and pictures, described once and written as text or as HTML."""

import textwrap
from abc import ABC, abstractmethod
from base64 import b64encode
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from html import escape
from typing import NamedTuple

from knnkit.display.values import plain, width

LINE_WIDTH = 88
LONG_CELL = 20  # A narrow page may wrap a cell of more characters.


class Heading(NamedTuple):
    text: str
    level: int = 2


class Code(NamedTuple):
    lines: list[str]


class Picture(NamedTuple):
    svg: bytes
    description: str


@dataclass(frozen=True)
class Grid:
    """A table. Only HTML shows `strong` rows, and `shades`: a CSS colour for (row, column)."""

    header: list[str]
    rows: list[list[str]]
    numeric: Collection[int] = ()  # The columns to align right.
    strong: Collection[int] = ()
    shades: Mapping[tuple[int, int], str] = field(default_factory=dict)


Block = str | Heading | Code | Picture | Grid


class Shown(ABC):
    """A result that prints as text, and shows as HTML in a notebook."""

    @abstractmethod
    def blocks(self) -> list[Block]:
        """The paragraphs and tables to show."""

    def __repr__(self) -> str:
        return as_text(self.blocks())

    def _repr_html_(self) -> str:
        return f'<div class="knnkit">\n{as_html(self.blocks())}\n</div>'


def as_text(blocks: Iterable[Block]) -> str:
    return "\n\n".join(map(_text, blocks))


def as_html(blocks: Iterable[Block]) -> str:
    return "\n".join(map(_html, blocks))


def _text(block: Block) -> str:
    match block:
        case Grid():
            return _grid_text(block)
        case Code(lines):
            return "\n".join(f"    {plain(line)}" for line in lines)
        case Heading(text) | Picture(_, text) | str(text):
            return textwrap.fill(plain(text), LINE_WIDTH, break_on_hyphens=False)


def _grid_text(grid: Grid) -> str:
    rows = [[plain(cell) for cell in row] for row in [grid.header, *grid.rows]]
    widths = [max(map(width, column)) for column in zip(*rows, strict=True)]

    def padded(column: int, cell: str) -> str:
        padding = " " * (widths[column] - width(cell))
        return padding + cell if column in grid.numeric else cell + padding

    return "\n".join("  ".join(padded(*cell) for cell in enumerate(row)).rstrip() for row in rows)


def _html(block: Block) -> str:
    match block:
        case Grid():
            return _grid_html(block)
        case Code(lines):
            return "<pre><code>" + "\n".join(map(_escaped, lines)) + "</code></pre>"
        case Heading(text, level):
            return f"<h{level}>{_escaped(text)}</h{level}>"
        case Picture(svg, description):
            source = f"data:image/svg+xml;base64,{b64encode(svg).decode()}"
            return f'<img alt="{escape(plain(description))}" src="{source}">'
        case str(text):
            return f"<p>{_escaped(text)}</p>"


def _grid_html(grid: Grid) -> str:
    # Styles are inline because a notebook has no style sheet of ours.
    def line(tag: str, row: int, cells: list[str]) -> str:
        parts = []
        for column, cell in enumerate(cells):
            style = f"text-align:{'right' if column in grid.numeric else 'left'}"
            style += ";font-weight:600" if row in grid.strong else ""
            style += f";background:{shade}" if (shade := grid.shades.get((row, column))) else ""
            kind, text = ' class="long"' if len(cell) > LONG_CELL else "", _escaped(cell)
            if kind or tag == "th":
                text = text.replace("_", "_<wbr>")
            parts.append(f'<{tag}{kind} style="{style}">{text}</{tag}>')
        return f"<tr>{''.join(parts)}</tr>"

    body = "\n".join(line("td", *row) for row in enumerate(grid.rows))
    return (
        f'<div style="overflow-x:auto"><table>\n<thead>{line("th", -1, grid.header)}</thead>\n'
        f"<tbody>\n{body}\n</tbody></table></div>"
    )


def _escaped(text: str) -> str:
    # Notebooks typeset what lies between two dollar signs, unless an element parts them.
    parted = escape(plain(text)).replace("$", "<span>$</span>")
    return parted.replace("\\(", "<span>\\</span>(").replace("\\[", "<span>\\</span>[")
