"""Exact float64 distances between dense vectors."""

cimport cython
from libc.math cimport frexp, ldexp, sqrt

from knnkit.simd.tiles cimport prefetch

include "_combine.pxi"

# Terms that underflow are below 1e-307, which a sum of this size does not notice.
cdef double SMALLEST_SAFE_SUM = 1e-280
# Below this, 1 - cosine has lost more than three of its digits.
cdef double NEARLY_PARALLEL = 1e-3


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
    cutoff = cutoff * (1 + 1e-9) + 5e-324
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
        self.scratch[j] = (row[j] - self.query[j]) / (self.scales[j] if self.scales else 1)
        self.scratch[j] /= largest
    return largest * root(combine(&self.power, self.scratch, self.zeros, NULL, n), self.power.p)


cdef inline double root(double total, double p) noexcept nogil:
    if p == 2:
        return sqrt(total)
    cdef double guess = pow(total, 1 / p), undone = pow(guess, p)
    # 1 / p is rounded, so the cube root of 64 falls short of 4. One Newton step mends that.
    return guess + guess * ((total - undone) / undone / p) if 0 < undone < INFINITY else guess


@cython.final
cdef class CosineScorer(VectorScorer):
    """One minus the cosine of the angle between (values - centres) / scales.

    With `removes_mean`, each of those vectors first has its own mean taken from it.
    """

    cdef bint removes_mean
    cdef double query_square

    def __init__(self, queries, rows, scales, centres, bint removes_mean=False):
        super().__init__(queries, rows, scales, centres)
        self.removes_mean = removes_mean

    def directions(self, Py_ssize_t n_rows):
        """The rows as the unit vectors whose angles are measured. A zero vector stays zero."""
        points = np.empty((n_rows, self.n_columns))
        cdef double* out = <double*>address(points)
        cdef Py_ssize_t row, start
        with nogil:
            for row in range(n_rows):
                start = row * self.n_columns
                if self.rows_are_float32:
                    find_direction(self, <const float*>self.rows + start, out + start)
                else:
                    find_direction(self, <const double*>self.rows + start, out + start)
        return points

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


cdef inline void find_direction(CosineScorer self, const real* row, double* out) noexcept nogil:
    cdef Py_ssize_t n = self.n_columns, j
    for j in range(0, n * <Py_ssize_t>sizeof(real), 64):
        prefetch(<const char*>row + j + 4096)
    cdef double square = plain_square(self, row), inverse
    if square > 0:
        inverse = 1 / sqrt(square)
        for j in range(n):
            out[j] = row[j] * inverse
    elif (square := bring_into_range(self, row, out)) > 0:
        inverse = 1 / sqrt(square)
        for j in range(n):
            out[j] *= inverse


cdef inline double score_cosine(CosineScorer self, const real* row) noexcept nogil:
    cdef double* moved = self.scratch + self.n_columns
    cdef double square = plain_square(self, row)
    if square > 0:
        return cosine_distance(self, row, square)
    return cosine_distance(self, moved, bring_into_range(self, row, moved))


cdef inline double plain_square(CosineScorer self, const real* vector) noexcept nogil:
    """The squared length, or 0 if the vector needs `bring_into_range` first."""
    if self.scales or self.removes_mean:
        return 0
    cdef double square = combine(<Square*>NULL, vector, self.zeros, NULL, self.n_columns)
    return square if 1e-60 < square < 1e60 else 0


cdef double bring_into_range(CosineScorer self, const real* vector, double* out) noexcept nogil:
    """Centre and scale, then shift by a power of two to a length near 1. Returns its square."""
    cdef Py_ssize_t n = self.n_columns, j
    cdef int exponent
    standardize(self, vector, out)
    frexp(largest_size(self, out), &exponent)
    if not -50 < exponent < 50:
        for j in range(n):
            out[j] = ldexp(out[j], -exponent)
    if self.removes_mean:
        remove_mean(out, n)
    return combine(<Square*>NULL, out, self.zeros, NULL, n)


