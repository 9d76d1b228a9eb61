"""A metric's options: which it takes, and how they are written in its name."""

import ast
import inspect
from collections.abc import Mapping
from functools import lru_cache
from inspect import Parameter
from typing import Any, NamedTuple

from knnkit.limits import LONGEST_SPECIFICATION

REQUIRED = ...  # Stands for the default of an option that has none.


class Options(NamedTuple):
    defaults: dict[str, Any]
    takes_any: bool = False

    def check(self, name: str, given: Mapping[str, Any]) -> None:
        """Refuse an unknown option, or the lack of a required one."""
        for option in given:
            if option not in self.defaults and not self.takes_any:
                known = ", ".join(sorted(self.defaults))
                remedy = f"Its options are: {known}" if known else "It has no options"
                raise ValueError(
                    f"The metric {name} has no option {option!r}. {remedy}. Leave {option} out, "
                    "or choose a metric that takes it."
                )
        for option, default in self.defaults.items():
            if default is REQUIRED and option not in given:
                raise TypeError(
                    f"The metric {name} needs the option {option!r}. Give it a value, as in "
                    f"{name}({option}=...)."
                )


@lru_cache(maxsize=256)
def options_of(metric_class: type) -> Options:
    """The arguments of a class's `__init__`."""
    init = metric_class.__init__  # type: ignore[misc]
    return Options({}) if init is object.__init__ else keywords_of(init, 1)


def keywords_of(function: Any, n_leading: int) -> Options:
    """The arguments that a function takes by name, after its first few, which it must accept."""
    try:
        signature = inspect.signature(function)
    except ValueError:  # Compiled functions may have no signature.
        return Options({}, takes_any=True)
    leading = signature.bind_partial(*[None] * n_leading).arguments
    rest = [each for each in signature.parameters.values() if each.name not in leading]
    defaults = {
        each.name: REQUIRED if each.default is Parameter.empty else each.default
        for each in rest
        if each.kind in (Parameter.POSITIONAL_OR_KEYWORD, Parameter.KEYWORD_ONLY)
    }
    return Options(defaults, any(each.kind is Parameter.VAR_KEYWORD for each in rest))


def write(name: str, options: Mapping[str, Any]) -> str:
    written = ", ".join(f"{option}={value!r}" for option, value in options.items())
    return f"{name}({written})" if written else name


def parse(text: str) -> tuple[str, dict[str, Any]]:
    """Split "minkowski(p=3)" into a name and options. Nothing in it is evaluated."""
    if len(text) > LONGEST_SPECIFICATION:
        raise ValueError(
            f"Cannot read metric={text[:100]!r}..., which has over {LONGEST_SPECIFICATION:,} "
            "characters. Pass a Metric instead."
        )
    if "(" not in text:
        return text.strip(), {}
    try:
        match ast.parse(text.strip(), mode="eval").body:
            case ast.Call(func=ast.Name(id=name), args=[], keywords=keywords):
                options = {word.arg: _literal(word.value) for word in keywords if word.arg}
                if len(options) == len(keywords):
                    return name, options
        raise ValueError
    except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
        raise ValueError(
            f"Cannot read metric={text[:100]!r}. Write a name and plain values for its options, "
            "as in 'minkowski(p=3)'."
        ) from None


def _literal(node: ast.expr) -> Any:
    return (
        float("inf") if isinstance(node, ast.Name) and node.id == "inf" else ast.literal_eval(node)
    )
