import json

import numpy as np
import pytest
import scipy.special
from support import SHARED, needs_shared, table

import eqsmith


@needs_shared
@pytest.mark.parametrize("started", [True, False])
def test_nist_certified_values(started):
    reached = 0
    for problem in json.loads((SHARED / "nist/nist.json").read_text()):
        rows = np.loadtxt(SHARED / "nist" / f"{problem['name']}.dat", skiprows=60)
        data = dict(zip(problem["columns"], rows.T, strict=True))
        data["y"] = np.log(data["y"]) if problem["name"] == "Nelson" else data["y"]
        start = {name: p["start1"] for name, p in problem["params"].items()} if started else None
        found = eqsmith.fit(problem["model"], data, "y", start=start)
        rss = np.sum((found.predict(data) - data["y"]) ** 2)
        reached += rss < max(problem["certified_rss"] * (1 + 1e-6), 1e-20)
        if problem["name"] in ("Misra1a", "Thurber"):
            certified = {name: p["sd"] for name, p in problem["params"].items()}
            assert found.errors == pytest.approx(certified, rel=1e-3)
    assert reached >= (27 if started else 24)


@pytest.mark.parametrize("x_scale", [1e-30, 1.0, 1e30])
@pytest.mark.parametrize("y_scale", [1e-30, 1e30])
def test_any_scale(x_scale, y_scale):
    x = np.linspace(0.1, 5, 80)
    data = {"x": x * x_scale, "y": y_scale * (3 * np.exp(-0.7 * x) * np.cos(6 * x) + 1)}
    found = eqsmith.fit("a*exp(-k*x)*cos(w*x) + b", data, "y").constants
    assert found["k"] * x_scale == pytest.approx(0.7)
    assert abs(found["w"]) * x_scale == pytest.approx(6)
    assert found["a"] / y_scale == pytest.approx(3)


def test_long_tables_are_fitted_on_all_rows():
    data = table(lambda x: 2 * x + 1, rows=5000, noise=0.1)
    found = eqsmith.fit("a*x + b", data, "y").constants
    assert [found["a"], found["b"]] == pytest.approx(np.polyfit(data["x"], data["y"], 1), rel=1e-10)


def test_sigma_weights_the_rows():
    data = table(lambda x: 2 * x + 1, noise=0.1)
    found = eqsmith.fit("a*x + b", data, "y", sigma=data["x"]).constants
    expected = np.polyfit(data["x"], data["y"], 1, w=1 / data["x"])
    assert [found["a"], found["b"]] == pytest.approx(expected)


def test_bounds_hold_and_the_rest_adapts():
    data = table(lambda x: 2 * x + 1)
    found = eqsmith.fit("a*x + b", data, "y", bounds={"a": (None, 1.5)}).constants
    assert found == pytest.approx({"a": 1.5, "b": 1 + 0.5 * data["x"].mean()})


def test_intervals_cover_the_truth():
    x, rng, covered = np.linspace(0.2, 6, 15), np.random.default_rng(0), 0
    for _ in range(150):
        y = 4 * (1 - np.exp(-0.6 * x)) + 0.08 * rng.standard_normal(15)
        low, high = eqsmith.fit("a*(1 - exp(-k*x))", {"x": x, "y": y}, "y").intervals()["k"]
        covered += low < 0.6 < high
    assert 0.90 <= covered / 150 <= 0.99


def test_a_level_in_percent_is_refused():
    with pytest.raises(eqsmith.EqsmithError, match="between 0 and 1"):
        eqsmith.fit("a*x", table(lambda x: x, noise=0.1), "y").intervals(95)


def test_constants_carry_units_and_print_to_their_precision():
    data = table(lambda t: 4.9 * t**2 + 3, noise=0.01)
    found = eqsmith.fit("a*t**2 + b", data, "y", units={"t": "s", "y": "m"})
    assert found.units == {"a": "meter * second**-2", "b": "meter"}
    assert len(str(found)) < 20
    printed = eqsmith.fit(str(found), data, "y")
    assert printed.nmse < 1.1 * found.nmse


def test_a_function_of_ones_own():
    eqsmith.add_function(scipy.special.j0)
    data = table(lambda x: 2 * scipy.special.j0(1.7 * x))
    found = eqsmith.fit("a*j0(k*x)", data, "y")
    assert abs(found.constants["k"]) == pytest.approx(1.7)
    np.testing.assert_allclose(found.numpy()(data["x"]), data["y"], atol=1e-8)


@pytest.mark.parametrize(
    "expression, options, cause",
    [
        ("a*x + X", {}, "only in case"),
        ("a*y", {}, "uses the target"),
        ("a*log(-x)", {}, "undefined"),
        ("a*x", {"start": {"b": 1}}, "no constant 'b'"),
        ("a*x", {"bounds": {"a": (2, 1)}}, "above its upper"),
        ("a*sinn(x)", {}, "Did you mean 'sin'"),
    ],
)
def test_mistakes_are_named(expression, options, cause):
    with pytest.raises(eqsmith.EqsmithError, match=cause):
        eqsmith.fit(expression, table(lambda x: x), "y", **options)
