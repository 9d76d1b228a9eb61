"""A progress bar on standard error, once work has proved long and if someone is watching."""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from multiprocessing import parent_process
from time import monotonic
from typing import Any, Self

PATIENCE = 2.0  # Seconds of work before a bar that nobody asked for appears.

_is_part = ContextVar("is_part", default=False)


class Progress:
    """Counts steps, from any thread. `shown=None` leaves it to the clock and the terminal."""

    def __init__(self, total: int, title: str, unit: str, shown: bool | None = None) -> None:
        self._total, self._title, self._unit = total, title, unit
        self._done, self._started, self._lock = 0, monotonic(), threading.Lock()
        self._bar: Any = self._open() if shown else None
        self._may_open = shown is None and not _is_part.get()
        self._thread = threading.get_ident()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        if self._bar is not None:
            self._bar.close()

    def advance(self, steps: int = 1) -> None:
        with self._lock:
            self._done += steps
            if self._bar is not None:
                self._bar.update(steps)
            elif self._may_open and monotonic() - self._started >= PATIENCE:
                self._may_open = False
                # Bars from a pool's workers would overwrite one another.
                in_main = self._thread == threading.main_thread().ident and not parent_process()
                if in_main and self._done < self._total and _is_watched():
                    self._bar = self._open()

    def _open(self) -> Any:
        from tqdm import tqdm

        return tqdm(
            total=self._total,
            initial=self._done,
            desc=self._title,
            unit=f" {self._unit}",
            leave=False,
        )


@contextmanager
def without_inner_bars() -> Iterator[None]:
    """For work whose searches are steps of something larger."""
    token = _is_part.set(True)
    try:
        yield
    finally:
        _is_part.reset(token)


def _is_watched() -> bool:
    if type(sys.stderr).__module__.startswith("ipykernel"):  # A notebook.
        return True
    try:
        return sys.stderr.isatty()
    except (AttributeError, ValueError):  # There is no stream, or it is closed.
        return False
