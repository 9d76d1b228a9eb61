"""Run the user's own code, and say where it has failed."""

import importlib
import os
import runpy
from traceback import walk_tb

FILE_MODULE = "<plugin>"  # What a file is called while it runs.

_packages = {FILE_MODULE}


def load(plugin: str) -> None:
    if plugin.endswith(".py") or os.path.isfile(plugin):
        runpy.run_path(plugin, run_name=FILE_MODULE)
    else:
        _packages.add(plugin.partition(".")[0])
        importlib.import_module(plugin)


def failure(error: BaseException) -> str | None:
    """One line for an error that a plugin's code raised, or None if it came from elsewhere."""
    from importlib.metadata import entry_points

    installed = {point.module.partition(".")[0] for point in entry_points(group="knnkit.metrics")}
    cause: BaseException | None = error
    while cause is not None:
        for frame, line in reversed(list(walk_tb(cause.__traceback__))):
            if frame.f_globals.get("__name__", "").partition(".")[0] in _packages | installed:
                place = f"{frame.f_code.co_filename}, line {line}"
                return f"The plugin {place}, raised {type(cause).__name__}: {cause}"
        cause = cause.__cause__
    return None
