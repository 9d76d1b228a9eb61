"""Refuse what Dask's data frames have silently changed: the order of rows, and sets into text."""

import ast
from collections.abc import Hashable
from contextlib import suppress
from typing import Any

import dask
import numpy as np
from dask.delayed import Delayed

from knnkit.dask.partitions import is_lazy, split
from knnkit.dask.survey import WHOLE, Survey
from knnkit.dask.tasks import Runner, task
from knnkit.records.cells import show

Checksum = tuple[int, int, int]  # Of an index: its length, its hashes' sum, and that by position.


def has_index(X: Any) -> bool:
    return hasattr(X, "loc")


def check_order(runner: Runner, parts: list[Delayed], y: Any) -> None:
    """Rows and targets are paired by position, which is a mistake if their indexes say so."""
    of_rows = _joined(runner.compute(task(_checksum, part) for part in parts))
    if is_lazy(y):
        of_targets = _joined(runner.compute(task(_checksum, part) for part in split(y, "y")[0]))
    else:
        of_targets = _joined([_checksum(y)])
    if of_rows[:2] == of_targets[:2] and of_rows != of_targets:
        raise ValueError(
            "X and y have the same index in different orders, so rows would get the wrong targets. "
            "dask.dataframe.from_pandas sorts by the index: pass it sort=False. To pair them by "
            "position anyway, pass y as an array."
        )


def check_texts(surveys: list[Survey], used: list[Hashable] | None) -> None:
    """Judged by the shortest and the longest string of each column in each partition."""
    if dask.config.get("dataframe.convert-string", None) is False:
        return
    for label in [WHOLE] if used is None else used:
        found = [each.texts[label] for each in surveys if label in each.texts]
        examples = [text for texts in found for text in texts.examples.values()]
        if examples and all(map(_is_printed_collection, examples)):
            where = "X" if label == WHOLE else f"The column {label!r}"
            raise ValueError(
                f"{where} holds text such as {show(examples[-1])}: Dask's data frames turn sets "
                'and lists into text. Call dask.config.set({"dataframe.convert-string": False}) '
                "before making the frame, which also allows such text if it is meant."
            )


def _checksum(part: Any) -> Checksum:
    from pandas.util import hash_pandas_object

    hashes = hash_pandas_object(part.index).to_numpy()
    return len(hashes), int(hashes.sum()), int(hashes @ np.arange(len(hashes), dtype=np.uint64))


def _joined(checksums: list[Checksum]) -> Checksum:
    start = total = by_position = 0
    for length, own_total, own_by_position in checksums:
        by_position += own_by_position + start * own_total
        start, total = start + length, total + own_total
    return start, total % 2**64, by_position % 2**64


def _is_printed_collection(text: str) -> bool:
    if text.startswith(("{", "[")):  # A dict, as in JSON, is not one.
        with suppress(SyntaxError, ValueError, RecursionError, MemoryError):
            return isinstance(ast.parse(text, mode="eval").body, ast.Set | ast.List)
    return text == "set()" or text.startswith("frozenset(")
