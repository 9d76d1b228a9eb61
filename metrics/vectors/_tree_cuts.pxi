# Choose where to cut some rows in two, and cut them.

ctypedef fused real:
    float
    double

cdef enum:
    MOST_SAMPLES = 256

cdef struct Cut:
    Py_ssize_t column
    double threshold  # Greater values go to the second side.

cdef struct Extents:
    double* lows
    double* first_quartiles
    double* last_quartiles
    double* highs


@cython.final
cdef class Workspace:
    """A float64 copy of some rows, close together in memory, and an order that cuts refine."""

    cdef object owners
    cdef Py_ssize_t n_columns
    cdef const double* weights
    cdef double* values
    cdef int32_t* order
    cdef int32_t* spill
    cdef Extents extents

    def __init__(self, Py_ssize_t n_rows, weights):
        self.n_columns = len(weights)
        values = np.empty(n_rows * self.n_columns + F64_LANES)
        orders = np.empty((2, n_rows), np.int32)
        extents = np.empty((4, self.n_columns + F64_LANES))
        self.owners = weights, values, orders, extents
        self.extents = Extents(
            <double*>address(extents[0]),
            <double*>address(extents[1]),
            <double*>address(extents[2]),
            <double*>address(extents[3]),
        )
        self.weights, self.values = <double*>address(weights), <double*>address(values)
        self.order = <int32_t*>address(orders)
        self.spill = self.order + n_rows

    cdef void load(
        self, const void* points, bint is_float32, const row_t* rows, Py_ssize_t count
    ) noexcept nogil:
        cdef Py_ssize_t i
        if is_float32:
            copy_rows(<const float*>points, self.n_columns, rows, count, self.values)
        else:
            copy_rows(<const double*>points, self.n_columns, rows, count, self.values)
        for i in range(count * self.n_columns):
            self.values[i] = clamped(self.values[i])
        f64v_store(self.values + count * self.n_columns, f64v_splat(0))
        for i in range(count):
            self.order[i] = <int32_t>i

    cdef Cut choose_cut(self, const int32_t* order, Py_ssize_t count) noexcept nogil:
        """Cut the column in which a sample of the rows strays farthest from its mean."""
        cdef const double* sample[MOST_SAMPLES]
        cdef double values[MOST_SAMPLES]
        cdef double means[8]
        cdef double spreads[8]
        cdef Py_ssize_t n = min(16 + count // 64, <Py_ssize_t>MOST_SAMPLES), first = 0, i
        cdef double widest = -1, spread
        cdef f64v mean, total
        cdef Cut cut = Cut(0, 0)
        for i in range(n):
            sample[i] = self.values + self.n_columns * order[scattered(i, count)]
        while first < self.n_columns:
            mean = total = f64v_splat(0)
            for i in range(n):
                mean = mean + f64v_load(sample[i] + first)
            mean = mean * f64v_splat(1.0 / n)
            for i in range(n):
                total = total + f64v_abs(f64v_load(sample[i] + first) - mean)
            f64v_store(means, mean)
            f64v_store(spreads, total)
            for i in range(min(self.n_columns - first, <Py_ssize_t>F64_LANES)):
                spread = spreads[i] * self.weights[first + i]
                if spread > widest and differs(sample, n, first + i):
                    widest, cut = spread, Cut(first + i, means[i])
            first += F64_LANES
        for i in range(n):
            values[i] = sample[i][cut.column]
        return Cut(cut.column, balanced(values, n, cut.threshold))

    cdef double measure(self, Py_ssize_t count) noexcept nogil:
        """Fill `extents`, and return the widest weighted gap between two quartiles."""
        cdef Py_ssize_t first = 0, n_columns = self.n_columns, i, rank
        cdef f64v lowest[4]
        cdef f64v highest[4]
        cdef f64v low, high
        cdef double widest = 0, gap
        while first < n_columns:
            for rank in range(4):
                lowest[rank], highest[rank] = f64v_splat(INFINITY), f64v_splat(-INFINITY)
            for i in range(16):
                low = high = f64v_load(self.values + scattered(i, count) * n_columns + first)
                for rank in range(4):
                    lowest[rank], low = f64v_min(lowest[rank], low), f64v_max(lowest[rank], low)
                    highest[rank], high = (
                        f64v_max(highest[rank], high), f64v_min(highest[rank], high)
                    )
            find_extremes(self, self.order, count, first, &low, &high)
            f64v_store(self.extents.lows + first, low)
            f64v_store(self.extents.highs + first, high)
            f64v_store(self.extents.first_quartiles + first, lowest[3])
            f64v_store(self.extents.last_quartiles + first, highest[3])
            first += F64_LANES
        for i in range(n_columns):
            gap = self.extents.last_quartiles[i] - self.extents.first_quartiles[i]
            widest = max(widest, gap * self.weights[i])
        return widest

    cdef Py_ssize_t partition(
        self, int32_t* order, Py_ssize_t count, Cut cut, bint is_reversed
    ) noexcept nogil:
        """Put the first side first, or else the second, and count it."""
        cdef const double* column = self.values + cut.column
        cdef int32_t* spill = self.spill
        cdef Py_ssize_t n_columns = self.n_columns, n_second = 0, i
        cdef int32_t row
        for i in range(count):
            row = order[i]
            order[i - n_second] = row
            spill[n_second] = row
            n_second += (column[row * n_columns] > cut.threshold) ^ is_reversed
        memcpy(order + count - n_second, spill, n_second * sizeof(int32_t))
        return count - n_second


cdef inline Py_ssize_t scattered(Py_ssize_t i, Py_ssize_t count) noexcept nogil:
    """Multiples of the golden ratio spread evenly, and keep step with no period in the rows."""
    return <uint64_t><uint32_t>(i * 0x9E3779B9U) * count >> 32


cdef void copy_rows(
    const real* points, Py_ssize_t n_columns, const row_t* rows, Py_ssize_t count, double* out
) noexcept nogil:
    cdef Py_ssize_t i, j
    for i in range(count):
        prefetch(points + rows[min(i + 24, count - 1)] * n_columns)
        for j in range(n_columns):
            out[i * n_columns + j] = points[rows[i] * n_columns + j]


cdef inline void find_extremes(
    Workspace space, const int32_t* order, Py_ssize_t count, Py_ssize_t j, f64v* low, f64v* high
) noexcept nogil:
    """For one vector of columns, from column j on."""
    cdef f64v least = f64v_splat(INFINITY), most = f64v_splat(-INFINITY), value
    cdef Py_ssize_t i
    for i in range(count):
        value = f64v_load(space.values + order[i] * space.n_columns + j)
        least, most = f64v_min(least, value), f64v_max(most, value)
    low[0], high[0] = least, most


cdef inline bint differs(const double** sample, Py_ssize_t n, Py_ssize_t column) noexcept nogil:
    """A huge constant column seems to stray, since its mean is rounded."""
    cdef Py_ssize_t i
    for i in range(1, n):
        if sample[i][column] != sample[0][column]:
            return True
    return False


cdef double balanced(double* values, Py_ssize_t n, double mean) noexcept nogil:
    """Move a threshold from the mean until each side has a quarter of the values, if ties allow."""
    cdef Py_ssize_t quarter = n // 4, n_below = 0, n_above = 0, above, kept, i
    cdef double threshold = mean, total
    cdef bint goes_up
    while True:
        above = 0
        for i in range(n):
            above += values[i] > mean
        if above == 0 or above == n:
            return threshold
        threshold = mean
        goes_up = n_below + n - above < quarter
        if goes_up:
            n_below += n - above
        elif n_above + above < quarter:
            n_above += above
        else:
            return threshold
        kept, total = 0, 0
        for i in range(n):
            if (values[i] > mean) == goes_up:
                values[kept] = values[i]
                total += values[i]
                kept += 1
        n, mean = kept, total / kept
