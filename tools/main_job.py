"""A user's first program. It needs no extras, and is also type-checked against the wheel."""

from typing import assert_type

import numpy as np

import knnkit
from knnkit import Neighbors, compare
from knnkit.datasets import load_iris, load_towns
from knnkit.metrics import Levenshtein

names, countries = load_towns(return_X_y=True)
model = Neighbors(Levenshtein(), n_neighbors=5).fit(names, countries)
assert_type(model, Neighbors)
model.save("towns.knn")
loaded = assert_type(knnkit.load("towns.knn"), Neighbors)
predictions = assert_type(loaded.predict(["Villeneuve", "Neustadt"]), np.ndarray)
assert predictions.tolist() == ["France", "Germany"]
assert model.explain("Villeneuve").prediction == "France"
assert assert_type(knnkit.distance("kitten", "sitting", "levenshtein"), float) == 3

assert compare(names, countries).best_params_["metric"] == "tfidf"
assert assert_type(compare(*load_iris(return_X_y=True)).best_score_, float) > 0.95
