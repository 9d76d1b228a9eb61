"""Import an optional dependency, or name the extra that brings it."""

from importlib import import_module
from types import ModuleType


def require(module: str, extra: str, purpose: str) -> ModuleType:
    """`purpose` starts the error's sentence, as "Plotting" does."""
    package = module.partition(".")[0]
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        if (error.name or package).partition(".")[0] != package:
            raise  # The package is there, and something that it needs is not.
        raise ModuleNotFoundError(
            f"{purpose} needs {package}, which is not installed. Install it with: "
            f"pip install 'knnkit[{extra}]'",
            name=package,
        ) from None
