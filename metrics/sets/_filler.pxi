# Fill a matrix of distances by walking, for each of a query's items, the rows that have it.

cdef enum:
    HALF_BITS = 32
    MOST_SUMMED = 1 << 53 - HALF_BITS  # Halves, whose sum float64 must hold exactly.


@cython.final
cdef class ListFiller(Index):
    """Weights are summed in halves, and joining those rounds once, as the scorer does."""

    cdef object owners
    cdef Py_ssize_t n_items, longest, shared_weight
    cdef const Py_ssize_t* starts
    cdef const row_t* rows
    cdef const double* weights  # Of each item, and of each row, as (high, low). NULL for counts.
    cdef double* masses

    def __init__(self, rows, weights, Py_ssize_t shared_weight):
        self.n_items, self.shared_weight = len(rows.vocabulary), shared_weight
        self.longest = rows.sizes.max()
        ones = np.ones(len(rows.members), bool)
        lists = csr_array((ones, rows.members, rows.offsets), (len(rows), self.n_items)).tocsc()
        starts, listed = lists.indptr.astype(np.intp), lists.indices.astype(np.int32, copy=False)
        if weights is None:
            masses = rows.sizes.astype(np.float64)
        else:
            weights = np.column_stack(divmod(weights, 1ULL << HALF_BITS)).astype(np.float64)
            masses = np.zeros((len(rows), 2))
        self.owners = starts, listed, weights, masses
        self.starts, self.rows = <Py_ssize_t*>address(starts), <row_t*>address(listed)
        self.weights, self.masses = <double*>address(weights), <double*>address(masses)
        cdef Py_ssize_t code
        for code in range(self.n_items if self.weights else 0):
            self.add_halves(code, self.masses)
        counts = np.diff(starts).astype(np.float64)
        super().__init__(len(rows), 2 * len(rows) + counts @ counts / len(rows))

    def fill(self, queries, Scorer scorer, matrix):
        queries = queries.listed
        if self.weights != NULL and max(self.longest, queries.sizes.max(initial=0)) > MOST_SUMMED:
            return scorer.fill(matrix)
        room = np.empty(2 * self.n_rows if self.weights else 0)
        cdef const int32_t* codes = <int32_t*>address(queries.members)
        cdef const Py_ssize_t* starts = <Py_ssize_t*>address(queries.offsets)
        cdef double* distances = <double*>address(matrix)
        cdef double* shared = <double*>address(room)
        cdef Py_ssize_t n_queries = len(queries), query, size
        with nogil:
            for query in range(n_queries):
                size = starts[query + 1] - starts[query]
                if self.weights:
                    self.fill_cosines(codes + starts[query], size, shared, distances)
                else:
                    self.fill_ratios(codes + starts[query], size, distances)
                distances += self.n_rows

    cdef void fill_ratios(self, const int32_t* codes, Py_ssize_t size, double* line) noexcept nogil:
        cdef Py_ssize_t code, row
        memset(line, 0, self.n_rows * sizeof(double))
        for code in codes[:size]:
            if code < self.n_items:
                for row in self.rows[self.starts[code]:self.starts[code + 1]]:
                    line[row] += 1
        for row in range(self.n_rows):
            line[row] = count_ratio(line[row], size + self.masses[row], self.shared_weight)

    cdef void fill_cosines(
        self, const int32_t* codes, Py_ssize_t size, double* shared, double* line
    ) noexcept nogil:
        cdef double high = 0, low = 0, unit = 1ULL << HALF_BITS
        cdef const double* masses = self.masses
        cdef Py_ssize_t code, row
        memset(shared, 0, 2 * self.n_rows * sizeof(double))
        for code in codes[:size]:
            high += self.weights[2 * min(code, self.n_items)]
            low += self.weights[2 * min(code, self.n_items) + 1]
            if code < self.n_items:
                self.add_halves(code, shared)
        for row in range(self.n_rows):
            line[row] = cosine_distance(
                shared[2 * row] * unit + shared[2 * row + 1],
                (high - shared[2 * row]) * unit + (low - shared[2 * row + 1]),
                (masses[2 * row] - shared[2 * row]) * unit
                + (masses[2 * row + 1] - shared[2 * row + 1]),
            )

    cdef inline void add_halves(self, Py_ssize_t code, double* totals) noexcept nogil:
        cdef double high = self.weights[2 * code], low = self.weights[2 * code + 1]
        cdef Py_ssize_t row
        for row in self.rows[self.starts[code]:self.starts[code + 1]]:
            totals[2 * row] += high
            totals[2 * row + 1] += low
