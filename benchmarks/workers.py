"""Two Dask workers of one thread each against two threads in one process, and the bytes moved.

The clock covers `fit` and `kneighbors`. Each side starts with the rows in its own memory.
"""

import argparse
from typing import Any

import dask
import dask.array as da
import dask.bag as db
import numpy as np
import psutil
from distributed import Client, LocalCluster, wait

import table
from knnkit import Neighbors
from knnkit.dask import ShardedNeighbors
from large import SHAPES
from timing import best_time

# Rows and queries.
SIZES = {
    "3-columns": (4_000_000, 1_000_000),
    "32-columns": (2_000_000, 25_000),
    "strings": (2_000_000, 8_000),
}
COLUMNS = ("data", "rows", "queries", "2 threads, s", "2 workers, s", "speed", "bytes a query")


def on_workers(client: Client, name: str, n_rows: int) -> Any:
    """A partition on each worker."""
    make = SHAPES[name].make
    parts = [
        client.submit(make, n_rows // 2, seed, workers=[worker], allow_other_workers=True)
        for seed, worker in enumerate(client.nthreads(), 1)
    ]
    wait(parts)
    example, delayed = make(1, 0), map(dask.delayed, parts)
    if isinstance(example, list):
        return db.from_delayed(list(delayed))
    shape = (n_rows // 2, example.shape[1])
    return da.concatenate([da.from_delayed(part, shape, example.dtype) for part in delayed])


def loopback_bytes() -> int:
    """All that the client, the scheduler and the workers send, on an otherwise quiet machine."""
    counters = psutil.net_io_counters(pernic=True)
    return sum(each.bytes_sent for name, each in counters.items() if name.startswith("lo"))


def report(client: Client, name: str) -> None:
    (metric, k, make), (n_rows, n_queries) = SHAPES[name], SIZES[name]
    partitions, queries = on_workers(client, name, n_rows), make(n_queries, 0)
    halves = [make(n_rows // 2, seed) for seed in (1, 2)]
    rows = halves[0] + halves[1] if isinstance(queries, list) else np.vstack(halves)

    def in_process() -> Any:
        return Neighbors(metric, k, n_jobs=2).fit(rows).kneighbors(queries)

    def sharded() -> tuple[Any, int]:
        model = ShardedNeighbors(Neighbors(metric, k)).fit(partitions)
        before = loopback_bytes()
        return model.kneighbors(queries), loopback_bytes() - before

    some = make(100, 0)  # The workers load the code off the clock, as this process has.
    small = db.from_sequence(some, 20) if isinstance(some, list) else da.from_array(some, (20, -1))
    ShardedNeighbors(Neighbors(metric, k)).fit(small).kneighbors(some)
    threads, expected = best_time(in_process)
    workers, (found, moved) = best_time(sharded)
    np.testing.assert_array_equal(found, expected)
    times = f"{threads:.2f}", f"{workers:.2f}", f"{threads / workers:.0%}"
    sizes = f"{n_rows:,}", f"{n_queries:,}"
    print(table.line(name, *sizes, *times, f"{moved / n_queries:,.0f}"), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="?", choices=SHAPES, help="default: all")
    arguments = parser.parse_args()
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1"}
    with LocalCluster(**options, dashboard_address=None) as cluster, Client(cluster) as client:
        print(table.heading(*COLUMNS))
        for name in [arguments.data] if arguments.data else SHAPES:
            report(client, name)


if __name__ == "__main__":
    main()
