"""Metrics on series of unequal length. knnkit imports each only when it is asked for."""
