"""One self-contained HTML page on a comparison. It has no scripts, and fetches nothing."""

from collections.abc import Callable
from io import BytesIO
from typing import TYPE_CHECKING, Any

import numpy as np

from knnkit import extras, metrics
from knnkit.comparison import summary
from knnkit.comparison.held_out import Confusion, HeldOut
from knnkit.display import Block, Code, Grid, Heading, Picture, as_html, plain, rounded

if TYPE_CHECKING:
    from knnkit.comparison.result import Comparison

N_MISTAKES = 5
MOST_REPORTED_CLASSES = 100
BLUE, ORANGE = "31,119,180", "230,85,13"

_PAGE = """<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>Comparison of metrics</title>
<style>
body {{ max-width: 58rem; margin: 2rem auto; padding: 0 1rem; color: #1c2128; background: white;
  font: 16px/1.5 system-ui, sans-serif; overflow-wrap: break-word }}
h1 {{ font-size: 1.5rem; line-height: 1.2 }}
h2 {{ font-size: 1.25rem; margin: 2.4rem 0 .5rem }}
h3 {{ font-size: 1rem; margin: 1.6rem 0 .3rem }}
table {{ border-collapse: collapse; font-size: .875rem; font-variant-numeric: tabular-nums }}
th, td {{ padding: .25rem .55rem; border-bottom: 1px solid #d8dee4; white-space: pre }}
th {{ color: #57606a; font-weight: 600; vertical-align: bottom; white-space: normal }}
td.long {{ min-width: 12em; white-space: pre-wrap; overflow-wrap: anywhere }}
img {{ display: block; width: 100%; max-width: 40rem }}
pre {{ padding: .7rem; background: #f3f5f7; border-radius: 6px; white-space: pre-wrap;
  font-size: .875rem }}
/* A shadow at the edge of a table says that it scrolls. */
div {{ background: linear-gradient(to left, white 1rem, transparent) right / 3rem 100% local
  no-repeat, linear-gradient(to left, #0003, transparent) right / .8rem 100% no-repeat }}
@media (max-width: 40rem) {{ th, td {{ padding: .25rem .3rem }} table {{ font-size: .8rem }} }}
</style>
</head>
<body>
{body}
</body>
</html>
"""


def write_page(result: "Comparison") -> str:
    trials, ranking = result._trials, result._ranking
    problem = trials.problem
    curves = _picture(result.plot, "Each metric's score against k")
    band = " The band is the winner's deviation over the folds." * (result.n_splits_ > 1)
    blocks: list[Block] = [
        Heading("Comparison of metrics", 1),
        summary.introduction(trials),
        summary.ranked_table(trials, ranking),
        *summary.verdict(trials, ranking),
        *(f"Note: {note}" for note in result.notes_),
        Heading("The winner"),
        Code([*_imports(result), f"model = {summary.constructor(trials, ranking)}.fit(X, y)"]),
        Heading("Score against k"),
        f"Each metric is at its best scale and weighting.{band}",
        curves,
    ]
    for column in range(len(problem.targets)) if problem.classifies or problem.has_amounts else ():
        blocks += _errors(result, column)
    return _PAGE.format(body=as_html(blocks))


def _imports(result: "Comparison") -> list[str]:
    source = summary.constructor(result._trials, result._ranking)
    used = [name for name in metrics.__all__ if f"={name}(" in source or f" {name}(" in source]
    more = [f"from knnkit.metrics import {', '.join(used)}"] if used else []
    return ["from knnkit import Neighbors", *more]


