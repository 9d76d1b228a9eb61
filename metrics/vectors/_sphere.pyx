"""Great-circle distances, and places as unit vectors.

Sines are Taylor series over whole vectors, in one order of operations on every instruction set.
"""

cimport cython
from libc.math cimport M_PI, asin, fabs, fmod, hypot, sqrt
from libc.stdint cimport uint32_t

from knnkit._core cimport Scorer, address, row_t
from knnkit.simd.floats cimport *
from knnkit.simd.integers cimport lowest_bit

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

cdef struct Places:
    f64v latitudes
    f64v longitudes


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
        self.latitude, self.longitude = self.queries[2 * query], self.queries[2 * query + 1]
        self.latitude = f64v_first(capped(f64v_splat(self.latitude), self.unit))
        self.longitude = wrapped(self.longitude, self.unit)
        return 0

    cdef int score(
        self, const row_t* rows, Py_ssize_t count, double cutoff, double* distances
    ) except -1 nogil:
        cdef double ups[F64_LANES]
        cdef double acrosses[F64_LANES]
        cdef Py_ssize_t start, some, i
        cdef Unit unit = self.unit
        cdef Places places
        cdef uint32_t unusual
        cdef f64v up, across, square, half = f64v_splat(0.5), diameter = f64v_splat(self.diameter)
        cdef f64v own_cosine = latitude_cosine(f64v_splat(self.latitude), unit)
        for start from 0 <= start < count by F64_LANES:
            some = min(count - start, <Py_ssize_t>F64_LANES)
            places = self.load(rows + start, some)
            # The signs of these two do not matter.
            up = acute_sine((places.latitudes - f64v_splat(self.latitude)) * half, unit)
            across = (places.longitudes - f64v_splat(self.longitude)) * half
            across = acute_sine(less_half_turns(across, unit), unit)
            across = across * f64v_sqrt(own_cosine * latitude_cosine(places.latitudes, unit))
            square = up * up + across * across
            f64v_store_first(
                distances + start,
                f64v_sqrt(square) * series(ARCSINE, ARCSINE_TERMS, square) * diameter,
                some,
            )
            unusual = f64v_outside_bits(square, 1e-280, NEAR) & (1 << some) - 1
            if unusual:
                f64v_store(ups, up)
                f64v_store(acrosses, across)
            while unusual:
                i, unusual = lowest_bit(unusual), unusual & unusual - 1
                distances[start + i] = self.diameter * half_angle(ups[i], acrosses[i])
        return 0

    def unit_vectors(self, Py_ssize_t n_rows):
        """The stored places on a sphere of radius 1."""
        points = np.empty((n_rows, 3))
        cdef double* out = <double*>address(points)
        cdef Places places
        cdef row_t rows[8]
        cdef double axes[3][8]
        cdef f64v latitudes, longitudes, cosines, quarter = f64v_splat(self.unit.half_turn / 2)
        cdef Py_ssize_t start = 0, count, i, j
        with nogil:
            while start < n_rows:
                count = min(n_rows - start, <Py_ssize_t>F64_LANES)
                for i in range(count):
                    rows[i] = <row_t>(start + i)
                places = self.load(rows, count)
                latitudes, longitudes = places.latitudes, places.longitudes
                cosines = latitude_cosine(latitudes, self.unit)
                f64v_store(axes[0], cosines * sine(quarter - longitudes, self.unit))
                f64v_store(axes[1], cosines * sine(longitudes, self.unit))
                f64v_store(axes[2], acute_sine(latitudes, self.unit))
                for i in range(count):
                    for j in range(3):
                        out[3 * (start + i) + j] = axes[j][i]
                start += count
        return points

    cdef inline Places load(self, const row_t* rows, Py_ssize_t count) noexcept nogil:
        """From 1 to F64_LANES rows. The last fills the other lanes."""
        cdef f64v pairs[2]
        cdef double values[16]
        cdef Py_ssize_t at, i
        cdef const float* floats = <const float*>self.rows
        cdef const double* doubles = <const double*>self.rows
        for i in range(F64_LANES):
            at = 2 * <Py_ssize_t>rows[min(i, count - 1)]
            if self.rows_are_float32:
                values[2 * i], values[2 * i + 1] = floats[at], floats[at + 1]
            else:
                values[2 * i], values[2 * i + 1] = doubles[at], doubles[at + 1]
        f64v_deinterleave(pairs, f64v_of(values), f64v_of(values + F64_LANES))
        if f64v_outside_bits(pairs[1], -4 * self.unit.half_turn, 4 * self.unit.half_turn):
            pairs[1] = all_wrapped(pairs[1], self.unit)
        return Places(capped(pairs[0], self.unit), pairs[1])


cdef inline double half_angle(double up, double across) noexcept nogil:
    """Where the series is too short, or the square underflows."""
    cdef double square = up * up + across * across
    return hypot(up, across) if square < 1e-200 else asin(sqrt(min(square, 1)))


cdef inline f64v capped(f64v latitudes, Unit unit) noexcept nogil:
    """Float32 rounds a right angle up, to just past the pole."""
    cdef f64v pole = f64v_splat(unit.half_turn / 2)
    return f64v_min(f64v_max(latitudes, -pole), pole)


cdef f64v all_wrapped(f64v longitudes, Unit unit) noexcept nogil:
    cdef double lanes[F64_LANES]
    cdef Py_ssize_t i
    f64v_store(lanes, longitudes)
    for i in range(F64_LANES):
        lanes[i] = wrapped(lanes[i], unit)
    return f64v_load(lanes)


cdef inline double wrapped(double longitude, Unit unit) noexcept nogil:
    """Within two turns, where the multiples of a half turn that `sine` takes away are exact."""
    if fabs(longitude) <= 4 * unit.half_turn:
        return longitude
    return fmod(longitude, 2 * unit.half_turn)


cdef inline f64v sine(f64v angles, Unit unit) noexcept nogil:
    cdef f64v turns = half_turns(angles, unit)
    cdef f64v is_odd = f64v_abs(turns - rounded(turns * f64v_splat(0.5)) * f64v_splat(2))
    return acute_sine(less_half_turns(angles, unit), unit) * (f64v_splat(1) - is_odd - is_odd)


cdef inline f64v half_turns(f64v angles, Unit unit) noexcept nogil:
    return rounded(angles * f64v_splat(1 / unit.half_turn))


cdef inline f64v less_half_turns(f64v angles, Unit unit) noexcept nogil:
    cdef f64v turns = half_turns(angles, unit)
    return angles - turns * f64v_splat(unit.half_turn) - turns * f64v_splat(unit.rounded_off)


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
