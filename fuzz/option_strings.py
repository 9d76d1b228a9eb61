"""Fuzz `metric="name(option=value)"`, and search with every metric that a string can make.

python fuzz/option_strings.py -max_total_time=120
"""

import sys
import warnings
from contextlib import suppress

import atheris

with atheris.instrument_imports(include=["knnkit"], enable_loader_override=False):
    import knnkit
    from knnkit.registry import make_metric

    METRICS = knnkit.list_metrics()

NAMES = list(METRICS)
OPTIONS = sorted({option for metric in METRICS.values() for option in metric.options})
NUMBERS = ["0", "1", "2", "3", "-1", "0.5", "100", "1e-320", "1e308", "inf", "1e999", "9" * 400]
WORDS = ["standard", "range", "learn", "skip", "differ", "auto", "name", "age", "", "\\0", "\\d"]
CONSTANTS = [*NUMBERS, "True", "False", "None", "...", "1j", "b'a'", *map("'{}'".format, WORDS)]
KEYS = ["0", "1", "'name'", "'age'", "(0, 1)", "(0, 0)", "()", "False", "1.0", "-1", "None"]
RECORDS = [
    [[0.5, 1.0], [0.0, 0.0], [-1.0, 0.25], [1.0, 1.5]],
    ["Neustadt", "", "new town", "Łódź 😀"],
    [{1, 2}, set(), {2, "a"}, {3}],
    [{"name": name, "age": age} for name, age in [("a", 1), ("ab", None), (None, 3), ("b", 4)]],
]


def value(source: atheris.FuzzedDataProvider, depth: int) -> str:
    form = source.ConsumeIntInRange(0, 7) if depth < 4 else 0
    if form < 3:
        return source.PickValueInList(CONSTANTS)
    if form == 3:
        return repr(specification(source, depth + 1))
    if form == 4:
        return source.ConsumeUnicode(source.ConsumeIntInRange(0, 12))
    items = [value(source, depth + 1) for _ in range(source.ConsumeIntInRange(0, 3))]
    if form == 5:
        return "{" + ", ".join(f"{source.PickValueInList(KEYS)}: {item}" for item in items) + "}"
    return source.PickValueInList(["({})", "[{}]", "{{{}}}"]).format(", ".join(items))


def specification(source: atheris.FuzzedDataProvider, depth: int = 0) -> str:
    name = source.PickValueInList(NAMES)
    options = [
        f"{source.PickValueInList(list(METRICS[name].options) or OPTIONS)}={value(source, depth)}"
        for _ in range(source.ConsumeIntInRange(0, 3))
    ]
    return f"{name}({', '.join(options)})"


def try_one(data: bytes) -> None:
    source = atheris.FuzzedDataProvider(data)
    is_raw = source.ConsumeIntInRange(0, 3) == 0
    text = source.ConsumeUnicode(len(data)) if is_raw else specification(source)
    try:
        make_metric(text)
    except ValueError:
        return
    for rows in RECORDS:
        with suppress(ValueError, TypeError):  # The metric takes other records.
            model = knnkit.Neighbors(text, 2, algorithm="tree").fit(rows, [0, 1, 0, 1])
            distances, indices = model.kneighbors(rows)
            assert indices.shape == (len(rows), 2), text
            assert (distances >= 0).all() and indices.max() < len(rows), text
            model.predict(None)


if __name__ == "__main__":
    warnings.simplefilter("error")
    atheris.Setup([*sys.argv, "-timeout=20"], try_one)
    atheris.Fuzz()
