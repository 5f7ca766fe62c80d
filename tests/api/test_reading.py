import numpy as np
import openpyxl
import pandas as pd
import pint
import pytest
from support import read, saved

import eqsmith

CLEAN = "θ,y\n0.5,1.25\n1.5,3.75\n2.25,5.625\n1200.5,3001.25\n"
SEMICOLONS = CLEAN.replace(",", ";").replace(".", ",")


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        SEMICOLONS,
        SEMICOLONS.replace("1200", "1.200"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", "   "),
        "# " + CLEAN.replace(",", " "),
        CLEAN.replace(",", " , "),
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", "\t").encode("utf-16"),
        "Run 7, March\n\n" + CLEAN.replace("\n1.5", "\n\n,\n# checked\n1.5") + "\n\n",
        "sep=;\n" + SEMICOLONS,
        SEMICOLONS.replace("\n1,5", "\n-;-\n1,5"),
        CLEAN.replace("\n", ",\n"),
        CLEAN.replace("1200.5", '"1,200.5"'),
        CLEAN.replace("y\n", "y\nrad,m\n"),
        CLEAN.replace("y\n", "y\n1/s,a.u.\n"),
        "Rate,100\n" + CLEAN,
        "y,100\nGain,2\nOffset,0\nRange,0,5\n\n" + CLEAN,
        CLEAN + "Source: Smith, J., 2020\n",
        CLEAN + "\nNotes\nMeasured in 2020,3\n",
        CLEAN.replace(",", " ") + "Data from Smith 2020\n",
        CLEAN + "Total,3011.875\n",
        CLEAN + "#DIV/0!,3\n4,#VALUE!\n",
        CLEAN + "#7,14\n# 8,16\n",
    ],
)
def test_respellings_give_the_same_table(content, tmp_path):
    problem = read(saved(tmp_path, content))
    assert problem.inputs == ("θ",) and problem.X.tolist() == [[0.5, 1.5, 2.25, 1200.5]]
    assert problem.y.tolist() == [1.25, 3.75, 5.625, 3001.25]


def test_windows_text_and_a_unit_in_a_header(tmp_path):
    content = (
        CLEAN.replace("θ", "température (°C)").replace("y", "flow rate (m/s)").encode("cp1252")
    )
    problem = read(saved(tmp_path, content), "flow rate")
    assert problem.units == {"température (°C)": "°C", "flow rate (m/s)": "m/s"}


def test_workbooks_parquet_arrays_and_quantities(tmp_path):
    frame = pd.read_csv(saved(tmp_path, CLEAN))
    frame.to_excel(tmp_path / "a.xlsx", startrow=2, startcol=1, index=False)
    frame.to_parquet(tmp_path / "a.parquet")
    quantities = {name: pint.Quantity(frame[name].to_numpy(), "km") for name in frame}
    problems = [read(tmp_path / "a.xlsx"), read(tmp_path / "a.parquet"), read(quantities)]
    problems += [read(frame.to_numpy(), -1), read(frame["θ"].to_numpy(), frame["y"].to_numpy())]
    assert all(
        np.array_equal(p.X[0], frame["θ"]) and np.array_equal(p.y, frame["y"]) for p in problems
    )
    assert problems[2].units["y"] == "kilometer"
    assert eqsmith.fit("k*θ", quantities, "y").predict(
        {"θ": pint.Quantity([2000.0], "m")}
    ) == pytest.approx(5)


def test_what_is_left_out_is_noted():
    data = {"x": [1, 2, None, 4, 5], "y": [2, 4, 6, 8, 10], "who": list("abcde"), "same": [1] * 5}
    problem = read(pd.DataFrame(data | {"day": pd.date_range("2020-01-01", periods=5)}))
    assert problem.inputs == ("x",) and len(problem) == 4
    assert all(
        word in " ".join(problem.notes)
        for word in ("'who'", "'same'", "'day'", "1 row(s) with gaps")
    )


