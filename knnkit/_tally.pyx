"""The loops behind seats and strategies, over ragged lists with one list for each query."""

from libc.math cimport INFINITY
from libc.stdint cimport uint64_t

from knnkit._core cimport Hit, address, row_t

import numpy as np

include "_hit_lists.pxi"

DRAW_TOLERANCE = 1e-12
cdef double TOLERANCE = DRAW_TOLERANCE


def share_seats(offsets, distances, counts, double k):
    """The offsets, flat positions and seats of the entries that get any of the k seats.

    An entry stands for `counts` rows, or for one if that is None.
    """
    cdef Py_ssize_t n_queries = len(offsets) - 1, query, first, last, i, n_seated = 0
    seated_offsets = np.zeros(n_queries + 1, np.intp)
    positions, seats = np.empty(len(distances), np.intp), np.empty(len(distances))
    cdef const Py_ssize_t* starts = <Py_ssize_t*>address(offsets)
    cdef const double* distance = <double*>address(distances)
    cdef const Py_ssize_t* count = <Py_ssize_t*>address(counts)
    cdef Py_ssize_t* seated_starts = <Py_ssize_t*>address(seated_offsets)
    cdef Py_ssize_t* position = <Py_ssize_t*>address(positions)
    cdef double* seat = <double*>address(seats)
    cdef double free, tied
    with nogil:
        for query in range(n_queries):
            free, i = k, starts[query]
            while free > 0 and i < starts[query + 1]:
                tied, first, last = 0, n_seated, i
                while last < starts[query + 1] and distance[last] == distance[i]:
                    position[n_seated], seat[n_seated] = last, count[last] if count else 1
                    tied += seat[n_seated]
                    n_seated += seat[n_seated] > 0
                    last += 1
                if tied > free:
                    for i in range(first, n_seated):
                        seat[i] = seat[i] * free / tied
                free, i = free - tied, last
            seated_starts[query + 1] = n_seated
    return seated_offsets, positions[:n_seated], seats[:n_seated]


def by_inverse_distance(neighbors):
    """Seats times nearest / d: as 1 / d but never overflowing, and 0 past an exact match."""
    weights = np.empty(len(neighbors.seats))
    cdef const Py_ssize_t* starts = <Py_ssize_t*>address(neighbors.offsets)
    cdef const double* distance = <double*>address(neighbors.distances)
    cdef const double* seat = <double*>address(neighbors.seats)
    cdef double* weight = <double*>address(weights)
    cdef Py_ssize_t n_queries = len(neighbors), query, i
    cdef double nearest
    with nogil:
        for query in range(n_queries):
            for i in range(starts[query], starts[query + 1]):
                nearest = distance[starts[query]]
                weight[i] = seat[i] * (nearest / distance[i] if distance[i] > nearest else 1)
    return weights


cdef struct Total:
    Py_ssize_t query  # Whose total this is, counted from 1, so that nothing needs clearing.
    double weight
    double seats
    double nearest


def checked(neighbors, target_type):
    """The arrays, safe to read. A user's strategy may pass its own on to a built-in one."""
    offsets = np.ascontiguousarray(neighbors.offsets, np.intp)
    targets = np.asarray(neighbors.targets).astype(target_type, "C", "same_kind", copy=False)
    weights = np.ascontiguousarray(neighbors.weights, np.float64)
    seats = np.ascontiguousarray(neighbors.seats, np.float64)
    distances = np.ascontiguousarray(neighbors.distances, np.float64)
    cdef const Py_ssize_t* starts = <Py_ssize_t*>address(offsets)
    cdef Py_ssize_t n_queries = offsets.size - 1, query
    cdef bint is_valid = n_queries >= 0 and starts[0] == 0
    for query in range(n_queries):
        is_valid &= starts[query] < starts[query + 1]
    if not is_valid or not (
        (starts[n_queries],) == targets.shape == weights.shape == seats.shape == distances.shape
    ):
        raise ValueError(
            "These neighbourhoods are not valid. Give each query at least one entry, and each "
            "entry a target, a weight, seats and a distance."
        )
    return offsets, targets, weights, seats, distances


