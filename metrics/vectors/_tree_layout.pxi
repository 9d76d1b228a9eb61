# What the builder of a k-d tree and its search agree on.
#
# Leaves are numbered from 0 and nodes after them, a level at a time, with the root last. A node
# holds its children's boxes: for each column, FANOUT lows and then FANOUT highs. A leaf holds, a
# column at a time, a byte for each row: the nearest of STEPS even steps from its low to its high.

cdef enum:
    FANOUT = 16
    LEAF_ROWS = 64
    STEPS = 255


cdef inline double clamped(double value) noexcept nogil:
    """Keeps sums and differences finite. It never widens a gap, so lower bounds still hold."""
    return min(max(value, -1e300), 1e300)
