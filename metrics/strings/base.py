"""What the metrics on strings share."""

import unicodedata
from collections.abc import Callable
from typing import Any

from rapidfuzz.distance import Levenshtein

from knnkit._core import Index
from knnkit.metric import Metric
from knnkit.metrics.strings.explain import spell_opcodes
from knnkit.metrics.strings.screening import OnDemand, Screening, filler
from knnkit.records import Strings
from knnkit.records.cells import show

Processor = Callable[[str], str]


class StringMetric(Metric):
    """A metric on strings, which are first processed, case-folded and stripped of accents."""

    kinds = ("strings",)
    releases_gil = symmetric = zero_on_identical = True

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
            return records
        texts = records.to_python()
        if self.processor:
            texts = [self._processed(self.processor, text) for text in texts]
        if self.ignore_case:
            texts = [text.casefold() for text in texts]
        if self.strip_accents:
            texts = [text if text.isascii() else _without_accents(text) for text in texts]
        return Strings.read(texts)

    def index(self, rows: Strings, algorithm: str) -> Index:
        scan, screening = self._scan(rows), self._screening()
        if algorithm == "brute" or not screening:
            return scan
        return OnDemand(screening, rows, scan, algorithm == "tree")

    def pairwise_index(self, rows: Strings, n_queries: int) -> Index | None:
        screening = self._exact_screening()
        return filler(self, screening, rows, n_queries) if screening else None

    def _scan(self, rows: Any) -> Index:
        length = len(rows.letters) / len(rows)
        return Index(len(rows), len(rows) * (10 + length * (2 + length * self._cell_cost())))

    def _cell_cost(self) -> float:
        """The scorer's nanoseconds for each pair of letters."""
        return 1 / 32

    def _screening(self) -> Screening | None:
        """How to build an index that rules most rows out, if the options allow one."""
        return None

    def _exact_screening(self) -> Screening | None:
        """The same, if its bounds are the scorer's distances bit for bit."""
        return self._screening()

    def span(self, rows: Strings) -> float:
        return 1

    def explain(self, query: Strings, rows: Strings) -> list[str]:
        (text,) = query.to_python()
        return ["the same" if row == text else self._spell(text, row) for row in rows.to_python()]

    def _spell(self, query: str, row: str) -> str:
        """A metric that counts no edits of its own shows Levenshtein's."""
        return spell_opcodes(query, row, Levenshtein)

    def _processed(self, processor: Processor, text: str) -> str:
        result = processor(text)
        if not isinstance(result, str):
            raise TypeError(
                f"The processor of the metric {self.name} turned {show(text)} into "
                f"{show(result)}. Return a string."
            )
        return result


def _without_accents(text: str) -> str:
    # Only the marks shared by Latin, Greek and Cyrillic: those of other scripts are vowels.
    return "".join(c for c in unicodedata.normalize("NFD", text) if not "\u0300" <= c <= "\u036f")
