# Where the plain formulas lose no digits. Outside these, scorers take a slower way.

# Terms that underflow are below 1e-307, which a sum of this size does not notice.
cdef double SMALLEST_SAFE_SUM = 1e-280
# Below this, 1 - cosine has lost more than three of its digits.
cdef double NEARLY_PARALLEL = 1e-3
# Between these, a product of three squared lengths is far from underflow and overflow.
cdef double LEAST_SQUARE = 1e-60, MOST_SQUARE = 1e60
