# The one loop over the columns of a pair, and the scorer that holds what it reads.
#
# Terms are combined in one order on every instruction set, which is also NumPy's for short rows:
# eight running totals, joined in pairs, and then the columns that are left, one by one.

from libc.math cimport INFINITY, copysign, fabs, pow

from knnkit._core cimport Scorer, address, row_t
from knnkit.simd.floats cimport f64v_abs, f64v_max, f64v_ratio, f64v_splat, f64v_sqrt, f64v_store

import numpy as np

include "_loads.pxi"

# One type for each way of making a column's term, so that the one loop is compiled for each.
cdef struct Absolute:
    char unused

cdef struct Largest:
    char unused

cdef struct Square:
    char unused

cdef struct Product:
    char unused

cdef struct AbsoluteSum:
    char unused

cdef struct Ratio:
    char unused

cdef struct Power:
    double p
    int halves  # 2p if that is a small whole number, so that products and a root will do; else 0.

ctypedef fused Term:
    Absolute
    Largest
    Square
    Product
    AbsoluteSum
    Ratio
    Power


cdef class VectorScorer(Scorer):
    cdef object owners
    cdef const void* rows
    cdef bint rows_are_float32
    cdef Py_ssize_t n_columns
    cdef const double* queries
    cdef const double* query
    cdef const double* scales  # NULL if there are none.
    cdef const double* centres  # Present with the scales, where the origin matters.
    cdef double* zeros
    cdef double* scratch  # Room for three vectors.

    def __init__(self, queries, rows, scales, centres=None):
        queries = np.asarray(queries, np.float64)
        room = np.zeros((4, rows.shape[1]))
        self.owners = queries, rows, scales, centres, room
        self.rows, self.rows_are_float32 = address(rows), rows.itemsize == 4
        self.n_columns = rows.shape[1]
        self.queries, self.scales = <double*>address(queries), <double*>address(scales)
        self.centres, self.zeros = <double*>address(centres), <double*>address(room)
        self.scratch = self.zeros + self.n_columns

    cdef int prepare(self, Py_ssize_t query) except -1 nogil:
        self.query = self.queries + query * self.n_columns
        return 0


cdef inline void standardize(VectorScorer self, const real* vector, double* out) noexcept nogil:
    """(vector - centres) / scales, which may overflow; a plain copy if there are no scales."""
    cdef const double* centres = self.centres
    cdef const double* scales = self.scales
    cdef Py_ssize_t j
    for j in range(self.n_columns):
        out[j] = (vector[j] - centres[j]) / scales[j] if scales else vector[j]


cdef inline double largest_size(VectorScorer self, double* vector) noexcept nogil:
    """The largest absolute value, after putting large finite values in place of infinities."""
    cdef double largest = combine(<Largest*>NULL, vector, self.zeros, NULL, self.n_columns)
    cdef Py_ssize_t j
    if largest < INFINITY:
        return largest
    for j in range(self.n_columns):
        if fabs(vector[j]) == INFINITY:
            vector[j] = copysign(1.7e308, vector[j])
    return 1.7e308


cdef void combine_rows(
    const Term* term,
    VectorScorer self,
    const real* values,
    const row_t* rows,
    Py_ssize_t count,
    double* totals,
) noexcept nogil:
    cdef Py_ssize_t n = self.n_columns, i, j
    cdef double total, gap
    if Term is Square or Term is Absolute or Term is Largest:
        if n < 8 and not self.scales:  # The same sum, without vectors that are mostly empty.
            for i in range(count):
                total = 0
                for j in range(n):
                    gap = values[rows[i] * n + j] - self.query[j]
                    total = join(term, total, gap * gap if Term is Square else fabs(gap))
                totals[i] = total
            return
    for i in range(count):
        totals[i] = combine(term, values + rows[i] * n, self.query, self.scales, n)


cdef inline double combine(
    const Term* term, const real* row, const double* query, const double* scales, Py_ssize_t n
) noexcept nogil:
    cdef f64v running[4]  # Eight lanes take four registers at most.
    cdef f64v terms
    cdef double lanes[8]
    cdef double total = 0
    cdef Py_ssize_t start = 0, i, count
    if n >= 8:
        for i in range(8 // F64_LANES):
            running[i] = f64v_splat(0)
        while start + 8 <= n:
            for i in range(8 // F64_LANES):
                terms = terms_at(term, row, query, scales, start + i * F64_LANES, F64_LANES)
                running[i] = f64v_max(running[i], terms) if Term is Largest else running[i] + terms
            start += 8
        for i in range(8 // F64_LANES):
            f64v_store(lanes + i * F64_LANES, running[i])
        for i in range(4):
            lanes[i] = join(term, lanes[2 * i], lanes[2 * i + 1])
        total = join(term, join(term, lanes[0], lanes[1]), join(term, lanes[2], lanes[3]))
    while start < n:
        count = min(n - start, <Py_ssize_t>F64_LANES)
        f64v_store(lanes, terms_at(term, row, query, scales, start, count))
        for i in range(count):
            total = join(term, total, lanes[i])
        start += count
    return total


cdef inline double join(const Term* term, double a, double b) noexcept nogil:
    return max(a, b) if Term is Largest else a + b


cdef inline f64v terms_at(
    const Term* term,
    const real* row,
    const double* query,
    const double* scales,
    Py_ssize_t start,
    int count,
) noexcept nogil:
    """The terms of `count` columns. The other lanes hold no meaning."""
    cdef f64v a = load(row + start, count), b = load(query + start, count), gaps = a - b
    if Term is Product:
        return a * b
    elif Term is AbsoluteSum:
        return f64v_abs(a + b)
    elif Term is Ratio:
        return f64v_ratio(f64v_abs(gaps), f64v_abs(a) + f64v_abs(b))
    else:
        if scales:
            gaps = gaps / load(scales + start, count)
        if Term is Square:
            return gaps * gaps
        elif Term is Power:
            return raised(f64v_abs(gaps), term, count)
        else:
            return f64v_abs(gaps)


cdef inline f64v raised(f64v base, const Power* power, int count) noexcept nogil:
    cdef double lanes[8]
    cdef int whole = power.halves >> 1, i
    if not power.halves:
        f64v_store(lanes, base)
        for i in range(count):
            lanes[i] = pow(lanes[i], power.p)
        return f64v_load(lanes)
    cdef f64v result = f64v_sqrt(base) if power.halves & 1 else f64v_splat(1)
    while whole:
        if whole & 1:
            result = result * base
        base = base * base
        whole >>= 1
    return result
