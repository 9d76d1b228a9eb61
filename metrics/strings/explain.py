"""Spell out the edits between strings, for `Neighbors.explain`."""

from collections.abc import Iterable, Iterator
from itertools import groupby
from operator import itemgetter
from typing import Any

from rapidfuzz.distance import Postfix, Prefix

CONTEXT = 12  # Unchanged letters to keep on each side of an edit.
# The largest edit tables that take well under a second.
MOST_CELLS = 10**9
MOST_PYTHON_CELLS = 250_000
TOO_LONG = "too long to compare here"

Step = tuple[str, str, str]  # A kind, and the letters before and after.
KEPT, CHANGED, SWAPPED = "kept", "changed", "swapped"


def spell_opcodes(query: str, row: str, family: Any, substitutes: bool = True) -> str:
    """The edits that a RapidFuzz family lists, as in "[k→s]itt[e→i]n[+g]"."""
    if len(query) * len(row) > MOST_CELLS:
        return TOO_LONG
    steps = [
        (KEPT if tag == "equal" else CHANGED, query[start:stop], row[row_start:row_stop])
        for tag, start, stop, row_start, row_stop in family.opcodes(query, row)
    ]
    return _spell(steps, substitutes)


def spell_cheapest(query: str, row: str, weights: tuple[int, ...], swap_reach: float) -> str:
    """The cheapest edits. Two letters may be swapped with fewer than `swap_reach` between them."""
    head = query[: Prefix.similarity(query, row)]
    tail = query[len(query) - Postfix.similarity(query[len(head) :], row[len(head) :]) :]
    old, new = (text[len(head) : len(text) - len(tail)] for text in (query, row))
    if len(old) * len(new) > MOST_PYTHON_CELLS:
        return TOO_LONG
    steps = [*_steps_backwards(old, new, weights, swap_reach)][::-1]
    return _spell([(KEPT, head, head), *steps, (KEPT, tail, tail)], True)


def spell_word_sets(query: str, row: str) -> str:
    """The shared words, and those that only one string has."""
    ours, theirs = set(query.split()), set(row.split())
    shared, dropped, added = (
        " ".join(sorted(words)) for words in (ours & theirs, ours - theirs, theirs - ours)
    )
    return " ".join(filter(None, [_shortened(shared), _change(dropped, added, True)]))


def _steps_backwards(
    old: str, new: str, weights: tuple[int, ...], swap_reach: float
) -> Iterator[Step]:
    insert, delete, substitute = weights
    # For each cell of the table: its cost, the cell that it is reached from, and the step's kind.
    table = {(0, 0): (0, 0, 0, KEPT)}
    for i in range(len(old) + 1):
        for j in range(not i, len(new) + 1):
            moves = [(i - 1, j, delete, CHANGED), (i, j - 1, insert, CHANGED)]
            if i and j:
                is_same = old[i - 1] == new[j - 1]
                moves.insert(0, (i - 1, j - 1, *((0, KEPT) if is_same else (substitute, CHANGED))))
            if i and j and swap_reach:
                a, b = old.rfind(new[j - 1], 0, i - 1), new.rfind(old[i - 1], 0, j - 1)
                if (between := i - a + j - b - 4) < swap_reach:
                    moves.insert(1, (a, b, 1 + between, SWAPPED))
            ways = [(table[a, b][0] + c, a, b, kind) for a, b, c, kind in moves if min(a, b) >= 0]
            table[i, j] = min(ways, key=itemgetter(0))
    i, j = len(old), len(new)
    while i or j:
        _, a, b, kind = table[i, j]
        yield kind, old[a:i], new[b:j]
        i, j = a, b


def _spell(steps: Iterable[Step], substitutes: bool) -> str:
    parts = []
    for kind, run in groupby(steps, lambda step: step[0]):
        _, olds, news = zip(*run, strict=True)
        if kind == KEPT:
            parts.append(_shortened("".join(olds)))
        elif kind == SWAPPED:
            parts += [f"[{old}↔{new}]" for old, new in zip(olds, news, strict=True)]
        else:
            parts.append(_change("".join(olds), "".join(news), substitutes))
    return "".join(parts)


def _change(old: str, new: str, substitutes: bool) -> str:
    if old and new and substitutes:
        return f"[{old}→{new}]"
    return (old and f"[-{old}]") + (new and f"[+{new}]")


def _shortened(kept: str) -> str:
    return kept if len(kept) <= 2 * CONTEXT + 1 else f"{kept[:CONTEXT]}…{kept[-CONTEXT:]}"
