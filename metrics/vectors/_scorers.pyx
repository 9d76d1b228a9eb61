"""Exact float64 distances between dense vectors.

Terms are combined in one order on every instruction set, which is also NumPy's for short rows:
eight running totals, joined in pairs, and then the columns that are left, one by one.
"""

cimport cython
from libc.math cimport INFINITY, fabs, frexp, ldexp, pow, sqrt

from knnkit._core cimport Scorer, address, row_t
from knnkit.simd.floats cimport f64v_abs, f64v_max, f64v_splat, f64v_sqrt, f64v_store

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

cdef struct Power:
    double p
    int halves  # 2p if that is a small whole number, so that products and a root will do; else 0.

ctypedef fused Term:
    Absolute
    Largest
    Square
    Product
    Power

# Terms that underflow are below 1e-307, which a sum of this size does not notice.
cdef double SMALLEST_SAFE_SUM = 1e-280
# Below this, 1 - cosine has lost more than three of its digits.
cdef double NEARLY_PARALLEL = 1e-3


cdef class VectorScorer(Scorer):
    cdef object owners
    cdef const void* rows
    cdef bint rows_are_float32
    cdef Py_ssize_t n_columns
    cdef const double* queries
    cdef const double* query
    cdef const double* scales  # NULL if there are none.
    cdef double* zeros
    cdef double* scratch  # Room for two vectors.

    def __init__(self, queries, rows, scales):
        queries = np.asarray(queries, np.float64)
        room = np.zeros((3, rows.shape[1]))
        self.owners = queries, rows, scales, room
        self.rows, self.rows_are_float32 = address(rows), rows.itemsize == 4
        self.n_columns = rows.shape[1]
        self.queries, self.scales = <double*>address(queries), <double*>address(scales)
        self.zeros = <double*>address(room)
        self.scratch = self.zeros + self.n_columns

    cdef int prepare(self, Py_ssize_t query) except -1 nogil:
        self.query = self.queries + query * self.n_columns
        return 0


@cython.final
cdef class NormScorer(VectorScorer):
    """The sum of |difference / scale| ** p; with `takes_root`, its p-th root."""

    cdef Power power
    cdef bint takes_root

    def __init__(self, queries, rows, scales, double p, bint takes_root):
        super().__init__(queries, rows, scales)
        self.power = Power(p, <int>(2 * p) if p <= 64 and 2 * p % 1 == 0 else 0)
        self.takes_root = takes_root

    cdef int score(
        self, const row_t* rows, Py_ssize_t count, double cutoff, double* distances
    ) except -1 nogil:
        if self.rows_are_float32:
            score_norms(self, <const float*>self.rows, rows, count, cutoff, distances)
        else:
            score_norms(self, <const double*>self.rows, rows, count, cutoff, distances)
        return 0


cdef void score_norms(
    NormScorer self,
    const real* values,
    const row_t* rows,
    Py_ssize_t count,
    double cutoff,
    double* distances,
) noexcept nogil:
    cdef double p = self.power.p
    if p == 1:
        combine_rows(<Absolute*>NULL, self, values, rows, count, distances)
        return
    if p == INFINITY:
        combine_rows(<Largest*>NULL, self, values, rows, count, distances)
        return
    if p == 2:
        combine_rows(<Square*>NULL, self, values, rows, count, distances)
    else:
        combine_rows(&self.power, self, values, rows, count, distances)
    if not self.takes_root:
        return
    # Roots are taken only of sums near or under the cutoff's; the margins dwarf the rounding.
    cutoff *= 1 + 1e-9
    cdef double most = (cutoff * cutoff if p == 2 else pow(cutoff, p)) * (1 + 1e-9)
    cdef Py_ssize_t i
    for i in range(count):
        if not SMALLEST_SAFE_SUM <= distances[i] < INFINITY:
            distances[i] = rescaled_norm(self, values + rows[i] * self.n_columns)
        elif distances[i] > most:
            distances[i] = INFINITY
        else:
            distances[i] = root(distances[i], p)


cdef double rescaled_norm(NormScorer self, const real* row) noexcept nogil:
    """The norm in units of the largest difference, where no term that matters is out of range."""
    cdef Py_ssize_t n = self.n_columns, j
    cdef double largest = combine(<Largest*>NULL, row, self.query, self.scales, n)
    if largest == 0 or largest == INFINITY:
        return largest
    for j in range(n):
        self.scratch[j] = (row[j] - self.query[j]) / (self.scales[j] if self.scales else 1) / largest
    return largest * root(combine(&self.power, self.scratch, self.zeros, NULL, n), self.power.p)


