"""Starting values for constants, drawn from the data's own scales and frequencies.

Constants are drawn from the leaves up, many starts at once, so that each lands where it matters:
a function's argument near 1, a term near the size of its neighbours, an offset inside the data.
"""

from collections.abc import Callable

import numpy as np

from eqsmith.equations import tree as t
from eqsmith.equations.numerics.kernel import Array
from eqsmith.equations.numerics.program import Program, Rows
from eqsmith.equations.tree import Node

PROBES = 12
SPECTRUM_ROWS, MOST_PEAKS = 2000, 6
_EXPONENTS = np.array([0.3, 0.5, 0.7, 1.0, 1.0, 1.5, 2.0, 3.0, -0.3, -0.5, -1.0, -2.0, 6.0])
_GROWING: dict[str, Callable[[Array], Array]] = {
    "exp": lambda x: np.exp(np.clip(x, -300, 300)),
    "log": np.log,
    "log10": np.log10,
}
_GROWING |= {"abs": np.abs, "sin": np.sin, "cos": np.cos, "cosh": np.cosh, "sinh": np.sinh}


def frequencies(rows: Rows, along: Node) -> Array:
    """The strongest angular frequencies of the target along an expression, the strongest first."""
    rows = rows.source or rows  # a sample would alias them
    if ("frequencies", along.key) not in rows.cache:
        count = min(len(rows), SPECTRUM_ROWS)
        sample = rows.take(np.random.default_rng(0).choice(len(rows), count, replace=False))
        rows.cache["frequencies", along.key] = _peaks(sample.values(along), sample.y)
    return rows.cache["frequencies", along.key]


def spectrum(phase: Array, y: Array) -> tuple[Array, Array]:
    """Angular frequencies, and the complex amplitude of each, from the least phase on.

    A trend is taken out first. Noise has squared amplitudes of about 1.
    """
    span = np.ptp(phase)
    if not 0 < span < np.inf:
        return np.ones(1), np.zeros(1, complex)
    place = (phase - phase.min()) / span
    trend = np.polynomial.legendre.legvander(2 * place - 1, 2)
    wave = y - trend @ np.linalg.lstsq(trend, y)[0]
    wave = np.clip(wave / (np.quantile(np.abs(wave), 0.9) or 1), -1, 1)
    # In steps of one radian over the span, up to two rows a cycle. Rows go to a fine, even grid.
    steps = 3 * len(np.unique(phase))
    size = 1 << (16 * steps).bit_length()
    grid = np.bincount(np.rint(place * size / (2 * np.pi)).astype(int), wave, size)
    amplitudes = np.fft.rfft(grid)[1 : steps + 1] / (np.linalg.norm(wave) or 1)
    return np.arange(1, steps + 1) / span, amplitudes


def _peaks(phase: Array, y: Array) -> Array:
    found, amplitudes = spectrum(phase, y)
    heights = np.abs(amplitudes)
    padded = np.pad(heights, 1)
    peaks = np.flatnonzero((heights >= padded[:-2]) & (heights >= padded[2:]))
    return found[peaks[np.argsort(-heights[peaks])[:MOST_PEAKS]]]


def draw_starts(program: Program, rows: Rows, count: int, rng: np.random.Generator) -> Array:
    drawer = _Drawer(rows, count, rng)
    with np.errstate(all="ignore"):
        labels = (t.constant(name=str(slot)) for slot in program.slots)
        drawer.draw(t.with_constants(program.node, labels), drawer.target)
    starts = np.column_stack([drawer.chosen[str(slot)] for slot in range(len(program.leaves))])
    return np.where(np.isfinite(starts), starts, 1.0)


