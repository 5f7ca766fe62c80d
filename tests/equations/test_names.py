"""What the columns are called, and how one is asked for, never changes an answer."""

import numpy as np
import pandas as pd
import pytest
from support import table

import eqsmith
from eqsmith.equations import tree
from eqsmith.equations.numerics.program import evaluate
from eqsmith.equations.text.parsing import parse
from eqsmith.tools.solvers.parts.inversion import expanded

ODD = ["price ($)", "a$,b", "$_1", "ln(q)", "z", "A", "θ", "2", "u v", "c0", "lambda", "#", "e"]
S = np.array([0.5, 1, 2, 4, 8, 16])
ENZYME = pd.DataFrame({"S (mM)": S, "v (uM/s)": 10 * S / (2 + S)})


@pytest.mark.parametrize("name", ODD)
def test_the_algebra_is_that_of_any_column(name):
    for text in ("x/x", "x + 2*x", "exp(x)*exp(-x) + x", "sin(x) - sin(x)", "k*sqrt(x)*x + log(x)"):
        plain, odd = (
            parse(text, ["x"]),
            parse(text.replace("exp", "EXP").replace("x", f"`{name}`"), [name]),
        )
        assert (odd.key, odd.cost) == (plain.key, plain.cost)


@pytest.mark.parametrize(
    "seed, law, noise",
    [
        (0, lambda a, b, c: 2 * a * b / (c + a), 0),
        (1, lambda a, b: np.sin(2 * a) * b + a**2, 0.05),
        (2, lambda a, b, c: np.exp(-a * b) + np.sqrt(c) / a, 0.1),
    ],
)
def test_renaming_columns_changes_no_step_of_a_search(seed, law, noise):
    data = table(law, rows=40, noise=noise, seed=seed)
    names = np.random.default_rng(seed).choice(ODD, len(data), replace=False).tolist()
    renamed = dict(zip(names, data.values(), strict=True))
    # The catalogue reads the names for their meaning, on purpose.
    options = {"model": None, "max_samples": 4, "settings": eqsmith.Settings(catalogue=False)}
    first, second = eqsmith.discover(data, "y", **options), eqsmith.discover(renamed, -1, **options)
    assert [c.score for c in first.candidates] == [c.score for c in second.candidates]
    assert first.predict(data) == pytest.approx(second.predict(renamed), rel=1e-9)
    assert first.verdict.kind == second.verdict.kind


def test_a_bare_name_finds_its_column_everywhere():
    fitted = eqsmith.fit("Vmax*S/(Km + S)", ENZYME, "v")
    assert fitted.constants == pytest.approx({"Vmax": 10, "Km": 2})
    for name in ("S", "s", "S (mM)", "S [mM]"):
        assert fitted.predict({name: [2]}) == pytest.approx([5])
    with pytest.raises(eqsmith.EqsmithError, match=r"They have 'S \(uM\)'"):
        fitted.predict({"S (uM)": [2]})
    for known in ({"required": "S", "guesses": "a*S/(b + S)"}, {"template": "S*f(S)"}):
        knowledge = eqsmith.Knowledge(**known)
        run = eqsmith.discover(ENZYME, "V", model=None, knowledge=knowledge, max_samples=4)
        assert run.predict({"S": [98]}) == pytest.approx([9.8])
    assert run.suggest(2, {"S": (20, 30)})["S (mM)"].between(20, 30).all()
    assert len(run.extend({"S": [98], "v": [9.8]}).problem) == 7
    with pytest.raises(eqsmith.EqsmithError, match=r"They have 'S \(uM\)'"):
        run.extend({"S (uM)": [98], "v": [9.8]})


def test_a_name_that_could_mean_two_columns_is_refused():
    data = {"T (K)": S, "T (°C)": S - 273.15, "y": S}
    with pytest.raises(eqsmith.EqsmithError, match="may mean"):
        eqsmith.fit("a*T", data, "y")
    assert eqsmith.fit("a*T (K)", data, "y").constants == pytest.approx({"a": 1})


def test_an_expression_needs_a_column():
    data = {"conc": S, "y": 3 * S}
    assert eqsmith.fit("k*Conc", data, "y").constants == pytest.approx({"k": 3})
    with pytest.raises(eqsmith.EqsmithError, match="Did you mean 'conc' for 'con'"):
        eqsmith.fit("Vmax*con/(Km + con)", data, "y")
    with pytest.raises(eqsmith.EqsmithError, match="uses no column"):
        eqsmith.discover(data, "y", model=None, knowledge=eqsmith.Knowledge(guesses="k*con"))


def test_e_to_a_column_is_the_exponential():
    data = {"x": S, "decay": 2 * np.exp(-0.3 * S), "hill": S**2 / (9 + S**2)}
    assert eqsmith.fit("A*e**(-k*x)", data, "decay").constants == pytest.approx({"A": 2, "k": 0.3})
    assert eqsmith.fit("x^b/(e^b + x^b)", data, "hill").constants == pytest.approx({"b": 2, "e": 3})


def test_an_equation_keeps_the_function_that_it_was_fitted_with(tmp_path):
    data = {"x": S, "y": 3 * S**2}
    eqsmith.add_function(lambda x: x**2, "bend")
    first = eqsmith.fit("k*bend(x)", data, "y")
    eqsmith.add_function(lambda x: np.where(x == 7, 0, x**2), "bend")
    nearly = eqsmith.fit("k*bend(x)", data, "y")
    eqsmith.add_function(lambda x: 3 * x**2, "bend")
    assert eqsmith.fit("k*bend(x)", data, "y").constants == pytest.approx({"k": 1})
    assert [first.predict([7]), first.numpy()([7]), nearly.predict([7])] == pytest.approx(
        [147, 147, 0]
    )


@pytest.mark.parametrize("factors", [2, 3, 4, 6])
def test_multiplying_out_keeps_every_term(factors):
    names = [f"x{i}" for i in range(3 * factors)]
    sums = [f"({' + '.join(names[3 * i : 3 * i + 3])})" for i in range(factors)]
    node, X = parse("*".join(sums), names), np.random.default_rng(0).random((len(names), 5))
    assert evaluate(expanded(node), names, X) == pytest.approx(evaluate(node, names, X))
    assert len(tree.terms(expanded(node))) in (1, 3**factors)