cdef inline double root(double total, double p) noexcept nogil:
    if p == 2:
        return sqrt(total)
    cdef double guess = pow(total, 1 / p), undone = pow(guess, p)
    # 1 / p is rounded, so the cube root of 64 falls short of 4. One Newton step mends that.
    return guess + guess * ((total - undone) / undone / p) if 0 < undone < INFINITY else guess


@cython.final
cdef class CosineScorer(VectorScorer):
    """One minus the cosine of the angle between (values - centres) / scales."""

    cdef object centres_owner
    cdef const double* centres  # Present whenever scales are.
    cdef double query_square

    def __init__(self, queries, rows, scales, centres):
        super().__init__(queries, rows, scales)
        self.centres_owner, self.centres = centres, <double*>address(centres)

    cdef int prepare(self, Py_ssize_t query) except -1 nogil:
        VectorScorer.prepare(self, query)
        self.query_square = plain_square(self, self.query)
        if self.query_square == 0:
            self.query_square = bring_into_range(self, self.query, self.scratch)
            self.query = self.scratch
        return 0

    cdef int score(
        self, const row_t* rows, Py_ssize_t count, double cutoff, double* distances
    ) except -1 nogil:
        cdef Py_ssize_t i, start
        for i in range(count):
            start = rows[i] * self.n_columns
            if self.rows_are_float32:
                distances[i] = score_cosine(self, <const float*>self.rows + start)
            else:
                distances[i] = score_cosine(self, <const double*>self.rows + start)
        return 0


cdef inline double score_cosine(CosineScorer self, const real* row) noexcept nogil:
    cdef double* moved = self.scratch + self.n_columns
    cdef double square = plain_square(self, row)
    if square > 0:
        return cosine_distance(self, row, square)
    return cosine_distance(self, moved, bring_into_range(self, row, moved))


cdef inline double plain_square(CosineScorer self, const real* vector) noexcept nogil:
    """The squared length, or 0 if the vector needs `bring_into_range` first."""
    if self.scales:
        return 0
    cdef double square = combine(<Square*>NULL, vector, self.zeros, NULL, self.n_columns)
    return square if 1e-60 < square < 1e60 else 0


cdef double bring_into_range(CosineScorer self, const real* vector, double* out) noexcept nogil:
    """Centre and scale, then shift by a power of two to a length near 1. Returns its square."""
    cdef Py_ssize_t n = self.n_columns, j
    cdef int exponent
    for j in range(n):
        out[j] = (vector[j] - self.centres[j]) / self.scales[j] if self.scales else vector[j]
        out[j] = min(max(out[j], -1.7e308), 1.7e308) if fabs(out[j]) == INFINITY else out[j]
    frexp(combine(<Largest*>NULL, out, self.zeros, NULL, n), &exponent)
    if not -50 < exponent < 50:
        for j in range(n):
            out[j] = ldexp(out[j], -exponent)
    return combine(<Square*>NULL, out, self.zeros, NULL, n)


cdef inline double cosine_distance(
    CosineScorer self, const real* row, double square
) noexcept nogil:
    if square == 0 or self.query_square == 0:
        return square != self.query_square
    cdef double dot = combine(<Product*>NULL, row, self.query, NULL, self.n_columns)
    cdef double cosine = dot / sqrt(square * self.query_square)
    if cosine < 1 - NEARLY_PARALLEL:
        return min(1 - cosine, 2)
    # 1 - cos = sin² / (1 + cos), and the part of the row across the query gives sin directly.
    cdef double* across = self.scratch + self.n_columns
    cdef Py_ssize_t j
    for j in range(self.n_columns):
        across[j] = row[j] * self.query_square - self.query[j] * dot
    cdef double sine_square = combine(<Square*>NULL, across, self.zeros, NULL, self.n_columns)
    return sine_square / (square * self.query_square * self.query_square) / (1 + cosine)


cdef void combine_rows(
    const Term* term,
    VectorScorer self,
    const real* values,
    const row_t* rows,
    Py_ssize_t count,
    double* totals,
) noexcept nogil:
    cdef Py_ssize_t n = self.n_columns, i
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
    cdef f64v gaps = load(row + start, count)
    if Term is Product:
        return gaps * load(query + start, count)
    else:
        gaps = gaps - load(query + start, count)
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
