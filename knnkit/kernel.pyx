"""Scorers for plugins, whose results are checked before a search relies on them."""

cimport cython

from knnkit._core cimport Scorer, row_t

from knnkit.records.cells import show


cdef class Kernel(Scorer):
    """A subclass defines `distance`. Each thread gets its own instance, which may hold scratch."""

    def __init__(self, metric, queries, rows):
        self.metric, self.queries, self.rows = metric, queries, rows

    cdef double distance(self, Py_ssize_t query, Py_ssize_t row, double cutoff) except? -1 nogil:
        """Measure one pair. Past the cutoff, any value past the cutoff will do."""
        with gil:
            raise TypeError(f"The kernel {type(self).__name__} must define distance.")

    cdef int prepare(self, Py_ssize_t query) except -1 nogil:
        self.query = query
        return 0

    cdef int score(
        self, const row_t* rows, Py_ssize_t count, double cutoff, double* distances
    ) except -1 nogil:
        cdef Py_ssize_t i
        for i in range(count):
            distances[i] = self.distance(self.query, rows[i], cutoff)
        return self.check(rows, count, distances)

    cdef int check(self, const row_t* rows, Py_ssize_t count, double* distances) except -1 nogil:
        cdef Py_ssize_t i
        for i in range(count):
            if not distances[i] >= 0:
                with gil:
                    raise self.refusal(ValueError, distances[i], self.query, rows[i])
            distances[i] += 0.0  # Turns -0.0 into 0.0.
        return 0

    def refusal(self, kind, result, Py_ssize_t query, Py_ssize_t row):
        """The error for a result that is no distance."""
        return kind(
            f"The metric {self.metric.name} returned {show(result)} for "
            f"{self.show_pair(query, row)}. Return one real number of zero or more for each pair."
        )

    def show_pair(self, Py_ssize_t query, Py_ssize_t row):
        return f"{show_record(self.queries, query)} and {show_record(self.rows, row)}"


@cython.final
cdef class Checked(Kernel):
    """Checks the results of any other scorer."""

    cdef Scorer scorer

    def __init__(self, metric, queries, rows, Scorer scorer not None):
        super().__init__(metric, queries, rows)
        self.scorer = scorer

    cdef int prepare(self, Py_ssize_t query) except -1 nogil:
        self.query = query
        return self.scorer.prepare(query)

    cdef int score(
        self, const row_t* rows, Py_ssize_t count, double cutoff, double* distances
    ) except -1 nogil:
        self.scorer.score(rows, count, cutoff, distances)
        return self.check(rows, count, distances)


def show_record(records, Py_ssize_t number):
    record = records.take(slice(number, number + 1)).to_python()[0]
    return show(record.tolist() if hasattr(record, "tolist") else record)
