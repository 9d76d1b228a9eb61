"""Metrics that ignore the order of words. Words are what white space separates."""

from typing import Any

from rapidfuzz import fuzz

from knnkit._core import Index, Scorer
from knnkit.metrics.strings._rapidfuzz import RapidFuzzScorer
from knnkit.metrics.strings._sorting import sort_words
from knnkit.metrics.strings.base import StringMetric
from knnkit.metrics.strings.edits import Indel
from knnkit.metrics.strings.explain import spell_word_sets
from knnkit.metrics.strings.screening import Screening
from knnkit.records import Strings
from knnkit.registry import register_metric
from knnkit.simd import kernel

_ON_SORTED_WORDS = Indel(normalize=True)


@register_metric("token_sort")
class TokenSort(StringMetric):
    """The normalised indel distance after sorting each string's words."""

    greatest_distance = 1.0

    def encode(self, records: Any, stored: Any = None) -> Strings:
        return sorted_words(super().encode(records))

    def scorer(self, queries: Strings, rows: Strings) -> Scorer:
        return _ON_SORTED_WORDS.scorer(queries, rows)

    def _screening(self) -> Screening | None:
        return _ON_SORTED_WORDS._screening()

    def _spell(self, query: str, row: str) -> str:
        return _ON_SORTED_WORDS._spell(query, row)


@register_metric("token_set")
class TokenSet(StringMetric):
    """Compares shared and remaining words; 0 if one string has all the words of the other."""

    greatest_distance = 1.0
    zero_on_identical = False  # RapidFuzz puts a string without words at 1 from everything.

    def encode(self, records: Any, stored: Any = None) -> Strings:
        return word_sets(super().encode(records))

    def scorer(self, queries: Strings, rows: Strings) -> Scorer:
        return RapidFuzzScorer(fuzz.token_set_ratio, {}, queries, rows)

    def _screening(self) -> Screening | None:
        # The screen takes only word sets, but the scorer takes whatever a subclass encodes.
        return word_screen if type(self).encode is TokenSet.encode else None

    def _cell_cost(self) -> float:
        return 0.5  # Most of it goes on splitting both strings again.

    def _spell(self, query: str, row: str) -> str:
        return spell_word_sets(query, row)


def sorted_words(strings: Strings) -> Strings:
    return Strings(*sort_words(strings.letters, strings.offsets, False))


def word_sets(strings: Strings) -> Strings:
    """Each string's distinct words in order, with a space after every one."""
    return Strings(*sort_words(strings.letters, strings.offsets, True))


def word_screen(rows: Strings, by_one_word: bool = False) -> Index:
    return kernel(f"{__package__}._words").WordScreen(rows, by_one_word)