@pytest.mark.parametrize(
    "content, options, cause",
    [
        (CLEAN.replace("2.25", "oops"), {}, "'oops' in 'θ' at line 4"),
        (CLEAN.replace("2.25", "inf"), {}, "'θ' at line 4 is infinite"),
        ("x;y\n1,200;1\n2,500;2\n3,000;3\n", {}, "decimal comma or a thousands"),
        ("x,y\n1,5,2,5\n2,5,3,5\n3,5,4,5\n", {}, "Line 2 has more cells"),
        (CLEAN.replace("θ", "y"), {}, "both called 'y'"),
        ("", {}, "empty"),
        ("x,y\n", {}, "no rows"),
        (CLEAN, {"target": "yy"}, "Did you mean 'y'"),
        ("ab,AB,c\n1,2,3\n", {"target": "Ab"}, "may mean 'ab' or 'AB'"),
        ("x,y\n1,10%\n2,20\n3,30%\n", {}, "'20' in 'y' at line 3 is unlike the rest"),
        ('x,y\n1,2\n"2,4\n3,6\n4,8\n', {}, "'\"2' in 'x' at line 3"),
        (CLEAN + "\nt,z\n1,2\n3,4\n", {}, "'z' in 'y' at line 7"),
        (CLEAN + "7,n.d.\n", {}, "'n.d.' in 'y' at line 6"),
        ("x,y\n1,(1+2j)\n2,(3-1j)\n3,(2+2j)\n", {}, "holds complex numbers"),
        (CLEAN, {"target": ["θ", "y"]}, r"one target.*for name in \['θ', 'y'\]"),
        (CLEAN, {"target": np.ones((4, 2))}, "one target"),
        (CLEAN, {"target": np.arange(4) * 1j}, "real and imaginary parts"),
        (CLEAN, {"units": {"y": "blorp"}}, "'blorp' is not a unit"),
        (CLEAN, {"units": {"y": "m**9**9**9"}}, "is not a unit"),
        (CLEAN, {"inputs": ["y"]}, "cannot also be an input"),
        (CLEAN, {"sigma": 0}, "must be positive"),
        (CLEAN, {"time_limit": -1}, "time_limit must be a positive number"),
        (CLEAN, {"method": "delibrate"}, "Did you mean 'deliberate'"),
        (bytes(range(256)), {}, "not a text table"),
    ],
)
def test_mistakes_are_named(content, options, cause, tmp_path):
    with pytest.raises(eqsmith.EqsmithError, match=cause):
        read(saved(tmp_path, content), **options)


def test_limits():
    with pytest.raises(eqsmith.EqsmithError, match="limit of 1000"):
        read(np.random.default_rng(0).random((5, 1002)), 0)
    with pytest.raises(eqsmith.EqsmithError, match="limit of 5,000,000"):
        read(np.broadcast_to(1.0, (5_000_001, 2)), 0)


def sheet_of(tmp_path, rows, change=None):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    if change:
        change(book)
    book.save(tmp_path / "table.xlsx")
    return tmp_path / "table.xlsx"


def test_a_number_stays_that_number_beside_decimal_commas(tmp_path):
    rows = [["x", "y"], [1.125, "2,5"], [2.375, 4.125], ["3,5", 7.375]]
    for data in (sheet_of(tmp_path, rows), pd.DataFrame(rows[1:], columns=rows[0])):
        problem = read(data)
        assert problem.X.tolist() == [[1.125, 2.375, 3.5]]
        assert problem.y.tolist() == [2.5, 4.125, 7.375]


def test_a_decimal_mark_is_proven_by_columns_that_are_not_used(tmp_path):
    file = saved(tmp_path, "x;z;y\n1.200;0,5;1\n2.400;1,5;2\n3.600;2,5;3\n")
    assert read(file, inputs=["x"]).X.tolist() == [[1200, 2400, 3600]]


