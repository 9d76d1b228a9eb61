"""Loops over Python objects, which would otherwise be most of the time that reading them takes."""

from cpython.dict cimport PyDict_Next
from cpython.float cimport PyFloat_AS_DOUBLE
from cpython.long cimport PyLong_AsLongLongAndOverflow
from cpython.ref cimport PyObject
from cpython.sequence cimport PySequence_Fast_GET_ITEM, PySequence_Fast_GET_SIZE
from libc.stdint cimport int64_t

from knnkit._core cimport address

import numpy as np

cdef int64_t EXACT = 2**53


def types_of(values):
    """`set(map(type, values))`, for a list, a tuple or an array."""
    cdef set types = set()
    cdef PyObject** items
    cdef Py_ssize_t i
    last = None
    if isinstance(values, np.ndarray) and values.dtype != object:
        return set(map(type, values.flat[:1]))
    if isinstance(values, np.ndarray):
        values = np.asarray(values).ravel("K")
        items = <PyObject**>address(values)
        for i in range(len(values)):
            if type(<object>items[i]) is not last:
                types.add(last := type(<object>items[i]))
    else:
        for value in values:
            if type(value) is not last:
                types.add(last := type(value))
    return types


def mark_missing(values, is_missing):
    """A mask over a column of objects. `is_missing` is asked about all but the commonest types."""
    values, mask = np.ascontiguousarray(values, object), np.zeros(values.shape, bool)
    cdef PyObject** items = <PyObject**>address(values)
    cdef char* marks = <char*>address(mask)
    cdef Py_ssize_t i
    for i in range(<Py_ssize_t>mask.size):
        value = <object>items[i]
        if isinstance(value, float):
            marks[i] = PyFloat_AS_DOUBLE(value) != PyFloat_AS_DOUBLE(value)
        elif not isinstance(value, (str, int, list, tuple, set, frozenset)):
            marks[i] = value is None or is_missing(value)
    return mask


def narrowed(cells):
    """An array of Python's numbers as bool, int64 or float64 where that is exact; else as it is."""
    if cells.dtype != object or not cells.size:
        return cells
    order = "F" if cells.flags.f_contiguous else "C"
    flat, numbers = cells.ravel(order), np.empty(cells.size)
    cdef PyObject** items = <PyObject**>address(flat)
    cdef double* number_of = <double*>address(numbers)
    cdef bint has_floats = False, has_integers = False
    cdef int overflow
    cdef int64_t whole
    cdef Py_ssize_t i
    for i in range(len(flat)):
        cell = <object>items[i]
        if type(cell) is bool:
            number_of[i] = cell is True
        elif type(cell) is int:
            whole = PyLong_AsLongLongAndOverflow(cell, &overflow)
            if overflow or not -EXACT <= whole <= EXACT:
                return cells
            number_of[i], has_integers = whole, True
        elif isinstance(cell, float):
            number_of[i], has_floats = PyFloat_AS_DOUBLE(cell), True
        else:
            return cells
    dtype = np.float64 if has_floats else np.int64 if has_integers else bool
    return numbers.astype(dtype, copy=False).reshape(cells.shape, order=order)


def cells_of_rows(rows, Py_ssize_t width):
    """A matrix of the objects in lists, tuples or arrays; None unless all have this length."""
    rows = tuple(rows)
    matrix = np.empty(len(rows) * width, object)
    cdef object[::1] cells = matrix
    cdef Py_ssize_t start = 0, i
    for row in <tuple>rows:
        if not isinstance(row, (list, tuple)):
            row = list(row)
        if PySequence_Fast_GET_SIZE(row) != width:
            return None
        for i in range(width):
            cells[start + i] = <object>PySequence_Fast_GET_ITEM(row, i)
        start += width
    return matrix.reshape(len(rows), width)


def cells_at(list records, key):
    """Each mapping's value for the key, or None."""
    column = np.empty(len(records), object)
    cdef object[::1] cells = column
    cdef Py_ssize_t row = 0
    for record in records:
        if row < cells.shape[0]:
            cells[row] = (<dict>record).get(key) if type(record) is dict else record.get(key)
        row += 1
    return column


def key_orders(records):
    """`set(map(tuple, records))`, for mappings."""
    cdef set orders = set()
    cdef tuple keys = None
    for record in records:
        if keys is None or type(record) is not dict or not has_keys(record, keys):
            orders.add(keys := tuple(record))
    return orders


cdef bint has_keys(dict record, tuple keys) noexcept:
    """True only if its keys are these very objects, in this order."""
    cdef Py_ssize_t position = 0, i
    cdef PyObject* key
    if len(record) != len(keys):
        return False
    for i in range(len(keys)):
        if not PyDict_Next(record, &position, &key, NULL) or <object>key is not keys[i]:
            return False
    return True
