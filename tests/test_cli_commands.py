"""The commands give the library's answers, and say what they did."""

import errno
import io
import json
import os
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from shell import EXAMPLES, IRIS, PENGUINS, TOWNS, attempt, fit, mistake, predict, run, write

import knnkit
from knnkit import Neighbors
from knnkit.cli import predicting, table

pytestmark = pytest.mark.usefixtures("own_folder")

SETTLED = "-m euclidean -k 5 --scale none"
PEOPLE = "name,born\nAnna Smith,1970\nBo Li,1985\nAna Smith,1970\nCarl Jung,1875\nBo Li,1986\n"


@pytest.fixture
def small_batches(monkeypatch):
    monkeypatch.setattr(table, "BATCH_CELLS", 0)
    monkeypatch.setattr(table, "FEWEST_BATCH_ROWS", 70)


def frame(text):
    return pd.read_csv(io.StringIO(text))


def python(code):
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)


def test_compare_gives_the_scores_of_the_library():
    write("iris.csv", IRIS)
    ran = run("compare iris.csv --target 5 -m manhattan -m cosine -k 1-4,9 --json")
    X = frame(IRIS)
    expected = knnkit.compare(X.iloc[:, :4], X.species, ["manhattan", "cosine"], [1, 2, 3, 4, 9])
    found = json.loads(ran.out)
    assert (found["best_params"], found["best_score"]) == (
        expected.best_params_,
        expected.best_score_,
    )
    scores = [row["mean_test_score"] for row in found["results"]]
    assert scores == expected.cv_results_["mean_test_score"].tolist()
    assert "petal_length and petal_width as numbers" in ran.err


def test_compare_scores_on_another_file_and_writes_a_page():
    write("a.csv", "x,y\n1.5,0\n2.5,0\n8.5,1\n9.5,1\n")
    write("b.csv", "Y;X\n0;2,0\n1;9,0\n1;1,0\n1;7,0\n")
    ran = run("compare a.csv -t y -m euclidean -k 1 --test b.csv --json --report r.html")
    assert json.loads(ran.out)["best_score"] == 0.75
    assert "<table" in Path("r.html").read_text(encoding="utf-8")


def test_fit_chooses_only_what_is_left_open():
    X = frame(IRIS)
    said = fit(IRIS, "species", "-m manhattan").out
    best = knnkit.compare(X.iloc[:, :4], X.species, "manhattan").best_params_
    assert best.items() <= knnkit.load("m.knn").get_params().items()
    assert "Chose k, the weights and the scale by 5-fold" in said
    assert f"k = {best['n_neighbors']}" in said
    assert "Chose the metric by" in fit(IRIS, "species", "-k 3 --scale range").out
    assert "Chose" not in fit(IRIS, "species", SETTLED).out


def test_unique_labels_need_no_folds():
    assert "occur once" in fit("word,right\nrecieve,receive\nteh,the\n", "right").out
    assert predict("word\nrecive\n").column("prediction") == ["receive"]
    assert "--test FILE" in mistake("compare fitted.csv -t right")


@pytest.mark.parametrize("k", [1, 2, 4])
def test_predict_gives_the_answers_of_the_library_in_any_batches(k, monkeypatch, small_batches):
    header, *lines = TOWNS.splitlines(keepends=True)
    stored, new = (header + "".join(lines[start::30]) for start in (0, 1))
    fit(stored, "country", f"-m levenshtein -k {k}")
    model = Neighbors("levenshtein", k).fit(frame(stored).name, frame(stored).country)
    monkeypatch.setattr(predicting, "MOST_SHARES", 300)
    ran = predict(new)
    assert list(ran.rows[0]) == ["name", "country", "prediction", "confidence"]
    assert ran.column("prediction") == model.predict(frame(new).name).tolist()
    confidence = model.predict_proba(frame(new).name).max(axis=1)
    np.testing.assert_allclose(np.array(ran.column("confidence"), float), confidence, atol=1e-6)


def test_the_target_decides_the_task_unless_it_is_given():
    text = "x,y\n1.5,1.5\n2.5,2.5\n9.5,-9.5\n"
    fit(text, "y", "-m euclidean -k 2 --scale none")
    assert predict("x\n2\n9\n").out == "x,prediction\n2,2\n9,-3.5\n"
    fit(text, "y", "-m euclidean -k 1 --scale none --strategy vote")
    assert predict("x\n9\n").out == "x,prediction,confidence\n9,-9.5,1\n"
    write("p.csv", PENGUINS)
    assert "--strategy mean" in mistake("fit p.csv -t body_mass_g -o m.knn")


