"""A file as people save it gives the clean file's result, or a message that names the cause."""

import csv
import gzip
import io
import random
import re
import unicodedata
from datetime import date
from pathlib import Path

import pytest
from shell import IRIS, PENGUINS, TOWNS, fit, mistake, predict, run, write

from knnkit.cli import quoting
from knnkit.cli.labelled import read_labelled
from knnkit.cli.messages import speaking
from knnkit.cli.options import Kinds, Reading, Task
from knnkit.cli.output import writing
from knnkit.cli.table import open_table

pytestmark = pytest.mark.usefixtures("own_folder")


def some(text, step):
    header, *lines = text.splitlines(keepends=True)
    return header + "".join(lines[::step])


SAMPLES = {
    "iris": (some(IRIS, 5), "species"),
    "penguins": (some(PENGUINS, 3).replace("Dream", "Rêve"), "species"),
    "towns": (some(TOWNS, 40).encode("cp1252", "ignore").decode("cp1252"), "country"),
}


def cells_of(text):
    return list(csv.reader(io.StringIO(text)))


def saved(text, change=str, **dialect):
    file = io.StringIO()
    csv.writer(file, **dialect).writerows(map(change, row) for row in cells_of(text))
    return file.getvalue()


def with_header(text, change):
    header, rest = text.split("\n", 1)
    return f"{change(header)}\n{rest}"


def decimal_comma(cell):
    return re.sub(r"^(\d+)\.(\d+)$", r"\1,\2", cell)


def european(cell):
    return re.sub(r"^([3-6])(\d{3})$", r"\1.\2", decimal_comma(cell))


def workbook(*sheets, start=(0, 0)):
    import xlsxwriter

    file = io.BytesIO()
    options = {"strings_to_numbers": True, "default_date_format": "dd/mm/yyyy", "in_memory": True}
    with xlsxwriter.Workbook(file, options) as book:
        for rows in sheets:
            sheet = book.add_worksheet()
            for number, row in enumerate(rows):
                sheet.write_row(start[0] + number, start[1], row)
    return file.getvalue()


def parquet(frame):
    import pandas as pd

    return (pd.read_csv(io.StringIO(frame)) if isinstance(frame, str) else frame).to_parquet()


WAYS = {
    "semicolons": lambda text: saved(text, delimiter=";"),
    "tabs": lambda text: saved(text, delimiter="\t"),
    "all quoted": lambda text: saved(text, quoting=csv.QUOTE_ALL),
    "decimal commas": lambda text: saved(text, decimal_comma, delimiter=";"),
    "quoted decimal commas": lambda text: saved(text, decimal_comma),
    "thousands points": lambda text: saved(text, european, delimiter=";"),
    "stray spaces": lambda text: saved(text, " {}\xa0".format),
    "old Mac line ends": lambda text: text.replace("\n", "\r"),
    "blank rows": lambda text: "\n" + text.replace("\n", "\n\n , \n", 3) + ",\n",
    "trailing separator": lambda text: text.replace("\n", ",\n"),
    "title": lambda text: "Survey\n\n" + text,
    "title with a comma": lambda text: "Survey, spring 2024\n" + text,
    "comments": lambda text: "# Exported: 2024-01-31\n# By: me\n" + text,
    "sep line": lambda text: "sep=;\n" + saved(text, delimiter=";"),
    "header again": lambda text: text + text.split("\n")[0],
    "capitals": lambda text: with_header(text, str.upper),
    "words": lambda text: with_header(text, lambda names: names.replace("_", " ").title()),
    "decomposed accents": lambda text: unicodedata.normalize("NFD", text),
    **{
        encoding: lambda text, encoding=encoding: text.encode(encoding)
        for encoding in ("utf-8-sig", "utf-16", "utf-16-le", "cp1252")
    },
    "gzip": lambda text: gzip.compress(text.encode()),
    "workbook": lambda text: workbook(cells_of(text)),
    "workbook with margins": lambda text: workbook([], [["T"], *cells_of(text)], start=(2, 1)),
    "parquet": parquet,
}


