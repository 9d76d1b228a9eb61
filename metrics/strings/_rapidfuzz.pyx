"""Score packed strings through RapidFuzz's C API, without the GIL."""

cimport cython
from cpython.pycapsule cimport PyCapsule_GetPointer
from libc.stdint cimport INT64_MAX, SIZE_MAX, int64_t
from rapidfuzz cimport (
    RF_SCORER_FLAG_RESULT_F64,
    RF_SCORER_FLAG_RESULT_I64,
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
    RF_UncachedScorerFunc,
)

from knnkit._core cimport Scorer, row_t
from knnkit.records._letters cimport Packed, Text, packed, text_at

# RapidFuzz rounds a fractional cutoff on its way in, so it gets a slightly looser one.
cdef double CUTOFF_SLACK = 1e-6
cdef double UNBOUNDED = 1e18  # RapidFuzz gives the largest integer for a score with no limit.

cdef enum:
    KEPT_QUERIES = 127  # Indexes go back and forth among queries, and preparing one is slow.
    LONGEST_KEPT = 4096  # Longer ones share a place, as a letter takes up to 64 bytes.

ctypedef fused score_t:
    double
    int64_t
    size_t

cdef enum Result:
    FLOAT, SIGNED, UNSIGNED

cdef struct Prepared:
    RF_ScorerFunc function
    Py_ssize_t query
    bint in_use


@cython.final
cdef class RapidFuzzScorer(Scorer):
    """`function` is any RapidFuzz scorer. A similarity is turned round by `as_distance`."""

    cdef object owners
    cdef Packed queries, rows
    cdef RF_Scorer* api
    cdef RF_Kwargs options
    cdef Prepared kept[KEPT_QUERIES]
    cdef RF_ScorerFunc* query
    cdef RF_String text  # The query of a scorer that has no way to prepare one.
    cdef Result result
    cdef double best, worst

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
        elif options:
            raise TypeError(f"The scorer takes no options. Leave out {', '.join(options)}.")
        cdef RF_ScorerFlags flags = self.api.scorer_flags
        if self.api.get_scorer_flags:
            self.api.get_scorer_flags(&self.options, &flags)
        if flags.flags & RF_SCORER_FLAG_RESULT_F64:
            self.result = FLOAT
            self.best, self.worst = flags.optimal_score.f64, flags.worst_score.f64
        elif flags.flags & RF_SCORER_FLAG_RESULT_I64:
            self.result = SIGNED
            self.best, self.worst = flags.optimal_score.i64, flags.worst_score.i64
        else:
            self.result = UNSIGNED
            self.best, self.worst = flags.optimal_score.sizet, flags.worst_score.sizet

    def __dealloc__(self):
        cdef int slot
        for slot in range(KEPT_QUERIES):
            release(&self.kept[slot])
        if self.options.release_context:
            self.options.release_context(self.options.context)

    cdef int prepare(self, Py_ssize_t query) except -1 nogil:
        if self.api.scorer_func_init == NULL:
            self.text = string_at(&self.queries, query)
            return 0
        cdef bint is_long = text_at(&self.queries, query).length > LONGEST_KEPT
        cdef Prepared* kept = &self.kept[0 if is_long else query % KEPT_QUERIES]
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
        cdef double limit = self.score_at(max(cutoff, 0))
        if self.result == FLOAT:
            self.score_as(limit, self.worst, rows, count, distances)
        elif self.result == SIGNED:
            self.score_as(to_signed(limit), to_signed(self.worst), rows, count, distances)
        else:
            self.score_as(to_unsigned(limit), to_unsigned(self.worst), rows, count, distances)
        cdef Py_ssize_t i
        if self.best > self.worst:
            for i in range(count):
                distances[i] = as_distance(distances[i], self.best, self.worst)
        return 0

    cdef inline double score_at(self, double cutoff) noexcept nogil:
        """The poorest score that can be within the cutoff, or a poorer one."""
        if self.best <= self.worst:
            return min(cutoff + CUTOFF_SLACK, self.worst)
        if self.worst != 0:  # A similarity that misses its cutoff comes back as 0.
            return self.worst
        if self.best < UNBOUNDED:
            return max(1 - cutoff - CUTOFF_SLACK, 0) * self.best
        return max(1 / (cutoff + CUTOFF_SLACK) - 1, 0)

    cdef inline int score_as(
        self, score_t limit, score_t hint, const row_t* rows, Py_ssize_t count, double* scores
    ) except -1 nogil:
        cdef RF_ScorerFunc* query = self.query
        cdef RF_UncachedScorerFunc pair = self.api.uncached_scorer_func
        cdef RF_Kwargs* options = &self.options
        cdef RF_String text
        cdef RF_Error error
        cdef score_t score
        cdef bint done
        cdef Py_ssize_t i
        for i in range(count):
            text = string_at(&self.rows, rows[i])
            if query != NULL:
                if score_t is double:
                    done = query.call.f64(query, &text, 1, limit, hint, &score, &error)
                elif score_t is int64_t:
                    done = query.call.i64(query, &text, 1, limit, hint, &score, &error)
                else:
                    done = query.call.sizet(query, &text, 1, limit, hint, &score, &error)
            elif score_t is double:
                done = pair.f64(&self.text, &text, options, limit, hint, &score, &error)
            elif score_t is int64_t:
                done = pair.i64(&self.text, &text, options, limit, hint, &score, &error)
            else:
                done = pair.sizet(&self.text, &text, options, limit, hint, &score, &error)
            if not done:
                return fail(&error)
            scores[i] = score
        return 0


cpdef inline double as_distance(double score, double best, double worst) noexcept nogil:
    """A distance that falls as a similarity rises: 1 - score / 100 for one from 0 to 100."""
    if best < UNBOUNDED and worst > -UNBOUNDED:
        return 1 - (score - worst) / (best - worst)
    return 1 / (1 + score) if score >= 0 else 1 - score


cdef inline int64_t to_signed(double score) noexcept nogil:
    if -UNBOUNDED < score < UNBOUNDED:
        return <int64_t>score
    return INT64_MAX if score > 0 else -INT64_MAX


cdef inline size_t to_unsigned(double score) noexcept nogil:
    return <size_t>score if score < UNBOUNDED else SIZE_MAX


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
