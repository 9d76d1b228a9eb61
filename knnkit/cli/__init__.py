"""The `knnkit` command.

`app` and `options` declare it, and import nothing heavy so that --help is quick. A file goes
through `sources`, `quoting`, `layout`, `table` and `columns`, and results leave through `output`.
"""

import atexit
import gc
import sys
from collections.abc import Sequence

from knnkit import extras

MISTAKE = 2
_EXTRA = ("click", "chardet", "clevercsv", "matplotlib", "pandas", "pyarrow", "python_calamine")


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command, and return its exit status."""
    if arguments is None:
        # As a program, a fifth of a short run would go on searching imported modules for garbage.
        gc.set_threshold(200_000)
        atexit.register(gc.freeze)
    try:
        from knnkit.cli.app import run

        return run(arguments)
    except ModuleNotFoundError as error:
        if error.name not in _EXTRA:
            raise
        try:
            extras.require(error.name, "cli", "The knnkit command")
        except ModuleNotFoundError as explained:
            print(f"knnkit: {explained}", file=sys.stderr)
        return MISTAKE
