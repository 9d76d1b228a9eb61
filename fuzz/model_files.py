"""Fuzz `knnkit.load` with changed copies of tests/saved/, and use every model that loads.

The checksum is put right after each change, so that the checks behind it are reached.

python fuzz/model_files.py -max_total_time=120
"""

import copy
import json
import os
import sys
import tempfile
import warnings
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from typing import Any

import atheris
import numpy as np

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))

import pandas  # noqa: F401  (Imported before instrumenting, which is slow.)

with atheris.instrument_imports(include=["knnkit"], enable_loader_override=False):
    from saved_models import FOLDER, MODELS, register_plugin

    import knnkit
    from knnkit.saving import archive, models, values  # noqa: F401

Source = atheris.FuzzedDataProvider
Place = tuple[Any, Any]  # A list or dict of the manifest, and a key in it.

TYPES = ["?", "i1", "u1", "u2", "i4", "u4", "i8", "u8", "f2", "f4", "f8", "c8", "S2", "U1", "M8[s]"]
NUMBERS = [0, 1, -1, 2, 63, 64, 255, 256, 2**20, 2**20 + 1, 2**31 - 1, 2**31, 2**62, 2**63, 10**400]
FLOATS = [0.0, -0.0, 0.5, -1.0, 5e-324, 1e-300, 1e300, 1.7e308, np.inf, np.nan]
TAGS = [*values.FORMS, "$array", "$objects", "$texts", "$scalar", "$metric", "$plugin"]


def contents(name: str) -> tuple[Any, dict[str, np.ndarray]]:
    with np.load(FOLDER / f"{name}.knn") as members:
        arrays = {f"{key}.npy": members[key] for key in members if key != archive.MANIFEST}
        return json.loads(members[archive.MANIFEST].decode("utf-8", "surrogatepass")), arrays


def places(node: Any) -> list[Place]:
    keys = node if isinstance(node, dict) else range(len(node)) if isinstance(node, list) else ()
    return [place for key in keys for place in [(node, key), *places(node[key])]]


CONTENTS = {name: contents(name) for name in MODELS}
PIECES = [node[key] for manifest, _ in CONTENTS.values() for node, key in places(manifest)]
CONSTANTS = [None, True, "", "a", [], {}, 0.5, 1e300, *NUMBERS, *knnkit.list_metrics()]
CONSTANTS += [{"$decimal": "1e999999999"}, {"$float": "nan"}, {"$plugin": "length_gap"}]


def change_manifest(source: Source, manifest: Any) -> None:
    node, key = source.PickValueInList(places(manifest))
    match source.ConsumeIntInRange(0, 6):
        case 0:
            del node[key]
        case 1 | 2:
            node[key] = copy.deepcopy(source.PickValueInList(CONSTANTS))
        case 3:
            node[key] = copy.deepcopy(source.PickValueInList(PIECES))
        case 4:  # What another model has under this key is likely to get further.
            donor, _ = CONTENTS[source.PickValueInList(list(CONTENTS))]
            alike = [other[key] for other, found in places(donor) if found == key]
            node[key] = copy.deepcopy(source.PickValueInList(alike or [None]))
        case 5:
            node[key] = {source.PickValueInList(TAGS): node[key]}
        case 6:
            node[key] = [node[key], copy.deepcopy(node[key])]


def changed(source: Source, array: np.ndarray) -> np.ndarray:
    match source.ConsumeIntInRange(0, 6):
        case 0:
            return array.astype(source.PickValueInList(TYPES))
        case 1:
            sizes = [source.ConsumeIntInRange(0, 9) for _ in range(source.ConsumeIntInRange(0, 3))]
            return np.resize(array, sizes)
        case 2:
            return np.empty((source.PickValueInList([1, 10**9, 10**15]), 0), array.dtype)
        case 3:
            return np.roll(array, source.ConsumeIntInRange(1, 9))
    array = array.copy()
    start = source.ConsumeIntInRange(0, array.size)
    choices = FLOATS if array.dtype.kind == "f" else NUMBERS[:-2]
    number = np.array(source.PickValueInList(choices)).astype(array.dtype)
    array.flat[start : start + source.PickValueInList([1, 1, 3, array.size])] = number
    return array


def change_bytes(source: Source, path: Path) -> None:
    """This reaches the zip's headers and the arrays' own."""
    data = bytearray(path.read_bytes()[: -archive.CHECKSUM_SIZE])
    for _ in range(source.ConsumeIntInRange(1, 3)):
        mark = source.PickValueInList([b"PK", b"NUMPY", b"descr", b"shape", b"{"])
        start = data.find(mark, source.ConsumeIntInRange(0, len(data)))
        start = max(0, start) + source.ConsumeIntInRange(0, 48)
        patch = source.ConsumeBytes(source.ConsumeIntInRange(1, 8))
        data[start : start + len(patch)] = patch
    path.write_bytes(data + sha256(data).hexdigest().encode())


def use(model: knnkit.Neighbors, name: str, path: Path) -> None:
    example = MODELS[name]

    def search(queries: Any, algorithm: str) -> None:
        distances, indices = model.set_params(algorithm=algorithm).kneighbors(queries, 1)
        assert len(indices), "a query has no neighbour"
        assert (distances >= 0).all() and 0 <= indices.min() <= indices.max() < model.n_samples_fit_

    for call in [
        lambda: search(example.queries, "brute"),
        lambda: search(example.queries, "tree"),
        lambda: search(None, "auto"),
        lambda: model.predict(example.queries),
        lambda: model.predict(None),
        lambda: model.save(path.with_suffix(".again")),
        lambda: model.partial_fit(example.rows, example.y).predict(example.queries),
    ]:
        with suppress(ValueError, TypeError):  # The queries may no longer suit the model.
            call()


def try_one(data: bytes) -> None:
    source = Source(data)
    name = source.PickValueInList(list(CONTENTS))
    manifest, arrays = copy.deepcopy(CONTENTS[name])
    is_raw, mapped = source.ConsumeIntInRange(0, 4) == 4, source.ConsumeBool()
    for _ in range(0 if is_raw else source.ConsumeIntInRange(1, 3)):
        if arrays and source.ConsumeBool():
            member = source.PickValueInList(list(arrays))
            with suppress(ValueError, TypeError, OverflowError, RuntimeError):  # NumPy cannot.
                arrays[member] = changed(source, arrays[member])
        else:
            change_manifest(source, manifest)
    path = Path(FOLDER_IN_USE.name, "model.knn")
    archive.write(path, manifest, arrays)
    if is_raw:
        change_bytes(source, path)
    try:
        model = knnkit.load(path, mmap=mapped)
    except ValueError:
        return
    use(model, name, path)


FOLDER_IN_USE = tempfile.TemporaryDirectory()

if __name__ == "__main__":
    register_plugin()
    os.fsync = lambda descriptor: None
    warnings.simplefilter("ignore")
    atheris.Setup([*sys.argv, "-timeout=20"], try_one)
    atheris.Fuzz()
