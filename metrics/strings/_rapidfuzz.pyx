"""Score packed strings through RapidFuzz's C API, without the GIL."""

cimport cython
from cpython.pycapsule cimport PyCapsule_GetPointer
from libc.stdint cimport SIZE_MAX
from rapidfuzz cimport (
    RF_SCORER_FLAG_RESULT_F64,
    RF_UINT8,
    RF_UINT16,
    RF_UINT32,
    SCORER_STRUCT_VERSION,
    RF_Error,
    RF_Kwargs,
    RF_Scorer,
    RF_ScorerFlags,
    RF_ScorerFunc,
    RF_String,
)

from knnkit._core cimport Scorer, row_t
from knnkit.records._letters cimport Packed, Text, packed, text_at

# RapidFuzz rounds a fractional cutoff on its way in, so it gets a slightly looser one.
cdef double CUTOFF_SLACK = 1e-6

cdef enum:
    KEPT_QUERIES = 127  # Indexes go back and forth among queries, and preparing one is slow.

cdef struct Prepared:
    RF_ScorerFunc function
    Py_ssize_t query
    bint in_use


@cython.final
cdef class RapidFuzzScorer(Scorer):
    """`function` is one of RapidFuzz's distances: a count, or a fraction from 0 to 1."""

    cdef object owners
    cdef Packed queries, rows
    cdef RF_Scorer* api
    cdef RF_Kwargs options
    cdef Prepared kept[KEPT_QUERIES]
    cdef RF_ScorerFunc* query
    cdef bint gives_fractions

    def __init__(self, function, dict options, queries, rows):
        self.owners = function, queries, rows
        self.queries, self.rows = packed(queries), packed(rows)
        capsule = getattr(function, "_RF_Scorer", None)
        self.api = NULL if capsule is None else <RF_Scorer*>PyCapsule_GetPointer(capsule, NULL)
        if self.api == NULL or self.api.version != SCORER_STRUCT_VERSION:
            raise ImportError(
                "The installed RapidFuzz lacks the C API that knnkit was built against. "
                "Install a compiled build of RapidFuzz 4, then reinstall knnkit."
            )
        if self.api.kwargs_init:
            self.api.kwargs_init(&self.options, options)
        cdef RF_ScorerFlags flags = self.api.scorer_flags
        if self.api.get_scorer_flags:
            self.api.get_scorer_flags(&self.options, &flags)
        self.gives_fractions = flags.flags & RF_SCORER_FLAG_RESULT_F64

    def __dealloc__(self):
        cdef int slot
        for slot in range(KEPT_QUERIES):
            release(&self.kept[slot])
        if self.options.release_context:
            self.options.release_context(self.options.context)

    cdef int prepare(self, Py_ssize_t query) except -1 nogil:
        cdef Prepared* kept = &self.kept[query % KEPT_QUERIES]
        self.query = &kept.function
        if kept.in_use and kept.query == query:
            return 0
        release(kept)
        cdef RF_String text = string_at(&self.queries, query)
        cdef RF_Error error
        if not self.api.scorer_func_init(self.query, &self.options, 1, &text, &error):
            return fail(&error)
        kept.in_use, kept.query = True, query
        return 0

    cdef int score(
        self, const row_t* rows, Py_ssize_t count, double cutoff, double* distances
    ) except -1 nogil:
        cdef RF_ScorerFunc* query = self.query
        cdef double most_fraction = min(cutoff + CUTOFF_SLACK, 1)
        cdef size_t most_edits = <size_t>cutoff if cutoff < 1e18 else SIZE_MAX, edits
        cdef RF_String text
        cdef RF_Error error
        cdef Py_ssize_t i
        for i in range(count):
            text = string_at(&self.rows, rows[i])
            if self.gives_fractions:
                if not query.call.f64(query, &text, 1, most_fraction, 1, distances + i, &error):
                    return fail(&error)
            else:
                if not query.call.sizet(query, &text, 1, most_edits, SIZE_MAX, &edits, &error):
                    return fail(&error)
                distances[i] = edits
        return 0


cdef void release(Prepared* kept) noexcept nogil:
    if kept.in_use and kept.function.release_context:
        kept.function.release_context(kept.function.context)
    kept.in_use = False


cdef inline RF_String string_at(const Packed* strings, Py_ssize_t row) noexcept nogil:
    cdef Text text = text_at(strings, row)
    cdef RF_String string
    string.release_context, string.context = NULL, NULL
    string.kind = RF_UINT8 if text.width == 1 else RF_UINT16 if text.width == 2 else RF_UINT32
    string.data, string.length = <void*>text.letters, text.length
    return string


cdef int fail(RF_Error* error) except -1 with gil:
    error.raise_error(error)
    if error.release_context:
        error.release_context(error.context)
    return -1
