"""Pictures, the page and printed tables, in which users' text stays text."""

import re
import subprocess
import sys
from html.parser import HTMLParser

import numpy as np
import pytest
from matplotlib import pyplot
from matplotlib.figure import Figure
from matplotlib.text import Text
from sklearn.metrics import confusion_matrix
from sklearn.model_selection import KFold, cross_val_predict

from knnkit import Neighbors, compare, extras
from knnkit.datasets import load_iris, load_penguins, load_towns
from knnkit.display import Grid, as_text, plain
from knnkit.metrics import Minkowski
from knnkit.plots import decision_regions

IRIS = load_iris(return_X_y=True)
AWKWARD = ["<script>alert(1)</script>", r"_$\frac{$ & \$", 'a"\x1b[2J\n\u202e\ud800']


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.links, self.text, self.rows = set(), [], "", []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]
        self.rows += [[]] * (tag == "tr")

    def handle_data(self, data):
        self.text += data
        if self.lasttag == "td" and data.strip():
            self.rows[-1].append(data)


@pytest.fixture
def ax():
    return Figure().subplots()


def drawn_texts(ax):
    ax.figure.draw_without_rendering()
    return [text.get_text().replace(r"\$", "$") for text in ax.findobj(Text)]


def awkward_result():
    X = [f"{text}{number % 4}" for number, text in enumerate(AWKWARD * 6)]
    y = AWKWARD * 5 + AWKWARD[::-1]

    def metric(a, b):
        return abs(len(a) - len(b))

    metric.__name__ = AWKWARD[1]
    return X, compare(X, y, [metric, "levenshtein"], n_neighbors=[1, 3], cv=2)


def test_control_characters_are_spelt_out():
    assert plain(AWKWARD[2]) == r'a"\x1b[2J\n\u202e\ud800'
    assert plain("Zoë 中 می\u200cشود") == "Zoë 中 می\u200cشود"
    X, result = awkward_result()
    for shown in (result, result.best_estimator_.explain(X[2])):
        assert all(line.isprintable() for line in str(shown).split("\n"))


def test_wide_letters_keep_columns_in_line():
    assert as_text([Grid(["a", "b"], [["東京", "x"], ["e\u0301", "y"]])]).splitlines() == [
        "a     b",
        "東京  x",
        "e\u0301     y",
    ]


