"""Jaro and Jaro-Winkler."""

from functools import partial

from rapidfuzz import distance as rapidfuzz

from knnkit._core import Scorer
from knnkit.metric import is_number
from knnkit.metrics.strings._rapidfuzz import RapidFuzzScorer
from knnkit.metrics.strings.base import Processor, StringMetric
from knnkit.metrics.strings.screening import Screening
from knnkit.records import Strings
from knnkit.registry import register_metric
from knnkit.simd import kernel


@register_metric("jaro")
class Jaro(StringMetric):
    """One minus the Jaro similarity, which counts matching and transposed letters."""

    greatest_distance = 1.0

    def scorer(self, queries: Strings, rows: Strings) -> Scorer:
        return RapidFuzzScorer(rapidfuzz.Jaro.distance, {}, queries, rows)

    def _screening(self) -> Screening:
        return partial(kernel(f"{__package__}._jaro").JaroScreen, prefix_weight=0)


@register_metric("jaro_winkler")
class JaroWinkler(StringMetric):
    """Jaro, with a bonus of `prefix_weight` for each of up to four shared first letters."""

    greatest_distance = 1.0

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

    def _screening(self) -> Screening:
        return partial(kernel(f"{__package__}._jaro").JaroScreen, prefix_weight=self.prefix_weight)

    def _exact_screening(self) -> Screening | None:
        # A compiler may have fused RapidFuzz's multiplication and addition, which rounds this pair
        # otherwise.
        is_unfused = rapidfuzz.JaroWinkler.distance("barrows", "bars") == 0.19166666666666665
        return self._screening() if is_unfused else None
