import numpy as np
import pytest
from langchain_core.tools import tool as langchain_tool
from support import answer, rough, scripted, table

import eqsmith


def use(call, data=None, tools=(), **options):
    """The run in which the model makes one call, and that call's record."""
    model = scripted(
        lambda prompt: answer("c0*x") if "Result of" in prompt else f"<tool>{call}</tool>"
    )
    options = {"method": "deliberate", "max_samples": 1} | options
    run = eqsmith.discover(data or rough(), "y", model=model, tools=tools, **options)
    return run, run.trace.filter("call_tool").tools[0]


@eqsmith.tool
def spread(data, parent, residuals, column: str, scale: float = 1.0) -> dict:
    """The range of one column."""
    np.testing.assert_allclose(residuals, data["y"] - parent.predict(data))
    return {"rows": len(data), "range": round(scale * np.ptp(data[column]))}


def test_a_tool_is_described_called_and_answered():
    run, record = use('spread("x", scale=2)', tools=[spread])
    first, second = run.trace.calls
    assert (
        "spread(column: string, scale: number = 1.0): The range of one column."
        in first.prompt[0]["content"]
    )
    assert record.arguments == {"column": "x", "scale": 2} and record.result == "rows: 90\nrange: 7"
    assert record.result in second.prompt[-1]["content"]


@pytest.mark.parametrize(
    "call, kind, message",
    [
        ("spread()", "bad-arguments", "column: Field required"),
        ('spread("x", scale="big")', "bad-arguments", "valid number"),
        ('spread("x", data=1)', "bad-arguments", "Wrong arguments"),
        ('spread("w")', "tool-error", "KeyError"),
        ("spred()", "unknown-tool", "Did you mean 'spread'"),
    ],
)
def test_failures_go_back_to_the_model(call, kind, message):
    run, record = use(call, tools=[spread])
    assert not record.ok and message in run.trace.calls[1].prompt[-1]["content"]
    assert run.usage.failures == {kind: 1} and run.usage.valid == 1


def test_a_tool_may_return_equations_and_stays_a_function():
    @eqsmith.tool
    def ideas() -> list[str]:
        """Forms that are usual in this field."""
        return ["a*sin(b*x)*z + x**2"]

    run, _ = use("ideas", tools=[ideas])
    assert list(run.lineage()["proposer"]) == ["tool:ideas"] and run.best.nmse < 0.01
    assert ideas() == ["a*sin(b*x)*z + x**2"]


def test_a_langchain_tool():
    @langchain_tool
    def double(n: int) -> str:
        """Twice a number."""
        return str(2 * n)

    assert use("double(n=21)", tools=[double])[1].result == "42"


def test_a_missing_docstring_or_hint_is_reported_at_once():
    def bare(n: int):
        pass

    def unhinted(n):
        """Has a docstring."""

    for function, cause in ((bare, "docstring"), (unhinted, "type hint")):
        with pytest.raises(eqsmith.EqsmithError, match=cause):
            eqsmith.tool(function)


def test_a_sample_has_at_most_four_turns():
    model = scripted("<tool>analyze_data</tool>")
    run = eqsmith.discover(rough(), "y", model=model, method="deliberate", max_samples=1)
    assert run.usage.calls == 4 and run.usage.failures == {"no-answer": 1}
    assert "nothing usable" in run.notes[-1]


def test_the_profiler():
    report = use("analyze_data", table(lambda x, z: np.exp(4 * x) * z**2, low=-1, rows=400))[
        1
    ].result
    for finding in (
        "log and root are undefined",
        "monotonic but not linear",
        "heavy tails",
        "Its log follows x",
    ):
        assert finding in report
    assert "x**1.50*z**-1.00" in use("analyze_data", table(lambda x, z: x**1.5 / z))[1].result


def test_the_residual_diagnostic():
    data = table(lambda x: 3 * x + np.cos(x), high=20)
    assert use('analyze_residuals(column="x")', data)[1].result.startswith(
        "The residuals follow cos(x)"
    )


@pytest.mark.parametrize(
    "expression, finding",
    [
        ("x + z", "x and z have different units"),
        ("c0*exp(x)", "x has a unit, inside exp"),
        ("x*z", "not have the unit of y"),
    ]
    + [("x/z", "consistent"), ("c0*sin(c1*z)", "c1 is in second**-1")],
)
def test_the_dimensional_verifier(expression, finding):
    units = {"x": "m", "z": "s", "y": "m/s"}
    assert finding in use(f'check_dimensions("{expression}")', units=units)[1].result