def test_markup_stays_text(tmp_path):
    X, result = awkward_result()
    result.to_html(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    for html in (page, result.best_estimator_.explain(X[0])._repr_html_()):
        assert "script" not in Page(html).tags and AWKWARD[0] in Page(html).text
    assert all(plain(text) in Page(page).text for text in AWKWARD)
    notebook = result._repr_html_()
    assert AWKWARD[1] in Page(notebook).text and not re.search(r"\$[^<]*\$", notebook)


def test_dollars_in_pictures_are_not_mathematics():
    X, result = awkward_result()
    model = Neighbors(n_neighbors=3).fit(np.eye(3)[:, :2], AWKWARD)
    pictures = [result.plot, result.plot_errors, result.best_estimator_.explain(X[1]).plot]
    for draw in [*pictures, model.explain([0, 0]).plot, lambda ax: decision_regions(model, ax)]:
        ax = Figure().subplots()
        assert draw(ax) is ax
        assert any(AWKWARD[1] in text for text in drawn_texts(ax))


def test_the_page_is_whole_and_rebuilds_the_winner():
    X, y = IRIS[0].copy(), IRIS[1]
    folds = KFold(3, shuffle=True, random_state=0)
    result = compare(X, y, [Minkowski(p=3)], [7], class_weight="balanced", cv=folds)
    X[:] = 0  # The result has its own copy.
    page, X = Page(result.to_html()), IRIS[0]
    assert page.links and all(link.startswith("data:") for link in page.links)
    names = {"X": X, "y": y}
    exec(re.search(r"from knnkit import.*?\.fit\(X, y\)", page.text, re.DOTALL)[0], names)
    assert (names["model"].predict_proba(X) == result.best_estimator_.predict_proba(X)).all()

    predicted = cross_val_predict(result.best_estimator_, X, y, cv=folds)
    for label, counts in zip(np.unique(y), confusion_matrix(y, predicted), strict=True):
        assert [label, *(str(count or "·") for count in counts)] in page.rows
    shares = cross_val_predict(result.best_estimator_, X, y, cv=folds, method="predict_proba")
    worst = (shares.max(axis=1) * (predicted != y)).argmax()
    assert re.search(r"Row \d+ is \w+", page.text)[0] == f"Row {worst} is {y[worst]}"


@pytest.mark.parametrize("options", [{"cv": "loo"}, {"cv": KFold(2)}, {"test": ([[9.5]], [30.5])}])
def test_mistakes_list_neighbours_by_their_row_in_x(options):
    X, y = [[0.0], [1], [2], [8], [10], [20]], [0.5, 1, 2, 3, 4, 99]
    options["scoring"] = "neg_mean_absolute_error"
    page = Page(compare(X, y, ["euclidean"], 1, scale=[None], **options).to_html())
    assert "Residuals" in page.text
    listed = [row for row in page.rows if row and row[0].isdecimal()]
    assert listed and all(X[int(row[0])] == [float(row[1])] and row[2] != "0" for row in listed)


def test_the_curves_are_the_scores(ax):
    result = compare(*IRIS, ["euclidean", "chebyshev"], [5, 1, 9])
    frame = result.to_frame().query("metric == @result.best_params_['metric']")
    frame = frame[frame["weights"] == result.best_params_["weights"]]
    frame = frame[frame["scale"].isna() == (result.best_params_["scale"] is None)]
    expected = frame.sort_values("n_neighbors")[["n_neighbors", "mean_test_score"]]
    assert result.plot(ax).lines[0].get_xydata().tolist() == expected.to_numpy().tolist()


def test_of_many_classes_those_confused_are_drawn(ax):
    X, y = np.arange(50).repeat(4)[:, None], np.arange(50).repeat(4)
    X[y == 47] = 41
    texts = drawn_texts(compare(X, y, ["euclidean"], 1, cv=2).plot_errors(ax))
    assert {"41", "47", "Held-out records: 20 of 50 classes"} <= set(texts)


def test_the_circle_is_the_metrics_own(ax):
    explanation = Neighbors("manhattan", 9).fit(IRIS[0][:, :2], IRIS[1]).explain([6, 3.25])
    outline = explanation.plot(ax).collections[0].get_paths()[0].vertices
    assert abs(outline - [6, 3.25]).sum(axis=1) == pytest.approx(explanation.distances[-1], 0.05)


def test_neighbours_of_every_kind_are_drawn():
    nobody = Neighbors(n_neighbors=None, radius=0.1, fallback="none")
    for explanation, expected in [
        (Neighbors(scale="standard").fit(*IRIS).explain(IRIS[0][70]), "4 columns, projected"),
        (Neighbors(strategy="mean").fit(IRIS[0], IRIS[0][:, 0]).explain([5] * 4), "Prediction"),
        (Neighbors(n_neighbors=1).fit([[1, 2, 3]]).explain([1, 2, 3]), "Neighbours"),
        (Neighbors().fit(*load_towns(return_X_y=True)).explain("Villeneuve"), "Villebarou"),
        (Neighbors(n_neighbors=1).fit([{1, 2}, {3}], [0, 1]).explain({1}), "{1, 2}"),
        (Neighbors().fit(*load_penguins(return_X_y=True)).explain({"year": 2007}), "row 0"),
        (nobody.fit(IRIS[0][:, :2], IRIS[1]).explain([0, 0]), "Prediction: none"),
        (nobody.fit(["a"], ["b"]).explain("z"), "Prediction: none"),
    ]:
        assert any(expected in text for text in drawn_texts(explanation.plot(Figure().subplots())))


def test_decision_regions_are_the_predictions(ax):
    model = Neighbors(n_neighbors=None, radius=0.6).fit([[0, 0], [1, 1]], ["b", "a"])
    regions = decision_regions(model, ax).collections[-1].get_array()
    assert (regions[0, 0], regions[-1, -1]) == (1, 0) and regions[0, -1] is np.ma.masked
    with pytest.raises(ValueError, match="two columns of numbers"):
        decision_regions(Neighbors().fit(*IRIS))


def test_without_axes_there_is_a_new_figure():
    figure = Neighbors(n_neighbors=1).fit(["a"]).explain("b").plot().figure
    assert figure.number in pyplot.get_fignums()
    pyplot.close(figure)


def test_a_missing_extra_is_named(monkeypatch):
    result = compare(*IRIS, ["euclidean"], 1)
    for module in ("matplotlib", "matplotlib.pyplot", "matplotlib.figure", "pandas"):
        monkeypatch.setitem(sys.modules, module, None)
    for work in (result.plot, result.plot_errors, result.to_html):
        with pytest.raises(ImportError, match=r"needs matplotlib.*knnkit\[plot\]"):
            work()
    with pytest.raises(ImportError, match=r"knnkit\[pandas\]"):
        result.to_frame()
    assert extras.require("json", "none", "Reading").loads("1") == 1


def test_nothing_heavy_is_imported_before_it_is_needed():
    code = """import sys, knnkit
assert "numpy" not in sys.modules
print(knnkit.compare([[0], [1], [2], [3]], [0, 0, 1, 1]).best_estimator_.explain([1]))
assert not {"matplotlib", "tqdm"} & set(sys.modules)"""
    subprocess.run([sys.executable, "-c", code], check=True, capture_output=True)
