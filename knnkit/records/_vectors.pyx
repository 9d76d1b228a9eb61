"""Check numbers while they are copied, which costs no more than the copy."""

from cython cimport floating
from libc.stdint cimport uint32_t, uint64_t
from libc.string cimport memcpy

from knnkit._core cimport address


def copy_small(source, target):
    """Whether all of an array of floats are finite and below 2**53 in size.

    They are copied to the target, if there is one, which may be the source. Adding zero turns
    -0.0 into 0.0, so that equal rows have equal bytes and form one group.
    """
    cdef void* values = address(source)
    cdef void* copies = address(target)
    cdef Py_ssize_t count = source.size
    if source.itemsize == 4:
        return copy_floats(<float*>values, <float*>copies, count)
    return copy_floats(<double*>values, <double*>copies, count)


cdef bint copy_floats(const floating* values, floating* copies, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t i
    cdef uint32_t narrow = 0, narrow_bits
    cdef uint64_t wide = 0, wide_bits
    cdef floating value
    # Sizes order as their bits do, so adding (sign bit - bits of 2**53) sets the sign bit of just
    # those that are too large, infinite or NaN. Unlike a comparison, this vectorises everywhere.
    for i in range(count):
        value = values[i] + <floating>0
        if copies != NULL:
            copies[i] = value
        if floating is float:
            memcpy(&narrow_bits, &value, 4)
            narrow |= (narrow_bits & 0x7FFFFFFFU) + (0x80000000U - 0x5A000000U)
        else:
            memcpy(&wide_bits, &value, 8)
            wide |= (wide_bits & 0x7FFFFFFFFFFFFFFFULL) + ((1ULL << 63) - (0x434ULL << 52))
    return not (narrow >> 31 or wide >> 63)
