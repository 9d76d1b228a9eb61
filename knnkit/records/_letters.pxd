# A view of packed strings for compiled code. The `Strings` that it views must be kept alive.

from libc.stdint cimport uint8_t, uint16_t, uint32_t

from knnkit._core cimport address


cdef struct Packed:
    const char* letters
    const Py_ssize_t* offsets
    Py_ssize_t width  # The bytes in a letter: 1, 2 or 4.

cdef struct Text:
    const char* letters
    Py_ssize_t length
    Py_ssize_t width


cdef inline Packed packed(strings) except *:
    return Packed(
        <char*>address(strings.letters),
        <Py_ssize_t*>address(strings.offsets),
        strings.letters.itemsize,
    )


cdef inline Text text_at(const Packed* strings, Py_ssize_t row) noexcept nogil:
    cdef Py_ssize_t start = strings.offsets[row]
    return Text(
        strings.letters + start * strings.width, strings.offsets[row + 1] - start, strings.width
    )


cdef inline uint32_t letter_at(Text text, Py_ssize_t place) noexcept nogil:
    if text.width == 1:
        return (<const uint8_t*>text.letters)[place]
    if text.width == 2:
        return (<const uint16_t*>text.letters)[place]
    return (<const uint32_t*>text.letters)[place]
