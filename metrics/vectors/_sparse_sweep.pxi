# The distances from one query to every row, bit for bit the scorer's, from the lists of columns.
#
# The lists are in the scorer's order of summation: the columns of each of its eight running totals
# in turn, and then those that are left. So every row's totals get the same terms in the same order.

cdef enum:
    N_TOTALS = 8

cdef struct Entries:  # Those of a batch of queries.
    const Py_ssize_t* offsets
    const Py_ssize_t* firsts  # The list of the entry's column, or the next if it has none.
    const Py_ssize_t* lasts  # The list after that column.
    const Py_ssize_t* totals  # Which of the eight it joins, or N_TOTALS if it is left over.
    const double* values


@cython.final
cdef class Sweep:
    """For one thread and one batch. `lists` hold unscaled values, and `entries` are its own."""

    cdef object owners
    cdef Scorer scorer
    cdef Entries entries
    cdef Py_ssize_t n_rows, stride
    cdef double p
    cdef bint takes_root, is_cosine
    cdef const Py_ssize_t* offsets
    cdef const Py_ssize_t* total_starts
    cdef const row_t* rows
    cdef const double* values
    cdef double* sums  # Four lines for totals that are not yet joined.
    cdef double* spare
    cdef double* squares

    def __init__(self, lists, form, entries, Scorer scorer):
        self.scorer, self.n_rows = scorer, lists.n_rows
        self.p, self.takes_root, self.is_cosine = form
        self.stride = self.n_rows + F64_LANES  # For cosine, the query follows the rows.
        room = np.empty((6, self.stride))
        self.owners = lists, entries, room
        self.entries = entries_of(entries)
        self.offsets, self.rows = <Py_ssize_t*>address(lists.offsets), <row_t*>address(lists.rows)
        self.total_starts = <Py_ssize_t*>address(lists.total_starts)
        self.values, self.sums = <double*>address(lists.values), <double*>address(room)
        self.spare, self.squares = self.sums + 4 * self.stride, self.sums + 5 * self.stride
        if self.is_cosine:
            add_up(<Square*>NULL, self, 0, 0)
            memcpy(self.squares, self.sums, self.stride * sizeof(double))

    def fill(self, matrix):
        cdef double* distances = <double*>address(matrix)
        cdef Py_ssize_t n_queries = len(matrix), query
        with nogil:
            for query in range(n_queries):
                self.measure(query, distances + query * self.n_rows)

    def search(self, Collector collector):
        cdef Py_ssize_t query
        with nogil:
            for query in range(collector.n_queries):
                self.collect(collector, query, NULL)

    cdef int collect(self, Collector collector, Py_ssize_t query, double* bounds) except -1 nogil:
        """Add the wanted rows, but for those whose bounds, if there are any, say DONE."""
        cdef double* distances = self.spare
        cdef row_t row
        if collector.is_abandoned:
            raise InterruptedError
        self.measure(query, distances)
        for row in range(self.n_rows):
            if wants(collector, query, row, distances[row]):
                if not bounds or bounds[row] != DONE:
                    collector.add(query, row, distances[row])
        return 0

    cdef int measure(self, Py_ssize_t query, double* distances) except -1 nogil:
        cdef Py_ssize_t start = self.entries.offsets[query], stop = self.entries.offsets[query + 1]
        if self.is_cosine:
            add_up(<Product*>NULL, self, start, stop)
        elif self.p == 2:
            add_up(<Square*>NULL, self, start, stop)
        elif self.p == 1:
            add_up(<Absolute*>NULL, self, start, stop)
        else:
            add_up(<Largest*>NULL, self, start, stop)
        self.scorer.prepare(query)
        cdef uint32_t unusual
        cdef row_t row
        cdef int some
        for start from 0 <= start < self.n_rows by F64_LANES:
            some = min(self.n_rows - start, <Py_ssize_t>F64_LANES)
            unusual = self.finish(start, some, distances + start) & (1 << some) - 1
            while unusual:
                row, unusual = start + lowest_bit(unusual), unusual & unusual - 1
                self.scorer.score(&row, 1, INFINITY, distances + row)
        return 0

    cdef inline uint32_t finish(self, Py_ssize_t start, int some, double* out) noexcept nogil:
        """From sums to distances. Returns a bit for each row that is left to the scorer."""
        cdef f64v found = f64v_load(self.sums + start), squares, own
        cdef uint32_t unusual = 0
        if self.is_cosine:
            squares, own = f64v_load(self.squares + start), f64v_splat(self.sums[self.n_rows])
            found = found / f64v_sqrt(squares * own)
            unusual = (
                f64v_outside_bits(f64v_min(squares, own), LEAST_SQUARE, MOST_SQUARE)
                | f64v_outside_bits(f64v_max(squares, own), LEAST_SQUARE, MOST_SQUARE)
                | f64v_outside_bits(found, -1, 1 - NEARLY_PARALLEL)
            )
            found = f64v_splat(1) - found
        elif self.p == 2 and self.takes_root:
            unusual, found = f64v_outside_bits(found, SMALLEST_SAFE_SUM, INFINITY), f64v_sqrt(found)
        f64v_store_first(out, found, some)
        return unusual


