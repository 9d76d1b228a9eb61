"""Slow, obvious versions of what knnkit computes."""

import math
from collections import Counter, defaultdict
from fractions import Fraction
from itertools import zip_longest

import numpy as np
from rapidfuzz import fuzz
from rapidfuzz.distance import OSA, DamerauLevenshtein, Indel, Jaro, JaroWinkler

from knnkit.search import Wanted


def minkowski(a, b, p=2):
    gaps = [abs(float(x) - float(y)) for x, y in zip(a, b, strict=True)]
    return max(gaps) if p == math.inf else math.fsum(gap**p for gap in gaps) ** (1 / p)


def cosine(a, b, centred=False):
    a, b = [Fraction(float(x)) for x in a], [Fraction(float(x)) for x in b]
    if centred:
        mean_a, mean_b = sum(a) / len(a), sum(b) / len(b)
        a, b = [x - mean_a for x in a], [x - mean_b for x in b]
    squares = sum(x * x for x in a) * sum(y * y for y in b)
    if not squares:
        return float(any(a) or any(b))
    dot = sum(x * y for x, y in zip(a, b, strict=True))
    similarity = math.copysign(math.sqrt(dot * dot / squares), dot)
    return float(1 - dot * dot / squares) / (1 + similarity) if dot > 0 else 1 - similarity


def canberra(a, b):
    pairs = zip(map(float, a), map(float, b), strict=True)
    return math.fsum(abs(x - y) / (abs(x) + abs(y)) for x, y in pairs if x != y)


def braycurtis(a, b):
    gap, total = minkowski(a, b, 1), minkowski(a, [-float(x) for x in b], 1)
    return gap / total if total else math.inf if gap else 0


def mahalanobis(rows):
    """For queries that keep to any dependency among the rows."""
    offsets = np.asarray(rows, float) - rows[0]
    _, spreads, axes = np.linalg.svd(offsets - offsets.mean(axis=0), full_matrices=False)
    kept = spreads > 1e-9 * spreads[0]
    whitening = axes[kept] / spreads[kept, None] * math.sqrt(len(rows) - 1)
    return lambda a, b: math.hypot(*whitening @ np.subtract(a, b, dtype=float))


def haversine(a, b, degrees=False, radius=1):
    unit = math.pi / 180 if degrees else 1
    (north, east), (other_north, other_east) = map(float, a), map(float, b)
    up = math.sin((north - other_north) * unit / 2)
    across = math.sin((east - other_east) * unit / 2)
    square = up**2 + math.cos(north * unit) * math.cos(other_north * unit) * across**2
    return 2 * radius * math.asin(math.sqrt(square))


def hamming(a, b, normalize=False):
    count = sum(x != y for x, y in zip_longest(a, b, fillvalue=object()))
    return count / max(len(a), len(b), 1) if normalize else count


def levenshtein(a, b, normalize=False, weights=(1, 1, 1)):
    insert, delete, substitute = weights
    costs = [insert * j for j in range(len(b) + 1)]
    for i, x in enumerate(a, 1):
        above, costs = costs, [delete * i]
        for j, y in enumerate(b, 1):
            costs.append(
                min(above[j] + delete, costs[-1] + insert, above[j - 1] + substitute * (x != y))
            )
    return costs[-1] / max(len(a), len(b), 1) if normalize else costs[-1]


def items(record):
    if not isinstance(record, str):
        return set(record)
    padded = f"  {record.casefold()} " if record else ""
    return {padded[i : i + 3] for i in range(len(padded) - 2)}


def jaccard(a, b):
    a, b = items(a), items(b)
    return len(a ^ b) / max(len(a | b), 1)


def dice(a, b):
    a, b = items(a), items(b)
    return len(a ^ b) / max(len(a) + len(b), 1)


def tfidf(rows):
    counts = Counter(item for row in rows for item in items(row))

    def mass(some):
        return math.fsum((math.log((1 + len(rows)) / (1 + counts[i])) + 1) ** 2 for i in some)

    def measure(a, b):
        a, b = items(a), items(b)
        return 1 - mass(a & b) / math.sqrt(mass(a) * mass(b)) if a and b else float(a != b)

    return measure


def mixed(rows, skip=False):
    """For dicts of numbers, sets and categories."""

    def term(key, x, y):
        if x is None or y is None:
            return None if skip else 1
        if isinstance(x, set):
            return jaccard(x, y)
        if isinstance(x, str):
            return x != y
        stored = [row[key] for row in rows if row[key] is not None]
        spread = max(stored) - min(stored)
        return min(abs(x - y) / spread, 1) if spread else x != y

    def measure(a, b):
        terms = [t for key in a if (t := term(key, a[key], b[key])) is not None]
        return sum(terms) / len(terms) if terms else 1

    return measure


