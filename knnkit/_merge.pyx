"""Merge each query's lists from several parts of the rows, each already in order of distance."""

from knnkit._core cimport address

import numpy as np


def merge_lists(starts, distances, counts, double k, bint keeps_ties):
    """The offsets and flat positions of each query's nearest entries, until they count k rows.

    `starts` has a line of offsets into `distances` for each part. Among equal distances the
    earlier part comes first. An entry stands for `counts` rows, or for one if that is None.
    """
    cdef Py_ssize_t n_parts = starts.shape[0], width = starts.shape[1]
    offsets, positions = np.zeros(width, np.intp), np.empty(len(distances), np.intp)
    heads = np.empty(n_parts, np.intp)
    cdef const Py_ssize_t* start = <Py_ssize_t*>address(starts)
    cdef const double* distance = <double*>address(distances)
    cdef const Py_ssize_t* count = <Py_ssize_t*>address(counts)
    cdef Py_ssize_t* offset = <Py_ssize_t*>address(offsets)
    cdef Py_ssize_t* position = <Py_ssize_t*>address(positions)
    cdef Py_ssize_t* head = <Py_ssize_t*>address(heads)
    cdef Py_ssize_t query, part, best, entry, n_kept = 0
    cdef double free
    with nogil:
        for query in range(width - 1):
            free = k
            for part in range(n_parts):
                head[part] = start[part * width + query]
            while True:
                best = -1
                for part in range(n_parts):
                    if head[part] < start[part * width + query + 1] and (
                        best < 0 or distance[head[part]] < distance[head[best]]
                    ):
                        best = part
                if best < 0:
                    break
                entry = head[best]
                if free <= 0 and not (
                    keeps_ties and distance[entry] == distance[position[n_kept - 1]]
                ):
                    break
                free -= count[entry] if count else 1
                position[n_kept] = entry
                n_kept += 1
                head[best] += 1
            offset[query + 1] = n_kept
    return offsets, positions[:n_kept]
