"""The Markdown that the runner prints, and the description of the machine above it."""

import platform
import re
from collections.abc import Iterable
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

from threadpoolctl import threadpool_info

import command_line
import heavy_ties
import knnkit.simd
from timing import PeerTime

COLUMNS = (
    "job",
    "rows x queries",
    "knnkit",
    "fastest peer",
    "its time",
    "ratio",
    "target",
    "predict / kneighbors",
)
TIES_COLUMNS = ("job", "rows x queries", "fit and predict", "peak memory", "target")
STAGES = ("reading", "predicting", "writing", "total")
COMMAND_COLUMNS = ("job", "rows x queries", *STAGES, "peak memory")
PACKAGES = ("knnkit", "numpy", "scipy", "scikit-learn", "rapidfuzz")


@dataclass(frozen=True)
class Result:
    job: str
    rows: int
    queries: int
    seconds: float
    peers: dict[str, PeerTime]
    target: float
    predict_cost: float | None


def line(*cells: str) -> str:
    return f"| {' | '.join(cells)} |"


def heading(*columns: str) -> str:
    return f"\n{line(*columns)}\n{line(*['---'] * len(columns))}"


def duration(seconds: float) -> str:
    return f"{seconds:.2f} s" if seconds >= 0.9995 else f"{seconds * 1000:.3g} ms"


def peer_cells(name: str, time: PeerTime) -> tuple[str, str]:
    return (
        name + (f" (wrong on {time.wrong:.0%})" if time.wrong else ""),
        ("about " if time.estimated else "") + duration(time.seconds),
    )


def result_line(result: Result, all_peers: bool) -> str:
    peers = sorted(result.peers.items(), key=lambda peer: peer[1].seconds)
    fastest, ratio, target = ("none installed", ""), "", f"{result.target:g}x"
    if peers:
        speed_up = peers[0][1].seconds / result.seconds
        fastest, ratio = peer_cells(*peers[0]), f"{speed_up:.2f}x"
        target += " (short)" if speed_up < result.target else ""
    others = "; ".join(": ".join(peer_cells(*peer)) for peer in peers[1:])
    return line(
        result.job,
        f"{result.rows:,} x {result.queries:,}",
        duration(result.seconds),
        *fastest,
        ratio,
        target,
        "" if result.predict_cost is None else f"{result.predict_cost:.2f}",
        *([others] if all_peers else []),
    )


def ties_line(name: str, seconds: float, peak_megabytes: float) -> str:
    return line(
        name,
        f"{heavy_ties.ROWS:,} x {heavy_ties.QUERIES:,}",
        duration(seconds),
        f"{peak_megabytes:.0f} MB",
        f"seconds, under {heavy_ties.TARGET_MEGABYTES} MB",
    )


def command_row(result: dict[str, float]) -> str:
    return line(
        command_line.JOB,
        f"{command_line.STORED:,} x {command_line.ROWS:,}",
        *(duration(result[stage]) for stage in STAGES),
        f"{result['peak_megabytes']:.0f} MB ({result['peak_megabytes_of_fewer']:.0f} MB for "
        f"{command_line.FEWER_ROWS:,} queries)",
    )


def processor() -> str:
    info = Path("/proc/cpuinfo")
    fields = re.findall(r"^(.+?)\s*: (.+)", info.read_text() if info.exists() else "", re.MULTILINE)
    try:
        # A virtual machine's name for its CPU is often vague; family and model are not.
        return "{model name} (family {cpu family}, model {model})".format_map(dict(fields))
    except KeyError:
        return platform.processor() or platform.machine()


def blas_kernels() -> str:
    """Each BLAS loaded so far, under the name of the folder it came in."""
    return ", ".join(
        sorted(
            f"{pool.get('architecture', pool['internal_api'])} in "
            + Path(pool["filepath"]).parent.name.removesuffix(".libs")
            for pool in threadpool_info()
            if pool["user_api"] == "blas"
        )
    )


def versions() -> str:
    requirements = Path(__file__).with_name("requirements.txt").read_text()
    wanted = [*PACKAGES, *re.findall(r"^[\w-]+", requirements, re.MULTILINE)]
    found = [f"Python {platform.python_version()}"]
    for name in wanted:
        found += [f"{name} {package.version}" for package in metadata.distributions(name=name)][:1]
    return ", ".join(found)


def conditions(threads: int, algorithm: str, missing: Iterable[str]) -> dict[str, str]:
    """What a reader needs in order to judge or repeat the figures."""
    return {
        "CPU": processor(),
        "Threads": str(threads),
        "knnkit": f"SIMD level {knnkit.simd.level}, algorithm {algorithm}",
        "BLAS kernels": blas_kernels(),
        "Versions": versions(),
        "Peers not installed": ", ".join(sorted(missing)) or "none",
    }
