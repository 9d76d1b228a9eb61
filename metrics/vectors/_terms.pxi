# A type for each way of making a column's term, so that a loop is compiled for each that it lists.

cdef struct Absolute:
    char unused

cdef struct Largest:
    char unused

cdef struct Square:
    char unused

cdef struct Cube:
    char unused

cdef struct OwnSquare:
    char unused

cdef struct Product:
    char unused

cdef struct AbsoluteSum:
    char unused

cdef struct Ratio:
    char unused
