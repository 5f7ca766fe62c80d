import numpy as np
import pandas as pd
import pint
import pytest

import eqsmith

CLEAN = "θ,y\n0.5,1.25\n1.5,3.75\n2.25,5.625\n1200.5,3001.25\n"
SEMICOLONS = CLEAN.replace(",", ";").replace(".", ",")


def read(data, target="y", **options):
    with eqsmith.prepare(data, target, model=None, **options) as session:
        return session.search.problem


def saved(tmp_path, content, name="table.csv"):
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return tmp_path / name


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
        (CLEAN, {"target": "Y"}, "Did you mean 'y'"),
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
    with pytest.raises(eqsmith.EqsmithError, match="limit of 50"):
        read(np.random.default_rng(0).random((5, 60)), 0)
    with pytest.raises(eqsmith.EqsmithError, match="limit of 5,000,000"):
        read(np.broadcast_to(1.0, (5_000_001, 2)), 0)
