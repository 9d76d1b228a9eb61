"""Show results as text or as HTML. Whatever users' text holds, it stays text."""

from knnkit.display.blocks import Block, Code, Grid, Heading, Picture, Shown, as_html, as_text
from knnkit.display.values import counted, listed, plain, rounded

__all__ = [
    "Block",
    "Code",
    "Grid",
    "Heading",
    "Picture",
    "Shown",
    "as_html",
    "as_text",
    "counted",
    "listed",
    "plain",
    "rounded",
]