class _Drawer:
    """Values are arrays of (start, probe row). They only set scales, so they may be rough."""

    def __init__(self, rows: Rows, count: int, rng: np.random.Generator) -> None:
        self.rows, self.count, self.rng = rows, count, rng
        self.probes = rng.integers(len(rows), size=(count, PROBES))
        self.target = self.size(rows.y[self.probes])
        self.chosen: dict[str, Array] = {}

    @staticmethod
    def size(values: Array) -> Array:
        """The size at one random row: over many starts that covers the whole range."""
        return np.abs(values[:, :1]) + 0.01 * np.abs(values[:, 1:2])

    def spread(self, decades: float) -> Array:
        return 10 ** (decades * self.rng.standard_normal((self.count, 1)))

    def sign(self, positive: float) -> Array:
        return np.where(self.rng.random((self.count, 1)) < positive, 1.0, -1.0)

    def either(self, share: float, first: Array, second: Array) -> Array:
        return np.where(self.sign(share) > 0, first, second)

    def is_open(self, node: Node) -> bool:
        """Whether a constant that is still to be drawn sets the node's scale."""
        if node.op == "constant":
            return node.name not in self.chosen
        if not node.free:
            return False
        if node.op == "+":
            return all(map(self.is_open, node.args))
        if node.op == "*":
            return any(map(self.is_open, node.args))
        return node.op in ("^", "abs", t.HOLE) and self.is_open(node.args[0])

    def draw(self, node: Node, wanted: Array, inside: str = "") -> Array:
        """Draw the node's constants so that it is about `wanted`, and return its values."""
        if node.op == "column":
            return self.rows.X[self.rows.names.index(node.name)][self.probes]
        if node.op == "number":
            return np.full(self.probes.shape, node.value)
        if node.op == "constant":
            value = self.chosen.setdefault(node.name, wanted[:, 0])
            return value[:, None].repeat(PROBES, axis=1)
        if node.op == "+":
            return self.draw_sum(node, wanted, inside)
        if node.op == "*":
            return self.draw_product(node, wanted, inside)
        if node.op == "^":
            picks = self.rng.choice(_EXPONENTS, (self.count, 1)) * self.spread(0.05)
            exponent = self.draw(node.args[1], picks)
            root = np.abs(wanted) ** np.clip(1 / exponent[:, :1], -4, 4)
            odd = node.args[1].is_number(-1)
            return self.draw(node.args[0], root * np.sign(wanted) if odd else root) ** exponent
        if node.op in ("abs", t.HOLE):
            values = self.draw(node.args[0], wanted)
            return np.abs(values) if node.op == "abs" else values
        if node.op in ("min", "max"):
            return self.draw_sum(node, wanted, inside) / 2
        sign = self.sign(0.35 if node.op == "exp" else 0.5 if node.op == "atan" else 1.0)
        argument = self.draw(node.args[0], sign * self.spread(0.5), node.op)
        return _GROWING.get(node.op, np.tanh)(argument)

    def draw_sum(self, node: Node, wanted: Array, inside: str) -> Array:
        total = None
        for term in sorted(node.args, key=lambda term: (self.is_open(term), not term.columns)):
            aim = wanted
            if total is not None and self.is_open(term):
                aim = self.size(total) * self.spread(0.7) * self.sign(0.75)
                if not term.columns:
                    centre = -total[:, :1] * self.either(0.6, self.spread(0), self.spread(0.1))
                    aim = self.either(0.5, centre, aim)
                if inside in ("sin", "cos") and not term.columns:
                    aim = self.rng.uniform(-np.pi, np.pi, aim.shape)
            values = self.draw(term, aim, inside)
            total = values if total is None else total + values
        assert total is not None
        return total

    def draw_product(self, node: Node, wanted: Array, inside: str) -> Array:
        *others, last = sorted(node.args, key=lambda part: (self.is_open(part), not part.columns))
        rest = np.ones(self.probes.shape)
        for factor in others:
            rest = rest * self.draw(factor, self.spread(0.5))
        aim = wanted / (self.size(rest) * np.sign(rest[:, :1]))
        if inside and self.is_open(last):
            variation = np.abs(rest[:, :1] - rest[:, 1:2]) + np.abs(rest[:, 2:3] - rest[:, 3:4])
            aim = self.either(0.7, aim, np.sign(aim) * np.abs(wanted) / variation)
            if inside in ("sin", "cos"):
                aim = self.either(0.25, aim, self.frequency(others))
        return rest * self.draw(last, aim)

    def frequency(self, others: list[Node]) -> Array:
        def steady(factor: Node) -> Node:
            return t.add(*[term for term in t.terms(factor) if not term.free] or [t.ONE])

        found = frequencies(self.rows, t.multiply(*map(steady, others)))
        ranks = np.minimum(self.rng.geometric(0.4, (self.count, 1)), len(found)) - 1
        return found[ranks] * self.spread(0.0005)
