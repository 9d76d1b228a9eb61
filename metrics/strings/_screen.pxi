# The order in which a batch of queries visits the tiles, to search them or to fill a matrix.

from cython cimport floating
from libc.math cimport INFINITY
from libc.string cimport memset

from knnkit._core cimport Collector, Hit, Scorer, bound
from knnkit._rising cimport list_if_wanted, offer_rising
from knnkit.simd.floats cimport (
    F32_LANES,
    F64_LANES,
    f32v,
    f32v_not_above_bits,
    f32v_splat,
    f64v_load,
)
from knnkit.simd.integers cimport u64v_any, u64v_load
from knnkit.simd.lanes cimport lanes_from_doubles
from knnkit.simd.slices cimport GROUP, MOST_PLANES, list_places, offer_marked

include "_tiles.pxi"

cdef enum:
    SHORT = 64  # Letters. RapidFuzz scores a longer query several times more slowly.
    STRIP = 4  # The query's letters that one pass over a tile handles, to hide latency.
    QUERIES_AT_ONCE = 32  # These visit each tile while it is in the cache.

cdef double MARGIN = 1e-12  # Far more than the rounding of any formula for a distance.

cdef struct Query:
    const int32_t* codes  # 0 for a letter that no row has.
    Py_ssize_t length
    Py_ssize_t number
    Py_ssize_t home  # The tile that it would be sorted into.


cdef class Screen(Tiles):
    """A subclass defines `measure`, may find rows sooner in `visit`, and sizes their scratch."""

    cdef Py_ssize_t n_scratch_lines

    def __init__(self, rows, Py_ssize_t n_scratch_lines, double cost_per_cell):
        super().__init__(rows, cost_per_cell)
        self.n_scratch_lines = n_scratch_lines

    cdef int visit(
        self,
        const Tile* tile,
        const Query* query,
        u64v* scratch,
        Scorer scorer,
        Collector collector,
    ) except -1 nogil:
        """Offer the rows of the tile that the query may want."""
        cdef double distances[TILE_ROWS]
        if not screens(tile, query):
            return offer_marked(tile.rows[0], tile.order, 0, scorer, collector, query.number)
        self.measure(tile, query, scratch, distances)
        return self.offer_measured(tile, query, tile.rows[0], distances, scorer, collector)

    cdef void measure(
        self, const Tile* tile, const Query* query, u64v* scratch, double* distances
    ) noexcept nogil:
        """Write the distance, or a lower bound, at each place of a tile that `screens` accepts."""

    cdef int offer_measured(
        self,
        const Tile* tile,
        const Query* query,
        u64v rows,
        const double* distances,
        Scorer scorer,
        Collector collector,
    ) except -1 nogil:
        cdef int32_t places[TILE_ROWS]
        cdef Hit bounds[TILE_ROWS]
        cdef Py_ssize_t count = 0, i
        cdef row_t row
        rows = rows & within(distances, tile.count, bound(collector, query.number) + MARGIN)
        for i in range(list_places(rows, places)):
            row = tile.order[places[i]]
            count = list_if_wanted(
                bounds, count, row, loosened(distances[places[i]]), collector, query.number
            )
        return offer_rising(bounds, count, scorer, collector, query.number)

    def search(self, queries, Scorer scorer, Collector collector, int part, int n_parts):
        cdef Batch batch = Batch(self, queries)
        cdef Py_ssize_t start = 0, count
        with nogil:
            while start < batch.count:
                count = min(batch.count - start, <Py_ssize_t>QUERIES_AT_ONCE)
                self.visit_all(
                    batch.queries + start, count, part, n_parts, batch.scratch, scorer, collector
                )
                start += count

    def bound_all(self, queries, matrix):
        write_all[float](self, queries, <Scorer>None, <float*>address(matrix), matrix.shape[1])
        return True

    def fill(self, queries, Scorer scorer, matrix):
        """For a screen that measures the distances themselves."""
        write_all[double](self, queries, scorer, <double*>address(matrix), matrix.shape[1])

    cdef int visit_all(
        self,
        const Query* queries,
        Py_ssize_t count,
        int part,
        int n_parts,
        u64v* scratch,
        Scorer scorer,
        Collector collector,
    ) except -1 nogil:
        """Each query's home first, then outwards by length, so that bounds fall early."""
        cdef const Query* middle = queries + count // 2
        cdef Py_ssize_t below = middle.home, above = middle.home + 1, number, i
        for i in range(count):
            if queries[i].home % n_parts == part:
                self.visit(self.tiles + queries[i].home, queries + i, scratch, scorer, collector)
        while below >= 0 or above < self.n_tiles:
            if above == self.n_tiles or below >= 0 and (
                middle.length - self.tiles[below].longest
                <= self.tiles[above].shortest - middle.length
            ):
                number, below = below, below - 1
            else:
                number, above = above, above + 1
            if collector.is_abandoned:
                raise InterruptedError
            if number % n_parts == part:
                for i in range(count):
                    if number != queries[i].home:
                        self.visit(self.tiles + number, queries + i, scratch, scorer, collector)
        return 0