@pytest.mark.parametrize(
    "labels",
    [
        ["#1", "#2", "#3", "#4"],
        ["A1", "A2", "#4", "B1"],
        ["red", "#ff0000", "#00ff00", "blue"],
        ["#A", "#B", "#C", "#D"],
        ["steel", '"', '"', "brass"],
        ['"steel', "brass", 'pipe 2"', "tin"],
        ["a", '"two\nlines"', '"Smith, ""J"""', "d"],
        ["#N/A", "b", "c", "d"],
    ],
)
@pytest.mark.parametrize("last", [False, True])
def test_no_label_hides_a_row(labels, last, tmp_path):
    rows = [("id", "x,y"), *((label, f"{i},{2 * i}") for i, label in enumerate(labels))]
    content = "".join(",".join(row[::-1] if last else row) + "\n" for row in rows)
    assert read(saved(tmp_path, content)).y.tolist() == [0, 2, 4, 6]


def test_a_ditto_mark_repeats_the_cell_above(tmp_path):
    content = 'T,p,x,y\n20,5,1,2\n",",2,4\n30,",3,6\n",6,4,8\n'
    for spelt in (content, content.replace(",", " ")):
        assert read(saved(tmp_path, spelt)).X[:2].tolist() == [[20, 20, 30, 30], [5, 5, 5, 6]]


def test_a_row_that_is_commented_out_is_noted(tmp_path):
    problem = read(saved(tmp_path, "id,x,y\nS1,1,2\n#S2,2,400\nS3,3,6\nS4,4,8\n"))
    assert problem.y.tolist() == [2, 6, 8] and "comments, from line 3" in problem.notes[0]


@pytest.mark.parametrize(
    "header, names",
    [
        ("# of cells,y", ("# of cells", "y")),
        ("# x,y", ("x", "y")),
        ('"time\n(s)","y\n(m)"', ("time (s)", "y (m)")),
        ("x,Y", ("x", "Y")),
    ],
)
def test_headers(header, names, tmp_path):
    assert read(saved(tmp_path, header + "\n1,2\n2,4\n3,6\n")).names == names


def test_a_unit_may_be_spelt_like_the_target(tmp_path):
    assert read(saved(tmp_path, "I,V\nA,V\n1,2\n2,4\n3,6\n"), "V").units == {"I": "A", "V": "V"}


def test_units_in_the_cells():
    for name, cells in (("c", ["1,5 mM", "2 mM", "3mM"]), ("c (mM)", ["1.5 mM", 2, "3 mM"])):
        problem = read({name: cells, "well": ["1A", "2A", "3A"], "y": [1, 2, 4]})
        assert problem.X.tolist() == [[1.5, 2, 3]] and problem.units == {name: "mM"}
    with pytest.raises(eqsmith.EqsmithError, match="mixes mM and uM"):
        read({"c": ["1 mM", "2 mM", "3 uM"], "y": [1, 2, 4]})


def test_percentages_follow_the_header(tmp_path):
    def as_percent(book):
        for cell in book.active["B"][1:]:
            cell.number_format = "0.0%"

    for header, values in (("y (%)", [10, 20, 7]), ("y", [0.1, 0.2, 0.07])):
        file = saved(tmp_path, f"x,{header}\n1,10%\n2,20 %\n3,7%\n")
        book = sheet_of(tmp_path, [["x", header], [1, 0.1], [2, 0.2], [3, 0.07]], as_percent)
        assert read(file).y.tolist() == read(book).y.tolist() == values
    mixed = saved(tmp_path, "x,y\ns,%\n1,10%\n2,20\n3,7%\n")
    assert read(mixed).y.tolist() == [10, 20, 7]


