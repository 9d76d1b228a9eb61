# Offer rows in the order of their lower bounds, so that the k-th distance falls soonest.

from knnkit._core cimport Collector, Hit, Scorer, offer, row_t, wants


cdef inline Py_ssize_t list_if_wanted(
    Hit* bounds, Py_ssize_t count, row_t row, double lower, Collector collector, Py_ssize_t query
) noexcept nogil:
    """Returns the new length of the list."""
    bounds[count] = Hit(lower, row)
    return count + wants(collector, query, row, lower)


cdef inline int offer_rising(
    Hit* bounds, Py_ssize_t count, Scorer scorer, Collector collector, Py_ssize_t query
) except -1 nogil:
    """Score the listed rows until one is unwanted at its bound. Reorders the list."""
    cdef Py_ssize_t i
    for i in range(count // 2 - 1, -1, -1):
        sink(bounds, count, i, bounds[i])
    while count and wants(collector, query, bounds[0].row, bounds[0].distance):
        scorer.prepare(query)
        offer(scorer, collector, query, &bounds[0].row, 1)
        count -= 1
        sink(bounds, count, 0, bounds[count])
    return 0


cdef inline void sink(Hit* heap, Py_ssize_t count, Py_ssize_t place, Hit hit) noexcept nogil:
    cdef Py_ssize_t child = 2 * place + 1
    while child < count:
        child += child + 1 < count and precedes(heap[child + 1], heap[child])
        if not precedes(heap[child], hit):
            break
        heap[place] = heap[child]
        place, child = child, 2 * child + 1
    heap[place] = hit


cdef inline bint precedes(Hit a, Hit b) noexcept nogil:
    return (a.distance < b.distance) | ((a.distance == b.distance) & (a.row < b.row))