@pytest.mark.parametrize(
    ("name", "numbers"),
    [
        ("", range(150)),
        ("n", range(501, 651)),
        ("n", range(150, 0, -1)),
        ("Id", range(0, 450, 3)),
    ],
)
def test_a_row_number_is_left_out_unless_it_is_named(name, numbers):
    lines = IRIS.splitlines()
    text = "".join(f"{a},{b}\n" for a, b in zip([name, *numbers], lines, strict=True))
    assert "Left out, as a row number" in fit(text, "species", SETTLED).err
    assert knnkit.load("m.knn").n_features_in_ == 4
    fit(text, "species", f"{SETTLED} --columns 1,2")
    assert knnkit.load("m.knn").feature_names_in_[0] == (name or "column 1")


def test_other_identifiers_are_pointed_out():
    text = "code,x,y\n" + "".join(f"P{n},{n % 4},{n % 2}\n" for n in range(30))
    assert "code differs in every row" in fit(text, "y", "-m mixed -k 1").err


def test_columns_are_found_by_name_or_else_by_place():
    fit("y,a,b\nlow,1.5,10\nhigh,10,1.5\n", "y", "-m euclidean -k 1 --scale none")
    for text, options in [
        ("note,B,A\nz,9,2\n", ""),
        ("2,9\n", ""),
        ("?,2,9\n", ""),
        ("p,q\n9,2\n", "--columns q,p"),
    ]:
        assert predict(text, options).column("prediction") == ["low"]
    assert "no column 'a'. Its columns are p and q" in mistake("predict m.knn new.csv")
    write("new.csv", "1,2,3,4\n")
    assert "--columns" in mistake("predict m.knn new.csv")


@pytest.mark.parametrize(("low", "high"), [("a", "b"), ("0.5", "7.5")])
def test_an_identifier_is_not_taken_for_the_first_column(low, high):
    fit(f"1.5,2.5,{low}\n8.5,9.5,{high}\n", "3", "-m euclidean -k 1 --scale none")
    for text in (f"8,9,{low}\n1,2,{low}\n", "8,9,?\n1,2,?\n"):
        assert predict(text).column("prediction") == [high, low]
    for text in ("101,1.5,2.5\n102,8.5,9.5\n", ",p,q\n0,1.5,2.5\n", "1.5,2.5,note\n"):
        write("new.csv", text)
        assert "--columns" in mistake("predict m.knn new.csv")


@pytest.mark.parametrize("labels", [["3G", "4G", "5G"], ["1A", "2A", "3A", "SL"]])
def test_numbers_with_letters_are_labels(labels):
    text = "x,y\n" + "".join(f"{n}.5,{label}\n" for n, label in enumerate(labels))
    fit(text, "y", "-m euclidean -k 1 --scale none")
    assert predict(text).column("prediction") == labels
    fit("x,y\n1.5,1.5kg\n2.5,2kg\n", "y", "-m euclidean -k 2 --scale none")
    assert predict("x\n2\n").column("prediction") == ["1.75"]


def test_a_bare_number_among_percentages_is_refused_or_named():
    fit("rate,y\n12%,low\n90%,high\n", "y", "-m euclidean -k 1 --scale none")
    assert "not a percentage" in mistake("explain m.knn 12")
    ran = predict("rate\n12%\n0.9\n")
    assert ran.column("prediction") == ["low", "high"]
    assert "line 3 ('0.9'): no % sign" in ran.err


@pytest.mark.parametrize("codes", ["01234\n", "A1234\n", "A1234\n5\n77\n"])
def test_match_reads_both_files_as_one_kind(codes):
    write("a.csv", "sku\n1234\n")
    write("b.csv", f"sku\n{codes}")
    for files in ("a.csv b.csv", "b.csv a.csv"):
        assert run(f"match {files} --on sku").column("distance")[0] == "1"


def test_columns_keep_the_kinds_they_had_at_fit():
    fit("zip,size,y\n01234,1.5,a\n1234,1.5,b\n", "y", "-m mixed -k 1")
    assert predict("zip,size\n1234,1.5\n").column("prediction") == ["b"]
    write("new.csv", "zip,size\n1234,big\n")
    assert "line 2: 'big' in 'size' is not a number" in mistake("predict m.knn new.csv")


def test_a_row_that_cannot_be_predicted_is_kept_and_named():
    fit(IRIS, "species", SETTLED)
    ran = predict(IRIS.split("\n")[0] + "\n5,3,,0.2,\n5,3,1.4,0.2,\n")
    assert ran.column("prediction") == ["", "setosa"]
    assert "line 2: no prediction" in ran.err
    write("p.csv", PENGUINS.replace("39.5", "", 1))
    assert "line 3" in mistake("compare p.csv -t species -c 2,3 -m euclidean")


