"""Turn what users pass into packed records, or say what is wrong with it."""

from knnkit.records.base import Records
from knnkit.records.kinds import kind_of
from knnkit.records.objects import Objects
from knnkit.records.series import Series
from knnkit.records.sets import Sets
from knnkit.records.sparse import SparseVectors
from knnkit.records.strings import Strings
from knnkit.records.vectors import Vectors

__all__ = ["Objects", "Records", "Series", "Sets", "SparseVectors", "Strings", "Vectors", "kind_of"]
