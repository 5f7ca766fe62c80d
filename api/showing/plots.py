"""A run's figures. They need no display, and leave pyplot's state alone."""

import io
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from eqsmith.equations.equation import Equation
from eqsmith.equations.errors import EqsmithError, not_among
from eqsmith.equations.numerics.kernel import Array
from eqsmith.equations.problem import Problem
from eqsmith.results import Results
from eqsmith.showing import summary

MOST_POINTS, MOST_PANELS = 2000, 9
DATA, MODEL = "#2a6fb0", "#d1495b"


class Plot(Figure):
    def _repr_png_(self) -> bytes:
        """A notebook shows it even if pyplot was never imported."""
        image = io.BytesIO()
        self.savefig(image, format="png", dpi=90)
        return image.getvalue()


def _panels(count: int) -> tuple[Plot, list[Any]]:
    across = min(count, 3)
    down = math.ceil(count / across)
    width, height = 4.4 * across, 3.2 * down
    figure = Plot(figsize=(width, height))
    # Fixed margins, in inches: an automatic layout would draw every figure twice.
    sides = {"left": 0.95 / width, "right": 1 - 0.2 / width, "wspace": 0.33}
    figure.subplots_adjust(bottom=0.55 / height, top=1 - 0.15 / height, hspace=0.28, **sides)
    axes = [figure.add_subplot(down, across, index + 1) for index in range(count)]
    for panel in axes:
        panel.spines[["top", "right"]].set_visible(False)
    return figure, axes


def _label(problem: Problem, name: str) -> str:
    unit = problem.units.get(name, "dimensionless")
    return (
        name
        if unit == "dimensionless" or unit in name[1:] and name[-1] in ")]"
        else f"{name} ({unit})"
    )


def _frame(
    panel: Any, x_label: str, y_label: str, x: Array | None = None, y: Array | None = None
) -> None:
    """Names are never read as math. Values that span decades get a logarithmic axis."""
    panel.set_xlabel(x_label, parse_math=False)
    panel.set_ylabel(y_label, parse_math=False)
    for values, set_scale in ((x, panel.set_xscale), (y, panel.set_yscale)):
        if values is not None and values.min() > 0 and values.max() > 50 * values.min():
            set_scale("log")


def _inputs(problem: Problem, equation: Equation) -> list[str]:
    return sorted(problem.inputs, key=lambda name: name not in equation.node.columns)[
        :MOST_PANELS
    ] or [problem.target]


def fit(run: Results, equation: Equation) -> Plot:
    problem = run.problem.thinned(MOST_POINTS)
    names = _inputs(problem, equation)[: max(1, len(equation.node.columns))]
    figure, axes = _panels(len(names))
    for panel, name in zip(axes, names, strict=True):
        x = problem.columns[name]
        panel.plot(x, problem.y, "o", color=DATA, markersize=4, alpha=0.7, label="data")
        if len(names) == 1:
            grid = (np.geomspace if x.min() > 0 else np.linspace)(x.min(), x.max(), 400)
            panel.plot(grid, equation.predict({name: grid}), color=MODEL, label="equation")
        else:
            panel.plot(
                x,
                equation.predict(problem.columns),
                ".",
                color=MODEL,
                markersize=3,
                label="equation",
            )
        _frame(panel, _label(problem, name), _label(problem, problem.target), x, problem.y)
    axes[0].legend(frameon=False)
    return figure


def parity(run: Results, equation: Equation) -> Plot:
    problem = run.problem.thinned(MOST_POINTS)
    figure, (panel,) = _panels(1)
    ends = [problem.y.min(), problem.y.max()]
    panel.plot(ends, ends, color=MODEL, linewidth=1)
    panel.plot(
        problem.y, equation.predict(problem.columns), "o", color=DATA, markersize=4, alpha=0.7
    )
    _frame(panel, f"observed {problem.target}", f"predicted {problem.target}", problem.y, problem.y)
    return figure


def residuals(run: Results, equation: Equation) -> Plot:
    problem, noise = run.problem.thinned(MOST_POINTS), run.outcome.noise
    left = (problem.y - equation.predict(problem.columns)) * noise.weights(problem.y)
    names = _inputs(problem, equation)
    figure, axes = _panels(len(names))
    for panel, name in zip(axes, names, strict=True):
        panel.axhline(0, color=MODEL, linewidth=1)
        panel.plot(problem.columns[name], left, "o", color=DATA, markersize=4, alpha=0.7)
        _frame(
            panel,
            _label(problem, name),
            "residual" if noise.floor is None else "relative residual",
            problem.columns[name],
        )
    return figure


def front(run: Results, equation: Equation) -> Plot:
    table = run.equations
    errors = np.clip(table["error"].to_numpy(), 1e-18, 1e18)
    figure, (panel,) = _panels(1)
    panel.step(table["size"], errors, "o-", where="post", color=DATA)
    chosen = errors[[shown is equation for shown in table["equation"]]]
    panel.plot([equation.size] * len(chosen), chosen, "*", color=MODEL, markersize=15)
    _frame(panel, "size", summary.measure(run), None, errors)
    return figure


def convergence(run: Results, equation: Equation) -> Plot:
    best = run.tried.groupby("round")["scoring_nmse"].min().cummin().clip(1e-18, 1e18)
    best[max(run.trace[-1].round, 1)] = best.iloc[-1]
    figure, (panel,) = _panels(1)
    panel.step(best.index, best, where="post", color=DATA)
    panel.xaxis.get_major_locator().set_params(integer=True)
    _frame(panel, "round", "lowest NMSE so far", None, best.to_numpy())
    return figure


PLOTS: dict[str, Callable[[Results, Equation], Plot]] = {
    plot.__name__: plot for plot in (fit, parity, residuals, front, convergence)
}


def draw(run: Results, kind: str, equation: Equation) -> Plot:
    if kind not in PLOTS:
        raise EqsmithError(not_among("plot", kind, PLOTS))
    return PLOTS[kind](run, equation)
