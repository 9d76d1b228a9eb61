"""The same records in every awkward form that Python allows, with awkward values."""

from collections import deque

import numpy as np
import pandas as pd
from samples import words
from scipy import sparse

# Around the sizes of vectors, tiles, blocks and leaves.
ROW_COUNTS = [2, 3, 7, 17, 33, 64, 65, 129, 257, 513, 1025]
WIDTHS = [1, 2, 3, 5, 8, 15, 17, 31, 33, 64, 65, 130]
ALPHABETS = ["a", "ab", "ab \0", "aÿ\0\x80", "aж \ud800\uffff", "a😀 \udfff\U0010ffff\0"]
LENGTHS = [0, 1, 8, 17, 65, 140]


class Text(str):
    def __len__(self):
        return 10**6


class Array(np.ndarray):
    pass


def misaligned(array):
    return np.frombuffer(b"." + array.tobytes(), array.dtype, offset=1).reshape(array.shape)


def in_a_structure(array):
    """Strides that are no multiple of the size of a value."""
    both = np.zeros(array.shape, [("pad", "u1", 3), ("value", array.dtype)])
    both["value"] = array
    return both["value"]


def swapped(array):
    return array.astype(array.dtype.newbyteorder())


def without_strides(array):
    """A stride of zero, on each axis of one."""
    strides = [stride * (size > 1) for size, stride in zip(array.shape, array.strides, strict=True)]
    return np.lib.stride_tricks.as_strided(array, strides=strides, writeable=False)


def narrowest(matrix):
    with np.errstate(all="ignore"):
        copies = (matrix.astype(dtype) for dtype in ("i1", "f2", "f4", "f8"))
        return next(copy for copy in copies if np.array_equal(copy, matrix))


def widest(matrix):
    return matrix.astype(np.longdouble)


def untidy(matrix):
    """Falling int64 columns, and each value as a sum of itself and a listed zero."""
    rows, columns = np.nonzero(matrix[:, ::-1])
    columns = matrix.shape[1] - 1 - columns
    values = np.column_stack([matrix[rows, columns], np.zeros(len(rows))]).ravel()
    offsets = 2 * rows.searchsorted(np.arange(len(matrix) + 1))
    return sparse.csr_array((values, columns.repeat(2), offsets), matrix.shape)


ARRAYS = [
    lambda array: array[::-1].copy()[::-1],
    lambda array: array.repeat(3, axis=0)[1::3],
    lambda array: array.view(Array),
    lambda array: np.ma.masked_array(array, np.zeros(array.shape, bool)),
    misaligned,
    in_a_structure,
    swapped,
    without_strides,
]
DENSE = [
    *ARRAYS,
    *[lambda matrix, form=form: form(narrowest(matrix)) for form in ARRAYS],
    np.asfortranarray,
    lambda matrix: matrix[:, ::-1].copy()[:, ::-1],
    widest,
    lambda matrix: matrix.astype(object),
    lambda matrix: matrix.view(np.matrix),
    lambda matrix: pd.DataFrame(misaligned(matrix), copy=False),
    lambda matrix: [swapped(row) for row in matrix],
]
SPARSE = [
    untidy,
    lambda matrix: untidy(matrix).tocoo(),
    lambda matrix: sparse.csc_matrix(widest(matrix)),
    sparse.lil_array,
    sparse.dok_array,
    sparse.bsr_array,
]
LISTS = [tuple, deque, iter, lambda items: pd.Series(items, dtype=object)[::-1][::-1]]
TEXTS = [
    *LISTS,
    lambda texts: [*map(Text, texts)],
    lambda texts: np.array(texts[::-1], object)[::-1],
    lambda texts: np.array(texts, object)[:, None],
]
SETS = [
    *LISTS,
    lambda sets: [*map(frozenset, sets)],
    lambda sets: [dict.fromkeys(items).keys() for items in sets],
]


def pick(rng, choices):
    return choices[rng.integers(len(choices))]


def numbers(rng, n, width):
    small = rng.integers(-2, 3, (n, width)).astype(float)
    return pick(
        rng,
        [
            small,
            small[:1].repeat(n, axis=0),
            small * (rng.random((n, width)) < 0.1),
            small + 2.0**40,
            small * 2.0 ** pick(rng, [-1070, -500, -140, 120, 500, 1021]),
            small * 2.0 ** rng.integers(-100, 100, width),
            small * 2.0 ** rng.integers(-300, 300, (n, 1)),
            rng.normal(size=(n, width)),
        ],
    )


def flags(rng, n, width):
    return (rng.random((n, width)) < pick(rng, [0, 0.05, 0.5, 1])).astype(float)


def texts(rng, n):
    found = words(rng, n, pick(rng, ALPHABETS), pick(rng, LENGTHS))
    found[rng.integers(n)] = words(rng, 1, pick(rng, ALPHABETS), 300)[0]
    return found


def sets(rng, n):
    items = ["", "\0", "\ud800", b"", (), (0,), -1, -2, 2**61 - 1, 2**64, 0.5, *range(300)]
    share, count = pick(rng, [0.02, 0.5, 1]), pick(rng, [1, 11, 70, 311])
    return [{items[i] for i in np.flatnonzero(rng.random(count) < share)} for _ in range(n)]
