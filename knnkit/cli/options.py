"""The options that several commands share."""

import functools
import os
import re
from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import Any

import click

from knnkit.cli import plugins

Command = Callable[..., None]

INPUT = click.Path(exists=True, dir_okay=False, allow_dash=True)
MODEL = click.Path(exists=True, dir_okay=False)
MOST_KS = 10_000

_DELIMITER_NAMES = {"tab": "\t", "\\t": "\t", "comma": ",", "semicolon": ";", "space": " "}
_MARKS = {"point": ".", "comma": ","}


@dataclass(frozen=True)
class Reading:
    """How to read a file. None leaves it to the file."""

    sheet: str | None = None
    header: bool | None = None
    delimiter: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    missing: tuple[str, ...] = ()
    no_quotes: bool = False


@dataclass(frozen=True)
class Kinds:
    """The columns whose kind is given, and not inferred."""

    text: tuple[str, ...] = ()
    sets: tuple[tuple[str, str], ...] = ()  # Each column with its separator.


@dataclass(frozen=True)
class Task:
    """What to predict from what. None and () leave it to the data."""

    target: str
    columns: tuple[str, ...]
    metrics: tuple[str, ...]
    ks: tuple[int, ...] | None
    weights: str | None
    scale: str | None
    strategy: str | None
    scoring: str | None
    test: str | None


class Output(click.Path):
    """A file to write, checked before the work and not after it."""

    def __init__(self, allow_dash: bool = False) -> None:
        super().__init__(dir_okay=False, readable=False, writable=True, allow_dash=allow_dash)

    def convert(self, value: Any, param: Any, ctx: Any) -> Any:
        if not os.path.isdir(folder := os.path.dirname(value) or "."):
            self.fail(f"There is no folder {folder!r}.", param, ctx)
        return super().convert(value, param, ctx)


def _bundle(name: str, kind: type[Any], *options: Callable[[Command], Command]) -> Any:
    """A decorator that adds the options, and passes them to the command as one object."""

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def bundled(**given: Any) -> None:
            values = {each.name: given.pop(each.name) for each in fields(kind)}
            command(**given, **{name: kind(**values)})

        result: Command = bundled
        for option in reversed(options):
            result = option(result)
        return result

    return decorate


def _delimiter(text: str) -> str:
    delimiter = "" if text.lower() == "none" else _DELIMITER_NAMES.get(text.lower(), text)
    if len(delimiter) > 1 or delimiter in ('"', "\n", "\r"):
        raise click.BadParameter(
            f"{text!r} cannot separate cells. Give one character, tab or none."
        )
    return delimiter


def _encoding(name: str) -> str:
    try:
        "a".encode(name)
    except LookupError:
        raise click.BadParameter(
            f"{name!r} is unknown. Give a name such as utf-8 or cp1250."
        ) from None
    return name


def _set(text: str) -> tuple[str, str]:
    column, _, separator = text.partition("=")
    if not column or not separator:
        raise click.BadParameter(f"Give a column and what separates its items, as in '{column}=|'.")
    return column, _DELIMITER_NAMES.get(separator, separator)


def _ks(text: str) -> tuple[int, ...]:
    ks: list[int] = []
    for part in text.split(","):
        found = re.fullmatch(r"\s*([0-9]+)\s*(?:-\s*([0-9]+)\s*)?", part)
        first, last = (int(found[1]), int(found[2] or found[1])) if found else (0, 0)
        if not 1 <= first <= last < first + MOST_KS:
            raise click.BadParameter(
                f"{text!r} is not valid. Give numbers from 1, as in 5, 1-25 or 1,3,5."
            )
        ks += range(first, last + 1)
    return tuple(dict.fromkeys(ks))


def _load_plugins(context: click.Context, option: click.Parameter, given: tuple[str]) -> None:
    for plugin in dict.fromkeys(given):
        try:
            plugins.load(plugin)
        except Exception as error:  # The user's own code, which may fail in any way.
            raise click.BadParameter(f"{plugin} raised {type(error).__name__}: {error}") from error


# fmt: off
decimal = click.option(
    "--decimal", type=click.Choice(list(_MARKS)),
    callback=lambda context, option, name: _MARKS.get(name),
    help="The decimal mark, where numbers such as 1,234 leave it open.",
)
sets = click.option(
    "--set", "sets", multiple=True, type=_set, metavar="COL=SEP",
    help="A column of sets, and what separates their items. Repeatable.",
)

reading = _bundle(
    "reading", Reading,
    click.option("--missing", multiple=True, metavar="WORD",
                 help="A word that means no value, in any column. Repeatable."),
    click.option("--header/--no-header", default=None,
                 help="Whether the first row names the columns, if that is misjudged."),
    click.option("--sheet", metavar="NAME", help="The sheet of a workbook. [default: the first]"),
    click.option("--delimiter", type=_delimiter, metavar="CHAR",
                 help="What separates cells: a character, tab, or none for one column."),
    click.option("--no-quotes", is_flag=True, help="Read every quote as text, as in plain TSV."),
    decimal,
    click.option("--encoding", type=_encoding, metavar="NAME",
                 help="For text that is neither Unicode nor Windows-1252."),
)

kinds = _bundle(
    "kinds", Kinds,
    click.option("--text", multiple=True, metavar="A,B",
                 help="Columns to read as text, though they look like numbers."),
    sets,
)

task = _bundle(
    "task", Task,
    click.option("-t", "--target", required=True, metavar="COL", help="The column to predict."),
    click.option("-c", "--columns", multiple=True, metavar="A,B",
                 help="The columns to predict from. [default: the others, except row numbers]"),
    click.option("-m", "--metric", "metrics", multiple=True, metavar="M",
                 help="A metric to try, such as 'minkowski(p=3)'. Repeatable. "
                      "[default: a few that suit the columns]"),
    click.option("-k", "ks", type=_ks, metavar="K",
                 help="Numbers of neighbours to try: 5, 1-25 or 1,3,5. [default: 1-25]"),
    click.option("--weights", type=click.Choice(["uniform", "distance"]),
                 help="How neighbours count. [default: both are tried]"),
    click.option("--scale", type=click.Choice(["none", "standard", "range"]),
                 help="How numbers are scaled. [default: none and standard are tried]"),
    click.option("--strategy", type=click.Choice(["vote", "mean", "median"]),
                 help="How neighbours predict. [default: vote on labels, mean of amounts]"),
    click.option("--scoring", metavar="S",
                 help="A scikit-learn score, such as f1_macro. [default: accuracy, or r2]"),
    click.option("--test", type=INPUT, help="Score on this file's records, and not on folds."),
)

plugin = click.option(
    "--plugin", multiple=True, metavar="FILE_OR_MODULE", expose_value=False,
    callback=_load_plugins, help="Python code that registers metrics. Repeatable.",
)
output = click.option(
    "-o", "--output", type=Output(allow_dash=True), default="-", metavar="OUT.csv",
    help="Where to write; .tsv and .gz are understood. [default: standard output]",
)
bom = click.option(
    "--bom", is_flag=True, help="Start with a byte-order mark, which Excel needs to show accents."
)
# fmt: on