def labelled(content, target, **reading):
    write("file", content)
    task = Task(target, (), (), *[None] * 6)
    return read_labelled("file", task, Kinds(), Reading(**reading))


def values(data):
    return data.X.astype(object).where(data.X.notna(), None).to_numpy().tolist(), data.y.tolist()


@pytest.mark.parametrize("way", WAYS)
def test_a_file_saved_another_way_holds_the_same_records(way):
    for text, target in SAMPLES.values():
        rows = cells_of(text)[1:]
        rows = [[float(c) if re.fullmatch(r"[\d.]+", c) else c or None for c in r] for r in rows]
        expected = [row[:-1] for row in rows], [row[-1] for row in rows]
        assert values(labelled(WAYS[way](text), target)) == expected


@pytest.mark.parametrize("sample", SAMPLES)
@pytest.mark.parametrize("way", ["tabs", "decimal commas", "title", "workbook"])
def test_a_file_without_a_header_loses_no_row(sample, way):
    text, target = SAMPLES[sample]
    last = str(len(cells_of(text)[0]))
    assert values(labelled(WAYS[way](text.split("\n", 1)[1]), last)) == values(
        labelled(text, target)
    )


@pytest.mark.parametrize("way", ["utf-16", "gzip", "workbook", "parquet"])
def test_standard_input_takes_every_format(way):
    text, target = SAMPLES["towns"]
    fit(text, target, "-m levenshtein -k 3")
    assert run("predict m.knn -", stdin=WAYS[way](text)).out == predict(text).out


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_the_first_accent_may_come_late(encoding):
    text = "name,label\n" + f"{'x' * 1000},a\n" * 300 + "Orléans,b\n"
    assert labelled(text.encode(encoding), "label").X["name"].iloc[-1] == "Orléans"


def test_the_first_accent_may_follow_many_megabytes():
    text = "name,label\n" + "x,a\n" * 1200 + f"{'x' * 100_000},a\n" * 340 + "Orléans,b\n"
    assert labelled(text.encode("cp1252"), "label").X["name"].iloc[-1] == "Orléans"


@pytest.mark.parametrize(
    "odd", ["a" + "\0" * 9000 + "b", "\x01\x02" * 9000], ids=["nul", "control"]
)
def test_late_control_characters_are_text(odd):
    text = "name,label\n" + f"{'x' * 1000},a\n" * 100 + f"{odd},b\n"
    assert labelled(text.encode(), "label").X["name"].iloc[-1] == odd


def test_a_late_bad_byte_does_not_garble_the_accents_before_it():
    text = "name,label\nOrléans,b\n" + f"{'x' * 1000},a\n" * 200
    with pytest.raises(ValueError, match="not all utf-8"):
        labelled(text.encode() + b"\xe9,b\n", "label")


@pytest.mark.parametrize("gap", ["", ",b\n"])
def test_an_exponent_does_not_make_numbers_of_codes(gap):
    text = "code,label\n007,a\n12E-3,b\n130,a\n" + gap
    assert labelled(text, "label").X["code"].iloc[0] == "007"


