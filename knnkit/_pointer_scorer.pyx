"""The scorer of a C function on two rows of numbers."""

cimport cython
from cpython.pycapsule cimport PyCapsule_GetContext, PyCapsule_GetName, PyCapsule_GetPointer
from libc.stdint cimport intptr_t

from knnkit._core cimport address
from knnkit.kernel cimport Kernel

ctypedef double (*Function)(const double*, const double*, intptr_t, void*) noexcept nogil


@cython.final
cdef class PointerScorer(Kernel):
    """The capsule holds the function and its user data. The records are float64 vectors."""

    cdef Function function
    cdef void* user_data
    cdef const double* query_values
    cdef const double* row_values
    cdef intptr_t width

    def __init__(self, metric, queries, rows, capsule):
        super().__init__(metric, queries, rows)
        self.function = <Function>PyCapsule_GetPointer(capsule, PyCapsule_GetName(capsule))
        self.user_data = PyCapsule_GetContext(capsule)
        self.query_values = <double*>address(queries.values)
        self.row_values = <double*>address(rows.values)
        self.width = rows.n_columns

    cdef double distance(self, Py_ssize_t query, Py_ssize_t row, double cutoff) except? -1 nogil:
        return self.function(
            self.query_values + query * self.width,
            self.row_values + row * self.width,
            self.width,
            self.user_data,
        )
