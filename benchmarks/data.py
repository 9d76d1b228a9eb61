"""Reading data sets and holding out queries. Everything random is seeded."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

EXAMPLES = Path(__file__).resolve().parent.parent / "examples"


@dataclass(frozen=True)
class Data:
    """Stored rows and queries, as the objects a user would hold."""

    rows: Any
    queries: Any
    labels: np.ndarray | None = None


def seeded() -> np.random.Generator:
    """A fresh generator, so that no job's data depend on which jobs ran before it."""
    return np.random.default_rng(0)


@cache
def read(folder: Path, name: str) -> pd.DataFrame:
    """The file `name.csv` or `name.csv.gz`, whose last column is the label."""
    path = folder / f"{name}.csv"
    if not path.exists():
        path = path.with_suffix(".csv.gz")
    # "NA" is Namibia and "null" is a word: only an empty field is missing.
    return pd.read_csv(path, keep_default_na=False, na_values=[""])


def count(records: Any) -> int:
    """The number of records; `len` refuses sparse matrices."""
    return len(records) if isinstance(records, list) else records.shape[0]


def take(records: Any, positions: np.ndarray) -> Any:
    """The records at these positions, in the kind of container they came in."""
    if isinstance(records, list):
        return [records[i] for i in positions.tolist()]
    if isinstance(records, pd.DataFrame):
        return records.iloc[positions].reset_index(drop=True)
    return records[positions]


def hold_out(records: Any, queries: int, labels: Any = None) -> Data:
    """Take a random part as the queries. The rest keep their order, as a user's file would."""
    shuffled = seeded().permutation(count(records))
    stored = np.sort(shuffled[queries:])
    return Data(
        rows=take(records, stored),
        queries=take(records, shuffled[:queries]),
        labels=None if labels is None else np.asarray(labels)[stored],
    )


def texts(folder: Path, name: str, queries: int) -> Data:
    """The first column of a file as strings, labelled by the last."""
    table = read(folder, name)
    return hold_out(table.iloc[:, 0].tolist(), queries, table.iloc[:, -1])


def towns() -> Data:
    return texts(EXAMPLES, "towns", 1_000)


def fingerprints(folder: Path) -> Data:
    """Molecules as a boolean matrix of 2,048 columns."""
    table = read(folder, "hiv_fingerprints")
    packed = np.frombuffer(bytes.fromhex("".join(table["morgan2048_hex"])), np.uint8)
    bits = np.unpackbits(packed.reshape(len(table), -1), axis=1).astype(bool)
    return hold_out(bits, 3_000, table["active"])


def random_bits(density: float) -> Data:
    return hold_out(seeded().random((53_000, 256)) < density, 3_000)