def test_other_code_pages_can_be_named():
    text = "name,label\nŁódź,a\nGdańsk,b\n".encode("cp1250")
    assert labelled(text, "label", encoding="cp1250").X["name"].tolist() == ["Łódź", "Gdańsk"]
    assert "not all utf-8" in mistake("compare file -t label --encoding utf-8")


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["-.31", "+2", "1e3", "5.", "−4"], [-0.31, 2, 1000, 5, -4]),
        (["1,234.5", "12", "1,000"], [1234.5, 12, 1000]),
        (["1 234,5", "1.000", "-0,25"], [1234.5, 1000, -0.25]),
        (["1.234", "2.500"], [1.234, 2.5]),
        (["$1,200.50", "-$3", "4"], [1200.5, -3, 4]),
        (["12%", "7.5 %"], [0.12, 0.075]),
        (["39.1 mm", "40mm"], [39.1, 40]),
        (["1.5", "***", "N/A", "", "?", "2"], [1.5, None, None, None, None, 2]),
        (["12%", "0.5", "7%"], [0.12, 0.5, 0.07]),
        (["4.5", "05", "12"], [4.5, 5, 12]),
        (["12A", "13A", "15B"], ["12A", "13A", "15B"]),
        (["007", "7", "12"], ["007", "7", "12"]),
        (["9007199254740993", "1"], ["9007199254740993", "1"]),
        (["NA", "null", "Paris"], ["NA", "null", "Paris"]),
        (["TRUE", "false", ""], [True, False, None]),
        (["01/02/2024", "03/02/2024"], ["01/02/2024", "03/02/2024"]),
    ],
)
def test_cells_become_values(cells, expected):
    text = "x,other,y\n" + "".join(f'"{cell}",z,a\n' for cell in cells)
    assert [row[0] for row in values(labelled(text, "y"))[0]] == expected


@pytest.mark.parametrize(
    ("names", "delimiter"),
    [
        (["Paris", '"Roma', "Berlin", 'Pisa 5"', "Lyon"], "\t"),
        *(
            (names, delimiter)
            for delimiter in "\t,;"
            for names in (
                ["Paris", '"', '"', "Lyon", '"'],
                ["Paris", '"Weird Al" Yankovic', '5" nail', '"a" and "b"'],
                ["Paris", '"Rome', "Oslo", "Bern"],
            )
        ),
    ],
)
def test_stray_quotes_are_text(names, delimiter):
    rows = [("name", "y"), *((name, f"y{names.index(name)}") for name in names)]
    text = "".join(f"{name}{delimiter}{label}\n" for name, label in rows)
    assert "quotes are kept as text" in fit(text, "y", "-m levenshtein -k 1").err
    ran = predict(text)
    assert list(zip(ran.column("name"), ran.column("prediction"), strict=True)) == rows[1:]


def test_quotes_around_a_cell_are_not_text_unless_asked():
    fit("name,y\nParis,a\n", "y")
    ran = predict('name\tn\n"a\tb"\t1\n"c\nd"\t2\n"e ""f""" \t"3" g\n')
    assert (ran.column("name"), ran.column("n")[2]) == (["a\tb", "c\nd", 'e "f"'], '"3" g')
    text = 'name,n\n"Roma,1\nPisa 5",2\n"Lyon",3\n'
    assert "line 2: a quoted cell takes in the lines below" in predict(text).err
    assert predict(text, "--no-quotes").column("name") == ['"Roma', 'Pisa 5"', '"Lyon"']


def test_quotes_that_a_tsv_does_not_need_are_pointed_out():
    fit("name,y\nParis,a\n", "y")
    text = 'name\tn\nRoma\t1\n"a, b"\t2\n"Heroes"\t3\n'
    ran = predict(text)
    assert ran.column("name") == ["Roma", "a, b", "Heroes"]
    assert """line 4 ('"Heroes"'): quotes around a cell that needs none""" in ran.err
    assert predict(text, "--no-quotes").column("name")[2] == '"Heroes"'
    assert "quotes" not in predict('"name"\t"n"\n"Roma"\t1\n').err


CELLS = [
    "",
    " a ",
    "é",
    "NA",
    "1.5",
    '"b"',
    '"c,;\t""d"',
    '"e\nf"',
    '"',
    '5"',
    '"g" h',
    ' "i"',
    "\0",
]


