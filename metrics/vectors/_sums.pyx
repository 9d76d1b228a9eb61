"""Exact sums of columns and of their squares: the same in any order, and mergeable by adding."""

from libc.stdint cimport uint64_t
from libc.string cimport memcpy, memset

from knnkit._core cimport address

import numpy as np


cdef extern from *:
    ctypedef unsigned long long uint128 "unsigned __int128"
    void prefetch "__builtin_prefetch"(const void* p) nogil

UNIT_BITS = 1074  # Every float64 is a whole multiple of 2 ** -1074.

cdef enum:
    N_EXPONENTS = 2048
    COLUMNS_AT_ONCE = 8  # A cache line of each row.

# The mantissas that share an exponent. 2 ** 31 rows of 64-bit parts cannot overflow 128 bits.
cdef struct Bin:
    uint128 by_sign[2]
    uint128 square_low
    uint128 square_high


def exact_sums(values):
    """For each column, Python integers: its sum in units, and its sum of squares in units²."""
    cdef const void* data = address(values)
    cdef bint is_float32 = values.itemsize == 4
    cdef Py_ssize_t n_rows = values.shape[0], n_columns = values.shape[1]
    cdef Py_ssize_t first, count, row, j, place
    room = np.zeros(COLUMNS_AT_ONCE * N_EXPONENTS * sizeof(Bin) // 16, np.complex128)
    cdef Bin* bins = <Bin*>address(room)
    cdef double value
    sums = []
    for first in range(0, n_columns, <Py_ssize_t>COLUMNS_AT_ONCE):
        count = min(n_columns - first, <Py_ssize_t>COLUMNS_AT_ONCE)
        with nogil:
            for row in range(n_rows):
                place = min(row + 16, n_rows - 1) * n_columns + first + count - 1
                prefetch(<const char*>data + place * (4 if is_float32 else 8))
                for j in range(count):
                    place = row * n_columns + first + j
                    value = (<float*>data)[place] if is_float32 else (<double*>data)[place]
                    deposit(bins + j, value)
        for j in range(count):
            sums.append(withdraw(bins + j))
    return sums


cdef inline void deposit(Bin* bins, double value) noexcept nogil:
    cdef uint64_t bits
    memcpy(&bits, &value, 8)
    cdef uint64_t exponent = bits >> 52 & 0x7FF, normal = exponent > 0
    cdef uint64_t mantissa = bits & 0xFFFFFFFFFFFFFULL | normal << 52
    cdef uint128 square = <uint128>mantissa * mantissa
    cdef Bin* found = bins + (exponent - normal) * COLUMNS_AT_ONCE
    found.by_sign[bits >> 63] += mantissa
    found.square_low += <uint64_t>square
    found.square_high += square >> 64


cdef tuple withdraw(Bin* bins):
    """Total one column's bins, and empty them."""
    cdef Bin* found
    cdef Py_ssize_t shift
    total = squares = 0
    for shift in range(N_EXPONENTS):
        found = bins + shift * COLUMNS_AT_ONCE
        if found.by_sign[0] | found.by_sign[1]:
            total += whole(found.by_sign[0]) - whole(found.by_sign[1]) << shift
            squares += (whole(found.square_high) << 64) + whole(found.square_low) << 2 * shift
            memset(found, 0, sizeof(Bin))
    return total, squares


cdef object whole(uint128 value):
    return <object><uint64_t>(value >> 64) << 64 | <object><uint64_t>value
