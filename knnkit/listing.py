"""Describe the metrics that can be used by name."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple


class MetricInfo(NamedTuple):
    name: str
    kinds: tuple[str, ...]  # The kinds of record that it takes; none means any.
    options: dict[str, Any]  # With their defaults, or `...` where there is none.
    description: str
    aliases: tuple[str, ...]


class MetricList(Mapping[str, MetricInfo]):
    """An installed plugin is imported only when its details are asked for."""

    def __init__(self, names: list[str], describe: Callable[[str], MetricInfo]) -> None:
        self._names, self._describe = names, describe

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)

    def __contains__(self, name: object) -> bool:
        return name in self._names

    def __getitem__(self, name: str) -> MetricInfo:
        if name not in self:
            raise KeyError(name)
        return self._describe(name)

    def __repr__(self) -> str:
        lines = []
        for info in self.values():
            kinds = ", ".join(info.kinds) or "any records"
            lines.append(f"{', '.join([info.name, *info.aliases])} [{kinds}]")
            if info.description:
                lines.append(f"    {info.description}")
            if info.options:
                shown = [f"{k}={'...' if v is ... else repr(v)}" for k, v in info.options.items()]
                lines.append(f"    Options: {', '.join(shown)}")
        return "\n".join(lines)
