"""The `knnkit` command.

`app` and `options` declare it, and import nothing heavy so that --help is quick. A file goes
through `sources`, `layout`, `table` and `columns`, and results leave through `output`.
"""

import sys
from collections.abc import Sequence

from knnkit import extras

MISTAKE = 2
_EXTRA = ("click", "chardet", "clevercsv", "matplotlib", "pandas", "pyarrow", "python_calamine")


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command, and return its exit status."""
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
