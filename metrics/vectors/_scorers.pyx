"""Exact float64 distances between dense vectors."""

cimport cython
from libc.math cimport frexp, ldexp, sqrt

from knnkit.simd.lanes cimport prefetch

include "_combine.pxi"
include "_ranges.pxi"
include "_cosine_scorer.pxi"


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
        total_rows(<Absolute*>NULL, self, values, rows, count, distances)
    elif p == 2:
        total_rows(<Square*>NULL, self, values, rows, count, distances)
    elif p == INFINITY:
        total_rows(<Largest*>NULL, self, values, rows, count, distances)
    else:
        total_rows(&self.power, self, values, rows, count, distances)
        take_roots(self, values, rows, count, cutoff, distances)


cdef inline void total_rows(
    const Term* term,
    NormScorer self,
    const real* values,
    const row_t* rows,
    Py_ssize_t count,
    double* distances,
) noexcept nogil:
    """Square roots are cheap enough to take at once."""
    cdef Py_ssize_t n = self.n_columns, start, some, i
    cdef uint32_t unsafe = 0
    cdef f64v totals
    for start from 0 <= start < count by F64_LANES:
        some = min(count - start, <Py_ssize_t>F64_LANES)
        totals = combine_rows(term, values, rows + start, some, self.query, self.scales, n)
        if Term is Square and self.takes_root:
            unsafe = f64v_outside_bits(totals, SMALLEST_SAFE_SUM, INFINITY) & (1 << some) - 1
            totals = f64v_sqrt(totals)
        f64v_store_first(distances + start, totals, some)
        while unsafe:
            i, unsafe = start + lowest_bit(unsafe), unsafe & unsafe - 1
            distances[i] = rescaled_norm(self, values + rows[i] * n)


cdef inline void take_roots(
    NormScorer self,
    const real* values,
    const row_t* rows,
    Py_ssize_t count,
    double cutoff,
    double* distances,
) noexcept nogil:
    """Only of sums near or under the cutoff's. The margins dwarf the rounding."""
    cdef double most = pow(cutoff * (1 + 1e-9) + 5e-324, self.power.p) * (1 + 1e-9)
    cdef Py_ssize_t i
    for i in range(count):
        if not SMALLEST_SAFE_SUM < distances[i] < INFINITY:
            distances[i] = rescaled_norm(self, values + rows[i] * self.n_columns)
        elif distances[i] > most:
            distances[i] = INFINITY
        else:
            distances[i] = root(distances[i], self.power.p)


cdef double rescaled_norm(NormScorer self, const real* row) noexcept nogil:
    """The norm in units of the largest difference, where no term that matters is out of range."""
    cdef Py_ssize_t n = self.n_columns, j
    cdef double largest = combine(<Largest*>NULL, row, self.query, self.scales, n)
    if largest == 0 or largest == INFINITY:
        return largest
    for j in range(n):
        self.scratch[j] = (row[j] - self.query[j]) / (self.scales[j] if self.scales else 1)
        self.scratch[j] /= largest
    return largest * root(combine(&self.power, self.scratch, self.zeros, NULL, n), self.power.p)


cdef inline double root(double total, double p) noexcept nogil:
    if p == 2:
        return sqrt(total)
    cdef double guess = pow(total, 1 / p), undone = pow(guess, p)
    # 1 / p is rounded, so the cube root of 64 falls short of 4. One Newton step mends that.
    return guess + guess * ((total - undone) / undone / p) if 0 < undone < INFINITY else guess


cdef row_t IN_TURN[8]
IN_TURN[:] = list(range(8))


