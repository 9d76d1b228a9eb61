"""Great-circle distances, and places as unit vectors.

Sines are Taylor series over whole vectors, in one order of operations on every instruction set.
"""

cimport cython
from libc.math cimport M_PI, asin, fabs, fmod, hypot, sqrt

from knnkit._core cimport BLOCK_ROWS, Scorer, address, row_t
from knnkit.simd.floats cimport (
    F64_LANES,
    f64v,
    f64v_abs,
    f64v_load,
    f64v_splat,
    f64v_sqrt,
    f64v_store,
)

from math import comb, factorial

import numpy as np

cdef enum:
    SINE_TERMS = 11  # Up to a right angle, the next is under 2e-18.
    ARCSINE_TERMS = 9  # Up to NEAR, likewise.

cdef double NEAR = 0.02  # The square of a sine: about 1,800 km on the Earth.
cdef double ROUNDER = 1.5 * 2.0 ** 52  # Adding and subtracting it rounds to a whole number.

cdef double SINE[SINE_TERMS]
cdef double ARCSINE[ARCSINE_TERMS]
SINE[:] = [(-1.0) ** n / factorial(2 * n + 1) for n in range(SINE_TERMS)]
ARCSINE[:] = [comb(2 * n, n) / 4.0 ** n / (2 * n + 1) for n in range(ARCSINE_TERMS)]

cdef struct Unit:
    double half_turn
    double rounded_off  # What a half turn exceeds `half_turn` by.
    double radians

# Up to BLOCK_ROWS places, with zeros to the end of a vector.
cdef struct Block:
    double latitudes[BLOCK_ROWS + 8]
    double longitudes[BLOCK_ROWS + 8]


@cython.final
cdef class HaversineScorer(Scorer):
    """Rows and queries are (latitude, longitude)."""

    cdef object owners
    cdef const void* rows
    cdef bint rows_are_float32
    cdef const double* queries
    cdef Unit unit
    cdef double diameter, latitude, longitude

    def __init__(self, queries, rows, bint degrees, double radius):
        self.owners = np.asarray(queries, np.float64), rows
        self.queries = <double*>address(self.owners[0])
        self.rows, self.rows_are_float32 = address(rows), rows.itemsize == 4
        self.unit = Unit(180, 0, M_PI / 180) if degrees else Unit(M_PI, 1.2246467991473532e-16, 1)
        self.diameter = 2 * radius

    cdef int prepare(self, Py_ssize_t query) except -1 nogil:
        self.latitude = capped(self.queries[2 * query], self.unit)
        self.longitude = wrapped(self.queries[2 * query + 1], self.unit)
        return 0

    cdef int score(
        self, const row_t* rows, Py_ssize_t count, double cutoff, double* distances
    ) except -1 nogil:
        cdef Block block
        cdef double ups[8]
        cdef double acrosses[8]
        cdef double squares[8]
        cdef double angles[8]
        cdef Py_ssize_t start = 0, i
        cdef f64v latitudes, up, across, square, half = f64v_splat(0.5)
        cdef f64v own_cosine = latitude_cosine(f64v_splat(self.latitude), self.unit)
        self.load(rows, count, &block)
        while start < count:
            latitudes = f64v_load(block.latitudes + start)
            up = sine((latitudes - f64v_splat(self.latitude)) * half, self.unit)
            across = f64v_load(block.longitudes + start) - f64v_splat(self.longitude)
            across = sine(across * half, self.unit) * f64v_sqrt(
                own_cosine * latitude_cosine(latitudes, self.unit)
            )
            square = up * up + across * across
            f64v_store(ups, up)
            f64v_store(acrosses, across)
            f64v_store(squares, square)
            f64v_store(angles, f64v_sqrt(square) * series(ARCSINE, ARCSINE_TERMS, square))
            for i in range(min(count - start, <Py_ssize_t>F64_LANES)):
                if squares[i] > NEAR:
                    angles[i] = asin(sqrt(min(squares[i], 1)))
                elif squares[i] < 1e-280:
                    angles[i] = hypot(ups[i], acrosses[i])
                distances[start + i] = self.diameter * angles[i]
            start += F64_LANES
        return 0

    def unit_vectors(self, Py_ssize_t n_rows):
        """The stored places on a sphere of radius 1."""
        points = np.empty((n_rows, 3))
        cdef double* out = <double*>address(points)
        cdef Block block
        cdef row_t rows[8]
        cdef double axes[3][8]
        cdef f64v latitudes, longitudes, cosines, quarter = f64v_splat(self.unit.half_turn / 2)
        cdef Py_ssize_t start = 0, count, i, j
        with nogil:
            while start < n_rows:
                count = min(n_rows - start, <Py_ssize_t>F64_LANES)
                for i in range(count):
                    rows[i] = <row_t>(start + i)
                self.load(rows, count, &block)
                latitudes, longitudes = f64v_load(block.latitudes), f64v_load(block.longitudes)
                cosines = latitude_cosine(latitudes, self.unit)
                f64v_store(axes[0], cosines * sine(quarter - longitudes, self.unit))
                f64v_store(axes[1], cosines * sine(longitudes, self.unit))
                f64v_store(axes[2], sine(latitudes, self.unit))
                for i in range(count):
                    for j in range(3):
                        out[3 * (start + i) + j] = axes[j][i]
                start += count
        return points

    cdef inline void load(self, const row_t* rows, Py_ssize_t count, Block* block) noexcept nogil:
        cdef const float* floats = <const float*>self.rows
        cdef const double* doubles = <const double*>self.rows
        cdef Py_ssize_t at, i
        for i in range(count):
            at = 2 * <Py_ssize_t>rows[i]
            block.latitudes[i] = (
                capped(floats[at], self.unit) if self.rows_are_float32 else doubles[at]
            )
            block.longitudes[i] = wrapped(
                floats[at + 1] if self.rows_are_float32 else doubles[at + 1], self.unit
            )
        f64v_store(block.latitudes + count, f64v_splat(0))
        f64v_store(block.longitudes + count, f64v_splat(0))


