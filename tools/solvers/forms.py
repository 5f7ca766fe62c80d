"""Whole forms found in one go under a view: products, sparse sums and sums of power laws."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from eqsmith.equations import tree as t
from eqsmith.equations.fitting import Fit, descend
from eqsmith.equations.program import Program, Rows
from eqsmith.equations.tree import Node
from eqsmith.tools.solvers.effort import Effort
from eqsmith.tools.solvers.library import Library, applied, shape
from eqsmith.tools.solvers.simplify import rounded_exponents
from eqsmith.tools.solvers.subsets import Subset, SubsetSearch

_BENT = ("exp(k*u)", "1 - exp(k*u)", "1/(k + u)", "log(1 + k*u)", "tanh(k*u)")
_LOCATED = ("1/(1 + exp(k*(u - m)))", "exp(-exp(k*(u - m)))", "exp(k*(u - m)**2)", "(u - m)**k")


def _leaders(levels: list[list[Subset]], each: int) -> Iterator[Subset]:
    """The best few of each size, up to the size past which nothing more is gained."""
    for size, level in enumerate(levels, 1):
        if not level:
            continue
        best = min(level, key=lambda subset: subset.loss)
        count = 4 * each if size == 1 else each  # small forms are what local search grows from
        yield from {id(subset): subset for subset in [best, *level[:count]]}.values()
        if best.loss < 1e-12 * len(best.residual) * 0.01:
            return


def products(
    rows: Rows, names: Sequence[str], factors: Library, width: int, effort: Effort
) -> Iterator[Node]:
    """log|y| as a sparse sum of the logarithms of columns and of library factors."""
    size = np.abs(rows.y)
    weights = np.minimum(size * rows.w, np.median(size * rows.w))
    weights /= weights.max()
    columns = [rows.column(name) for name in names if rows.X[rows.names.index(name)].all()]
    logs = np.log(np.abs([np.full(len(rows), np.e), *map(rows.values, columns)]))
    base = (logs * weights, np.nan_to_num(np.log(size), neginf=0) * weights)
    search = SubsetSearch(factors, weights, effort)
    plain = Subset((), 0.0, 0.0, logs, size)
    for subset in (plain, *_leaders(search.grow_and_swap(base, 3, width, 24), 3)):
        (scale, *exponents), chosen = search.resolve(subset, base)
        parts = [t.constant(np.exp(scale))]
        for exponent, factor in [*zip(exponents, columns, strict=True), *chosen]:
            values = rows.values(factor)
            if values.min() < 0 < values.max():  # only a whole power can follow its sign
                parts.append(t.power(factor, round(exponent)))
            else:
                positive = t.multiply(t.number(-1 if values.min() < 0 else 1), factor)
                parts.append(t.power(positive, t.constant(exponent)))
        yield t.multiply(*parts)


def sums(
    rows: Rows,
    search: SubsetSearch,
    fixed: Sequence[Node],
    depth: int,
    width: int,
    evidence: float,
    rng: np.random.Generator | None = None,
) -> Iterator[Node]:
    """The target as `fixed` terms plus a few from the library; with `rng`, from random starts."""
    columns = np.array([rows.values(term) for term in fixed]).reshape(len(fixed), len(rows))
    base = (np.nan_to_num(columns * rows.w, posinf=0, neginf=0), rows.y * rows.w)
    levels = (
        search.grow_from_each(base, 320, depth, width, rng)
        if rng
        else search.grow_and_swap(base, depth, width, evidence)
    )
    for subset in _leaders(levels, 2 + width // (4 if rng else 16)):
        weights, chosen = search.resolve(subset, base)
        parts = [*zip(weights.tolist(), fixed, strict=True), *chosen]
        yield t.add(*[t.multiply(t.constant(weight), term) for weight, term in parts])


def power_sums(
    rows: Rows,
    names: Sequence[str],
    signs: Sequence[Node],
    starts: int,
    rng: np.random.Generator,
    effort: Effort,
) -> Iterator[Node]:
    """One power law for each of `signs`, with every exponent free. That finds monomials of a degree
    that no library could list. `signs` are factors that may change sign, which a power cannot."""
    usable = [x for x in map(rows.column, names) if rows.values(x).all()]
    bases = [x if rows.values(x).min() > 0 else t.call("abs", x) for x in usable]
    node = t.add(
        *[
            t.multiply(t.constant(1), sign, *[t.power(b, t.constant(0)) for b in bases])
            for sign in signs
        ]
    )
    program = Program(node, rows.names)
    if len(program.leaves) > 0.7 * len(rows) or not bases:
        return
    few = rows.take(slice(None, None, 2)) if len(rows) > 6 * len(program.leaves) else rows
    trials = rng.standard_normal((starts, len(program.leaves))) * rng.choice(
        [0.3, 1.0], (starts, 1)
    )
    effort.spend(starts * len(few) * (2e-4 * node.size + 2e-5 * node.free**2))
    losses = descend(program, few, trials, 30, 1e-3, 1e-12)
    best = effort.polish(program.filled(trials[losses.argmin()]), rows, 40)
    yield _rounded_in_steps(best, rows, effort).node


def small_form(columns: Sequence[Node], rng: np.random.Generator) -> Node:
    """A random nesting of power laws, sums and one or two functions, with constants left open."""

    def pick(*options: Any) -> Any:
        return options[rng.integers(len(options))]

    def power_law(share: float) -> Node:
        chosen = [x for x in columns if rng.random() < share]
        return t.multiply(
            *[t.power(x, pick(t.ONE, t.ONE, t.MINUS_ONE, t.constant())) for x in chosen]
        )

    def term() -> Node:
        return t.multiply(
            t.constant(),
            pick(
                power_law(0.7),
                pick(*columns),
                t.power(pick(*columns), t.constant()),
            ),
        )

    def shaped(depth: int) -> Node:
        inner = t.multiply(t.constant(), shaped(depth - 1)) if depth else term()
        inner = t.add(inner, pick(t.ZERO, t.ZERO, t.ONE, t.constant(), term()))
        function = pick(
            "exp", "exp", "exp", "log", "log", "tanh", "^", "^", "/", "/", "sin", "atan"
        )
        if function in "^/":
            return t.power(inner, t.constant() if function == "^" else t.MINUS_ONE)
        return t.call(function, inner)

    core = t.power(shaped(pick(0, 0, 1)), pick(t.ONE, t.ONE, t.MINUS_ONE, t.constant()))
    core = t.multiply(t.constant(), power_law(0.4), core)
    return t.add(core, pick(t.ZERO, t.ZERO, t.ZERO, t.constant(), term()))


def short_curves(x: Node, positive: bool) -> Iterator[Node]:
    """Every short curve of one input, with each scale left open, so the same in any units."""
    inners = [x, *([t.power(x, t.constant()), t.power(x, -1)] if positive else [])]
    cores = [applied(shape(text), inner) for text in _BENT for inner in inners]
    cores += [applied(shape(text), x) for text in _LOCATED]
    for core in (*inners, *cores, *[t.call("log", x)] * positive):
        scaled = t.multiply(t.constant(), t.anonymous(core))
        yield from (scaled, t.add(scaled, t.constant()), t.multiply(x, scaled))
        if core.op == "exp" and core.size < 6:
            yield t.add(scaled, scaled)


def _rounded_in_steps(best: Fit, rows: Rows, effort: Effort) -> Fit:
    """Round the exponents nearest to a half-integer first; refitting moves the rest closer."""
    limit = 2 * best.loss + 1e-12
    for tolerance in (0.02, 0.05, 0.1, 0.1, 0.2, 0.26):
        rounded = rounded_exponents(best.node, tolerance)
        if rounded.free < best.node.free:
            found = effort.polish(rounded, rows, 15)
            if not found.loss < limit:
                break
            best = found
    return best
