# Unit vectors. The cosine distance is half the squared distance between them.

def directions(values, centres, scales):
    """The unit vector of each row of (values - centres) / scales. A zero row stays zero."""
    cdef Py_ssize_t n = values.shape[1], row
    points = np.empty((len(values), n + F64_LANES))
    for row in range(len(values)):
        find_direction(
            address(values[row]),
            values.itemsize,
            n,
            <double*>address(centres),
            <double*>address(scales),
            <double*>address(points[row]),
        )
    return points[:, :n]


cdef void find_direction(
    const void* row,
    Py_ssize_t itemsize,
    Py_ssize_t n,
    const double* centres,
    const double* scales,
    double* point,
) noexcept nogil:
    cdef Py_ssize_t j
    cdef int count
    for j from 0 <= j < n by F64_LANES:
        count = min(n - j, <Py_ssize_t>F64_LANES)
        f64v_store(
            point + j,
            load(<const float*>row + j, count) if itemsize == 4
            else load(<const double*>row + j, count),
        )
    if scales:
        for j in range(n):
            point[j] = (point[j] - centres[j]) / scales[j]
    cdef double square = square_of(point, n), largest = 0
    if not 1e-200 < square < 1e200:
        for j in range(n):
            if fabs(point[j]) == INFINITY:
                point[j] = copysign(1.7e308, point[j])  # As the scorer does.
            largest = max(largest, fabs(point[j]))
        if largest == 0:
            return
        for j in range(n):
            point[j] /= largest
        square = square_of(point, n)
    cdef f64v inverse = f64v_splat(1 / sqrt(square))
    for j from 0 <= j < n by F64_LANES:
        f64v_store(point + j, f64v_load(point + j) * inverse)


cdef inline double square_of(const double* point, Py_ssize_t n) noexcept nogil:
    """The squared length of a point that has zeros up to the end of a vector."""
    cdef f64v squares = f64v_splat(0)
    cdef double lanes[F64_LANES]
    cdef double total = 0
    cdef Py_ssize_t j
    for j from 0 <= j < n by F64_LANES:
        squares += f64v_load(point + j) * f64v_load(point + j)
    f64v_store(lanes, squares)
    for j in range(F64_LANES):
        total += lanes[j]
    return total
