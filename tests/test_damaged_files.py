"""A damaged file, or a sound one with inconsistent contents, is a ValueError and never a crash."""

import io
import json
import pickle
import zipfile
from contextlib import suppress

import numpy as np
import pytest
from saved_models import FOLDER, MODELS, register_plugin

import knnkit
from knnkit import memory, registry
from knnkit.saving import archive


@pytest.fixture
def path(tmp_path, monkeypatch):
    register_plugin()
    monkeypatch.setattr("os.fsync", lambda descriptor: None)
    return tmp_path / "model.knn"


def contents(name):
    with np.load(FOLDER / f"{name}.knn") as members:
        arrays = {f"{key}.npy": members[key] for key in members if key != archive.MANIFEST}
        return json.loads(members[archive.MANIFEST]), arrays


@pytest.mark.parametrize("mmap", [False, True])
def test_a_flipped_bit_or_a_truncation_anywhere_is_noticed(path, mmap):
    data = (FOLDER / "strings.knn").read_bytes()
    for place in range(mmap, len(data), 5):
        flipped = bytearray(data)
        flipped[place] ^= 1 << place % 8
        for damaged in flipped, data[:place]:
            path.write_bytes(damaged)
            with pytest.raises(ValueError, match=r"model\.knn' is damaged"):
                knnkit.load(path, mmap=mmap)


def test_other_files_are_refused(path):
    arrays = io.BytesIO()
    np.savez(arrays, np.arange(3))
    sound = (FOLDER / "strings.knn").read_bytes()
    for data in pickle.dumps(knnkit.Neighbors()), arrays.getvalue(), b"a,b\n1,2\n", sound + b"\n":
        path.write_bytes(data)
        with pytest.raises(ValueError, match="not a knnkit model"):
            knnkit.load(path)


def test_a_newer_format_says_so_whatever_else_has_changed(path):
    with zipfile.ZipFile(path, "w") as file:
        file.writestr(archive.MANIFEST, json.dumps({"format": "knnkit model", "version": 99}))
    with pytest.raises(ValueError, match=r"version 99, which is newer .* Upgrade knnkit"):
        knnkit.load(path)


@pytest.mark.parametrize("value", [{"$plugin": "os.system"}, {"$scalar": ["O", 1]}, {"$code": ""}])
def test_a_file_names_no_code(path, value):
    manifest, arrays = contents("strings")
    archive.write(path, manifest | {"notes": value}, arrays)
    with pytest.raises(ValueError, match="damaged"):
        knnkit.load(path)


HUGE = {"$decimal": "1e999999999"}


@pytest.mark.parametrize(
    ("value", "fault"),
    [
        ([{"$array": "long.npy"}] * 100, "larger than it is"),
        ({"$array": "empty.npy"}, "empty array is huge"),
        ({"$objects": [[10**12, 0], []]}, "empty array is huge"),
        ({"$dict": [{"$array": "empty.npy"}]}, "damaged"),
        ({"$complex": {"$array": "long.npy"}}, "not a value"),
        ({"$timestamp": [{"$scalar": ["M8[s]", 0]}, "dateutil/UTC"]}, "not a value"),
        ({"$scalar": ["i8", HUGE]}, "not a value"),
        ({"$scalar": ["U1", ["a", "b"]]}, "not a value"),
    ],
)
def test_a_small_file_asks_for_no_more_than_it_holds(path, value, fault):
    manifest, arrays = contents("strings")
    arrays |= {"long.npy": np.zeros(1000), "empty.npy": np.zeros((10**12, 0))}
    archive.write(path, manifest | {"rows" if "huge" in fault else "notes": value}, arrays)
    with pytest.raises(ValueError, match=fault):
        knnkit.load(path)


def test_a_size_in_a_file_is_not_taken_at_its_word(path):
    manifest, arrays = contents("strings")
    manifest["parameters"]["n_jobs"] = 10**6
    archive.write(path, manifest | {"notes": {"$scalar": ["<U500000000", "a"]}}, arrays)
    model = knnkit.load(path)
    assert (model.notes.dtype, model.n_jobs) == ("U1", 4096)
    manifest, arrays = contents("mixed")
    manifest["records"] |= {"names": None, "width": 2**62}
    archive.write(path, manifest, arrays)
    with pytest.raises(ValueError, match="unknown columns"):
        knnkit.load(path)


