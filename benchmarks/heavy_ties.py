"""A million rows with eight distinct values, so that 125,000 rows tie for every query.

This runs as a process of its own, so that the peak memory is this job's alone.
"""

import json
import re
import resource
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np

import knnkit

JOBS = {f"ties/{metric}": metric for metric in ("hamming", "euclidean")}
ROWS = 1_000_000
QUERIES = 20_000
TARGET_MEGABYTES = 800


def measure(metric: str, options: dict[str, Any]) -> dict[str, float]:
    """The seconds and peak megabytes of `fit` plus `predict`, in a child process."""
    command = [sys.executable, __file__, json.dumps({"metric": metric, **options})]
    return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)


def peak_megabytes() -> float:
    # Linux carries ru_maxrss over from the parent, so there the kernel's own mark is read.
    status = Path("/proc/self/status")
    if status.exists():
        return int(re.findall(r"VmHWM:\s*(\d+)", status.read_text())[0]) * 1024 / 1e6
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6  # macOS counts bytes


def main(options: dict[str, Any]) -> None:
    random = np.random.default_rng(0)
    rows, queries = random.integers(2, size=(ROWS, 3)), random.integers(2, size=(QUERIES, 3))
    # Four labels in ten are flipped: only a vote of all the tied rows is sure to find the parity.
    labels = (rows.sum(axis=1) + (random.random(ROWS) < 0.4)) % 2

    start = time.perf_counter()
    predictions = knnkit.Neighbors(**options).fit(rows, labels).predict(queries)
    seconds = time.perf_counter() - start

    if not np.array_equal(predictions, queries.sum(axis=1) % 2):
        sys.exit("wrong answer: the predictions are not the majority of the tied rows")
    print(json.dumps({"seconds": seconds, "peak_megabytes": peak_megabytes()}))


if __name__ == "__main__":
    main(json.loads(sys.argv[1]))