def test_sets():
    text = "items,y\nrice; soy,east\nbread;butter;,west\n"
    assert "sets split at ';'" in fit(text, "y", "--set items=;").err
    assert predict("id,items\n1,soy;fish\n2,butter\n").column("prediction") == ["east", "west"]
    assert "Prediction: west" in run("explain m.knn jam/bread --set items=/").out


NOTES = {
    "columns": [
        {"name": "price", "kind": "number", "unit": "$"},
        {"name": "day", "kind": "date"},
        {"name": "new", "kind": "flag"},
        {"name": "colour", "kind": "category", "known": ["red"]},
        {"name": "tags", "kind": "set", "separator": "|"},
    ],
    "target": "y",
    "header": ["price", "day", "new", "colour", "tags", "y"],
    "missing": ["lost"],
}


def test_the_notes_in_a_model_keep_their_form():
    text = "price,day,new,colour,tags,y\n$5,2024-01-31,true,red,a|b,1\n$9,lost,false,red,c,2\n"
    fit(text, "y", "--set tags=| --missing lost")
    model = knnkit.load("m.knn")
    assert model.notes == {"cli": NOTES}
    model.notes["cli"]["later"] = model.notes["cli"]["columns"][0]["later"] = 1
    model.save("m.knn")
    assert predict(text).column("prediction") == ["1", "2"]


@pytest.mark.parametrize(
    ("X", "text", "options"),
    [
        (np.array([[1, 2], [8, 9]]), "p,q\n7,7\n", ""),
        (pd.DataFrame([[1, 2], [8, 9]]), "1,0\n7,7\n", "--header"),
        (["12", "007"], "007\n", "--no-header"),
        ([{"a"}, {"b", "c"}], "items\nc/d\n", "--set items=/ --header"),
        (np.array([[True, False], [False, True]]), "0,1\n", ""),
        (pd.DataFrame({"a": ["7", "07"], "b": ["x", "x"]}), "b,a\nx,07\n", ""),
        (pd.DataFrame({"a": ["1", "2"], "n": [5, 5], "m": [1, 2]}), "m,n,a\n,5,2\n", ""),
    ],
)
def test_models_saved_from_python(X, text, options):
    Neighbors(n_neighbors=1).fit(X, ["first", "second"]).save("m.knn")
    assert predict(text, options).column("prediction") == ["second"]


def test_explain_prints_what_the_library_does():
    fit(IRIS, "species", SETTLED)
    expected = knnkit.load("m.knn").explain([5.1, -3.5, 1.4, 0.2])
    assert run("explain m.knn 5,1 -3.5 1.4 0.2").out == f"{expected}\n"
    assert "sepal_length, sepal_width" in mistake("explain m.knn 5.1")
    assert "'big' in 'sepal_width'" in mistake("explain m.knn 5 big 1 1")
    assert "--decimal" in mistake("explain m.knn 5,100 3 1 1")
    assert "value for petal_width" in mistake("explain m.knn 5 3 1", "")


def test_explain_under_an_ascii_locale():
    fit("name,y\nAndé,a\nAnd,b\n", "y")
    assert "Prediction: a" in run("explain m.knn", "And\udcc3\udca9").out


def test_match_joins_two_files_and_keeps_every_query():
    write("people.csv", PEOPLE)
    write("orders.csv", "Who,n\nKarl Jung,1\n,2\nNobody at all,3\nBo Lee,4\n")
    assert run("match orders.csv people.csv --on who --to name --radius 2").out == (
        "Who,n,match_name,match_born,distance,tied\n"
        "Karl Jung,1,Carl Jung,1875,1,false\n"
        ",2,,,,\n"
        "Nobody at all,3,,,,\n"
        "Bo Lee,4,Bo Li,1985,2,true\n"
    )
    ran = run("match people.csv people.csv --on name=jaro --on born -k 2")
    X = frame(PEOPLE)
    expected = knnkit.match(X, X, {"name": "jaro", "born": "manhattan"}, 2)
    assert ran.column("match_name") == X.name[expected["row"]].tolist()
    np.testing.assert_allclose(np.array(ran.column("distance"), float), expected["distance"])


def test_match_groups_the_duplicates_in_one_file():
    write("people.csv", PEOPLE)
    ran = run("match people.csv --on name --radius 1")
    assert ran.out == (
        "name,born,group,distance,line\n"
        "Anna Smith,1970,1,1,2\n"
        "Ana Smith,1970,1,1,4\n"
        "Bo Li,1985,2,0,3\n"
        "Bo Li,1986,2,0,6\n"
    )
    assert "1 row with no duplicate" in ran.err
    assert run("match people.csv --on name").column("line") == ["3", "6", "2", "4"]
    assert run("match people.csv --on name --on born --radius 0").rows == []


