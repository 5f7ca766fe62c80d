"""A seeded generator of laws to teach from."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from eqsmith.equations.numerics.kernel import Array
from eqsmith.equations.numerics.program import evaluate
from eqsmith.equations.text.parsing import parse
from eqsmith.studies.problems import Task

_NAMES = [
    *"xyztrvuwmqphknsTPVELRINABCDFQ",
    "theta", "omega", "rho", "mu", "tau", "beta", "gamma", "phi", "nu", "x1", "x2", "v0", "r_1",
    "m_e", "T_w", "C_p", "dy_dx", "flux", "gain",
]  # fmt: skip
# Descriptions are drawn at random, so they teach the form of a described problem and no science.
_QUANTITIES = (
    "rate of change", "mass", "length", "density", "pressure", "temperature", "charge", "frequency",
    "angle", "concentration", "energy", "speed", "yield", "load", "thickness", "age", "intensity",
)  # fmt: skip
_THINGS = ("", "", " of the sample", " of a particle", " in the device", " at the second stage")
DESCRIBED_SHARE, SIGNED_SHARE = 0.7, 0.2
_FACTORS = (
    "{x}",
    "{x}",
    "1/{x}",
    "{x}**2",
    "1/{x}**2",
    "sqrt({x})",
    "{x}**3",
    "{x}**{c}",
    "exp(-{c}*{x})",
    "log(1 + {x})",
    "sin({x})",
    "cos({c}*{x})",
    "1/({c} + {x})",
    "tanh({c}*{x})",
)
_OUTER = ("{}", "{}", "{}", "{}", "1/({})", "sqrt({})")


def _law(inputs: list[str], rng: np.random.Generator) -> str:
    def constant() -> str:
        return f"{rng.uniform(0.3, 2.5):.2f}"

    groups = np.array_split(
        rng.permutation([*inputs, *rng.choice(inputs, rng.integers(2))]), rng.integers(1, 3)
    )
    terms = [
        "*".join([constant(), *(rng.choice(_FACTORS).format(x=x, c=constant()) for x in group)])
        for group in groups
    ]
    return rng.choice(_OUTER if len(terms) > 1 else _OUTER[:1]).format(" + ".join(terms))


def _splits(rows: Array) -> dict[str, Array]:
    return {"train": rows[:100], "test": rows[100:]}


def generated_tasks(count: int, seed: int) -> Iterator[Task]:
    rng, made = np.random.default_rng(seed), 0
    while made < count:
        target, *inputs = names = rng.choice(_NAMES, rng.integers(2, 7), replace=False).tolist()
        law, X = _law(inputs, rng), rng.uniform(0.5, 5, (len(inputs), 200))
        X -= 2.75 * (rng.random((len(inputs), 1)) < SIGNED_SHARE)
        meanings = {name: f"{rng.choice(_QUANTITIES)}{rng.choice(_THINGS)}" for name in names}
        y = evaluate(parse(law, inputs), inputs, X)
        if np.isfinite(y).all() and np.ptp(y) > 1e-3:
            made += 1
            splits = partial(_splits, np.column_stack([y, *X]))
            described = meanings if rng.random() < DESCRIBED_SHARE else {}
            yield Task(f"law{made}", "generated", target, inputs, splits, described, law=law)