# For each metric, a function from the stored rows to a function of two records.
FORMULAS = {
    "braycurtis": lambda rows: braycurtis,
    "canberra": lambda rows: canberra,
    "chebyshev": lambda rows: lambda a, b: minkowski(a, b, math.inf),
    "correlation": lambda rows: lambda a, b: cosine(a, b, centred=True),
    "cosine": lambda rows: cosine,
    "dice": lambda rows: dice,
    "euclidean": lambda rows: minkowski,
    "gower": lambda rows: mixed(rows, skip=True),
    "hamming": lambda rows: hamming,
    "hamming(normalize=True)": lambda rows: lambda a, b: hamming(a, b, True),
    "haversine": lambda rows: haversine,
    "haversine(degrees=True, radius=6371)": lambda rows: lambda a, b: haversine(a, b, True, 6371),
    "jaccard": lambda rows: jaccard,
    "jaro": lambda rows: Jaro.distance,
    "jaro_winkler": lambda rows: JaroWinkler.distance,
    "jaro_winkler(prefix_weight=0.25)": lambda rows: (
        lambda a, b: JaroWinkler.distance(a, b, prefix_weight=0.25)
    ),
    "levenshtein": lambda rows: levenshtein,
    "levenshtein(normalize=True)": lambda rows: lambda a, b: levenshtein(a, b, True),
    "levenshtein(weights=(2, 3, 4))": lambda rows: lambda a, b: levenshtein(a, b, False, (2, 3, 4)),
    "mahalanobis": mahalanobis,
    "manhattan": lambda rows: lambda a, b: minkowski(a, b, 1),
    "minkowski": lambda rows: minkowski,
    "minkowski(p=0.5)": lambda rows: lambda a, b: minkowski(a, b, 0.5),
    "minkowski(p=1.7)": lambda rows: lambda a, b: minkowski(a, b, 1.7),
    "minkowski(p=3)": lambda rows: lambda a, b: minkowski(a, b, 3),
    "mixed": mixed,
    "sqeuclidean": lambda rows: lambda a, b: minkowski(a, b) ** 2,
    "tfidf": tfidf,
    "damerau_levenshtein": lambda rows: DamerauLevenshtein.distance,
    "indel": lambda rows: Indel.distance,
    "indel(normalize=True)": lambda rows: Indel.normalized_distance,
    "osa": lambda rows: OSA.distance,
    "osa(normalize=True)": lambda rows: OSA.normalized_distance,
    "token_set": lambda rows: lambda a, b: 1 - fuzz.token_set_ratio(a, b) / 100,
    "token_sort": lambda rows: lambda a, b: 1 - fuzz.token_sort_ratio(a, b) / 100,
}


def ranked(distances, own_row=None):
    """(distance, row) for every other row, in order."""
    return sorted((d, row) for row, d in enumerate(distances) if row != own_row)


def weigh(order, k, radius=math.inf, ties="share", weights="uniform"):
    """(row, weight) for the ranked rows that count."""
    near = [(d, row) for d, row in order if d <= radius]
    if ties == "first" or k is None or len(near) <= k:
        seated = [(d, row, 1) for d, row in near[:k]]
    else:
        last = near[k - 1][0]
        seated = [(d, row, 1) for d, row in near if d < last]
        tied = [row for d, row in near if d == last]
        seated += [(last, row, (k - len(seated)) / len(tied)) for row in tied]
    if weights == "uniform":
        return [(row, seats) for _, row, seats in seated]
    exact = [(row, seats) for d, row, seats in seated if d == 0]
    return exact or [(row, seats / d) for d, row, seats in seated]


def shares(weighted, y, classes):
    totals = defaultdict(float)
    for row, weight in weighted:
        totals[y[row]] += weight
    return [totals[label] / sum(weight for _, weight in weighted) for label in classes]


def mean(weighted, y):
    return sum(y[row] * weight for row, weight in weighted) / sum(w for _, w in weighted)


def median(weighted, y):
    pairs = sorted((y[row], weight) for row, weight in weighted)
    half, below = sum(weight for _, weight in pairs) / 2, 0
    for i, (value, weight) in enumerate(pairs):
        below += weight
        if math.isclose(below, half, rel_tol=1e-12):
            return (value + pairs[i + 1][0]) / 2
        if below > half:
            return value


def share_scored(model, queries, k=5, ties=False):
    """The share of all pairs whose exact distance a search computes."""
    search = model._store.plan(model._request(queries, Wanted(k, ties=ties)))
    search.run(lambda batch, hits: None)
    return search.n_scored / (len(queries) * model.n_samples_fit_)