def _errors(result: "Comparison", column: int) -> list[Block]:
    held_out, problem = result._held_out(column), result._trials.problem
    classes = held_out.target.classes
    of = f" in y[{column}]" if len(problem.targets) > 1 else ""
    blocks: list[Block]
    if classes is None:
        residuals = _picture(lambda ax: result.plot_errors(ax, column), "Residuals")
        blocks = [Heading(f"Residuals{of}"), residuals, Heading(f"Largest errors{of}")]
    else:
        blocks = [
            Heading(f"Confusion matrix{of}"),
            *_confusion(held_out.confusion()),
            Heading(f"Each class{of}"),
            *_class_report(held_out),
            Heading(f"Most confident mistakes{of}"),
        ]
    mistakes = list(held_out.worst(N_MISTAKES))
    for place, neighbors in mistakes:
        row = held_out.rows[place]
        name = f"Row {row}" if row < problem.n_rows else f"Test row {row - problem.n_rows}"
        actual, predicted = held_out.actual[place], held_out.predicted[place]
        if classes is None:
            title = f"{name} is {rounded(actual)}, but was predicted as {rounded(predicted)}"
        else:
            title = f"{name} is {plain(classes[actual], 60)}, but was taken for "
            title += plain(classes[predicted], 60)
            if problem.has_probabilities:
                title += f" ({held_out.confidence[place]:.0%} of the vote)"
        blocks += [Heading(title, 3), *neighbors]
    return blocks if mistakes else [*blocks, "Every held-out record was predicted exactly."]


def _confusion(confusion: Confusion) -> list[Block]:
    counts, shares, classes, n_classes = confusion
    names = [plain(name, 60) for name in classes]
    header, text = names, "Held-out records, by actual class (rows) and prediction (columns)."
    if sum(map(len, names)) > 70:  # Too wide to head the columns.
        header = [str(number + 1) for number in range(len(names))]
        names = [f"{number}. {name}" for number, name in zip(header, names, strict=True)]
    if len(classes) < n_classes:
        text += f" Of {n_classes:,} classes, these are in the commonest mistakes."
    shades = {
        (
            row,
            column + 1,
        ): f"rgba({BLUE if row == column else ORANGE},{share**0.6 / 2:.2f})"
        for (row, column), share in np.ndenumerate(shares)
        if share
    }
    rows = [
        [name, *(f"{count:,}" if count else "·" for count in line)]
        for name, line in zip(names, counts, strict=True)
    ]
    return [text, Grid(["", *header], rows, range(1, len(names) + 1), shades=shades)]


def _class_report(held_out: HeldOut) -> list[Block]:
    classes = held_out.target.classes
    assert classes is not None
    right = held_out.actual[held_out.actual == held_out.predicted]
    n_actual, n_predicted, n_right = (
        np.bincount(each, minlength=len(classes))
        for each in (held_out.actual, held_out.predicted, right)
    )
    present = np.flatnonzero(n_actual + n_predicted)
    shown = np.sort(
        present[np.argsort((n_right - n_actual)[present], kind="stable")][:MOST_REPORTED_CLASSES]
    )

    def ratio(part: int, whole: int) -> str:
        return f"{part / whole:.3f}" if whole else "n/a"

    rows = [
        [
            plain(classes[each], 60),
            ratio(n_right[each], n_predicted[each]),
            ratio(n_right[each], n_actual[each]),
            ratio(2 * n_right[each], n_actual[each] + n_predicted[each]),
            f"{n_actual[each]:,}",
        ]
        for each in shown
    ]
    grid = Grid(["class", "precision", "recall", "F1", "records"], rows, range(1, 5))
    if len(shown) == len(present):
        return [grid]
    return [f"Of {len(present):,} classes, these have the most mistakes.", grid]


def _picture(draw: Callable[[Any], Any], description: str) -> Picture:
    # A bare Figure needs no window, and leaves pyplot's figures alone. A small one has type
    # that can still be read on a phone.
    figures = extras.require("matplotlib.figure", "plot", "to_html")
    figure = figures.Figure(figsize=(5.2, 3.8), layout="constrained")
    draw(figure.subplots())
    figure.savefig(svg := BytesIO(), format="svg", metadata={"Date": None})
    return Picture(svg.getvalue(), description)
