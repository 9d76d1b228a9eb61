"""Each kind of record in the terms of the format, and back, checked."""

from collections.abc import Callable, Hashable
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from knnkit import ragged
from knnkit.records import Objects, Records, Sets, SparseVectors, Strings, Vectors
from knnkit.records.both import Both
from knnkit.records.categories import OWN_CODES, Categories, code_type
from knnkit.records.fields import MISSING, Field, Fields, digits
from knnkit.records.objects import Row
from knnkit.records.series import Series
from knnkit.records.times import microseconds
from knnkit.saving.checks import BLOCK_BYTES, offsets_into, require, shaped, whole, within

Description = dict[str, Any]

WIDEST = 2**63 - 1
WIDEST_UNLISTED_FLAGS = 1 << 20
CONVERSIONS: dict[str | None, Any] = {None: None, "digits": digits, "microseconds": microseconds}


class Kind(NamedTuple):
    type: type[Records]
    describe: Callable[[Any], Description]
    rebuild: Callable[[Description], Records]


def describe(records: Records) -> Description:
    for name, kind in KINDS.items():
        if type(records) is kind.type:
            return {"kind": name, "names": records.names, **kind.describe(records)}
    raise ValueError(
        f"the metric reads its records as {type(records).__name__}, which a file cannot hold. "
        "Have it return one of the types in knnkit.records, or use pickle."
    )


def rebuild(saved: Description) -> Records:
    records = KINDS[saved["kind"]].rebuild(saved)
    require(len(records), "it has no records")
    if saved["names"] is not None:
        records.names = list(_numbered(saved["names"], "column names"))
        require(len(records.names) == records.n_columns, "it names the wrong number of columns")
    return records


def _numbered(values: Any, what: str) -> dict[Hashable, int]:
    require(type(values) is list, f"the {what} are not a list")
    numbers = dict(zip(values, range(len(values)), strict=True))
    require(len(numbers) == len(values), f"the {what} are not distinct")
    return numbers


def _matrix(value: Any, types: str) -> np.ndarray:
    matrix = shaped(value, "rows", types, None, None)
    require(matrix.shape[1], "the rows have no columns")
    return matrix


