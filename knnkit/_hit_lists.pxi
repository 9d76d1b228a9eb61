# Lists of hits, as two parallel arrays, in order of distance and then row, or as a heap.

from knnkit._rising cimport precedes


cdef struct HitList:
    double* distances
    Py_ssize_t* rows
    Py_ssize_t count


cdef inline Hit hit_at(HitList hits, Py_ssize_t i) noexcept nogil:
    return Hit(hits.distances[i], <row_t>hits.rows[i])


cdef inline void put(HitList hits, Py_ssize_t i, Hit hit) noexcept nogil:
    hits.distances[i], hits.rows[i] = hit.distance, hit.row


cdef inline HitList part_of(HitList hits, Py_ssize_t start, Py_ssize_t count) noexcept nogil:
    return HitList(hits.distances + start, hits.rows + start, count)


cdef inline void insert(HitList hits, Py_ssize_t hole, Hit hit) noexcept nogil:
    """Add a hit to the sorted ones before the hole."""
    while hole and hit.distance < hits.distances[hole - 1]:
        hits.distances[hole], hits.rows[hole] = hits.distances[hole - 1], hits.rows[hole - 1]
        hole -= 1
    while hole and hit.distance == hits.distances[hole - 1] and hit.row < hits.rows[hole - 1]:
        hits.distances[hole], hits.rows[hole] = hits.distances[hole - 1], hits.rows[hole - 1]
        hole -= 1
    put(hits, hole, hit)


cdef inline void heapify(HitList heap) noexcept nogil:
    """Bring the last hit to the top."""
    cdef Py_ssize_t i
    for i in range(heap.count // 2 - 1, -1, -1):
        sift_down(heap, i, hit_at(heap, i))


cdef inline void sift_down(HitList heap, Py_ssize_t hole, Hit hit) noexcept nogil:
    cdef Py_ssize_t child = 2 * hole + 1
    while child < heap.count:
        if child + 1 < heap.count:
            child += precedes(hit_at(heap, child), hit_at(heap, child + 1))
        if not precedes(hit, hit_at(heap, child)):
            break
        put(heap, hole, hit_at(heap, child))
        hole = child
        child = 2 * hole + 1
    put(heap, hole, hit)


cdef void sort(HitList hits) noexcept nogil:
    cdef Py_ssize_t i = 1
    while i < hits.count and precedes(hit_at(hits, i - 1), hit_at(hits, i)):
        i += 1
    if i < hits.count:
        quicksort(hits, 0)


cdef void quicksort(HitList hits, uint64_t state) noexcept nogil:
    """With scattered pivots, so that no usual order is slow, and a partition without branches."""
    cdef Py_ssize_t n_before, i
    cdef Hit pivot, hit
    while hits.count > 12:
        state = state * 6364136223846793005ULL + 1442695040888963407ULL
        i = (state >> 32) * hits.count >> 32
        pivot = hit_at(hits, i)
        put(hits, i, hit_at(hits, 0))
        n_before = 0
        for i in range(1, hits.count):
            hit = hit_at(hits, i)
            put(hits, i, hit_at(hits, n_before + 1))
            put(hits, n_before + 1, hit)
            n_before += precedes(hit, pivot)
        put(hits, 0, hit_at(hits, n_before))
        put(hits, n_before, pivot)
        quicksort(part_of(hits, 0, n_before), state)
        hits = part_of(hits, n_before + 1, hits.count - n_before - 1)
    for i in range(1, hits.count):
        insert(hits, i, hit_at(hits, i))
