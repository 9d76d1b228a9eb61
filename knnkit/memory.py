"""Refuse a result that cannot fit, before the system has to end the process for it."""

import re
import resource
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

SMALL = 1 << 26  # Bytes that are not worth asking the system about.
ROOT = Path("/")

# For each version of Linux's control groups: its folder, its files for the limit and the use, and
# the prefix of its statistics that cover inner groups too.
_VERSION_2 = "sys/fs/cgroup", "memory.max", "memory.current", ""
_VERSION_1 = "sys/fs/cgroup/memory", "memory.limit_in_bytes", "memory.usage_in_bytes", "total_"


class TooLarge(MemoryError, ValueError):
    """A result that was refused before the memory ran out."""


def require_room(result: str, size: float, remedy: str, needed: float | None = None) -> None:
    """`needed` is what must still be allocated, if that is not just the result's size."""
    needed = size if needed is None else needed
    if needed > SMALL and needed > (free := available()):
        making = f" ({in_units(needed)} while being put together)" if size < needed else ""
        raise TooLarge(
            f"{result} would take {in_units(size)}{making}, but only {in_units(free)} of memory "
            f"is available. {remedy}."
        )


def available() -> int:
    """The bytes that this process can still take: of the machine, its container and its ulimit."""
    import psutil

    rooms = [psutil.virtual_memory().available, *_rooms_in_control_groups()]
    with suppress(OSError):  # Some sandboxes have no figures for swap.
        rooms[0] += _statistic((ROOT / "proc/meminfo").read_text(), "SwapFree:") * 1024
    limit, _ = resource.getrlimit(resource.RLIMIT_AS)
    if limit != resource.RLIM_INFINITY:
        rooms.append(limit - psutil.Process().memory_info().vms)
    return max(0, int(min(rooms)))


def resident() -> int:
    """The bytes of memory that this process occupies."""
    import psutil

    return int(psutil.Process().memory_info().rss)


def in_units(size: float) -> str:
    for unit, step in ("PB", 1e15), ("TB", 1e12), ("GB", 1e9):
        if size >= step:
            return f"{size / step:,.1f} {unit}"
    return f"{size / 1e6:.0f} MB"


def _rooms_in_control_groups() -> Iterator[int]:
    """psutil sees only the machine. A limit may be on the process's group or any group above."""
    try:
        lines = (ROOT / "proc/self/cgroup").read_text().splitlines()
    except OSError:
        return
    for line in lines:
        _, controllers, path = line.split(":", 2)
        if controllers and "memory" not in controllers.split(","):
            continue
        top, limit, used, prefix = _VERSION_1 if controllers else _VERSION_2
        group = Path(path.lstrip("/"))
        for folder in (ROOT / top / each for each in (group, *group.parents)):
            # A container does not see the groups above its own, and "max" is no limit.
            with suppress(OSError, ValueError):
                room = int((folder / limit).read_text()) - int((folder / used).read_text())
                statistics = (folder / "memory.stat").read_text()
                cached = (f"{prefix}{age}_file" for age in ("active", "inactive"))
                yield room + sum(_statistic(statistics, name) for name in cached)


def _statistic(text: str, name: str) -> int:
    found = re.search(rf"^{name}\s+(\d+)", text, re.MULTILINE)
    return int(found[1]) if found else 0
