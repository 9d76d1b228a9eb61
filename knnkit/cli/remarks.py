"""What was done about some lines of a file."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from knnkit.cli.messages import say
from knnkit.display import listed, plain

MOST_LINES = 5


@dataclass
class _Remark:
    example: str | None
    first_lines: list[int] = field(default_factory=list)
    n_lines: int = 0


class Remarks:
    """Each remark is made once, however many batches it applies to. Line 0 is no line."""

    def __init__(self, file: str, row_word: str) -> None:
        self._file, self._row_word = file, row_word
        self._remarks: dict[str, _Remark] = {}

    def add(self, text: str, lines: Any, example: str | None = None) -> None:
        if len(lines):
            remark = self._remarks.setdefault(text, _Remark(example))
            remark.first_lines += list(lines[: MOST_LINES - len(remark.first_lines)])
            remark.n_lines += len(lines)

    def lines(self, lines: Sequence[int], n_lines: int | None = None) -> str:
        n_lines = n_lines or len(lines)
        shown = [str(line) for line in lines[:MOST_LINES]]
        shown += [f"{n_lines - len(shown):,} more"] * (n_lines > len(shown))
        return f"{self._row_word}{'s' * (n_lines > 1)} {listed(shown, len(shown))}"

    def flush(self) -> None:
        for text, remark in self._remarks.items():
            lines = f", {self.lines(remark.first_lines, remark.n_lines)}"
            example = "" if remark.example is None else f" ({plain(remark.example, 40)!r})"
            say(f"{self._file}{lines if any(remark.first_lines) else ''}{example}: {text}.")
        self._remarks.clear()

    @contextmanager
    def naming_lines(self, lines: Sequence[int]) -> Iterator[None]:
        """Turn the row numbers in the library's errors into the file's line numbers."""

        def as_line(found: re.Match[str]) -> str:
            row = int(found[1])
            return f"at {self.lines([lines[row]])}" if row < len(lines) and lines[row] else found[0]

        try:
            yield
        except (TypeError, ValueError) as error:
            raise ValueError(re.sub(r"\bat row (\d+)", as_line, str(error))) from error