@cython.final
cdef class WhitenedScorer(VectorScorer):
    """The length of matrix @ (difference / scales)."""

    cdef object matrix_owner
    cdef const double* matrix

    def __init__(self, queries, rows, scales, matrix):
        super().__init__(queries, rows, scales)
        self.matrix_owner, self.matrix = matrix, <double*>address(matrix)

    cdef int score(
        self, const row_t* rows, Py_ssize_t count, double cutoff, double* distances
    ) except -1 nogil:
        cdef Py_ssize_t i, start
        self.centres = self.query
        for i in range(count):
            start = rows[i] * self.n_columns
            if self.rows_are_float32:
                standardize(self, <const float*>self.rows + start, self.scratch)
            else:
                standardize(self, <const double*>self.rows + start, self.scratch)
            distances[i] = self.length(self.scratch, self.scratch + self.n_columns)
        return 0

    cdef inline double length(self, double* gaps, double* whitened) noexcept nogil:
        cdef Py_ssize_t n = self.n_columns, some, j
        cdef f64v lines
        cdef double unit = combine(<Largest*>NULL, gaps, self.zeros, NULL, n)
        if unit == 0 or unit == INFINITY:
            return unit
        if 1e-100 < unit < 1e100:
            unit = 1
        else:
            for j in range(n):
                gaps[j] /= unit
        for j from 0 <= j < n by F64_LANES:
            some = min(n - j, <Py_ssize_t>F64_LANES)
            lines = combine_rows(<Product*>NULL, self.matrix + j * n, IN_TURN, some, gaps, NULL, n)
            f64v_store_first(whitened + j, lines, some)
        return unit * sqrt(combine(<OwnSquare*>NULL, whitened, self.zeros, NULL, n))


# Values beyond HUGE are shrunk by SHRINKING, which changes no ratio, so that no sum overflows.
cdef double HUGE = 1e280, SHRINKING = 2.0 ** -40


@cython.final
cdef class RatioScorer(VectorScorer):
    """Σ|a - b| / Σ|a + b|, or `by_column` Σ(|a - b| / (|a| + |b|)), after centring and scaling."""

    cdef bint by_column, query_is_huge

    def __init__(self, queries, rows, scales, centres, bint by_column):
        super().__init__(queries, rows, scales, centres)
        self.by_column = by_column

    cdef int prepare(self, Py_ssize_t query) except -1 nogil:
        VectorScorer.prepare(self, query)
        standardize(self, self.query, self.scratch)
        self.query, self.query_is_huge = self.scratch, largest_size(self, self.scratch) > HUGE
        return 0

    cdef int score(
        self, const row_t* rows, Py_ssize_t count, double cutoff, double* distances
    ) except -1 nogil:
        if self.rows_are_float32:
            score_ratios(self, <const float*>self.rows, rows, count, distances)
        else:
            score_ratios(self, <const double*>self.rows, rows, count, distances)
        return 0


cdef void score_ratios(
    RatioScorer self, const real* values, const row_t* rows, Py_ssize_t count, double* distances
) noexcept nogil:
    cdef Py_ssize_t start, some, i
    cdef uint32_t unusual
    cdef f64v found
    for start from 0 <= start < count by F64_LANES:
        some = min(count - start, <Py_ssize_t>F64_LANES)
        unusual = (1 << some) - 1
        if not (self.scales or self.query_is_huge):
            found = ratios(self, values, rows + start, some, self.query)
            unusual &= f64v_outside_bits(found, -1, INFINITY)
            f64v_store_first(distances + start, found, some)
        while unusual:
            i, unusual = start + lowest_bit(unusual), unusual & unusual - 1
            distances[i] = score_ratio(self, values + rows[i] * self.n_columns)


cdef double score_ratio(RatioScorer self, const real* row) noexcept nogil:
    cdef double* moved = self.scratch + self.n_columns
    cdef double* query = moved + self.n_columns
    cdef Py_ssize_t j
    standardize(self, row, moved)
    if largest_size(self, moved) <= HUGE and not self.query_is_huge:
        return f64v_first(ratios(self, moved, IN_TURN, 1, self.query))
    for j in range(self.n_columns):
        moved[j], query[j] = moved[j] * SHRINKING, self.query[j] * SHRINKING
    return f64v_first(ratios(self, moved, IN_TURN, 1, query))


cdef inline f64v ratios(
    RatioScorer self, const real* values, const row_t* rows, int count, const double* query
) noexcept nogil:
    """NaN where the sums overflow."""
    cdef Py_ssize_t n = self.n_columns
    if self.by_column:
        return combine_rows(<Ratio*>NULL, values, rows, count, query, NULL, n)
    return f64v_ratio(
        combine_rows(<Absolute*>NULL, values, rows, count, query, NULL, n),
        combine_rows(<AbsoluteSum*>NULL, values, rows, count, query, NULL, n),
    )
