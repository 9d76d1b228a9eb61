"""Levenshtein, Jaro and Jaro-Winkler."""

import unicodedata
from collections.abc import Callable
from copy import copy
from typing import Any

from rapidfuzz import distance as rapidfuzz

from knnkit._core import Index, Scorer
from knnkit.metric import Metric, is_number
from knnkit.metrics.strings._rapidfuzz import RapidFuzzScorer
from knnkit.records import Strings
from knnkit.records.cells import show
from knnkit.registry import register_metric
from knnkit.simd import kernel

Processor = Callable[[str], str]

LARGEST_WEIGHT = 1_000_000  # Keeps every total of edit costs exact in a float64.


class StringMetric(Metric):
    """A metric on strings, which are first processed, case-folded and stripped of accents."""

    kinds = ("strings",)
    releases_gil = True

    def __init__(
        self,
        *,
        ignore_case: bool = False,
        strip_accents: bool = False,
        processor: Processor | None = None,
    ) -> None:
        self.ignore_case, self.strip_accents, self.processor = ignore_case, strip_accents, processor

    def check_options(self) -> None:
        self.require_flags("ignore_case", "strip_accents")
        is_function = self.processor is None or callable(self.processor)
        self.require("processor", is_function, "a function from a string to a string")

    def read(self, X: Any) -> Strings:
        return Strings.read(X)

    def encode(self, records: Any, stored: Any = None) -> Strings:
        if not (self.processor or self.ignore_case or self.strip_accents):
            return records  # type: ignore[no-any-return]
        texts = records.to_python()
        if self.processor:
            texts = [self._processed(self.processor, text) for text in texts]
        if self.ignore_case:
            texts = [text.casefold() for text in texts]
        if self.strip_accents:
            texts = [text if text.isascii() else _without_accents(text) for text in texts]
        return Strings.read(texts)

    def index(self, rows: Strings, algorithm: str) -> Index:
        screen = None if algorithm == "brute" else self.screen(rows)
        return screen or Index(len(rows), 10 * len(rows) + 2 * len(rows.letters))

    def screen(self, rows: Strings) -> Index | None:
        """An index that rules most rows out by a lower bound, if the options allow one."""
        return None

    def span(self, rows: Strings) -> float:
        return 1

    def _processed(self, processor: Processor, text: str) -> str:
        result = processor(text)
        if not isinstance(result, str):
            raise TypeError(
                f"The processor of the metric {self.name} turned {show(text)} into "
                f"{show(result)}. Return a string."
            )
        return result


@register_metric("levenshtein")
class Levenshtein(StringMetric):
    """The fewest insertions, deletions and substitutions that turn the query into the row.

    `weights` are the costs of those three. `normalize` divides by the largest distance that
    strings of these lengths can have.
    """

    def __init__(
        self,
        *,
        normalize: bool = False,
        weights: tuple[int, int, int] = (1, 1, 1),
        ignore_case: bool = False,
        strip_accents: bool = False,
        processor: Processor | None = None,
    ) -> None:
        super().__init__(ignore_case=ignore_case, strip_accents=strip_accents, processor=processor)
        self.normalize, self.weights = normalize, weights

    def check_options(self) -> None:
        super().check_options()
        self.require_flags("normalize")
        self.require(
            "weights",
            isinstance(self.weights, tuple | list)
            and len(self.weights) == 3
            and all(is_number(w) and 0 <= w <= LARGEST_WEIGHT and w % 1 == 0 for w in self.weights),
            "three whole numbers up to a million: the costs to insert, delete and substitute",
        )

    def scorer(self, queries: Strings, rows: Strings) -> Scorer:
        family = rapidfuzz.Levenshtein
        function = family.normalized_distance if self.normalize else family.distance
        return RapidFuzzScorer(function, {"weights": tuple(map(int, self.weights))}, queries, rows)

    def screen(self, rows: Strings) -> Index | None:
        if not min(self.weights):
            return None
        screens = kernel(f"{__package__}._levenshtein")
        return screens.LevenshteinScreen(rows, self.normalize, min(self.weights), max(self.weights))

    def as_field(self) -> Metric:
        field = copy(self)
        field.normalize = True
        return field


@register_metric("jaro")
class Jaro(StringMetric):
    """One minus the Jaro similarity, which counts matching and transposed letters."""

    def scorer(self, queries: Strings, rows: Strings) -> Scorer:
        return RapidFuzzScorer(rapidfuzz.Jaro.distance, {}, queries, rows)

    def screen(self, rows: Strings) -> Index:
        return kernel(f"{__package__}._jaro").JaroScreen(rows, 0)


@register_metric("jaro_winkler")
class JaroWinkler(StringMetric):
    """Jaro, with a bonus of `prefix_weight` for each of up to four shared first letters."""

    def __init__(
        self,
        *,
        prefix_weight: float = 0.1,
        ignore_case: bool = False,
        strip_accents: bool = False,
        processor: Processor | None = None,
    ) -> None:
        super().__init__(ignore_case=ignore_case, strip_accents=strip_accents, processor=processor)
        self.prefix_weight = prefix_weight

    def check_options(self) -> None:
        super().check_options()
        is_share = is_number(self.prefix_weight) and 0 <= self.prefix_weight <= 1
        self.require("prefix_weight", is_share, "a number from 0 to 1")

    def scorer(self, queries: Strings, rows: Strings) -> Scorer:
        options = {"prefix_weight": float(self.prefix_weight)}
        return RapidFuzzScorer(rapidfuzz.JaroWinkler.distance, options, queries, rows)

    def screen(self, rows: Strings) -> Index:
        return kernel(f"{__package__}._jaro").JaroScreen(rows, self.prefix_weight)


def _without_accents(text: str) -> str:
    # Only the marks shared by Latin, Greek and Cyrillic: those of other scripts are vowels.
    return "".join(c for c in unicodedata.normalize("NFD", text) if not "\u0300" <= c <= "\u036f")
