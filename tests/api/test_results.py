import json
import pickle
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import sympy
from sklearn.base import clone
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator
from support import ROOT, command, history, rough, scripted, table

import eqsmith


def test_exports_and_errors_agree_with_predict(finished):
    data = rough()
    for equation in [*finished.equations["equation"], finished.equation(5)]:
        predicted = equation.predict(data)
        assert np.mean((predicted - data["y"]) ** 2) / np.var(data["y"]) == pytest.approx(
            equation.nmse
        )
        np.testing.assert_allclose(equation.numpy()(data["x"], data["z"]), predicted, 1e-9)
        exported = sympy.lambdify(sympy.symbols("x z"), equation.sympy())
        np.testing.assert_allclose(exported(data["x"], data["z"]), predicted, 1e-9)


def test_latex():
    found = eqsmith.fit(
        "k*sqrt(omega_0)/(1 + x**2)",
        table(lambda omega_0, x: 2e-7 * omega_0**0.5 / (1 + x**2)),
        "y",
    )
    assert found.latex() == r"\frac{2 \cdot 10^{-7}\,\sqrt{{\omega_{0}}}}{1 + {x}^{2}}"


def test_a_saved_run_is_whole_and_replays(finished, tmp_path):
    finished.save(tmp_path / "run")
    loaded = eqsmith.load(tmp_path / "run")
    assert repr(loaded) == repr(finished) and history(loaded) == history(finished)
    assert loaded.trace.calls == finished.trace.calls and loaded.usage == finished.usage
    assert history(eqsmith.replay(tmp_path / "run")) == history(finished)
    program = f"import eqsmith; print(eqsmith.load({str(tmp_path / 'run')!r}).predict([[1, 2]])[0])"
    assert (
        float(subprocess.check_output([sys.executable, "-c", program]))
        == finished.predict([[1, 2]])[0]
    )
    with pytest.raises(eqsmith.EqsmithError, match="not empty"):
        finished.save(tmp_path)


def test_format_1_opens():
    run = eqsmith.load(ROOT / "tests/fixtures/format1")
    assert run.predict({"x": [2.0]}) == pytest.approx(10.8) and run.verdict.kind == "exact"
    assert run.trace.calls[0].reply == "<answer>c0*x**2</answer>" and "model" in set(
        run.lineage()["proposer"]
    )


def test_a_format_1_run_shows_and_saves_again(tmp_path):
    run = eqsmith.load(ROOT / "tests/fixtures/format1")
    assert run.equations["error"].is_monotonic_decreasing and run.named is None
    assert "2.7*x**2" in repr(run) and "2.7" in run.report(tmp_path / "report.html").read_text()
    run.save(tmp_path / "again")
    assert repr(eqsmith.load(tmp_path / "again")) == repr(run)


def test_an_interrupted_format_1_run_resumes_from_its_candidates(tmp_path):
    folder = shutil.copytree(ROOT / "tests/fixtures/format1-interrupted", tmp_path / "run")
    held = (folder / "candidates.jsonl").read_text().splitlines()
    run = eqsmith.resume(folder)
    assert run.best.name == "Michaelis-Menten" and run.tried["round"].max() == 2
    assert list(run.tried["score"][: len(held)]) == [json.loads(line)["score"] for line in held]
    assert str(eqsmith.load(folder).best) == str(run.best)


def test_damaged_and_newer_runs_are_named(finished, tmp_path):
    finished.save(tmp_path)
    (tmp_path / "trace.jsonl").write_text("{")
    with pytest.raises(eqsmith.EqsmithError, match="damaged"):
        eqsmith.load(tmp_path)
    (tmp_path / "run.json").write_text('{"format": 99}')
    with pytest.raises(eqsmith.EqsmithError, match="newer eqsmith"):
        eqsmith.load(tmp_path)


def test_markup_stays_text(tmp_path):
    name = "<b>$\\x$</b>"
    data = {name: np.arange(1.0, 30), "y": np.arange(1.0, 30) ** 2}
    run = eqsmith.discover(
        data, "y", model=scripted("</script><b>"), method="direct", max_samples=1
    )
    pages = [
        run._repr_html_(),
        run.best._repr_html_(),
        run.trace._repr_html_(),
        run.report(tmp_path / "r.html").read_text(),
    ]
    assert not any("<b>$" in page or "</script><b>" in page for page in pages)
    assert (
        "&lt;b&gt;" in pages[0]
        and "http"
        not in pages[-1].replace("http://www.w3.org", "").replace("http-equiv", "").split("<img")[0]
    )


def test_a_pipe_gets_no_display(capsys):
    eqsmith.discover(table(lambda x: x**2), "y", model=None)
    assert capsys.readouterr() == ("", "")


def test_the_command_line(tmp_path):
    pd.DataFrame(table(lambda x: 3 * x**2)).to_csv(tmp_path / "a.csv", index=False)
    out, err = command(
        "discover",
        tmp_path / "a.csv",
        "--target",
        "y",
        "--model",
        "none",
        "--json",
        "--out",
        tmp_path / "run",
    ).communicate()
    assert json.loads(out)["equation"] == "3*x**2" and "Budget: 100 samples" in err
    assert command("report", tmp_path / "run").communicate()[0].strip().endswith("report.html")
    failed = command("discover", tmp_path / "a.csv", "--target", "yy")
    assert failed.communicate()[1].count("\n") == 1 and failed.returncode


def test_help_imports_nothing_heavy():
    program = "import sys, eqsmith.cli; print('numpy' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "False\n"


def test_the_estimator_in_scikit_learn():
    frame = pd.DataFrame(table(lambda a, b: 2 * a + 3 * b))
    X, y = frame[["a", "b"]], frame["y"]
    estimator = eqsmith.SymbolicRegressor(model=None, max_samples=4)
    assert (
        min(cross_val_score(make_pipeline(StandardScaler(), clone(estimator)), X, y, cv=2))
        > 0.999999
    )
    spoilt = y.where(X.index > 20, 0)
    fitted = pickle.loads(pickle.dumps(estimator.fit(X, spoilt, sample_weight=X.index > 20)))
    assert str(fitted.equation_) == "2*a + 3*b" and np.allclose(fitted.predict(X), y)


@pytest.mark.slow
def test_the_estimator_checks():
    results = check_estimator(eqsmith.SymbolicRegressor(model=None, max_samples=4), on_fail=None)
    assert [r["check_name"] for r in results if r["status"] == "failed"] == [] and len(results) > 40
