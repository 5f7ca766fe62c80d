import numpy as np
import pytest
import scipy.special
from support import ROOT, SHARED, answer, needs_shared, scripted, table

import eqsmith


def search(data, samples=12, **options):
    return eqsmith.discover(data, "y", model=None, max_samples=samples, **options)


def knowing(data, samples=12, **knowledge):
    return search(data, samples, knowledge=eqsmith.Knowledge(**knowledge))


@pytest.mark.parametrize("rows", [10, 300])
def test_pure_noise_has_no_relation(rows):
    run = search(table(lambda x, z: 5 + 0 * x, rows=rows, noise=0.3))
    assert run.verdict.kind == "no-relation" and run.best.size == 1


def test_a_plain_trend_in_six_rows_is_a_relation():
    x, y = np.array([1.0, 2, 3, 5, 7, 10]), np.array([131.0, 135, 152, 161, 188, 204])
    run = search({"x": x, "y": y})
    assert run.verdict.kind == "fits-noise" and run.best.nmse < 0.05


def test_a_weak_trend_in_many_rows_is_a_relation():
    rng = np.random.default_rng(3)
    x = rng.uniform(1, 9, 150)
    run = search({"x": x, "y": 23.7 + 0.47 * x + 3 * rng.standard_normal(150)})
    low, high = run.best.predict({"x": [2, 8]})
    assert high - low == pytest.approx(6 * 0.47, rel=0.4)


@pytest.mark.parametrize("spoilt", [[], [7, 2100]])
def test_rows_near_a_pole_are_no_outliers(spoilt):
    data = table(lambda a, b, c, d: a * b / (b + c * np.cos(d)), rows=2500)
    data = {name: values.astype(np.float32) for name, values in data.items()}
    data["y"][spoilt] += 500
    run = search(data, 60)
    assert run.verdict.kind == "exact" and run.outliers == spoilt


def test_noise_near_zero_has_no_relation_and_gives_its_mean():
    rng = np.random.default_rng(0)
    data = {"x": rng.uniform(0.5, 5, 180), "y": rng.random(180)}
    run = search(data)
    assert run.verdict.kind == "no-relation"
    assert run.best.predict(data) == pytest.approx(np.full(180, data["y"].mean()))


@pytest.mark.parametrize("rows, spoilt", [(3, []), (120, []), (120, [5])])
def test_a_constant_target_gives_that_constant(rows, spoilt):
    data = table(lambda x: 2.75 + 0 * x, rows=rows)
    data["y"][spoilt] = -999
    run = search(data)
    assert run.outliers == spoilt
    assert (str(run.best), run.verdict.kind) == ("2.75", "exact")


def test_a_target_over_ten_decades_is_fitted_across_them():
    data = table(lambda x: 3 * np.exp(7 * x), noise=0.01)
    run = search(data)
    assert run.verdict.kind == "fits-noise" and np.allclose(
        run.best.predict(data), 3 * np.exp(7 * data["x"]), rtol=0.01
    )


def test_absolute_error_is_recognised():
    data = table(lambda x: 2 * x**3)
    data["y"] = data["y"] + np.random.default_rng(1).standard_normal(120)
    run = search(data)
    assert run.best.sympy().as_coeff_Mul()[0] == pytest.approx(2, rel=0.01) and run.best.size == 5


def test_gross_outliers_are_listed_and_change_nothing():
    data = table(lambda x, z: 2.6 * x**2 / z, noise=0.01)
    data["y"][[7, 50, 99]] *= [10, 0.1, 3]
    run = search(data, 16)
    assert run.outliers == [7, 50, 99] and run.best.form == "c0*x**2/z"


def test_misfit_is_called_structure():
    assert (
        knowing(table(lambda x: np.sin(3 * x) + x), max_size=3).verdict.kind == "leaves-structure"
    )


def test_sigma_sets_the_weights():
    data = table(lambda x: 1.7 * x)
    sigma = np.where(np.arange(120) % 2, 0.001, 1.0)
    run = search(
        data | {"y": data["y"] + sigma * np.random.default_rng(2).standard_normal(120), "s": sigma},
        sigma="s",
    )
    assert (
        run.best.constants == {"slope": pytest.approx(1.7, abs=3e-4)}
        and run.verdict.kind == "fits-noise"
    )


def test_a_loosely_known_constant_is_not_rounded_away():
    data = table(lambda x: 4.3 * x / (1.45 + x), rows=60, noise=0.02, low=0.1, high=12)
    best = knowing(data, guesses=["a*x/(b + x)"]).best
    assert len(best.constants) == 2 and "3/2" not in str(best)


