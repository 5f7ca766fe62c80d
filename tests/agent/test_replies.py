import contextlib
import json

import numpy as np
import pytest
from support import SHARED, answer, needs_shared, scripted, table

import eqsmith
from eqsmith.agent.replies import read_equation, read_tool_calls
from eqsmith.equations.errors import ExpressionError
from eqsmith.equations.text.parsing import parse


@pytest.mark.parametrize(
    "reply, expected",
    [
        ("<answer>c0*x^2</answer>", "c0*x**2"),
        ("<think>maybe <answer>x</answer></think><answer>\\boxed{c0*z}</answer>", "c0*z"),
        ("so x it is</think>\n<answer>y = 2*π*x", "2*pi*x"),
        ("\\boxed{\\frac{c_0 x^{2}}{1 + \\sqrt{z}}}", "c_0*x**2/(1 + sqrt(z))"),
        ("$\\boxed{y = c_{1} e^{-k x} \\cdot \\sin\\left(z\\right)}$", "c_1*exp(-k*x)*sin(z)"),
        ("Here:\n```python\ny = c0*np.exp(-x) + params[1]\n```", "c0*exp(-x) + params1"),
        ("I think so.\nExpression: c0*x + c1", "c0*x + c1"),
        ("<answer>2x(1 + z)</answer>", "2*x*(1 + z)"),
        ("<answer>\\sin^2(x) + |z|</answer>", "sin(x)**2 + abs(z)"),
        ("<answer>1/y = 1/x + 1/z</answer>", "1/(1/x + 1/z)"),
        ("<answer>ln(y) = k*x</answer>", "exp(k*x)"),
        ("<answer>y(x) = k*x</answer>", "k*x"),
    ],
)
def test_equations_are_read_leniently(reply, expected):
    assert read_equation(reply, ["x", "z"], "y").key == parse(expected, ["x", "z"]).key


@pytest.mark.parametrize(
    "reply, kind",
    [
        ("I cannot tell without more data on x", "no-answer"),
        ("<think>c0*x", "no-answer"),
        ("<answer>c0*(x +</answer>", "syntax"),
        ("<answer>bessel(x)</answer>", "unknown-function"),
        ("<answer>c0*y*x</answer>", "uses-target"),
        ("<answer>G*x</answer>", "unknown-variable"),
    ],
)
def test_failures_have_a_kind(reply, kind):
    with pytest.raises(ExpressionError) as caught:
        read_equation(reply, ["x"], "y", strict=True)
    assert caught.value.kind == kind


@pytest.mark.parametrize(
    "reply, expected",
    [
        ("<tool>analyze_data</tool>", ("analyze_data", [], {})),
        ('<tool>f("a", n=2)</tool>', ("f", ["a"], {"n": 2})),
        ("<tool>f(terms=[1/T, log(T)])", ("f", [], {"terms": ["1/T", "log(T)"]})),
        ('<tool_call>{"name": "f", "arguments": {"n": 1}}</tool_call>', ("f", [], {"n": 1})),
    ],
)
def test_tool_calls(reply, expected):
    assert [call[:3] for call in read_tool_calls(reply)] == [expected]


def test_an_invariant_is_solved_for_the_target():
    data, model = table(lambda a: 2.7 * a**1.5), scripted(answer("y^2/a^3"))
    settings = eqsmith.Settings(solvers=False)
    run = eqsmith.discover(data, "y", model=model, settings=settings, max_samples=1)
    assert run.tried.query("proposer == 'model'")["scoring_nmse"].item() < 1e-20


def test_scrambled_replies_raise_nothing_else():
    rng, read = np.random.default_rng(0), 0
    pieces = [
        "<answer>",
        "</answer>",
        "\\boxed{",
        "\\frac{",
        "}",
        "{",
        "x",
        "2",
        "^",
        "=",
        "<tool>",
        "(",
        "```",
        "\n",
        "|",
    ]
    for _ in range(2000):
        reply = "".join(rng.choice(pieces, rng.integers(1, 12)))
        read_tool_calls(reply)
        try:
            read += bool(read_equation(reply, ["x"], "y"))
        except ExpressionError:
            continue
    assert read > 50


def test_a_solved_relation_is_free_of_the_target():
    rng, solved = np.random.default_rng(0), 0
    parts = ["y", "y^2", "x", "k", "0", "exp(y)", "sin(x*y)", "max(y, x)", "x^y", "(y + x)", "|y|"]
    for _ in range(1000):
        pairs = zip(rng.choice(parts, 4), [*rng.choice([*"+-*/^="], 3), ""], strict=True)
        with contextlib.suppress(ExpressionError):
            assert (
                "y" not in read_equation(answer("".join(map("".join, pairs))), ["x"], "y").columns
            )
            solved += 1
    assert solved > 200


@needs_shared
def test_every_real_compact_reply_is_read():
    lines = (SHARED / "small-model-replies.jsonl").read_text().splitlines()
    compact = [entry for entry in map(json.loads, lines) if "compact" in entry["prompt_style"]]
    assert compact and all(read_equation(e["reply"], e["variables"], "y").columns for e in compact)
