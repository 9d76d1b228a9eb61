# The one loop over the columns of a pair, and the scorer that holds what it reads.
#
# Terms are combined in one order on every instruction set, which is also NumPy's for short rows:
# eight running totals, joined in pairs, and then the columns that are left, one by one.
# Each addition waits for the last, so a vector's worth of rows go through the loop abreast.

from libc.math cimport INFINITY, copysign, fabs, pow
from libc.stdint cimport uint32_t

from knnkit._core cimport BLOCK_ROWS, Scorer, address, row_t
from knnkit.simd.floats cimport *
from knnkit.simd.integers cimport lowest_bit

import numpy as np

from knnkit.simd import aligned_zeros

include "_loads.pxi"
include "_terms.pxi"

cdef struct Power:
    double p
    int halves  # 2p if that is a small whole number, so that products and a root will do; else 0.

ctypedef fused Term:
    Absolute
    Largest
    Square
    OwnSquare
    Product
    AbsoluteSum
    Ratio
    Power

# A type for each number of rows that go through the loop, which is its size.
cdef struct Alone:
    char rows[1]

cdef struct Abreast:
    char rows[F64_LANES]

ctypedef fused Width:
    Alone
    Abreast


cdef class VectorScorer(Scorer):
    cdef object owners
    cdef const void* rows
    cdef bint rows_are_float32
    cdef Py_ssize_t n_columns
    cdef const double* queries
    cdef const double* query
    cdef const double* scales  # NULL if there are none.
    cdef const double* centres  # Present with the scales, where the origin matters.
    cdef Py_ssize_t block_start  # The column of the matrix that `fill` is at.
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

    def fill(self, matrix, Py_ssize_t first_row=0):
        """A block of rows stays in the first cache while queries from the second go past it."""
        cdef double* distances = <double*>address(matrix)
        cdef Py_ssize_t n_queries = matrix.shape[0], n_rows = matrix.shape[1], n = self.n_columns
        cdef Py_ssize_t width = min(max(384 // n, 1) * 8, <Py_ssize_t>BLOCK_ROWS), start, count
        # With few columns, writing the matrix in order matters more.
        cdef Py_ssize_t height = 16 + (1 << 15) // n if n >= 32 else 1 + n // 2, first, query, i
        cdef const void* stored = self.rows
        cdef bint widens = self.rows_are_float32 and n_queries >= 8 and 32 <= n <= 4096
        room = aligned_zeros(width * n, np.float64) if widens else None
        cdef double* widened = <double*>address(room)
        cdef row_t rows[BLOCK_ROWS]
        if widens:  # Once for a block is quicker than once for each pair.
            self.rows, self.rows_are_float32 = widened, False
        with nogil:
            for first from 0 <= first < n_queries by height:
                for start from 0 <= start < n_rows by width:
                    count, self.block_start = min(n_rows - start, width), start
                    for i in range(count):
                        rows[i] = <row_t>(i if widens else first_row + start + i)
                    for i in range(count * n * widens):
                        widened[i] = (<const float*>stored)[(first_row + start) * n + i]
                    for query in range(first, min(first + height, n_queries)):
                        self.prepare(query)
                        self.score(rows, count, INFINITY, distances + query * n_rows + start)
        if widens:
            self.rows, self.rows_are_float32 = stored, True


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


cdef inline double combine(
    const Term* term, const real* row, const double* query, const double* scales, Py_ssize_t n
) noexcept nogil:
    return f64v_first(combine_columns(term, <Alone*>NULL, &row, 1, query, scales, n))


cdef inline f64v combine_rows(
    const Term* term,
    const real* values,
    const row_t* rows,
    int count,
    const double* query,
    const double* scales,
    Py_ssize_t n,
) noexcept nogil:
    """The totals of 1 to F64_LANES rows. The other lanes hold no meaning."""
    cdef const real* starts[F64_LANES]
    cdef double totals[F64_LANES]
    cdef Py_ssize_t i
    for i in range(F64_LANES):
        starts[i], totals[i] = values + rows[min(i, count - 1)] * n, 0
    if count == 1 or n >= 32 and 4 * count <= F64_LANES or Term is Power and count < F64_LANES:
        for i in range(count):
            totals[i] = combine(term, starts[i], query, scales, n)
        return f64v_of(totals)
    return combine_columns(term, <Abreast*>NULL, starts, count, query, scales, n)


cdef inline f64v combine_columns(
    const Term* term,
    const Width* width,
    const real** rows,
    int count,
    const double* query,
    const double* scales,
    Py_ssize_t n,
) noexcept nogil:
    cdef f64v running[8]  # Each row's eight totals in turn.
    cdef f64v halves[2]
    cdef double column[F64_LANES]
    cdef f64v totals = f64v_splat(0), terms
    cdef Py_ssize_t n_rows = sizeof(Width), per_row = 8 // F64_LANES, start = 0, row, i, j
    if n >= 8:
        for i in range(8):
            running[i] = f64v_splat(0)
        while start + 8 <= n:
            for i in range(per_row):
                j = start + i * F64_LANES
                for row in range(n_rows):
                    terms = terms_of(
                        term,
                        load(rows[row] + j, F64_LANES),
                        f64v_load(query + j),
                        f64v_load(scales + j) if scales else totals,
                        scales != NULL,
                        F64_LANES,
                    )
                    running[row * per_row + i] = join(term, running[row * per_row + i], terms)
            start += 8
        for j in range(3):
            for i in range(4 >> j):
                f64v_deinterleave(halves, running[2 * i], running[2 * i + 1])
                running[i] = join(term, halves[0], halves[1])
        totals = running[0]
    for j in range(start, n):
        for row in range(F64_LANES):
            column[row] = rows[row % n_rows][j]
        terms = terms_of(
            term,
            f64v_of(column),
            f64v_splat(query[j]),
            f64v_splat(scales[j] if scales else 1),
            scales != NULL,
            count,
        )
        totals = join(term, totals, terms)
    return totals


cdef inline f64v join(const Term* term, f64v a, f64v b) noexcept nogil:
    return f64v_max(a, b) if Term is Largest else a + b


cdef inline f64v terms_of(
    const Term* term, f64v a, f64v b, f64v scales, bint is_scaled, int count
) noexcept nogil:
    """The terms of the first `count` lanes. The others hold no meaning."""
    cdef f64v gaps = a - b
    if Term is OwnSquare:
        return a * a
    elif Term is Product:
        return a * b
    elif Term is AbsoluteSum:
        return f64v_abs(a + b)
    elif Term is Ratio:
        return f64v_ratio(f64v_abs(gaps), f64v_abs(a) + f64v_abs(b))
    else:
        if is_scaled:
            gaps = gaps / scales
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
