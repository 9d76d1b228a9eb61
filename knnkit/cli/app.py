"""The commands and their help. Each imports its work when it runs."""

import io
import os
import sys
import warnings
from collections.abc import Sequence
from typing import Any

import click

import knnkit
from knnkit.cli import MISTAKE, messages, options, plugins

INTERRUPTED = 130


@click.group(
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    invoke_without_command=True,
)
@click.version_option(knnkit.__version__, message="knnkit %(version)s")
@click.pass_context
def app(context: click.Context) -> None:
    """Predict and match records by their nearest neighbours.

    A FILE is CSV or TSV (gzipped or not), a workbook or Parquet; - is standard input. A column is
    a name, in any letter case, or a number from 1.

    \b
    Examples:
      knnkit compare towns.csv --target country
      knnkit fit towns.csv --target country -o towns.knn
      knnkit predict towns.knn new_towns.xlsx -o predicted.csv
      knnkit explain towns.knn Villeneuve
      knnkit match orders.csv customers.csv --on name
    """
    if context.invoked_subcommand is None:
        click.echo(context.get_help())


@app.command()
@click.argument("file", type=options.INPUT)
@options.task
@click.option("--report", type=options.Output(), metavar="OUT.html", help="Also write a web page.")
@click.option("--json", "as_json", is_flag=True, help="Print every score as one JSON object.")
@options.kinds
@options.reading
@options.plugin
def compare(**given: Any) -> None:
    """Rank metrics and values of k by cross-validation.

    \b
    Examples:
      knnkit compare towns.csv --target country
      knnkit compare iris.csv --target species -m euclidean -m cosine -k 1-15
      knnkit compare recipes.csv --target cuisine --set 'ingredients=|' --report recipes.html
    """
    from knnkit.cli import learning

    learning.compare(**given)


@app.command()
@click.argument("file", type=options.INPUT)
@click.option(
    "-o", "--output", type=options.Output(), required=True, metavar="MODEL", help="Where to save."
)
@options.task
@options.kinds
@options.reading
@options.plugin
def fit(**given: Any) -> None:
    """Save a model, choosing whatever is left open.

    The metric, k and scale are chosen by cross-validation unless they are given. With one value
    for -k, neighbours count equally unless --weights says otherwise.

    \b
    Examples:
      knnkit fit towns.csv --target country -o towns.knn
      knnkit fit houses.xlsx --target price --columns area,rooms --strategy median -o houses.knn
    """
    from knnkit.cli import learning

    learning.fit(**given)


@app.command()
@click.argument("model_path", metavar="MODEL", type=options.MODEL)
@click.argument("file", type=options.INPUT)
@options.output
@click.option(
    "-c",
    "--columns",
    multiple=True,
    metavar="A,B",
    help="The file's columns for the model's, in order, if their names differ.",
)
@options.bom
@options.sets
@options.reading
@options.plugin
def predict(**given: Any) -> None:
    """Add a prediction to each row of a file.

    The result is CSV: the file's columns, then `prediction` and, for a vote, `confidence`, which
    is the winner's share of the vote.

    \b
    Examples:
      knnkit predict towns.knn new_towns.csv -o predicted.csv
      echo Villeneuve | knnkit predict towns.knn - --no-header
    """
    from knnkit.cli import predicting

    predicting.predict(**given)


# Unknown options are let through because -3.5 is a value.
@app.command(context_settings={"ignore_unknown_options": True})
@click.argument("model_path", metavar="MODEL", type=options.MODEL)
@click.argument("values", metavar="VALUE...", nargs=-1)
@options.decimal
@options.sets
@options.plugin
def explain(**given: Any) -> None:
    """Show the neighbours behind one prediction.

    Give one value for each of the model's columns, and '' for one that is missing. Put -- before
    the values if one is text that starts with a hyphen.

    \b
    Examples:
      knnkit explain towns.knn Villeneuve
      knnkit explain iris.knn 5.1 3.5 1.4 0.2
    """
    from knnkit.cli import predicting

    predicting.explain(**given)


@app.command()
@click.argument("queries", type=options.INPUT)
@click.argument("rows", type=options.INPUT, required=False)
@click.option(
    "--on",
    multiple=True,
    required=True,
    metavar="COL[=METRIC]",
    help="A column to compare. Repeatable; the distance is then a mean, from 0 to 1.",
)
@click.option(
    "--to",
    multiple=True,
    metavar="COL",
    help="The column of ROWS for each one of --on, if their names differ.",
)
@click.option(
    "-k",
    type=click.IntRange(1),
    metavar="N",
    help="The most matches for a row. [default: 1; in one file with --radius, all]",
)
@click.option(
    "--radius", type=click.FloatRange(0), metavar="R", help="The greatest distance of a match."
)
@options.output
@options.bom
@options.kinds
@options.reading
@options.plugin
def match(**given: Any) -> None:
    """Join two files fuzzily, or group the duplicates in one.

    With two files, each row of QUERIES is written beside its nearest in ROWS. With one, rows
    within --radius of each other form a group; without it, rows that are each other's nearest.

    \b
    Examples:
      knnkit match orders.csv customers.csv --on name -o joined.csv
      knnkit match people.csv --on surname=jaro_winkler --on born --radius 0.1
    """
    from knnkit.cli import matching

    matching.match(**given)


@app.command()
@options.plugin
def metrics() -> None:
    """List the metrics, with their records and options.

    \b
    Examples:
      knnkit metrics
      knnkit metrics --plugin my_metrics.py
    """
    click.echo(knnkit.list_metrics())


def run(arguments: Sequence[str] | None) -> int:
    """A user's mistake is one line, and never a traceback."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with messages.speaking(), warnings.catch_warnings():
            warnings.simplefilter("default", UserWarning)
            warnings.showwarning = lambda text, *_: messages.say(messages.reworded(str(text)))
            status = app.main(arguments, "knnkit", standalone_mode=False)
            sys.stdout.flush()
        return status or 0
    except click.Abort:
        return INTERRUPTED
    except click.ClickException as error:
        problem = error.format_message()
    except Exception as error:
        problem = plugins.failure(error) or _mistake(error)
    click.echo(f"knnkit: {' '.join(problem.splitlines())}", err=True)
    return MISTAKE


def _mistake(error: Exception) -> str:
    """Any other error is knnkit's own fault, and keeps its traceback."""
    if isinstance(error, OSError):
        _abandon_output()
        return f"{error.filename}: " * bool(error.filename) + f"{error.strerror or error}."
    if isinstance(error, TypeError | ValueError):
        return messages.reworded(str(error))
    raise error


def _abandon_output() -> None:
    """If standard output is what failed, Python must not try it again on the way out."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
