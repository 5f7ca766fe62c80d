"""A view is the same data with another left-hand side, under which the law may be simpler."""

from dataclasses import dataclass

import numpy as np

from eqsmith.equations import tree as t
from eqsmith.equations.evidence.noise import Noise, first_guess, typical
from eqsmith.equations.numerics.program import Program, Rows
from eqsmith.equations.tree import Node
from eqsmith.tools.solvers.parts.inversion import solve


@dataclass(eq=False)
class View:
    """`rows` have the target among their columns, and the values of `left` as their own target."""

    left: Node
    target: str
    rows: Rows
    names: list[str]  # the columns that the right-hand side may use

    @property
    def columns(self) -> list[Node]:
        return [*map(self.rows.column, self.names)]

    def solutions(self, right: Node) -> list[Node]:
        if self.target not in self.left.columns | right.columns:
            return []
        return solve(self.left, right, self.target)


def view_of(left: Node, target: str, rows: Rows, names: list[str]) -> View | None:
    """None if `left` is undefined on some row.

    If `left` is an input, the target takes its place among the columns: the relation is implicit.
    """
    everything = Rows(
        (*rows.names, target), np.vstack([rows.X, rows.y]), rows.y, rows.w, rows.bounds
    )
    program = Program(left, everything.names)
    registers, slopes = program.sweep(everything.X)
    z = registers[-1]
    if not np.isfinite(z).all() or np.ptp(z) == 0:
        return None
    tempered = first_guess(z).weights(z)
    if target in left.columns:
        weights = rows.w / np.abs(program.input_slopes(slopes)[-1])
        if left.op != "column" and not (left.op == "log" and left.args[0].op == "column"):
            # Near a pole or zero of the transform, a few rows would get all the weight.
            weights = np.minimum(weights, 3 * np.median(weights / tempered) * tempered)
    else:
        # The terms may all but cancel, so a small left-hand side is no more precise than others.
        weights = Noise(typical(z)).weights(z)
        names = [*(name for name in names if name not in left.columns), target]
    scale = np.sqrt(np.mean((z * weights) ** 2))
    if not 0 < scale < np.inf:
        return None
    aimed = everything.aimed(z, weights / scale)
    aimed.source = rows.source if left.op == "column" and left.name == target else None
    return View(left, target, aimed, names)


def transforms(z: Node, y: np.ndarray) -> list[Node]:
    """The usual left-hand sides, the likeliest first."""
    positive = z if y.min() >= 0 else t.multiply(t.MINUS_ONE, z)
    lefts = [z, t.power(z, -1), t.power(z, 2), t.power(z, -2), t.call("log", positive)]
    lefts += [t.power(positive, 0.5), t.power(positive, -0.5), t.power(z, 3)]
    if np.abs(y).max() < 2 * np.pi:
        lefts += [t.call(name, z) for name in ("sin", "cos", "tan", "exp")]
    if y.min() > 0 and y.max() < 1:
        rest = t.subtract(t.ONE, z)  # a share: what remains, and the odds
        lefts += [t.call("log", rest), t.call("log", t.subtract(t.power(z, -1), t.ONE))]
    return lefts
