"""Screens for those of RapidFuzz's scorers that equal no built-in metric."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from rapidfuzz import fuzz
from rapidfuzz.distance import Hamming, LCSseq, Postfix, Prefix

from knnkit._core import Collector, Index, Scorer
from knnkit.metrics.strings.edits import Indel, edit_screen
from knnkit.metrics.strings.screening import Screening
from knnkit.metrics.strings.tokens import sorted_words, word_screen, word_sets
from knnkit.records import Strings

TABLE_BUDGET = 1 << 17  # Pairs whose bounds are worked out at once. These stay in the cache.
MARGIN = 1e-6  # More than a few float32 roundings of a similarity.
LOOSE = 1 + 1e-9  # A divisor that allows for a fraction being rounded again, as a similarity.


class Form:
    """The rows written in one way, such as with sorted words, and screened for their letters."""

    def __init__(self, rows: Strings, write: Callable[[Strings], Strings] | None = None) -> None:
        self._write = write or (lambda strings: strings)
        self.rows = self._write(rows)
        self._lengths = self.rows.lengths.astype(np.float32)
        self._screen = edit_screen(self.rows, "INDELS")
        self.cost = self._screen.cost

    def compare(self, queries: Strings) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The lengths of the queries and the rows, and the most letters shared in order."""
        queries = self._write(queries)
        ours = queries.lengths.astype(np.float32)[:, None]
        return ours, self._lengths, (ours + self._lengths - _bounds(self._screen, queries)) / 2