cdef inline double capped(double latitude, Unit unit) noexcept nogil:
    """Float32 rounds a right angle up, to just past the pole."""
    return min(max(latitude, -unit.half_turn / 2), unit.half_turn / 2)


cdef inline double wrapped(double longitude, Unit unit) noexcept nogil:
    """Within two turns, where the multiples of a half turn that `sine` takes away are exact."""
    if fabs(longitude) <= 4 * unit.half_turn:
        return longitude
    return fmod(longitude, 2 * unit.half_turn)


cdef inline f64v sine(f64v angles, Unit unit) noexcept nogil:
    cdef f64v turns = rounded(angles * f64v_splat(1 / unit.half_turn))
    cdef f64v rest = angles - turns * f64v_splat(unit.half_turn)
    rest = rest - turns * f64v_splat(unit.rounded_off)
    cdef f64v is_odd = f64v_abs(turns - rounded(turns * f64v_splat(0.5)) * f64v_splat(2))
    return acute_sine(rest, unit) * (f64v_splat(1) - is_odd - is_odd)


cdef inline f64v latitude_cosine(f64v latitudes, Unit unit) noexcept nogil:
    """The sine of the angle from the pole, which keeps its digits there."""
    cdef f64v angles = f64v_splat(unit.half_turn / 2) - f64v_abs(latitudes)
    return acute_sine(angles + f64v_splat(unit.rounded_off / 2), unit)


cdef inline f64v acute_sine(f64v angles, Unit unit) noexcept nogil:
    cdef f64v x = angles * f64v_splat(unit.radians)
    return x * series(SINE, SINE_TERMS, x * x)


cdef inline f64v rounded(f64v values) noexcept nogil:
    return values + f64v_splat(ROUNDER) - f64v_splat(ROUNDER)


cdef inline f64v series(const double* terms, int n_terms, f64v x) noexcept nogil:
    """An odd number of terms. Summing odd and even powers side by side halves the wait."""
    cdef f64v even = f64v_splat(terms[n_terms - 1]), odd = f64v_splat(terms[n_terms - 2])
    cdef f64v square = x * x
    cdef int i
    for i in range(n_terms // 2 - 1, 0, -1):
        even = even * square + f64v_splat(terms[2 * i])
        odd = odd * square + f64v_splat(terms[2 * i - 1])
    return f64v_splat(terms[0]) + (odd * x + even * square)
