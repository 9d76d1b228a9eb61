"""`knnkit predict` on a file of a million rows, with its reading and writing timed apart.

Each run is a process of its own, so that the peak memory is that run's alone.
"""

import csv
import json
import os
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

import knnkit
from heavy_ties import peak_megabytes

JOB = "command-line/predict"
ROWS = 1_000_000
FEWER_ROWS = 250_000  # If memory is bounded, this file needs as much.
STORED = 2_000
CHECKED = 1_000
HEADER = ["name", "a", "b", "c", "d", "label"]


def measure(threads: int) -> dict[str, float]:
    """Seconds by stage and peak megabytes, and the peak for fewer rows."""
    with TemporaryDirectory() as folder:
        stored, queries, model, output = (Path(folder, n) for n in ("a.csv", "b.csv", "m", "c.csv"))
        write_records(stored, STORED)
        settings = ["-t", "label", "-c", "a,b,c,d", "-m", "euclidean", "-k", "5", "--scale", "none"]
        quietly = {"capture_output": True, "check": True}
        fit = [sys.executable, "-m", "knnkit", "fit", stored, "-o", model, *settings]
        subprocess.run(fit, **quietly)
        results = []
        for n_rows in (FEWER_ROWS, ROWS):
            last = write_records(queries, n_rows)
            child = [sys.executable, __file__, str(threads), model, queries, "-o", output]
            results.append(json.loads(subprocess.run(child, **quietly).stdout))
        with output.open(encoding="utf-8", newline="") as file:
            predicted = [row["prediction"] for row in csv.DictReader(file)]
        if len(predicted) != ROWS or predicted[-CHECKED:] != [*knnkit.load(model).predict(last)]:
            raise AssertionError("wrong answer: the file's predictions are not the model's")
    return results[1] | {"peak_megabytes_of_fewer": results[0]["peak_megabytes"]}


def write_records(path: Path, n_rows: int) -> np.ndarray:
    """Returns the numbers of the last rows."""
    random = np.random.default_rng(n_rows)
    labels = random.integers(3, size=n_rows)
    numbers = (random.normal(size=(n_rows, 4)) + labels[:, None]).round(3)
    names = (f"Sample {row}" for row in range(n_rows))
    words = np.array(["low", "middle", "high"], object)[labels]
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([HEADER, *zip(names, *numbers.T.tolist(), words, strict=True)])
    return numbers[-CHECKED:]


def main(threads: str, *arguments: str) -> None:
    os.environ["OMP_NUM_THREADS"] = threads
    from knnkit import cli
    from knnkit.cli import output, predicting

    seconds = Counter[str]()

    def timed(stage: str, function: Callable[..., Any]) -> Callable[..., Any]:
        def call(*given: Any) -> Any:
            start = time.perf_counter()
            result = function(*given)
            seconds[stage] += time.perf_counter() - start
            return result

        return call

    @contextmanager
    def timed_writing(*given: Any) -> Iterator[Any]:
        with output.writing(*given) as write:
            yield timed("writing", write)

    predicting._answers = timed("predicting", predicting._answers)
    predicting.writing = timed_writing
    if status := timed("total", cli.main)(["predict", *arguments]):
        sys.exit(status)
    seconds["reading"] = seconds["total"] - seconds["predicting"] - seconds["writing"]
    print(json.dumps({**seconds, "peak_megabytes": peak_megabytes()}))


if __name__ == "__main__":
    main(*sys.argv[1:])