def _check_lists(offsets: np.ndarray, codes: np.ndarray, rising: bool) -> None:
    """No list repeats a code."""
    for lists in ragged.batches(offsets, BLOCK_BYTES // 8):
        starts, entries = ragged.select(offsets, lists)
        owners, some = ragged.owners(starts), codes[entries]
        if not rising:
            some = np.sort(owners << 32 | some)
        is_in_order = (some[1:] > some[:-1]) | (owners[1:] > owners[:-1])
        require(is_in_order.all(), "a record repeats a code, or has them out of order")


def _vectors(saved: Description) -> Vectors:
    return Vectors(within(_matrix(saved["values"], "f4 f8"), "values"))


def _describe_sparse(rows: SparseVectors) -> Description:
    return {
        "width": rows.width,
        "values": rows.values,
        "columns": rows.columns,
        "offsets": rows.offsets,
    }


def _sparse(saved: Description) -> SparseVectors:
    width = whole(saved["width"], "the width", 1, WIDEST)
    values = within(shaped(saved["values"], "values", "f4 f8", None), "values")
    columns = shaped(saved["columns"], "columns", "i4 i8", len(values))
    offsets = offsets_into(saved["offsets"], values)
    require(values.all(), "a sparse row lists a zero")
    _check_lists(offsets, within(columns, "columns", 0, width - 1), rising=True)
    return SparseVectors(values, columns, offsets, width)


def _strings(saved: Description) -> Strings:
    letters = within(shaped(saved["letters"], "letters", "u1 u2 u4", None), "letters", 0, 0x10FFFF)
    return Strings(letters, offsets_into(saved["offsets"], letters))


def _series(saved: Description) -> Series:
    values = within(shaped(saved["values"], "values", "f8", None), "values")
    return Series(values, offsets_into(saved["offsets"], values))


def _describe_sets(sets: Sets) -> Description:
    items = None if isinstance(sets.vocabulary, range) else list(sets.vocabulary)
    if sets.offsets is None:
        return {"width": sets.width, "items": items, "bits": sets.members}
    return {"width": sets.width, "items": items, "codes": sets.members, "offsets": sets.offsets}


def _sets(saved: Description) -> Sets:
    width, items = saved["width"], saved["items"]
    vocabulary: Any
    if items is None:
        vocabulary = range(whole(width, "the width", 1, WIDEST_UNLISTED_FLAGS))
    else:
        vocabulary = _numbered(items, "items")
        if width is not None:
            whole(width, "the width", WIDEST_UNLISTED_FLAGS + 1, WIDEST)
            for column in vocabulary:
                whole(column, "a column", 0, width - 1)
    if "bits" in saved:
        require(items is None, "sets of items are given as bits")
        bits = shaped(saved["bits"], "bits", "u8", None, -(-width // 64))
        last = int(bits[:, -1].max(initial=0))
        require(last.bit_length() <= (width - 1) % 64 + 1, "there are bits past the last column")
        sets = Sets(bits, None, vocabulary)
    else:
        codes = within(shaped(saved["codes"], "codes", "i4", None), "codes", 0, len(vocabulary) - 1)
        sets = Sets(codes, offsets_into(saved["offsets"], codes), vocabulary)
        _check_lists(sets.offsets, codes, rising=False)
    sets.width = width
    return sets


def _describe_categories(rows: Categories) -> Description:
    values = None if rows.has_own_codes else [list(each) for each in rows.vocabularies]
    return {"categories": values, "codes": rows.codes}


def _categories(saved: Description) -> Categories:
    codes = _matrix(saved["codes"], "u1 u2 u4")
    if saved["categories"] is None:
        vocabularies = [OWN_CODES] * len(codes[0])
    else:
        vocabularies = [_numbered(values, "categories") for values in saved["categories"]]
    require(len(vocabularies) == codes.shape[1], "not every column has its categories")
    within(codes, "codes", 0, [len(vocabulary) - 1 for vocabulary in vocabularies])
    return Categories(codes.astype(code_type(vocabularies), copy=False), vocabularies)


def _describe_fields(rows: Fields) -> Description:
    conversions = {convert: name for name, convert in CONVERSIONS.items()}
    fields = [
        {
            "columns": list(field.labels),
            "conversion": conversions[field.convert],
            "as_cells": field.as_cells,
            "values": None if values is None else describe(values),
        }
        for field, values in zip(rows.fields, rows.values, strict=True)
    ]
    return {"width": rows.width, "fields": fields, "codes": rows.codes}


def _fields(saved: Description) -> Fields:
    width, codes = whole(saved["width"], "the width", 1, WIDEST), _matrix(saved["codes"], "i4")
    names = None if saved["names"] is None else _numbered(saved["names"], "column names")

    def is_column(label: Any) -> bool:
        if names is None:
            return isinstance(label, Integral) and 0 <= int(label) < width
        return label in names

    fields, values = [], []
    for field in saved["fields"]:
        labels = tuple(field["columns"])
        require(labels and all(map(is_column, labels)), "a field has unknown columns")
        fields.append(Field(labels, CONVERSIONS[field["conversion"]], bool(field["as_cells"])))
        values.append(None if field["values"] is None else rebuild(field["values"]))
    require(len(fields) == codes.shape[1], "not every field has its codes")
    within(codes, "codes", MISSING, [len(each or ()) - 1 for each in values])
    return Fields(fields, values, codes, width)


def _describe_pairs(rows: Both) -> Description:
    return {"first": describe(rows.first), "then": describe(rows.then)}


def _pairs(saved: Description) -> Both:
    first, then = rebuild(saved["first"]), rebuild(saved["then"])
    require(len(first) == len(then), "the two readings have different numbers of records")
    return Both(first, then)


def _describe_objects(records: Objects) -> Description:
    items = records.items
    if isinstance(items[0], Row):
        return {"columns": list(items[0].places), "values": [list(row) for row in items]}
    return {"columns": None, "values": items}


def _objects(saved: Description) -> Objects:
    items = saved["values"]
    if isinstance(items, np.ndarray):
        require(_matrix(items, "").dtype.kind in "biuf", "the rows are not numbers")
        return Objects(within(items, "values"))
    require(type(items) is list, "the records are not a list")
    if saved["columns"] is not None:
        places = _numbered(saved["columns"], "column names")
        items = [Row(cells) for cells in items]
        for row in items:
            require(len(row) == len(places), "a row has the wrong number of cells")
            row.places = places
    return Objects(items)


KINDS = {
    "vectors": Kind(Vectors, lambda rows: {"values": rows.values}, _vectors),
    "sparse vectors": Kind(SparseVectors, _describe_sparse, _sparse),
    "strings": Kind(Strings, lambda s: {"letters": s.letters, "offsets": s.offsets}, _strings),
    "series": Kind(Series, lambda s: {"values": s.values, "offsets": s.offsets}, _series),
    "sets": Kind(Sets, _describe_sets, _sets),
    "categories": Kind(Categories, _describe_categories, _categories),
    "mixed": Kind(Fields, _describe_fields, _fields),
    "pairs": Kind(Both, _describe_pairs, _pairs),
    "objects": Kind(Objects, _describe_objects, _objects),
}