@pytest.mark.parametrize("delimiter", [",", "\t", "", " ", "|"])
def test_blocks_of_lines_are_read_as_single_lines_are(delimiter, monkeypatch, capsys):
    def read(first_lines):
        monkeypatch.setattr(quoting, "FIRST_LINES", first_lines)
        try:
            with speaking(), open_table("file", Reading(None, True, delimiter)) as table:
                rows = table.read().reset_index().to_numpy().tolist()
            return rows, capsys.readouterr()
        except ValueError as error:
            return str(error)

    monkeypatch.setattr(quoting, "BLOCK_LETTERS", 20)
    monkeypatch.setattr("knnkit.cli.table.SAMPLE_ROWS", 3)
    for seed in range(25):
        draw = random.Random(seed)
        cells, end = ["x", "y", *draw.sample(CELLS, 3)], draw.choice(["\n", "\r\n", "\r"])
        widths = draw.choices([3, 2, 0], [30, 1, 1], k=30)
        lines = [["p", "q", "r"], *(draw.choices(cells, k=width) for width in widths)]
        write("file", end.join(map(delimiter.join, lines)))
        assert read(0) == read(1000)


@pytest.mark.parametrize(("name", "delimiter"), [("out.csv", ","), ("out.tsv", "\t")])
def test_cells_are_written_as_the_csv_module_writes_them(name, delimiter):
    cells = [cell for cell in CELLS if cell != "\0"]
    with writing(name, ["a,b", "c"], bom=False) as write_rows:
        write_rows([cells, cells[::-1]])
    expected = io.StringIO()
    rows = [["a,b", "c"], *zip(cells, cells[::-1], strict=True)]
    csv.writer(expected, delimiter=delimiter, lineterminator="\n").writerows(rows)
    assert Path(name).read_bytes().decode() == expected.getvalue()


def test_a_leading_zero_is_named_and_a_metric_of_numbers_overrules_it():
    text = "hour,y\n11,a\n09,b\n23,a\n"
    assert "line 3 ('09'): like a code" in fit(text, "y", "-k 1").err
    for metric in ("euclidean", "mixed(fields={'hour':'manhattan'})"):
        fit(text, "y", f"-k 1 -m {metric}")
        assert predict("hour\n8\n").column("prediction") == ["b"]


def test_a_record_is_not_taken_for_the_header():
    fit("word,y\nhouse,a\nmaison,b\n", "y")
    write("new.csv", "apple\nbird\nword\nzebra\n")
    assert "--no-header" in mistake("predict m.knn new.csv")
    assert len(run("predict m.knn new.csv --no-header").rows) == 4
    assert predict("Title\nword\nzebra\n", "--header").column("word") == ["zebra"]
    fit("Nice,France\nBonn,Germany\n", "2", "--no-header")
    assert predict("Nice\nBonn\n").column("prediction") == ["France", "Germany"]


def test_blank_rows_keep_their_places_in_a_list_and_are_named_in_a_table():
    fit("name,y\nNice,a\nBonn,b\n", "y")
    ran = predict('name\n\nNice\n\nBonn\n""\nNice\n\n')
    assert ran.column("prediction") == ["", "a", "", "b", "", "a"]
    assert "lines 2, 4 and 6: no prediction" in ran.err
    assert "line 3: skipped as blank" in predict("name,n\nNice,1\n,\nBonn,2\n\n").err


def test_parquet_bytes_and_list_items_stay_whole():
    import pandas as pd

    tags = [["a|b", "c\\"], None, ["a", None, "b"]]
    frame = pd.DataFrame({"raw": [b"\xff", b"ok", None], "tags": tags, "y": [1, 2, 3]})
    expected = [["\\xff", {"a|b", "c\\"}], ["ok", None]], [1, 2]
    assert values(labelled(parquet(frame[:2]), "y")) == expected
    assert labelled(parquet(frame), "y").X["tags"].iloc[2] == {"a", "b"}


def test_the_empty_cells_of_a_workbook_are_named():
    rows = [["x", "z", "y"], [1.5, 1, "a"], ["", 2, "b"], [2.5, 4, "a"]]
    assert "row 3: empty in 'x', or an error" in fit(workbook(rows), "y", "-m mixed -k 1").err