def count_votes(neighbors, probabilities=None):
    """Each query's winning class. A zeroed matrix given as `probabilities` is filled in too."""
    offsets, targets, weights, seats, distances = checked(neighbors, np.intp)
    cdef const Py_ssize_t* target = <Py_ssize_t*>address(targets)
    cdef Py_ssize_t n_queries = offsets.size - 1, least = 0, most = -1, query, i, n_voted
    for i in range(<Py_ssize_t>len(targets)):
        least, most = min(least, target[i]), max(most, target[i])
    cdef Py_ssize_t n_classes = most + 1 if probabilities is None else probabilities.shape[1]
    if least < 0 or most >= n_classes:
        raise ValueError(f"A vote is for the class {least or most}. Give positions in classes_.")
    winners = np.empty(n_queries, np.intp)
    totals = np.zeros((n_classes, sizeof(Total)), np.uint8)
    voted = np.empty(n_classes, np.intp)
    cdef const Py_ssize_t* starts = <Py_ssize_t*>address(offsets)
    cdef const double* weight = <double*>address(weights)
    cdef const double* seat = <double*>address(seats)
    cdef const double* distance = <double*>address(distances)
    cdef double* shares = <double*>address(probabilities)
    cdef Py_ssize_t* winner = <Py_ssize_t*>address(winners)
    cdef Py_ssize_t* classes = <Py_ssize_t*>address(voted)
    cdef Total* total = <Total*>address(totals)
    with nogil:
        for query in range(n_queries):
            n_voted = 0
            for i in range(starts[query], starts[query + 1]):
                if total[target[i]].query != query + 1:
                    total[target[i]] = Total(query + 1, 0, 0, distance[i])
                    classes[n_voted] = target[i]
                    n_voted += 1
                total[target[i]].weight += weight[i]
                total[target[i]].seats += seat[i]
            winner[query] = elect(total, classes, n_voted)
            if shares:
                write_shares(total, classes, n_voted, shares + query * n_classes)
    return winners


cdef Py_ssize_t elect(Total* total, const Py_ssize_t* classes, Py_ssize_t count) noexcept nogil:
    """Level the totals that draw for first place, and pick among them."""
    cdef double most = 0, most_seats = 0, nearest = INFINITY, rank
    cdef Py_ssize_t i, winner = -1
    for i in range(count):
        most = max(most, total[classes[i]].weight)
        most_seats = max(most_seats, total[classes[i]].seats)
    for i in range(count):
        if total[classes[i]].weight < most * (1 - TOLERANCE):
            continue
        total[classes[i]].weight = most
        # With a seat each at most, as with unique labels, the alphabet is no way to choose.
        rank = total[classes[i]].nearest if most_seats <= 1 + TOLERANCE else 0
        if winner < 0 or rank < nearest or (rank == nearest and classes[i] < winner):
            winner, nearest = classes[i], rank
    return winner


cdef void write_shares(
    const Total* total, const Py_ssize_t* classes, Py_ssize_t count, double* shares
) noexcept nogil:
    cdef double whole = 0
    cdef Py_ssize_t i
    for i in range(count):
        whole += total[classes[i]].weight
    for i in range(count):
        shares[classes[i]] = total[classes[i]].weight / whole


def weighted_medians(neighbors):
    offsets, values, weights, _, _ = checked(neighbors, np.float64)
    cdef Py_ssize_t n_queries = offsets.size - 1, query, i
    medians, copied, places = np.empty(n_queries), values.copy(), np.empty(len(values), np.intp)
    cdef const Py_ssize_t* starts = <Py_ssize_t*>address(offsets)
    cdef const double* weight = <double*>address(weights)
    cdef double* median = <double*>address(medians)
    # Values and their places are sorted as distances and rows are.
    cdef HitList lists = HitList(<double*>address(copied), <Py_ssize_t*>address(places), 0), one
    with nogil:
        for query in range(n_queries):
            one = part_of(lists, starts[query], starts[query + 1] - starts[query])
            for i in range(one.count):
                one.rows[i] = i
            sort(one)
            median[query] = middle(one.distances, one.rows, weight + starts[query], one.count)
    return medians


cdef struct Sum:
    double value
    double lost


cdef inline void add(Sum* total, double term) noexcept nogil:
    """Kahan's way, so that a long sum stays well inside the tolerance."""
    cdef double owed = term - total.lost, value = total.value + owed
    total.value, total.lost = value, (value - total.value) - owed


cdef double middle(
    const double* value, const Py_ssize_t* place, const double* weight, Py_ssize_t count
) noexcept nogil:
    cdef Sum half = Sum(0, 0), below = Sum(0, 0)
    cdef Py_ssize_t i
    for i in range(count):
        add(&half, weight[place[i]] / 2)
    for i in range(count - 1):
        add(&below, weight[place[i]])
        if below.value >= half.value * (1 - TOLERANCE):
            if below.value <= half.value * (1 + TOLERANCE) and value[i + 1] != value[i]:
                return value[i] / 2 + value[i + 1] / 2
            return value[i]
    return value[count - 1]


def means_of_others(offsets, values):
    """For each value, the mean of the rest of its list: by adding, as subtracting can cancel."""
    means = np.empty(len(values))
    cdef const Py_ssize_t* starts = <Py_ssize_t*>address(offsets)
    cdef const double* value = <double*>address(values)
    cdef double* mean = <double*>address(means)
    cdef Py_ssize_t group, i, n_others
    cdef double before, after
    for group in range(len(offsets) - 1):
        before = after = 0
        n_others = max(starts[group + 1] - starts[group] - 1, 1)
        for i in range(starts[group], starts[group + 1]):
            mean[i] = before
            before += value[i] / n_others
        for i in range(starts[group + 1] - 1, starts[group] - 1, -1):
            mean[i] += after
            after += value[i] / n_others
    return means
