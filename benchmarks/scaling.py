"""Time and memory at 100 thousand, 1 million and 10 million rows. Needs Linux and about 5 GB.

Each measurement is a process of its own, so that its peak memory is its alone.
"""

import argparse
import ctypes
import gc
import json
import subprocess
import sys
from functools import partial
from pathlib import Path

import psutil

import knnkit
import table
from heavy_ties import peak_megabytes
from knnkit.search import Wanted
from large import SHAPES
from timing import RUNS, clock

SIZES = (100_000, 1_000_000, 10_000_000)
QUERIES = {"3-columns": 100_000, "32-columns": 1_000, "strings": 1_000}
COLUMNS = (
    *("data", "rows", "fit and index, s", "growth", "search, s", "growth"),
    *("peak, MB", "growth", "model, MB", "allowed, MB"),
)


def resident_megabytes() -> float:
    """What the process holds, less what the allocator has only kept for later."""
    gc.collect()
    getattr(ctypes.CDLL(None), "malloc_trim", int)(0)
    return psutil.Process().memory_info().rss / 1e6


def measure(name: str, n_rows: int) -> dict[str, float | None]:
    """Memory is what is added to the caller's own rows and queries."""
    metric, k, make = SHAPES[name]
    rows, queries = make(n_rows, 0), make(QUERIES[name], 1)
    knnkit.Neighbors(metric, k).fit(rows[:20_000]).kneighbors(queries)  # Loads the code.
    before = resident_megabytes()
    Path("/proc/self/clear_refs").write_text("5")  # Resets the peak.

    def fit() -> knnkit.Neighbors:
        model = knnkit.Neighbors(metric, k).fit(rows)
        # An index is built by the first search that needs it. This does that part alone.
        model._store.plan(model._request(queries, Wanted(k)))
        return model

    fitting, searching = [], []
    for _ in range(RUNS):
        seconds, model = clock(fit)
        fitting.append(seconds)
        searching.append(clock(partial(model.kneighbors, queries))[0])
        with_model = resident_megabytes()
        del model
        held = with_model - resident_megabytes()
    return {
        "fit": min(fitting),
        "search": min(searching),
        "peak": peak_megabytes() - before,
        "model": held,
        "allowed": (1.5 * rows.nbytes + 24 * n_rows) / 1e6 if hasattr(rows, "nbytes") else None,
    }


def in_child(name: str, n_rows: int) -> dict[str, float]:
    command = [sys.executable, __file__, name, "--child", str(n_rows)]
    return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)


def report(name: str) -> None:
    last = None
    for n_rows in SIZES:
        best = in_child(name, n_rows)
        cells = []
        for key, form in ("fit", ".4f"), ("search", ".3f"), ("peak", ",.1f"):
            cells += [format(best[key], form), f"{best[key] / last[key]:.1f}x" if last else ""]
        allowed = f"{best['allowed']:,.1f}" if best["allowed"] else ""
        print(table.line(name, f"{n_rows:,}", *cells, f"{best['model']:,.1f}", allowed), flush=True)
        last = best


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="?", choices=SHAPES, help="default: all")
    parser.add_argument("--child", type=int, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.child:
        print(json.dumps(measure(arguments.data, arguments.child)))
        return
    print(table.heading(*COLUMNS))
    for name in [arguments.data] if arguments.data else SHAPES:
        report(name)


if __name__ == "__main__":
    main()