@pytest.mark.parametrize("delimiter", "\t,")
def test_row_names_need_no_name_in_the_header(delimiter):
    text, target = SAMPLES["iris"]
    header, *rows = cells_of(text)
    rows = [header, *([f'"r{n}"', *row] for n, row in enumerate(rows))]
    from_r = "".join(delimiter.join(row) + "\n" for row in rows)
    assert values(labelled(from_r, target)) == values(labelled(text, target))


def test_dates_are_the_same_in_a_workbook():
    rows = [["day", "y"], [date(2024, 1, 31), "a"], [date(2024, 3, 1), "b"]]
    from_text = labelled("day,y\n2024-01-31,a\n2024-03-01T02:00+02:00,b\n", "y")
    assert from_text.schema.columns[0].kind == "date"
    assert values(labelled(workbook(rows), "y")) == values(from_text)


def test_parquet_keeps_its_declared_kinds():
    import pandas as pd

    frame = pd.DataFrame({"code": ["12", "7"], "tags": [["a", "b"], ["c"]], "y": [1, 2]}, [5, 3])
    assert values(labelled(parquet(frame), "y")) == ([["12", {"a", "b"}], ["7", {"c"}]], [1, 2])


def test_a_parquet_row_of_nulls_is_a_record():
    fit("x,y\n1.5,a\n2.5,b\n", "y")
    assert predict(parquet("x,z\n,\n2.5,1\n")).column("prediction") == ["", "b"]


def test_a_sheet_is_chosen_by_name():
    write("book", workbook([["x", "y"], [1, "first"]], [["x", "y"], [1, "second"]]))
    assert "2 sheets" in run("fit book -t y -o m.knn").err
    assert run("predict m.knn book --sheet sheet2").column("y") == ["second"]
    assert "Sheet1 and Sheet2" in mistake("predict m.knn book --sheet Data")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "is empty"),
        ("x,y\n", "no rows"),
        ("x,y\n1,a\n2,b\nabout 3,a\n4,b\n5,a\n", "line 4: 'about 3' in 'x' is not a number"),
        ('x,y\n"1\n",a\n\n2,b\n#DIV/0!,a\n4,b\n', "line 6: '#DIV/0!'"),
        ("x,y\nmm,kind\n1,a\n2,b\n", "line 2: 'mm'"),
        ("x,y\n1,a\n1e999,b\n", "line 3: '1e999'"),
        ("x;y\n1.5;a\n2.5;b\n3,5;a\n", "line 4: '3,5'"),
        ('x,y\n"1,234",a\n"2,500",b\n', "--decimal"),
        ("x;y\n1.234;a\n2.500;b\n", "--decimal"),
        ("x,y\n2024-01-31,a\n2024-02-30,b\n", "line 3: '2024-02-30' in 'x' is not a date"),
        ("x,y\nParis,a\nWashington, DC,b\nRome,a\n", "line 3 has 3 cells"),
        ("x,y\n5%,a\n12,b\n9%,a\n", "line 3: '12' in 'x' is not a percentage"),
        ("x,y\n40 mm,a\n4 cm,b\n39 mm,a\n", "line 3: '4 cm'"),
        ("x,Y,y_\n1,a,b\n", "could be 'Y' or 'y_'"),
        ("x,z\n1,a\n", "Its columns are x and z"),
        (b"\x89PNG\r\n\x1a\n" + bytes(range(32)) * 9, "is not CSV"),
        (gzip.compress(IRIS.encode(), mtime=0)[:-30], "damaged"),
        (b"PK\x03\x04 and no more", "damaged"),
        (b"PAR1 and no more", "damaged"),
        (workbook([["x", "y"], [1, "a"], [2, "a"], ["?!", "b"]], start=(3, 2)), "row 7: '?!'"),
    ],
    ids=lambda value: value if isinstance(value, str) else "bytes",
)
def test_a_refusal_names_the_cause(content, cause):
    write("file", content)
    assert cause in mistake("compare file -t y")


