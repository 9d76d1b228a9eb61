"""Why a model predicts what it does for one record."""

from knnkit.explanation.result import Explanation

__all__ = ["Explanation"]
