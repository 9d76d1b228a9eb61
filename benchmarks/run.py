"""Time knnkit beside its peers, check its answers, and print a Markdown table."""

import argparse
import json
import os
import re
import sys
import traceback
from collections.abc import Callable, Iterable
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

from joblib import cpu_count
from threadpoolctl import threadpool_limits

import command_line
import heavy_ties
import table
from check import Reference
from data import count
from job import Job
from jobs import categories, choosing, million, mixed, plugins, sets, statistical, strings, vectors
from timing import PeerTime, predict_cost, time_knnkit, time_peers

FAMILIES = (strings, sets, categories, vectors, statistical, mixed, plugins, million)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("folder", nargs="?", type=Path, metavar="DATA_FOLDER", help="adds the real data sets")
    add("--only", type=re.compile, default="", metavar="REGEX", help="jobs whose name matches")
    add("--list", action="store_true", help="print the jobs' names and stop")
    add("--algorithm", default="auto", choices=["auto", "brute", "tree"], help="for knnkit")
    add("--threads", type=int, default=cpu_count(), help="for every side (default: all cores)")
    add("--all-peers", action="store_true", help="print the slower peers' times too")
    add("--json", type=Path, metavar="FILE", help="also write the results here")
    add("--peer-times", type=Path, metavar="FILE", help="keep peers' times here and reuse them")
    arguments = parser.parse_args()
    if arguments.folder and not arguments.folder.is_dir():
        parser.error(f"{arguments.folder} is not a folder")
    if arguments.threads < 1:
        parser.error("--threads must be at least 1")
    return arguments


def remembered(
    file: Path | None, key: str, measure: Callable[[], dict[str, PeerTime]]
) -> dict[str, PeerTime]:
    """The peers' times kept in `file`, measured and added to it if they are not there."""
    if file is None:
        return measure()
    known = json.loads(file.read_text()) if file.exists() else {}
    if key not in known:
        known[key] = {name: asdict(time) for name, time in measure().items()}
        file.write_text(json.dumps(known, indent=1))
    return {name: PeerTime(**time) for name, time in known[key].items()}


class Run:
    """One use of the runner: it prints and saves each row as soon as it is measured."""

    def __init__(self, arguments: argparse.Namespace, jobs: Iterable[Job]) -> None:
        self.arguments = arguments
        self.options = {"algorithm": arguments.algorithm, "n_jobs": arguments.threads}
        self.results: list[dict[str, Any]] = []
        # Looking for the peers imports them, which lets threadpoolctl see their thread pools.
        self.missing = {peer.name for job in jobs for peer in job.peers if not peer.installed()}
        threadpool_limits(arguments.threads)
        self.conditions = table.conditions(arguments.threads, arguments.algorithm, self.missing)
        if arguments.peer_times:
            self.conditions["Not from one run"] = "the peers' times may be from an earlier one"

    def race(self, job: Job) -> tuple[str, dict[str, Any]]:
        threads = self.arguments.threads
        data = job.load()
        size = count(data.rows), count(data.queries)
        reference = Reference(job, data)
        seconds = time_knnkit(job, data, self.options, reference)
        cost = predict_cost(job, data, self.options)

        peers = [peer for peer in job.peers if peer.name not in self.missing]
        names = [peer.name for peer in peers]
        key = repr((job.name, size, job.k, threads, names, os.getenv("OPENBLAS_CORETYPE")))
        measure = partial(time_peers, job, data, peers, threads, reference)
        times = remembered(self.arguments.peer_times, key, measure)

        result = table.Result(job.name, *size, seconds, times, job.target, cost)
        return table.result_line(result, self.arguments.all_peers), asdict(result)

    def choose(self, name: str) -> tuple[str, dict[str, Any]]:
        threads = self.arguments.threads
        X, y = choosing.jobs(self.arguments.folder)[name]()
        seconds = choosing.time_knnkit(X, y, threads)
        key = repr((name, len(X), threads, os.getenv("OPENBLAS_CORETYPE")))
        measure = partial(choosing.time_peer, X, y, threads)
        times = remembered(self.arguments.peer_times, key, measure)
        stored = len(X) - len(X) // choosing.FOLDS
        result = table.Result(name, stored, len(X), seconds, times, choosing.TARGET, None)
        return table.result_line(result, self.arguments.all_peers), asdict(result)

    def ties(self, name: str) -> tuple[str, dict[str, Any]]:
        result = heavy_ties.measure(heavy_ties.JOBS[name], self.options)
        return table.ties_line(name, **result), result

    def command(self) -> tuple[str, dict[str, Any]]:
        result = command_line.measure(self.arguments.threads)
        return table.command_row(result), result

    def report(self, name: str, measure: Callable[[], tuple[str, dict[str, Any]]]) -> None:
        try:
            line, result = measure()
        except Exception as error:  # it fails the run, but the other rows are still wanted
            traceback.print_exc()
            line, result = table.line(name, "FAILED"), {"error": repr(error)}
        print(line, flush=True)
        self.results.append({"job": name, **result})
        if self.arguments.json:
            document = {"conditions": self.conditions, "results": self.results}
            self.arguments.json.write_text(json.dumps(document, indent=1))


def main() -> None:
    arguments = parse_arguments()
    wanted = arguments.only.search
    jobs = [job for family in FAMILIES for job in family.jobs(arguments.folder) if wanted(job.name)]
    choices = [name for name in choosing.jobs(arguments.folder) if wanted(name)]
    ties = [name for name in heavy_ties.JOBS if wanted(name)]
    commands = [command_line.JOB] if wanted(command_line.JOB) else []
    if not (jobs or choices or ties or commands):
        sys.exit("No job matches; see --list. The real data sets need DATA_FOLDER.")
    if arguments.list:
        print(*(job.name for job in jobs), *choices, *ties, *commands, sep="\n")
        return

    run = Run(arguments, jobs)
    print(*(f"- {name}: {value}" for name, value in run.conditions.items()), sep="\n")
    if jobs or choices:
        print(table.heading(*table.COLUMNS, *(["other peers"] if arguments.all_peers else [])))
    for job in jobs:
        run.report(job.name, partial(run.race, job))
    for name in choices:
        run.report(name, partial(run.choose, name))
    if ties:
        print(table.heading(*table.TIES_COLUMNS))
    for name in ties:
        run.report(name, partial(run.ties, name))
    for name in commands:
        print(table.heading(*table.COMMAND_COLUMNS))
        run.report(name, run.command)

    if failed := [result["job"] for result in run.results if "error" in result]:
        sys.exit(f"Failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()
