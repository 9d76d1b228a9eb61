"""Edit distances, against RapidFuzz's own searches."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import cycle
from pathlib import Path
from typing import Any

import numpy as np
from rapidfuzz import fuzz, process
from rapidfuzz.distance import OSA, DamerauLevenshtein, Indel, Jaro, JaroWinkler, Levenshtein

from data import Data, hold_out, read, seeded, take, texts, towns
from job import Job, Peer, Search, Task

NORMALISED = "levenshtein(normalize=True)"
SCORERS: dict[str, Any] = {
    "levenshtein": Levenshtein.distance,
    "jaro_winkler": JaroWinkler.distance,
    "jaro": Jaro.distance,
    NORMALISED: Levenshtein.normalized_distance,
    "damerau_levenshtein": DamerauLevenshtein.distance,
    "osa": OSA.distance,
    "indel": Indel.distance,
    "token_sort": fuzz.token_sort_ratio,
    "token_set": fuzz.token_set_ratio,
}
# RapidFuzz finds the same neighbours about 30% sooner by Jaro's similarity than by its distance.
PEER_SCORERS: dict[str, Any] = SCORERS | {
    "jaro_winkler": JaroWinkler.similarity,
    "jaro": Jaro.similarity,
}
MAIN_METRICS = ("levenshtein", "jaro_winkler")

# A script's range of code points, and how many Latin letters one of them stands for.
SCRIPTS = {
    "cyrillic": (range(0x0430, 0x0450), 1),
    "greek": (range(0x03B1, 0x03CA), 1),
    "arabic": (range(0x0621, 0x063B), 1),
    "cjk": (range(0x4E00, 0xA000), 2),
}


def jobs(folder: Path | None) -> Iterator[Job]:
    for metric in (*MAIN_METRICS, "jaro", NORMALISED):
        yield job(metric, "towns", towns, [TOPK, EXTRACT], target=1)
    if folder is None:
        return

    words = partial(misspellings, folder, 1_000)
    data_sets: dict[str, tuple[Callable[[], Data], float]] = {
        "words": (words, 5),
        "names": (partial(texts, folder, "surnames", 4_000), 5),
        "places": (partial(texts, folder, "world_cities", 1_000), 3),
        **{f"{name}-synthetic": (partial(places_in, name, folder), 3) for name in SCRIPTS},
        "sentences-banking": (partial(texts, folder, "banking77", 1_000), 2),
        "sentences-sms": (partial(texts, folder, "sms_spam", 1_000), 2),
        "dna": (partial(texts, folder, "splice", 1_000), 0.9),
    }
    for metric in MAIN_METRICS:
        for name, (load, target) in data_sets.items():
            yield job(metric, name, load, [TOPK], target)
        few_words = partial(misspellings, folder, 150)
        one_word = job(metric, "words-one-a-call", few_words, [TOPK, EXTRACT], target=5)
        yield replace(one_word, task=Task.ONE_A_CALL)
    yield job("jaro", "words", words, [TOPK], target=5)
    yield job(NORMALISED, "words", words, [TOPK], target=5)
    names, sentences = (partial(texts, folder, name, 300) for name in ("surnames", "banking77"))
    for metric in ("damerau_levenshtein", "osa", "indel"):
        yield job(metric, "names", names, [TOPK], target=2)
    for metric in ("token_sort", "token_set"):
        yield job(metric, "sentences-banking", sentences, [TOPK], target=2)
    for scorer in (fuzz.WRatio, fuzz.partial_ratio):
        named = job(
            scorer.__name__, "places", partial(texts, folder, "world_cities", 50), [TOPK], 2
        )
        yield replace(named, metric=scorer)


def job(
    metric: str, name: str, load: Callable[[], Data], peers: Sequence[Peer], target: float
) -> Job:
    label = "normalised_levenshtein" if metric == NORMALISED else metric
    return Job(f"strings/{label}/{name}", metric, load, peers, reference, target)


# Data


def misspellings(folder: Path, queries: int) -> Data:
    """A spelling checker: each word of the dictionary is its own label."""
    words = read(folder, "words_en")["word"]
    mistakes = read(folder, "misspellings")["misspelling"].tolist()
    chosen = seeded().choice(len(mistakes), queries, replace=False)
    return Data(words.tolist(), take(mistakes, chosen), words.to_numpy())


@cache
def places_in(script: str, folder: Path) -> Data:
    """Real place names respelt in another script, which keeps their uneven letter frequencies."""
    code_points, width = SCRIPTS[script]
    table = read(folder, "world_cities").sample(62_000, random_state=0)
    sound = re.compile(rf"[^\W\d]{{1,{width}}}")
    names = [name.lower() for name in table["name"]]
    sounds = [found for found, _ in Counter(sound.findall(" ".join(names))).most_common()]
    letters = dict(zip(sounds, cycle(map(chr, seeded().permutation(code_points)))))
    respelt = [sound.sub(lambda found: letters[found[0]], name).title() for name in names]
    return hold_out(respelt, 2_000, table["country"])


# Peers


def matcher(job: Job, data: Data, threads: int) -> Search:
    index = process.Matcher(data.rows, PEER_SCORERS.get(job.metric, job.metric))
    return lambda queries: index.topk(queries, job.k, workers=threads).indices


def extract(job: Job, data: Data, threads: int) -> Search:
    best = partial(
        process.extract,
        scorer=PEER_SCORERS.get(job.metric, job.metric),
        limit=job.k,
        workers=threads,
    )
    return lambda queries: [[row for _, _, row in best(query, data.rows)] for query in queries]


TOPK = Peer("RapidFuzz topk", "rapidfuzz", matcher)
EXTRACT = Peer("RapidFuzz extract", "rapidfuzz", extract)


def reference(job: Job, rows: list[str], queries: list[str]) -> np.ndarray:
    """RapidFuzz defines these metrics. Here it scores every pair, with no cutoff or bound."""
    scorer = SCORERS.get(job.metric, job.metric)
    scores = process.cdist(queries, rows, scorer=scorer, dtype=np.float64)
    return 1 - scores / 100 if "ratio" in scorer.__name__.lower() else scores