def test_plugins_come_from_a_file_or_a_module(monkeypatch):
    code = "import knnkit\nknnkit.register_metric({!r}, replace=True)(lambda a, b: a[0] != b[0])"
    write("mine.py", code.format("initial"))
    write("knnkit_test_module.py", code.format("another"))
    monkeypatch.syspath_prepend(".")
    assert "another" in run("metrics --plugin knnkit_test_module").out
    fit("name,y\nAnna,a\nBo,b\n", "y", "--plugin mine.py -m initial -k 1")
    assert predict("name\nBnna\n", "--plugin mine.py").column("prediction") == ["b"]
    write("broken.py", "1 / 0")
    assert "ZeroDivisionError" in mistake("metrics --plugin broken.py")


@pytest.mark.parametrize("plugin", ["faulty.py", "faulty"])
@pytest.mark.parametrize(("fault", "kind"), [("{}[a]", "KeyError"), ("int(a)", "ValueError")])
def test_a_fault_in_a_plugin_is_one_line_that_says_where(plugin, fault, kind, monkeypatch):
    monkeypatch.syspath_prepend(".")
    monkeypatch.delitem(sys.modules, "faulty", raising=False)
    code = f"import knnkit\nknnkit.register_metric('faulty', replace=True)(lambda a, b: {fault})"
    write("faulty.py", code)
    write("names.csv", "name\nAnna\nBo\n")
    line = mistake(f"match names.csv --on name=faulty --plugin {plugin}")
    assert f"faulty.py, line 2, raised {kind}" in line


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("compare iris.csv", "--target"),
        ("compare absent.csv -t y", "absent.csv"),
        ("compare iris.csv -t specis", "Did you mean 'species'"),
        ("compare iris.csv -t 9", "sepal_length, sepal_width"),
        ("compare iris.csv -t species -c species", "is the target"),
        ("compare iris.csv -t species -m euclidian", "euclidean"),
        ("compare iris.csv -t 1 -m cosine", "cosine compares numbers, but species is not"),
        ("compare iris.csv -t species -k 0", "1-25"),
        ("compare iris.csv -t species --scoring luck", "luck"),
        ("compare iris.csv -t species --strategy mean", "line 2"),
        ("compare iris.csv -t species --set species", "separates"),
        (f"fit iris.csv -t species {SETTLED} -k 500 -o m.knn", "150"),
        ("fit iris.csv -t species -o absent/m.knn", "no folder"),
        ("fit iris.csv -t species -o iris.csv", "also an input"),
        ("predict iris.csv iris.csv", "iris.csv"),
        ("match iris.csv --on species --to x", "second file"),
        ("frobnicate", "frobnicate"),
    ],
)
def test_a_mistake_is_one_line(command, cause):
    write("iris.csv", IRIS)
    assert cause in mistake(command)


def test_a_failure_leaves_the_earlier_file(monkeypatch, small_batches):
    fit(IRIS, "species", SETTLED)
    predict(IRIS, "-o out.csv")
    earlier = {path: path.read_bytes() for path in Path().iterdir()}
    late_mistake = (IRIS + "big,1,1,1,x\n").encode()
    assert attempt("predict m.knn - -o out.csv", stdin=late_mistake).status == 2

    def full_disk(descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "fsync", full_disk)
    assert "No space" in mistake("match new.csv --on species -o out.csv")
    assert "No space" in mistake("fit new.csv -t species -k 1 -o m.knn")
    assert {path: path.read_bytes() for path in Path().iterdir()} == earlier


def test_help_imports_nothing_heavy():
    ran = python(
        "import sys\nfrom knnkit.cli import main\n"
        "for words in (['--help'], ['fit', '--help'], ['--version']): assert not main(words)\n"
        "assert not {'numpy', 'pandas', 'sklearn'} & set(sys.modules)"
    )
    assert ran.returncode == 0, ran.stderr
    assert "Examples:" in ran.stdout and f"knnkit {knnkit.__version__}" in ran.stdout


def test_without_the_extra_one_line_names_it():
    ran = python(
        "import runpy, sys\nsys.modules['click'] = None\n"
        "runpy.run_module('knnkit', run_name='__main__')"
    )
    assert (ran.returncode, ran.stderr.count("\n")) == (2, 1)
    assert "pip install 'knnkit[cli]'" in ran.stderr


def test_the_demo():
    Path("examples").symlink_to(EXAMPLES)
    Path("build").mkdir()
    recipe = (EXAMPLES.parent / "Makefile").read_text(encoding="utf-8").split("\ndemo:")[1]
    printed = ""
    for line in recipe.split("\n\n")[0].splitlines():
        before, is_command, arguments = line.partition("$(BIN)/knnkit ")
        if is_command:
            stdin = subprocess.check_output(before.strip("\t |") or ":", shell=True)
            printed += run("", *shlex.split(arguments), stdin=stdin).out
    assert "levenshtein" in printed and "Villeneuve,France" in printed
