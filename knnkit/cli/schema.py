"""A model's columns: saved with it, and found again in another file."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass, field, fields, replace
from typing import Any, Self

import numpy as np

from knnkit.cli.columns import READERS, Column, find_gaps
from knnkit.cli.messages import say
from knnkit.cli.numbers import is_number
from knnkit.cli.selection import may_be_index
from knnkit.cli.table import Table, distinct
from knnkit.display import counted, listed
from knnkit.neighbors import Neighbors
from knnkit.records import Records
from knnkit.records.cells import NUMBER_TYPES, is_missing
from knnkit.records.fields import Fields

NOTES_KEY = "cli"
SAMPLE_ROWS = 200


@dataclass(frozen=True)
class Schema:
    """`header` names every column of the file that was fitted, and `missing` is its --missing.

    docs/command-line.md gives the saved form, which every later release must read.
    """

    columns: list[Column]
    target: str | None = None
    header: list[str] = field(default_factory=list)
    missing: list[str] = field(default_factory=list)

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    @property
    def has_names(self) -> bool:
        own = self.header or self.names
        return own != distinct([""] * len(own))

    def to_notes(self) -> dict[str, Any]:
        columns = [
            {k: v for k, v in asdict(each).items() if v is not None} for each in self.columns
        ]
        return {NOTES_KEY: asdict(self) | {"columns": columns}}

    @classmethod
    def of(cls, model: Neighbors, sets: tuple[tuple[str, str], ...]) -> Self:
        """What `fit` noted; or, for a model saved from Python, what its records show."""
        noted = (getattr(model, "notes", None) or {}).get(NOTES_KEY)
        if noted is None:
            schema = cls(_stored_columns(model._store.records))
        else:
            columns = [Column(**_known_keys(Column, each)) for each in noted["columns"]]
            schema = replace(cls(**_known_keys(cls, noted)), columns=columns)
        return replace(schema, columns=[schema._completed(each, sets) for each in schema.columns])

    def locate(
        self, table: Table, wanted: list[str], labels: Iterable[Any] | None = None
    ) -> list[str]:
        """What the table calls the wanted columns: by name, or by place if either has no names.

        `labels` are the model's, if it votes.
        """
        if table.header is not None and self.has_names:
            return [table.find(name) for name in wanted]
        own = self.header or self.names
        for order in (own, [name for name in own if name != self.target], wanted):
            if len(order) != len(table.names) or not set(wanted) <= set(order):
                continue
            theirs = dict(zip(order, table.names, strict=True))
            if self.target in theirs and self.target not in wanted:
                # The one column more may as well be an identifier in front.
                is_shifted = order[0] in wanted and may_be_index(table, table.peek(table.names[0]))
                if is_shifted or not _holds_targets(table, theirs[self.target], labels):
                    continue
                say(f"Not used, as it is in the target's place: {theirs[self.target]}.")
            if table.header is not None:
                say("The model's columns have no names, so they are found by their places.")
            return [theirs[name] for name in wanted]
        raise ValueError(
            f"{table.name} has {counted(len(table.names), 'column')}, and no names tell which are "
            f"the model's {listed(wanted, 30)}. Give them in that order with --columns."
        )

    def _completed(self, column: Column, sets: tuple[tuple[str, str], ...]) -> Column:
        if column.kind not in READERS:
            raise ValueError(
                f"The model reads {column.name!r} as {column.kind}, which this command cannot. "
                "Upgrade knnkit, or use the model from Python."
            )
        if column.kind != "set":
            return column
        aliases = (column.name.casefold(), str(self.names.index(column.name) + 1))
        given = [sep for name, sep in sets if name.casefold() in aliases or len(self.columns) == 1]
        if not given and column.separator is None:
            raise ValueError(
                f"{column.name!r} holds sets. Say what separates their items, as in "
                f"--set '{column.name}=|'."
            )
        return replace(column, separator=given[-1]) if given else column


def _holds_targets(table: Table, name: str, labels: Iterable[Any] | None) -> bool:
    """Whether a column is empty, or is mostly the labels (or numbers, if there are none)."""
    cells = table.peek(name)
    filled = cells[~find_gaps(table, cells)]
    fits = filled.map(is_number) if labels is None else filled.isin(list(map(str, labels)))
    return not len(filled) or bool(2 * fits.sum() > len(filled))


def _known_keys(kind: Any, noted: dict[str, Any]) -> dict[str, Any]:
    return {each.name: noted[each.name] for each in fields(kind) if each.name in noted}


def _stored_columns(records: Records) -> list[Column]:
    kinds = _stored_kinds(records)
    names = distinct([str(name) for name in records.names or [""] * len(kinds)])
    return [Column(name, kind) for name, kind in zip(names, kinds, strict=True)]


def _stored_kinds(records: Records) -> list[str]:
    if isinstance(records, Fields):
        kinds: dict[Any, str] = {}
        for each, values in zip(records.fields, records.values, strict=True):
            kinds |= zip(each.labels, _stored_kinds(values) if values else (), strict=False)
        return [kinds.get(label, "text") for label in records.names or range(records.width)]
    rows = list(records.take(slice(0, SAMPLE_ROWS)).to_python())
    if isinstance(rows[0], tuple | list | np.ndarray):
        return [_kind_of(cells) for cells in zip(*rows, strict=True)]
    if isinstance(rows[0], set) and (records.n_columns or 0) > 1:
        return ["flag"] * (records.n_columns or 0)
    return [_kind_of(rows)]


def _kind_of(cells: Any) -> str:
    values = [cell for cell in cells if not is_missing(cell)]
    for kind, types in [("text", str), ("flag", bool | np.bool_), ("number", NUMBER_TYPES)]:
        if all(isinstance(value, types) for value in values):
            return kind
    are_sets = all(isinstance(value, set | frozenset) for value in values)
    if are_sets and all(isinstance(item, str) for value in values for item in value):
        return "set"
    return "Python objects"
