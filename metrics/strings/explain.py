"""Spell out the edits between strings, for `Neighbors.explain`."""

from itertools import groupby

from rapidfuzz.distance import Levenshtein

from knnkit.records import Strings

CONTEXT = 12  # Unchanged letters to keep on each side of an edit.


def list_edits(query: Strings, rows: Strings) -> list[str]:
    """The fewest edits that turn the query into each row, as in "[k→s]itt[e→i]n[+g]"."""
    (text,) = query.to_python()
    return [_edits(text, row) for row in rows.to_python()]


def _edits(query: str, row: str) -> str:
    if query == row:
        return "the same"
    parts = []
    for is_equal, run in groupby(Levenshtein.opcodes(query, row), lambda op: op.tag == "equal"):
        steps = list(run)
        old = query[steps[0].src_start : steps[-1].src_end]
        new = row[steps[0].dest_start : steps[-1].dest_end]
        if is_equal:
            parts.append(
                old if len(old) <= 2 * CONTEXT + 1 else f"{old[:CONTEXT]}…{old[-CONTEXT:]}"
            )
        else:
            parts.append(f"[{old}→{new}]" if old and new else f"[-{old}]" if old else f"[+{new}]")
    return "".join(parts)