cdef inline void remove_mean(double* vector, Py_ssize_t n) noexcept nogil:
    """Measured from the first value, an offset costs no digits and a constant becomes zero."""
    cdef double first = vector[0], mean = 0
    cdef double totals[8]
    cdef Py_ssize_t start, j
    for j in range(8):
        totals[j] = 0
    for start in range(0, n - 7, 8):
        for j in range(8):
            totals[j] += vector[start + j] - first
    for j in range(n - n % 8, n):
        mean += vector[j] - first
    for j in range(8):
        mean += totals[j]
    mean /= n
    for j in range(n):
        vector[j] = vector[j] - first - mean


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
        cdef Py_ssize_t n = self.n_columns, j
        cdef double unit = combine(<Largest*>NULL, gaps, self.zeros, NULL, n)
        if unit == 0 or unit == INFINITY:
            return unit
        if 1e-100 < unit < 1e100:
            unit = 1
        else:
            for j in range(n):
                gaps[j] /= unit
        for j in range(n):
            whitened[j] = combine(<Product*>NULL, self.matrix + j * n, gaps, NULL, n)
        return unit * sqrt(combine(<Square*>NULL, whitened, self.zeros, NULL, n))


# Values beyond HUGE are shrunk by SHRINKING, which changes no ratio, so that no sum overflows.
cdef double HUGE = 1e280, SHRINKING = 2.0 ** -40


@cython.final
cdef class RatioScorer(VectorScorer):
    """Σ|a - b| / Σ|a + b|, or `by_column` Σ(|a - b| / (|a| + |b|)), after centring and scaling."""

    cdef bint by_column, query_is_huge
    cdef double query_size  # Σ|b|
    cdef double most_gap  # A greater Σ|a - b| puts a row past the cutoff.

    def __init__(self, queries, rows, scales, centres, bint by_column):
        super().__init__(queries, rows, scales, centres)
        self.by_column = by_column

    cdef int prepare(self, Py_ssize_t query) except -1 nogil:
        VectorScorer.prepare(self, query)
        standardize(self, self.query, self.scratch)
        self.query, self.query_is_huge = self.scratch, largest_size(self, self.scratch) > HUGE
        self.query_size = combine(<Absolute*>NULL, self.query, self.zeros, NULL, self.n_columns)
        return 0

    cdef int score(
        self, const row_t* rows, Py_ssize_t count, double cutoff, double* distances
    ) except -1 nogil:
        cdef Py_ssize_t i, start
        # Σ|a + b| is at most Σ|a - b| + 2 Σ|b|. The margins dwarf the rounding.
        cutoff = cutoff * (1 + 1e-9) + 1e-300
        self.most_gap = INFINITY
        if cutoff < 1:
            self.most_gap = 2 * self.query_size * cutoff / (1 - cutoff) + 1e-300
        for i in range(count):
            start = rows[i] * self.n_columns
            if self.rows_are_float32:
                distances[i] = score_ratio(self, <const float*>self.rows + start)
            else:
                distances[i] = score_ratio(self, <const double*>self.rows + start)
        return 0


cdef inline double score_ratio(RatioScorer self, const real* row) noexcept nogil:
    cdef double* moved = self.scratch + self.n_columns
    cdef double* query = moved + self.n_columns
    cdef double distance
    cdef Py_ssize_t j
    if not (self.scales or self.query_is_huge):
        distance = ratio(self, row, self.query)
        if distance == distance:
            return distance
    standardize(self, row, moved)
    if largest_size(self, moved) <= HUGE and not self.query_is_huge:
        return ratio(self, moved, self.query)
    for j in range(self.n_columns):
        moved[j], query[j] = moved[j] * SHRINKING, self.query[j] * SHRINKING
    return ratio(self, moved, query)


cdef inline double ratio(RatioScorer self, const real* row, const double* query) noexcept nogil:
    """NaN if the sums overflow."""
    if self.by_column:
        return combine(<Ratio*>NULL, row, query, NULL, self.n_columns)
    cdef double gap = combine(<Absolute*>NULL, row, query, NULL, self.n_columns)
    if gap > self.most_gap:
        return INFINITY
    return gap / combine(<AbsoluteSum*>NULL, row, query, NULL, self.n_columns) if gap else 0