def test_few_rows_do_not_buy_a_round_number_with_a_unit():
    run = eqsmith.discover(
        ROOT / "examples/jupiter_moons.csv", "T", model=None, units={"T": "day", "a": "Mm"}
    )
    assert run.best.form == "c0*a**(3/2)"


def test_cautions():
    t = np.linspace(1, 3, 100)
    assert "cannot be identified" in search({"t": t, "u": t**2, "y": 2 * t**3}).verdict.cautions[0]
    assert "pole" in search(table(lambda x: 1 / (x - 2))).verdict.cautions[0]
    loose = knowing(table(lambda x, z: 3.3 * x, noise=0.05), template="a*z + f(x)")
    assert any("do not determine a" in caution for caution in loose.verdict.cautions)


def test_suggest_settles_rivals():
    def law(x):
        return 4.3 * x / (1.4 + x)

    run = search(table(law, rows=25, noise=0.02, low=0.1, high=1.2))
    assert run.rivals
    points = run.suggest(6, {"x": (0.1, 30)})
    assert len(points) == 6 and 10 < points["x"].max() <= 30
    x = np.repeat(points["x"].to_numpy(), 2)
    later = run.extend(
        {"x": x, "y": law(x) * (1 + 0.02 * np.random.default_rng(0).standard_normal(12))}
    )
    assert len(later.problem) == 37 and later.best.predict({"x": [20.0]}) == pytest.approx(
        law(20), rel=0.03
    )


def test_a_template_and_its_bounds():
    data = table(lambda x, T: 2.2 * x + 3.1 * np.exp(-1.3 * T))
    run = knowing(data, 40, template="a*x + f(T)")
    assert run.verdict.kind == "exact" and run.best.constants["a"] == pytest.approx(2.2)
    assert knowing(data, 4, template="a*x + f(T)", bounds={"a": (0, 2)}).best.constants["a"] <= 2


def test_solvers_and_model_obey_alike():
    data = table(lambda x, z: np.sin(x) + 2)
    knowledge = eqsmith.Knowledge(
        context="It saturates.",
        functions=["exp"],
        max_size=12,
        required=["z"],
        predicate=lambda e: e.predict({"x": 9, "z": 1}) > 0,
    )
    run = eqsmith.discover(
        data, "y", model=scripted(answer("sin(x) + c0*z")), knowledge=knowledge, max_samples=4
    )
    assert (
        run.usage.failures == {"not-allowed": 4}
        and "It saturates." in run.trace.calls[0].prompt[1]["content"]
    )
    for equation in map(run.equation, run.tried.index):
        assert equation.size <= 12 and "z" in equation.form and "sin" not in equation.form
        assert equation.predict({"x": 9, "z": 1}) > 0


def test_guesses_and_functions_of_ones_own():
    run = knowing(
        table(lambda x: 1.3 * scipy.special.j1(2.4 * x)), extra_functions=[scipy.special.j1]
    )
    assert "j1(" in str(run.best) and run.verdict.kind == "exact"
    run = knowing(table(lambda x, z: np.cos(x * z + x**3)), 4, guesses=["k*cos(x*z + x**3)"])
    assert run.lineage()["proposer"].iloc[0] == "user"


@needs_shared
@pytest.mark.parametrize(
    "name, target, form",
    [
        ("kepler", "P", "c0*a**(3/2)"),
        ("hubble", "v", "slope*D"),
        ("leavitt", "M", "slope*logP + intercept"),
    ],
)
def test_the_classical_law_is_the_answer_or_stands_beside_it(name, target, form):
    run = eqsmith.discover(SHARED / "measured" / f"{name}.csv", target, model=None, max_samples=8)
    assert form in [equation.form for equation in (run.best, *run.rivals)]


@pytest.mark.parametrize("noise", [0, 0.03])
def test_two_branches_are_named(noise):
    rng = np.random.default_rng(0)
    turn = rng.uniform(0, 2 * np.pi, 120)
    data = {"x": 3 * np.cos(turn), "y": np.sin(turn) + noise * rng.standard_normal(120)}
    verdict = eqsmith.discover(data, "y", model=None, max_samples=4).verdict
    assert verdict.kind == "inconclusive" and "y has two branches" in verdict.summary


@pytest.mark.parametrize("rounded", [False, True])
def test_a_jump_misfit_or_rounding_is_no_branch(rounded):
    x = np.repeat(np.arange(12.0), 4)
    y = np.cos(np.pi * x) + 0.01 * np.random.default_rng(0).standard_normal(48)
    data = {"x": x, "y": x + np.tile([0, 1], 24) if rounded else y}
    knowledge = eqsmith.Knowledge(functions=[], max_size=5)
    run = eqsmith.discover(data, "y", model=None, max_samples=1, knowledge=knowledge)
    assert "branches" not in run.verdict.summary
