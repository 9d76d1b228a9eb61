"""Metrics that ignore the order of words. Words are what white space separates."""

from typing import Any

from rapidfuzz import fuzz

from knnkit._core import Index, Scorer
from knnkit.metrics.strings._rapidfuzz import RapidFuzzScorer
from knnkit.metrics.strings.base import StringMetric
from knnkit.metrics.strings.edits import Indel
from knnkit.records import Strings
from knnkit.registry import register_metric

_ON_SORTED_WORDS = Indel(normalize=True)


@register_metric("token_sort")
class TokenSort(StringMetric):
    """The normalised indel distance after sorting each string's words."""

    def encode(self, records: Any, stored: Any = None) -> Strings:
        texts = super().encode(records).to_python()
        return Strings.read([" ".join(sorted(text.split())) for text in texts])

    def scorer(self, queries: Strings, rows: Strings) -> Scorer:
        return _ON_SORTED_WORDS.scorer(queries, rows)

    def screen(self, rows: Strings) -> Index | None:
        return _ON_SORTED_WORDS.screen(rows)


@register_metric("token_set")
class TokenSet(StringMetric):
    """Compares shared and remaining words; 0 if one string has all the words of the other."""

    zero_on_identical = False  # RapidFuzz puts a string without words at 1 from everything.

    def encode(self, records: Any, stored: Any = None) -> Strings:
        # RapidFuzz sorts the words and drops repeats for every pair, faster if that is done.
        texts = super().encode(records).to_python()
        return Strings.read([" ".join(sorted(set(text.split()))) for text in texts])

    def scorer(self, queries: Strings, rows: Strings) -> Scorer:
        return RapidFuzzScorer(fuzz.token_set_ratio, {}, queries, rows)
