"""The index of the metrics that fall as two records share more: those on sets, and Hamming."""