def test_a_model_that_does_not_fit_in_memory_can_be_mapped(monkeypatch):
    monkeypatch.setattr(memory, "SMALL", 10)
    monkeypatch.setattr(memory, "available", lambda: 100)
    with pytest.raises(memory.TooLarge, match="Pass mmap=True"):
        knnkit.load(FOLDER / "mahalanobis.knn")
    assert knnkit.load(FOLDER / "mahalanobis.knn", mmap=True).n_samples_fit_ == 5


def changed(array, place, value):
    array = array.copy()
    array.flat[place] = value
    return array


@pytest.mark.parametrize(
    ("name", "key", "change", "fault"),
    [
        ("vectors", "values", lambda a: changed(a, 3, np.nan), "values are out of range"),
        ("vectors", "values", lambda a: a.astype("f2"), "wrong type"),
        ("vectors", "values", lambda a: a[:, :1], "wrong number of columns"),
        ("vectors", "values", lambda a: a[:-1], "labels have the wrong shape"),
        ("sparse", "columns", lambda a: changed(a, -1, 1 << 30), "columns are out of range"),
        ("sparse", "columns", lambda a: a[::-1], "out of order"),
        ("sparse", "values", lambda a: changed(a, 0, 0), "lists a zero"),
        ("strings", "offsets", lambda a: changed(a, 1, 1 << 40), "offsets do not fit"),
        ("strings", "letters", lambda a: a[:-1], "offsets do not fit"),
        ("strings", "letters", lambda a: a.astype("u4") << 20, "letters are out of range"),
        ("sets", "codes", lambda a: changed(a, 0, -1), "codes are out of range"),
        ("sets", "codes", np.zeros_like, "repeats a code"),
        ("flags", "bits", np.invert, "past the last column"),
        ("categories", "codes", lambda a: changed(a, 0, 200), "codes are out of range"),
        ("mixed", "codes", lambda a: changed(a, 0, -2), "codes are out of range"),
        ("mixed", "codes", lambda a: a[:, 1:], "not every field"),
    ],
)
def test_inconsistent_records_are_named(path, name, key, change, fault):
    manifest, arrays = contents(name)
    member = manifest["records"][key]["$array"]
    archive.write(path, manifest, arrays | {member: change(arrays[member])})
    with pytest.raises(ValueError, match=fault):
        knnkit.load(path)


def variants(manifest, arrays):
    """The contents with one array, one entry of the manifest or the metric changed."""
    for member, array in arrays.items():
        others = [array[:-1], array[:0], array[..., :1], array[None], np.repeat(array, 2, -1)]
        if array.dtype.kind in "iu":
            others += [np.full_like(array, np.iinfo(array.dtype).max), array.astype("f8"), ~array]
        if array.dtype.kind == "f":
            others += [array * np.nan, -array, array * 0, array.astype("f4")]
        yield from ((manifest, arrays | {member: other}) for other in others)
    yield from ((other, arrays) for other in _edits(manifest))
    for name in filter(registry.built_in, registry.names()):
        metric = manifest["metric"] | {"name": name, "options": {}}
        yield manifest | {"metric": metric}, arrays


def _edits(node):
    if isinstance(node, dict):
        for key in node.keys() - {"parameters", "options"}:
            yield from (node | {key: other} for other in _edits(node[key]))
    elif isinstance(node, list) and node:
        yield from (node[1:], node + node[:1])
        yield from ([other, *node[1:]] for other in _edits(node[0]))
    elif type(node) is int:
        yield from (-1, node + 1, 1 << 62)
    yield None


@pytest.mark.parametrize("name", MODELS)
def test_whatever_loads_can_be_searched(path, name):
    queries = MODELS[name].queries
    for manifest, arrays in variants(*contents(name)):
        archive.write(path, manifest, arrays)
        try:
            model = knnkit.load(path)
        except ValueError:
            continue
        for X in queries, None:
            with suppress(ValueError, TypeError):  # The queries may no longer suit the records.
                assert model.kneighbors(X, 1)[1].max() < model.n_samples_fit_
                model.predict(X)
