"""What the commands say on standard error."""

import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager

# The library's errors name its parameters; these are the options that set them.
_OPTIONS = {
    r'\b(metric|strategy|scale)="(\w+)"': r"--\1 \2",
    r"\btest=\(queries, answers\)": "--test FILE",
    r"\bmetric=\{column: metric, \.\.\.\}": "--metric \"mixed(fields={'COLUMN': 'METRIC'})\"",
    r"\b(metric|scoring|radius|scale)=(?=['\d-])": r"--\1 ",
    r"\bn_neighbors\b": "k",
    r"\bn_samples_fit = ": "",
    r"\bX has\b": "The data has",
    r"\by has\b": "The target has",
}


_held: list[str] = []


def say(text: str) -> None:
    """A terminal hears it at once. A log hears it on success, so that a mistake is one line."""
    from knnkit.display import plain

    if sys.stderr.isatty():
        print(plain(text), file=sys.stderr)
    else:
        _held.append(plain(text))


def show(result: object) -> None:
    """Print a result, below what was said on the way to it."""
    _release()
    print(result)


@contextmanager
def speaking() -> Iterator[None]:
    _held.clear()
    yield
    _release()


def _release() -> None:
    sys.stderr.writelines(f"{line}\n" for line in _held)
    _held.clear()


def reworded(text: str) -> str:
    for parameter, option in _OPTIONS.items():
        text = re.sub(parameter, option, text)
    return text
