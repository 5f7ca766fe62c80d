"""How far to trust an equation."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from eqsmith.equations import noise
from eqsmith.equations.equation import Equation
from eqsmith.equations.fitting import polish
from eqsmith.equations.numbers import CONSTANT_COST
from eqsmith.equations.printing import infix
from eqsmith.equations.program import Rows
from eqsmith.equations.scoring import Judge, poles
from eqsmith.equations.tree import Node, constant

Kind = Literal["exact", "fits-noise", "leaves-structure", "no-relation"]
LEVEL = 0.1  # so a straight line needs p < 0.005
MOST_SURE_COST = 60.0  # nats: a longer form can imitate any smooth curve to seven digits
_WORDS = {
    "exact": "Exact to the precision of the data.",
    "fits-noise": "Fits to the noise: the residuals show no pattern.",
    "leaves-structure": "An approximation: it leaves structure in the residuals.",
    "no-relation": "No relation found: nothing tried does better than a constant.",
}


@dataclass(frozen=True)
class Verdict:
    kind: Kind
    cautions: tuple[str, ...] = ()

    def __str__(self) -> str:
        return " ".join([_WORDS[self.kind], *self.cautions])

    @property
    def summary(self) -> str:
        return _WORDS[self.kind]


def leaves_structure(node: Node, judge: Judge) -> bool:
    if judge.structure(node)[1] > noise.STRUCTURE_Z:
        return True
    if not judge.problem.sigma_is_absolute:
        return False
    kept = judge.working.take(np.setdiff1d(np.arange(len(judge.working)), judge.noise.outliers))
    return kept.loss(node) > 1.2 + 4 * math.sqrt(2 / len(kept))


def is_significant(node: Node, rows: Rows) -> bool:
    """An F-test against a constant, at a level that falls with the cost of choosing this form."""
    from scipy.special import betainc

    extra = max(node.free - 1, 1)
    spare = len(rows) - extra - 1
    left = polish(node, rows).loss / (polish(constant(0), rows).loss or 1.0)
    choice = node.cost - CONSTANT_COST * node.linear
    return (
        spare > 0 and left < 1 and betainc(spare / 2, extra / 2, left) < LEVEL * math.exp(-choice)
    )


def tied_inputs(rows: Rows) -> list[str]:
    """The inputs that the other inputs all but determine."""
    tied = []
    for index, name in enumerate(rows.names if len(rows.names) > 1 else ()):
        others = np.delete(rows.X[:, :400], index, axis=0)
        x = rows.X[index, :400]
        if noise.structure(Rows((), others, x, x), x)[0] > (
            0.97 if len(x) > 30 else 0.99 - 3 / len(x)
        ):
            tied.append(name)
    return tied


def judge_equation(
    best: Equation, exact: bool, rivals: Sequence[Equation], judge: Judge
) -> Verdict:
    node, rows = best.node, judge.working
    if not node.columns:
        return Verdict("exact" if exact else "no-relation")
    kind: Kind = (
        "exact" if exact else "leaves-structure" if leaves_structure(node, judge) else "fits-noise"
    )
    cautions = []
    if tied := tied_inputs(rows):
        cautions.append(
            f"The inputs move together ({', '.join(tied)} can be told from the others), so the "
            "form cannot be identified: other equations agree on these rows and differ away from "
            "them."
        )
    elif exact and (rivals or (node.cost > MOST_SURE_COST and node.free > 4)):
        cautions.append(
            "The form cannot be identified: others of its length can match the data as well."
        )
    cautions += [
        f"It has a pole inside the data's range, where {infix(p)} is zero."
        for p in poles(node, rows)
    ]
    for name, value in best.constants.items():
        if not best.errors[name] < abs(value) / 2:
            cautions.append(
                f"The data do not determine {name} ({value:.3g} ± {best.errors[name]:.2g})."
            )
    return Verdict(kind, tuple(cautions))
