"""Python finds the source tree first when it starts in a clone, and that alone cannot run."""

import sys
from importlib.machinery import PathFinder
from importlib.util import module_from_spec
from pathlib import Path


def use_installed_copy() -> None:
    """Make `import knnkit` give what it gives in any other folder."""
    clone = Path(__file__).resolve().parent.parent
    elsewhere = [folder for folder in sys.path if Path(folder).resolve() != clone]
    spec = PathFinder.find_spec("knnkit", elsewhere)
    if spec is None or spec.loader is None or not _is_installed(spec.origin):
        raise ImportError(
            f"{clone} holds knnkit's source, which is not installed for {sys.executable}. "
            "Run `pip install .` there, or `make build` and then .venv/bin/python."
        )
    sys.modules["knnkit"] = installed = module_from_spec(spec)
    spec.loader.exec_module(installed)


def _is_installed(origin: str | None) -> bool:
    return origin is not None and Path(origin).with_name("metrics").is_dir()