cdef class Batch:
    """Queries in the order of the stored rows, and scratch for one thread to screen them in."""

    cdef object owners
    cdef Py_ssize_t count
    cdef Query* queries
    cdef u64v* scratch

    def __init__(self, Screen screen, queries):
        self.count = len(queries)
        keys = screen.sorted_keys(queries)
        homes = screen.tile_keys.searchsorted(keys)
        codes = screen.codes_of_letters.take(queries.letters, mode="clip")
        listed = np.empty(self.count * sizeof(Query), np.uint8)
        self.queries = <Query*>address(listed)
        cdef const int64_t* key = <int64_t*>address(keys)
        cdef const Py_ssize_t* home = <Py_ssize_t*>address(homes)
        cdef const int32_t* first_code = <int32_t*>address(codes)
        cdef const Py_ssize_t* offsets = <Py_ssize_t*>address(queries.offsets)
        cdef Py_ssize_t i, number, length, longest = screen.longest_screened
        for i in range(self.count):
            number = key[i] & (1LL << ROW_BITS) - 1
            length = offsets[number + 1] - offsets[number]
            self.queries[i] = Query(first_code + offsets[number], length, number, home[i])
            longest = max(longest, min(length, <Py_ssize_t>LONGEST))
        room = aligned_zeros(screen.n_scratch_lines * (longest + GROUP) * TILE_WORDS, np.uint64)
        self.scratch = <u64v*>address(room)
        self.owners = codes, listed, room


cdef int write_all(
    Screen screen, queries, Scorer scorer, floating* matrix, Py_ssize_t width
) except -1:
    """Rows that are not screened get the scorer's distance, or 0 if there is no scorer."""
    cdef Batch batch = Batch(screen, queries)
    cdef double distances[TILE_ROWS]
    cdef Py_ssize_t start = 0, stop, number, i, place
    cdef const Tile* tile
    cdef const Query* query
    cdef floating* line
    with nogil:
        while start < batch.count:
            # The cache is better spent on the matrix for short strings, and on a tile for long.
            stop = min(start + 1 + batch.queries[start].length // 4, batch.count)
            for number in range(screen.n_tiles):
                tile = screen.tiles + number
                for i in range(start, stop):
                    query = batch.queries + i
                    if screens(tile, query):
                        screen.measure(tile, query, batch.scratch, distances)
                    else:
                        score_each(scorer, query.number, tile.order, tile.count, distances)
                    line = matrix + query.number * width
                    for place in range(tile.count):
                        line[tile.order[place]] = distances[place]
            start = stop
    return 0


cdef inline int score_each(
    Scorer scorer, Py_ssize_t query, const row_t* rows, Py_ssize_t count, double* distances
) except -1 nogil:
    cdef Py_ssize_t i
    if scorer is None:
        memset(distances, 0, count * sizeof(double))
        return 0
    scorer.prepare(query)
    for i in range(count):
        scorer.score(rows + i, 1, INFINITY, distances + i)
    return 0


cdef inline u64v within(const double* distances, Py_ssize_t count, double reach) noexcept nogil:
    """The places at no more than this distance, and any that float32 cannot tell from those."""
    cdef uint64_t words[TILE_WORDS]
    cdef Py_ssize_t i = 0
    cdef f32v some
    memset(words, 0, sizeof(words))
    while i < count:
        some = lanes_from_doubles(f64v_load(distances + i), f64v_load(distances + i + F64_LANES))
        words[i // 64] |= <uint64_t>f32v_not_above_bits(some, f32v_splat(reach)) << i % 64
        i += F32_LANES
    return u64v_load(words)


cdef inline double loosened(double distance) noexcept nogil:
    """A bound on a distance that the scorer may round otherwise. Both make exactly 1 of nothing."""
    return distance if distance == 1 else max(distance - MARGIN, 0)


cdef inline int32_t unless_zero(int32_t divisor) noexcept nogil:
    """Or else 1. With `max`, GCC would branch round the division and make no vector code."""
    return divisor | (divisor == 0)


cdef inline bint screens(const Tile* tile, const Query* query) noexcept nogil:
    return tile.lines != NULL and query.length <= LONGEST