@pytest.mark.parametrize(
    "labels, y, kept",
    [
        ("a b c Total", [1, 2, 4, 7], [1, 2, 4]),
        ("Total a b c", [7, 1, 2, 4], [1, 2, 4]),
        ("a b c Mean SD", [1, 2, 6, 3, 2.6], [1, 2, 6]),
        ("a a Subtotal b b Subtotal", [1, 2, 3, 4, 5, 9], [1, 2, 4, 5]),
        ("good average poor average", [1, 2, 4, 9], [1, 2, 4, 9]),
        ("free total free total", [1, 2, 4, 9], [1, 2, 4, 9]),
        ("NY CA ND SD", [1, 2, 4, 9], [1, 2, 4, 9]),
    ],
)
def test_totals_are_no_data_but_categories_are(labels, y, kept, tmp_path):
    frame = pd.DataFrame({"who": labels.split(), "x": range(len(y)), "y": y})
    for data in (frame, frame.set_index("who"), saved(tmp_path, frame.to_csv(index=False))):
        problem = read(data)
        assert problem.y.tolist() == kept
        assert any("sum up" in note for note in problem.notes) == (kept != y)


@pytest.mark.parametrize(
    "flags", [{1: 1, 4: 1, 5: 1}, {1: 1, 4: 2, 5: 1}, dict.fromkeys(range(7), 1)]
)
def test_a_sparse_column_costs_no_rows_unless_it_is_asked_for(flags):
    data = pd.DataFrame({"x": range(10), "y": range(10), "flag": pd.Series(flags)}, index=range(10))
    assert read(data).inputs == ("x",) and len(read(data)) == 10
    assert len(read(data, inputs=["x", "flag"])) == len(flags)


def test_booleans_categoricals_and_indexes(tmp_path):
    frame = pd.DataFrame({"t": [1.5, 2, 3, 4], "on": [True, False, None, True], "y": [1, 2, 3, 4]})
    frame.set_index("t").to_parquet(tmp_path / "a.parquet")
    spelt = frame.to_csv(index=False)
    for data in (
        frame,
        frame.astype({"t": "category", "on": "boolean"}),
        tmp_path / "a.parquet",
        saved(tmp_path, spelt.upper()),
        saved(tmp_path, spelt.replace("True", "yes").replace("False", "No"), "words.csv"),
    ):
        assert read(data).X.tolist() == [[1.5, 2, 4], [1, 0, 1]]
    indexed = frame.set_index("t")
    assert read(indexed).inputs == ("on",) and read(indexed, inputs="t").inputs == ("t",)
    assert eqsmith.fit("k*t", indexed, "y").predict(indexed).shape == (4,)


def test_only_a_visible_sheet_with_numbers_counts(tmp_path):
    def add_others(book):
        book.create_sheet("about", 0).append(["y", "the yield"])
        old = book.create_sheet("old", 0)
        for row in (["x", "y"], [1, 9], [2, 9], [3, 8]):
            old.append(row)
        old.sheet_state = "hidden"

    rows = [["x\n(s)", "y"], [1, 2], [2, 4], [3, 6], ["#DIV/0!", 1], [], ["Source: me", 2020]]
    problem = read(sheet_of(tmp_path, rows, add_others))
    assert problem.y.tolist() == [2, 4, 6] and problem.units == {"x (s)": "s"}


@pytest.mark.parametrize(
    "header, unit",
    [
        ("T (C)", "°C"),
        ("Temperature [deg F]", "°F"),
        ("heating rate (C/min)", "°C/min"),
        ("Q (C)", "C"),
        ("capacitance (F)", "F"),
        ("reading (C)", None),
        ("ln(t)", None),
        ("log conc (M)", None),
        ("1/(T)", None),
        ("x(y)", None),
        ("acidity (pH)", None),
        ("t(s)", "s"),
        ("Na+ (mM)", "mM"),
    ],
)
def test_the_unit_that_a_header_means(header, unit):
    assert read({header: [1, 2, 3], "y": [2, 4, 7]}).units.get(header) == unit
