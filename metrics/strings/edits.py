"""The metrics that count edits."""

from copy import copy
from math import inf
from types import ModuleType

from rapidfuzz import distance as rapidfuzz

from knnkit._core import Index, Scorer
from knnkit.metric import Metric, is_number
from knnkit.metrics.strings._rapidfuzz import RapidFuzzScorer
from knnkit.metrics.strings.base import Processor, StringMetric
from knnkit.metrics.strings.explain import spell_cheapest, spell_opcodes
from knnkit.metrics.strings.screening import Screening
from knnkit.records import Strings
from knnkit.registry import register_metric
from knnkit.simd import kernel

LARGEST_WEIGHT = 1_000_000  # Keeps every total of edit costs exact in a float64.


class EditMetric(StringMetric):
    """`normalize` divides by the largest distance that strings of these lengths can have."""

    family: ModuleType
    count: str  # What the screen counts.

    def __init__(
        self,
        *,
        normalize: bool = False,
        ignore_case: bool = False,
        strip_accents: bool = False,
        processor: Processor | None = None,
    ) -> None:
        super().__init__(ignore_case=ignore_case, strip_accents=strip_accents, processor=processor)
        self.normalize = normalize

    @property
    def symmetric(self) -> bool:  # type: ignore[override]
        return len(set(self._costs().get("weights", (1,))[:2])) == 1

    @property
    def triangle_inequality(self) -> bool:  # type: ignore[override]
        return self.symmetric and not self.normalize

    @property
    def greatest_distance(self) -> float:  # type: ignore[override]
        return 1.0 if self.normalize else inf

    def check_options(self) -> None:
        super().check_options()
        self.require_flags("normalize")

    def scorer(self, queries: Strings, rows: Strings) -> Scorer:
        function = self.family.normalized_distance if self.normalize else self.family.distance
        return RapidFuzzScorer(function, self._costs(), queries, rows)

    def _screening(self) -> Screening | None:
        count, weights = self._counted()
        if not min(weights):
            return None
        return lambda rows: edit_screen(rows, count, self.normalize, min(weights), max(weights))

    def _exact_screening(self) -> Screening | None:
        return self._screening() if self._has_one_cost() else None

    def _has_one_cost(self) -> bool:
        return len(set(self._counted()[1])) == 1

    def _cell_cost(self) -> float:
        is_bit_parallel = self._has_one_cost() and self.count != "DAMERAU"
        return super()._cell_cost() if is_bit_parallel else 1.5

    def _spell(self, query: str, row: str) -> str:
        count, _ = self._counted()
        if count == "INDELS":
            return spell_opcodes(query, row, rapidfuzz.Indel, substitutes=False)
        if count == "LEVENSHTEIN" and self._has_one_cost():
            return super()._spell(query, row)
        weights = self._costs().get("weights", (1, 1, 1))
        return spell_cheapest(query, row, weights, {"OSA": 1, "DAMERAU": inf}.get(count, 0))

    def _counted(self) -> tuple[str, tuple[int, ...]]:
        """What the screen is to count, and what each of those edits may cost."""
        weights = self._costs().get("weights", (1,))
        never_substitutes = len(weights) == 3 and weights[2] >= weights[0] + weights[1]
        return ("INDELS", weights[:2]) if never_substitutes else (self.count, weights)

    def as_field(self) -> Metric:
        field = copy(self)
        field.normalize = True
        return field

    def _costs(self) -> dict[str, tuple[int, ...]]:
        return {}


@register_metric("levenshtein")
class Levenshtein(EditMetric):
    """The fewest insertions, deletions and substitutions that turn the query into the row.

    `weights` are the costs of those three.
    """

    family = rapidfuzz.Levenshtein
    count = "LEVENSHTEIN"

    def __init__(
        self,
        *,
        normalize: bool = False,
        weights: tuple[int, int, int] = (1, 1, 1),
        ignore_case: bool = False,
        strip_accents: bool = False,
        processor: Processor | None = None,
    ) -> None:
        super().__init__(
            normalize=normalize,
            ignore_case=ignore_case,
            strip_accents=strip_accents,
            processor=processor,
        )
        self.weights = weights

    def check_options(self) -> None:
        super().check_options()
        self.require(
            "weights",
            isinstance(self.weights, tuple | list)
            and len(self.weights) == 3
            and all(is_number(w) and 0 <= w <= LARGEST_WEIGHT and w % 1 == 0 for w in self.weights),
            "three whole numbers up to a million: the costs to insert, delete and substitute",
        )

    def _costs(self) -> dict[str, tuple[int, ...]]:
        return {"weights": tuple(map(int, self.weights))}


@register_metric("damerau_levenshtein")
class DamerauLevenshtein(EditMetric):
    """Levenshtein, with swapping two adjacent letters as one edit."""

    family = rapidfuzz.DamerauLevenshtein
    count = "DAMERAU"


@register_metric("osa")
class OSA(EditMetric):
    """Optimal string alignment: Damerau-Levenshtein that edits no letter twice."""

    triangle_inequality = False
    family = rapidfuzz.OSA
    count = "OSA"


@register_metric("indel")
class Indel(EditMetric):
    """The fewest insertions and deletions that turn one string into the other."""

    family = rapidfuzz.Indel
    count = "INDELS"


def edit_screen(
    rows: Strings, count: str, normalize: bool = False, cheapest: float = 1, dearest: float = 1
) -> Index:
    screens = kernel(f"{__package__}._edits")
    return screens.EditScreen(rows, screens.Count[count], normalize, cheapest, dearest)
