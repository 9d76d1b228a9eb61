"""Any RapidFuzz scorer as a metric."""

import sys
from copy import copy
from functools import partial
from typing import Any

from rapidfuzz import distance, fuzz

from knnkit._core import Index, Scorer
from knnkit.adapters import unwrapped
from knnkit.kernel import Checked
from knnkit.metric import Adapter, FunctionMetric, Metric
from knnkit.metrics.strings._rapidfuzz import RapidFuzzScorer, as_distance
from knnkit.metrics.strings.base import StringMetric
from knnkit.metrics.strings.bounds import EXACT_SCREENS, SCREENS
from knnkit.metrics.strings.screening import Screening
from knnkit.options import Options, keywords_of, options_of
from knnkit.records import Strings
from knnkit.registry import built_in

TEXT_OPTIONS = {"ignore_case": False, "strip_accents": False, "processor": None}
SEARCH_OPTIONS = {"score_cutoff", "score_hint"}  # The search sets these itself.

_COUNTS = {
    "levenshtein": distance.Levenshtein,
    "damerau_levenshtein": distance.DamerauLevenshtein,
    "osa": distance.OSA,
    "indel": distance.Indel,
}
_FRACTIONS = {"jaro": distance.Jaro, "jaro_winkler": distance.JaroWinkler}
_NORMALIZED = ("normalized_distance", "normalized_similarity")

# The scorers that equal a built-in metric, which has an index for them. Hamming's do not: as a
# field of a mixed record, the built-in one takes a string for a single category.
BUILT_INS: dict[Any, tuple[str, dict[str, Any]]] = {
    **{family.distance: (name, {}) for name, family in _COUNTS.items()},
    **{
        getattr(family, form): (name, {"normalize": True})
        for name, family in _COUNTS.items()
        for form in _NORMALIZED
    },
    **{
        getattr(family, form): (name, {})
        for name, family in _FRACTIONS.items()
        for form in ("distance", "similarity", *_NORMALIZED)
    },
    fuzz.ratio: ("indel", {"normalize": True}),
    fuzz.token_sort_ratio: ("token_sort", {}),
    fuzz.token_set_ratio: ("token_set", {}),
}


class RapidFuzzMetric(Adapter, StringMetric):
    """A scorer that is called through RapidFuzz's C API, on every thread."""

    def __init__(self, function: Any, name: str, options: dict[str, Any]) -> None:
        super().__init__(function, name, options)
        self.set_params()

    def set_params(self, **options: Any) -> "RapidFuzzMetric":
        super().set_params(**options)
        self.__dict__.update({name: self.options.get(name, v) for name, v in TEXT_OPTIONS.items()})
        return self

    def check_options(self) -> None:
        super().check_options()
        self.scorer(Strings.read([]), Strings.read([]))

    def scorer(self, queries: Strings, rows: Strings) -> Scorer:
        scorer = RapidFuzzScorer(self.function, self._own_options(), queries, rows)
        return Checked(self, queries, rows, scorer)

    def index(self, rows: Strings, algorithm: str) -> Index:
        family = StringMetric if self._screening() else Metric  # Which prunes by declared promises.
        return family.index(self, rows, algorithm)

    def _screening(self) -> Screening | None:
        return self._listed_in(SCREENS)

    def _exact_screening(self) -> Screening | None:
        return self._listed_in(EXACT_SCREENS)

    def _listed_in(self, screens: dict[Any, Screening]) -> Screening | None:
        listed = (screen for scorer, screen in screens.items() if scorer is self.function)
        return None if self._own_options() else next(listed, None)

    def _own_options(self) -> dict[str, Any]:
        return {name: value for name, value in self.options.items() if name not in TEXT_OPTIONS}

    def as_field(self) -> Metric:
        module = sys.modules.get(getattr(self.function, "__module__", ""))
        form = f"normalized_{getattr(self.function, '__name__', '')}"
        field = copy(self)
        if hasattr(getattr(module, form, None), "_RF_Scorer"):
            field.function = getattr(module, form)
        return field

    def span(self, rows: Strings) -> float:
        return Metric.span(self, rows)


def options_for(plugin: Any) -> Options:
    known = keywords_of(plugin, 2) if callable(plugin) else Options({}, takes_any=True)
    defaults = {name: v for name, v in known.defaults.items() if name not in SEARCH_OPTIONS}
    return known._replace(defaults=TEXT_OPTIONS | defaults if _is_native(plugin) else defaults)


def adapt(plugin: Any, name: str, options: dict[str, Any]) -> Metric:
    """The quickest metric that gives the distances of a scorer, or of a `partial` of one."""
    function = unwrapped(plugin)
    if not _is_native(plugin):
        return FunctionMetric(partial(_call, plugin), name, options)
    options = getattr(plugin, "keywords", {}) | options
    for scorer, (equal, fixed) in BUILT_INS.items():
        family = built_in(equal) if scorer is function else None
        if family and options.keys() <= options_of(family).defaults.keys() - fixed.keys():
            return family(**fixed, **options)
    return RapidFuzzMetric(function, name, options)


def _is_native(plugin: Any) -> bool:
    if isinstance(plugin, partial) and (plugin.args or plugin.keywords.keys() & SEARCH_OPTIONS):
        return False
    return hasattr(unwrapped(plugin), "_RF_Scorer")


def _call(scorer: Any, a: Any, b: Any, /, **options: Any) -> Any:
    """The distance under a scorer that can only be called from Python."""
    about = getattr(unwrapped(scorer), "_RF_ScorerPy", {})
    if "get_scorer_flags" in about:
        flags = about["get_scorer_flags"](**getattr(scorer, "keywords", {}) | options)
    else:
        flags = about.get("scorer_flags", {})
    best, worst = flags.get("optimal_score", 0), flags.get("worst_score", 0)
    score = scorer(a, b, **options)
    return as_distance(score, best, worst) if best > worst else score