cdef Entries entries_of(entries) except *:
    return Entries(
        <Py_ssize_t*>address(entries.offsets),
        <Py_ssize_t*>address(entries.firsts),
        <Py_ssize_t*>address(entries.lasts),
        <Py_ssize_t*>address(entries.totals),
        <double*>address(entries.values),
    )


cdef void add_up(const Term* term, Sweep sweep, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
    """Each row's sum with these entries of a query, in the first line of `sums`."""
    cdef double* sums
    cdef Py_ssize_t stride = sweep.stride, total, i
    for total in range(N_TOTALS):
        sums = sweep.sums + count_bits(total) * stride
        memset(sums, 0, stride * sizeof(double))
        add_columns(term, sweep, total, start, stop, sums)
        for _ in range(lowest_bit(total + 1)):  # Join in pairs, and pairs of pairs.
            sums -= stride
            for i in range(stride):
                sums[i] = join(term, sums[i], sums[stride + i])
    add_columns(term, sweep, N_TOTALS, start, stop, sweep.sums)


cdef inline void add_columns(
    const Term* term, Sweep sweep, Py_ssize_t total, Py_ssize_t start, Py_ssize_t stop, double* sums
) noexcept nogil:
    cdef const row_t* rows = sweep.rows
    cdef const double* values = sweep.values
    cdef double* shared = sweep.spare
    cdef Py_ssize_t done = sweep.total_starts[total], n_rows = sweep.n_rows, first, entry, i
    cdef double value
    for entry in range(start, stop):
        if sweep.entries.totals[entry] != total:
            continue
        first, value = sweep.offsets[sweep.entries.firsts[entry]], sweep.entries.values[entry]
        add_unshared(term, rows, values, done, first, sums)
        done = sweep.offsets[sweep.entries.lasts[entry]]
        for i in range(first, done):
            shared[i - first] = join(term, sums[rows[i]], term_of(term, values[i], value))
        if Term is Product:
            sums[n_rows] += value * value
        else:
            for i in range(n_rows):
                sums[i] = join(term, sums[i], term_of(term, 0, value))
        for i in range(first, done):
            sums[rows[i]] = shared[i - first]
    add_unshared(term, rows, values, done, sweep.total_starts[total + 1], sums)


cdef inline void add_unshared(
    const Term* term,
    const row_t* rows,
    const double* values,
    Py_ssize_t start,
    Py_ssize_t stop,
    double* sums,
) noexcept nogil:
    cdef Py_ssize_t i
    if Term is not Product:
        for i in range(start, stop):
            sums[rows[i]] = join(term, sums[rows[i]], term_of(term, values[i], 0))


cdef inline double term_of(const Term* term, double a, double b) noexcept nogil:
    if Term is Product:
        return a * b
    else:
        return (a - b) * (a - b) if Term is Square else fabs(a - b)


cdef inline double join(const Term* term, double a, double b) noexcept nogil:
    return max(a, b) if Term is Largest else a + b
