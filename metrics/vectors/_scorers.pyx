"""Exact float64 distances between dense vectors."""

cimport cython
from libc.math cimport frexp, ldexp, sqrt

from knnkit.simd.lanes cimport prefetch

include "_combine.pxi"
include "_ranges.pxi"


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


@cython.final
cdef class CosineScorer(VectorScorer):
    """One minus the cosine of the angle between (values - centres) / scales.

    With `removes_mean`, each of those vectors first has its own mean taken from it.
    """

    cdef bint removes_mean
    cdef double query_square
    # While a matrix is being filled, each vector's `plain_square`. Otherwise NULL.
    cdef double* query_squares
    cdef double* row_squares
    cdef Py_ssize_t first_row

    def __init__(self, queries, rows, scales, centres, bint removes_mean=False):
        super().__init__(queries, rows, scales, centres)
        self.removes_mean = removes_mean

    def fill(self, matrix, Py_ssize_t first_row=0):
        cdef Py_ssize_t n_queries = matrix.shape[0], n_rows = matrix.shape[1], n = self.n_columns, i
        squares = np.zeros(n_queries + n_rows + F64_LANES)
        self.query_squares, self.first_row = <double*>address(squares), first_row
        self.row_squares = self.query_squares + n_queries
        try:
            with nogil:
                for i in range(n_queries):
                    self.query_squares[i] = plain_square(self, self.queries + i * n)
                for i in range(first_row, first_row + n_rows):
                    self.row_squares[i - first_row] = (
                        plain_square(self, <const float*>self.rows + i * n)
                        if self.rows_are_float32
                        else plain_square(self, <const double*>self.rows + i * n)
                    )
            VectorScorer.fill(self, matrix, first_row)
        finally:
            self.query_squares = self.row_squares = NULL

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
        self.query_square = (
            self.query_squares[query] if self.query_squares else plain_square(self, self.query)
        )
        if self.query_square == 0:
            self.query_square = bring_into_range(self, self.query, self.scratch)
            self.query = self.scratch
        return 0

    cdef int score(
        self, const row_t* rows, Py_ssize_t count, double cutoff, double* distances
    ) except -1 nogil:
        if self.rows_are_float32:
            score_cosines(self, <const float*>self.rows, rows, count, distances)
        else:
            score_cosines(self, <const double*>self.rows, rows, count, distances)
        return 0


cdef void score_cosines(
    CosineScorer self, const real* values, const row_t* rows, Py_ssize_t count, double* distances
) noexcept nogil:
    """What `score_cosine` gives, with the usual rows taken abreast."""
    cdef Py_ssize_t n = self.n_columns, start, some, i
    cdef uint32_t unusual
    cdef f64v squares, cosines
    for start from 0 <= start < count by F64_LANES:
        some = min(count - start, <Py_ssize_t>F64_LANES)
        unusual = (1 << some) - 1
        if not (self.scales or self.removes_mean):
            if self.row_squares:
                squares = f64v_load(self.row_squares + (rows[start] - self.first_row))
            else:
                squares = combine_rows(
                    <OwnSquare*>NULL, values, rows + start, some, self.query, NULL, n
                )
            cosines = combine_rows(<Product*>NULL, values, rows + start, some, self.query, NULL, n)
            cosines = cosines / f64v_sqrt(squares * f64v_splat(self.query_square))
            unusual &= (
                f64v_outside_bits(squares, LEAST_SQUARE, MOST_SQUARE)
                | f64v_outside_bits(cosines, -1, 1 - NEARLY_PARALLEL)
            )
            f64v_store_first(distances + start, f64v_splat(1) - cosines, some)
        while unusual:
            i, unusual = start + lowest_bit(unusual), unusual & unusual - 1
            distances[i] = score_cosine(self, values + rows[i] * n)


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
    cdef double square = combine(<OwnSquare*>NULL, vector, self.zeros, NULL, self.n_columns)
    return square if LEAST_SQUARE < square < MOST_SQUARE else 0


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
    return combine(<OwnSquare*>NULL, out, self.zeros, NULL, n)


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
    cdef double sine_square = combine(<OwnSquare*>NULL, across, self.zeros, NULL, self.n_columns)
    return sine_square / (square * self.query_square * self.query_square) / (1 + cosine)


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