class TableScreen(Index):
    """A subclass bounds every pair of a batch, and rows are scored in the order of their bounds."""

    def __init__(self, n_rows: int, cost: float) -> None:
        super().__init__(n_rows, cost + 20 * n_rows)
        self.batch_size = max(1, TABLE_BUDGET // n_rows)
        self.splits_rows = False

    def least_distances(self, queries: Strings) -> np.ndarray:
        raise NotImplementedError

    def bound_all(self, queries: Strings, matrix: np.ndarray) -> bool:
        matrix[:, : self.n_rows] = self.least_distances(queries)
        return True

    def search(
        self, queries: Strings, scorer: Scorer, collector: Collector, part: int, n_parts: int
    ) -> None:
        collector.offer_bounded(scorer, self.least_distances(queries))


class PartialRatio(TableScreen):
    def __init__(self, rows: Strings, write: Callable[[Strings], Strings] | None = None) -> None:
        self._form = Form(rows, write)
        super().__init__(len(rows), self._form.cost)

    def least_distances(self, queries: Strings) -> np.ndarray:
        ours, theirs, common = self._form.compare(queries)
        return _distances(_partial_ratio(np.minimum(ours, theirs), common))


class TokenRatio(TableScreen):
    """The better of the token sort ratio and the token set ratio."""

    def __init__(self, rows: Strings) -> None:
        self._sorted, self._word_sets = Form(rows, sorted_words), word_sets(rows)
        self._by_sets = word_screen(self._word_sets)
        super().__init__(len(rows), self._sorted.cost + self._by_sets.cost)

    def least_distances(self, queries: Strings) -> np.ndarray:
        return _distances(self._token_ratio(word_sets(queries), self._sorted.compare(queries)))

    def _token_ratio(self, sets: Strings, of_sorted: tuple[np.ndarray, ...]) -> np.ndarray:
        return np.maximum(_ratio(*of_sorted), 1 - _bounds(self._by_sets, sets))


class WeightedRatio(TokenRatio):
    """The best of several scaled ratios: partial ones if one string is half as long again."""

    def __init__(self, rows: Strings) -> None:
        super().__init__(rows)
        self._plain, self._by_one_word = Form(rows), word_screen(self._word_sets, True)
        self._set_lengths = self._word_sets.lengths.astype(np.float32)
        self.cost *= 2

    def least_distances(self, queries: Strings) -> np.ndarray:
        sets, of_sorted = word_sets(queries), self._sorted.compare(queries)
        ours, theirs, common = self._plain.compare(queries)
        shorter, longer = np.minimum(ours, theirs), np.maximum(ours, theirs)
        # Words are aligned with and without their repeats; dropping those adds no common letter.
        fewest = np.minimum(sets.lengths.astype(np.float32)[:, None], self._set_lengths) - 1
        of_words = _partial_ratio(np.maximum(fewest, 0), of_sorted[2])
        words_may_fit = (of_words >= 1) | (_bounds(self._by_one_word, sets) == 0)
        of_parts = np.maximum(_partial_ratio(shorter, common), 0.95 * of_words * ~words_may_fit)
        by_parts, is_far_longer = longer >= 1.5 * shorter, longer > 8 * shorter
        of_parts *= np.float32(0.9) - np.float32(0.3) * is_far_longer
        of_wholes = 0.95 * self._token_ratio(sets, of_sorted)
        scaled = np.maximum(of_parts * by_parts, of_wholes * ~by_parts)
        # Hosts of rows tie by sharing a word. Only a bound with no margin spares scoring them.
        by_a_word = 1 - np.array([0, 100 * 0.95 * 0.9, 100 * 0.95 * 0.6]) / 100
        case = (words_may_fit & by_parts) * (np.uint8(1) + is_far_longer)
        by_the_rest = _distances(np.maximum(_ratio(ours, theirs, common), scaled))
        return np.minimum(by_the_rest, by_a_word.take(case))


class Backwards(Index):
    """Screens the strings read from their ends."""

    def __init__(self, screen: Screening, rows: Strings) -> None:
        self._screen = screen(_reversed(rows))
        super().__init__(len(rows), self._screen.cost)

    def search(self, queries: Strings, *arguments: Any) -> None:
        self._screen.search(_reversed(queries), *arguments)

    def bound_all(self, queries: Strings, matrix: np.ndarray) -> bool:
        return bool(self._screen.bound_all(_reversed(queries), matrix))

    def fill(self, queries: Strings, scorer: Scorer, matrix: np.ndarray) -> None:
        self._screen.fill(_reversed(queries), scorer, matrix)


class QuickRatio(Index):
    """Fills in normalised indel distances as percentages round them. Nothing is like ""."""

    def __init__(self, rows: Strings) -> None:
        self._rows, self._screen = rows, edit_screen(rows, "INDELS", normalize=True)
        super().__init__(len(rows), self._screen.cost + len(rows))

    def fill(self, queries: Strings, scorer: Scorer, matrix: np.ndarray) -> None:
        self._screen.fill(queries, Indel(normalize=True).scorer(queries, self._rows), matrix)
        step = 1 + TABLE_BUDGET // 8 // self.n_rows
        for start in range(0, len(matrix), step):
            lines = matrix[start : start + step]
            np.subtract(1, (1 - lines) * 100 / 100, out=lines)
        matrix[queries.lengths == 0] = 1


def _reversed(strings: Strings) -> Strings:
    offsets = strings.offsets
    places = (offsets[:-1] + offsets[1:] - 1).repeat(strings.lengths) - np.arange(offsets[-1])
    return Strings(strings.letters[places], offsets)


def _distances(most_similar: np.ndarray) -> np.ndarray:
    return np.maximum(1 - most_similar - np.float32(MARGIN) * (most_similar > 0), 0)


def _bounds(screen: Index, queries: Strings) -> np.ndarray:
    matrix = np.empty((len(queries), screen.n_rows), np.float32)
    screen.bound_all(queries, matrix)
    return matrix


def _ratio(ours: np.ndarray, theirs: np.ndarray, common: np.ndarray) -> np.ndarray:
    total = ours + theirs
    return (2 * common + (total == 0)) / np.maximum(total, 1)


def _partial_ratio(shorter: np.ndarray, common: np.ndarray) -> np.ndarray:
    """The best part of the longer string holds the common letters and nothing else."""
    return _ratio(shorter, common, common)


def _by_edits(family: Any, count: str) -> dict[Any, Screening]:
    screen = partial(edit_screen, count=count)
    screens: dict[Any, Screening] = {
        family.distance: screen,
        family.normalized_distance: partial(screen, normalize=True),
        family.normalized_similarity: partial(screen, normalize=True, dearest=LOOSE),
    }
    if family is Postfix:
        return {scorer: partial(Backwards, each) for scorer, each in screens.items()}
    return screens


SCREENS: dict[Any, Screening] = {
    **_by_edits(LCSseq, "LONGER_INDELS"),
    **_by_edits(Prefix, "AFTER_PREFIX"),
    **_by_edits(Postfix, "AFTER_PREFIX"),
    **_by_edits(Hamming, "LEVENSHTEIN"),  # Its differences are edits.
    fuzz.QRatio: partial(edit_screen, count="INDELS", normalize=True, dearest=LOOSE),
    fuzz.partial_ratio: PartialRatio,
    fuzz.partial_token_sort_ratio: partial(PartialRatio, write=sorted_words),
    fuzz.token_ratio: TokenRatio,
    fuzz.WRatio: WeightedRatio,
}
# The screens whose `fill` gives the scorer's distances.
EXACT_SCREENS: dict[Any, Screening] = {
    scorer: SCREENS[scorer]
    for family in (LCSseq, Prefix, Postfix)
    for scorer in (family.distance, family.normalized_distance)
} | {fuzz.QRatio: QuickRatio}