def test_options_settle_what_is_ambiguous():
    text = "x;y\n1.234;a\n2.500;b\n"
    assert labelled(text, "y", decimal=",").X["x"].tolist() == [1234, 2500]
    assert labelled(text, "y", decimal=".").X["x"].tolist() == [1.234, 2.5]
    assert len(labelled("Paris,FR\nRome,IT\nOslo,NO\n", "2", header=False).X) == 3
    assert labelled("2019,2020\n1,2\n3,4\n", "2020", header=True).X["2019"].tolist() == [1, 3]
    assert labelled("x|y\n1|a\n2|b\n", "y", delimiter="|").y.tolist() == ["a", "b"]
    assert "x as numbers" in fit("x,z,y\n1,u,a\n2,u,b\nlost,v,a\n", "y", "--missing lost").err


def test_every_row_that_is_left_out_is_named():
    rows = "".join(f"{n * n},{n % 3}.5\n" for n in range(1, 8))
    said = fit(f"Report\nx,y\n{rows}9,\n,1.5\n140,10.5\n", "y").err
    assert "line 1 ('Report'): skipped above the table" in said
    assert "line 10: left out, with no value for 'y'" in said
    assert "line 11: left out, with no value to go by" in said
    assert "line 12: left out, as the total" in said
    assert "from 7 rows" in said


def test_doubtful_values_are_pointed_out():
    assert "lines 3 and 30 ('Setosa'): kept apart from 'setosa'" in (
        fit(IRIS.replace("0.2,setosa\n4.7", "0.2,Setosa\n4.7"), "species", "-k 1").err
    )
    from_r = PENGUINS.replace(",,2007", ",NA,2007")
    assert "('NA'): a category of 'sex'" in fit(from_r, "species", "-m mixed -k 1").err
    tickets = "".join(f"{'A/' * (n % 3 == 0)}{n * 7},{n % 2}\n" for n in range(12))
    assert "all of 'x' is read as text" in fit("x,y\n" + tickets, "y", "-k 1").err
    fit(SAMPLES["penguins"][0], "species", "-m mixed -k 1")
    said = predict(PENGUINS.replace("Dream", "Rêve").replace("Biscoe", "biscoe", 1)).err
    assert "line 22 ('biscoe'): not among the model's values of 'island'" in said


def test_text_stays_text():
    names = ["007", "7", "NA", "null", "1e3", "TRUE"]
    text = "name,label\n" + "".join(f"{name},{name}\n" for name in names)
    fit(text, "label", "-m levenshtein -k 1")
    assert predict(text).column("name") == predict(text).column("prediction") == names
    assert predict("name\n7\n").column("prediction") == ["7"]


def test_formulas_stay_text_and_negative_numbers_stay_numbers():
    formulas = ["=1+1", "+A1", "-A1", "@SUM(A1)", "-1+2"]
    numbers = ["-3.5", "-1e-3", "-5%", "+2", "-"]
    text = "=name,label\n" + "".join(f"{cell},{cell}\n" for cell in formulas + numbers)
    fit(text, "label", "-m levenshtein -k 1 --strategy vote")
    ran = predict(text)
    expected = [f"'{cell}" for cell in formulas] + numbers
    assert ran.column("'=name") == ran.column("prediction") == expected
    assert predict('=name\n"a\r=1"\n').column("'=name") == ["a\n=1"]


def test_the_name_of_the_output_decides_its_form():
    fit("name,y\nZürich,a\n", "y")
    for name in ("a.csv --bom", "a.tsv", "a.csv.gz"):
        predict("name\nZürich\n", f"-o {name}")
    expected = "name,prediction,confidence\nZürich,a,1\n"
    assert Path("a.csv").read_bytes() == expected.encode("utf-8-sig")
    assert Path("a.tsv").read_bytes() == expected.replace(",", "\t").encode()
    assert gzip.decompress(Path("a.csv.gz").read_bytes()) == expected.encode()
    assert "CSV" in mistake("predict m.knn new.csv -o a.xlsx")
