# Cosine and correlation.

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

    def __init__(self, queries, rows, scales, centres, bint removes_mean=False):
        super().__init__(queries, rows, scales, centres)
        self.removes_mean = removes_mean

    def fill(self, matrix, Py_ssize_t first_row=0):
        cdef Py_ssize_t n_queries = matrix.shape[0], n_rows = matrix.shape[1], n = self.n_columns, i
        if (self.scales or self.removes_mean) and n_queries >= 4:
            return self.fill_from_moved(matrix, first_row)
        squares = np.zeros(n_queries + n_rows + F64_LANES)
        self.query_squares = <double*>address(squares)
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

    cdef fill_from_moved(self, matrix, Py_ssize_t first_row):
        """Bring each vector into range once, rather than once for each pair."""
        queries, rows = self.moved(self.owners[0]), self.owners[1][first_row:]
        cdef Py_ssize_t step = 8 + (1 << 16) // self.n_columns, start
        for start in range(0, matrix.shape[1], step):
            part = matrix[:, start : start + step]
            distances = np.empty(part.shape)
            some = self.moved(rows[start : start + part.shape[1]])
            CosineScorer(queries, some, None, None).fill(distances)
            part[...] = distances

    cdef moved(self, vectors):
        points = np.array(vectors, np.float64)
        cdef double* point = <double*>address(points)
        cdef Py_ssize_t count = len(points), i
        with nogil:
            for i in range(count):
                bring_into_range(self, point + i * self.n_columns, point + i * self.n_columns)
        return points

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
                squares = f64v_load(self.row_squares + self.block_start + start)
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
