"""The solvers' own schedule: cheapest first, then ever wider, between spells of local search."""

import itertools
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from eqsmith.equations import tree as t
from eqsmith.equations.tree import Node
from eqsmith.tools.solvers import forms
from eqsmith.tools.solvers.views import View, transforms
from eqsmith.tools.solvers.workshop import Workshop

Solver = Callable[[Workshop, View, np.random.Generator], Iterator[Node]]


def factor_products(shop: Workshop, view: View, _: np.random.Generator, level: int) -> Iterator[Node]:
    library = shop.library(view, "factors", 12_000 if level else 5000, level > 0)
    return forms.products(view.rows, view.names, library, 4 + 8 * level, shop.effort)


def sparse_sums(shop: Workshop, view: View, rng: np.random.Generator, level: int) -> Iterator[Node]:
    fitted = level > 0 and len(view.names) <= 4
    search = shop.terms(view, 5000 if level else 2000, fitted)
    fixed: list[Node] = []
    if level > 1:  # terms that come free hide no other: the needless ones are pruned later
        simple = [t.ONE, *(t.power(t.column(name), p) for p in (1, 2, 3) for name in view.names)]
        fixed = [term for term in simple[:9] if rng.random() < 0.4]
    evidence = float(rng.choice([6, 10, 20])) if level > 1 else 12.0
    return forms.sums(view.rows, search, fixed, 4 + (level > 0), min(8 + 16 * level, 48), evidence)


def power_sums(shop: Workshop, view: View, rng: np.random.Generator, level: int) -> Iterator[Node]:
    columns = [t.column(name) for name in view.names]
    signed = [x for x in columns if view.rows.values(x).min() < 0]
    waves = [t.call(f, x) for x in columns for f in ("cos", "sin") if 1 < np.ptp(view.rows.values(x)) < 13]
    for _ in range(1 + level):
        signs = [t.multiply(*[x for x in signed if rng.random() < 0.5]) for _ in range(2 + (rng.random() < 0.3 * level))]
        if waves and level and rng.random() < 0.4:
            signs[0] = t.multiply(signs[0], waves[rng.integers(len(waves))])
        yield from forms.power_sums(view.rows, view.names, signs, 5, rng, shop.effort)


def tasks(shop: Workshop) -> Iterator[tuple[Callable[..., Iterator[Node]], Node, int] | None]:
    """(solver, left-hand side, level), without end. None stands for a spell of local search."""
    y, *others = transforms(shop.target, shop.judge.search.y)
    columns = [t.column(name) for name in shop.names]
    implicit = [t.power(x, p) for p in (1, 2) for x in columns]
    yield from ((factor_products, y, 0), (sparse_sums, y, 0))
    for left in (y, *others[:3]):
        yield from ((power_sums, left, 0), (sparse_sums, left, 0))
    yield from ((factor_products, y, 1), (sparse_sums, y, 1), None)
    for level in itertools.count(1):
        for index, left in enumerate([*others, *implicit]):
            if level == 1 and left in columns:
                yield factor_products, left, 0
            yield sparse_sums, left, level - (level == 1 and index > 3)
            if left not in implicit:
                yield power_sums, left, level
            if index % 3 == 2:
                yield from ((sparse_sums, y, level + 1), (power_sums, y, level), None)
        yield from ((factor_products, y, min(level + 1, 4)), None)


def run_task(shop: Workshop, step: int, seed: int) -> str:
    """Do the task at this place in the schedule, and say what it was."""
    rng = np.random.default_rng([seed, step])
    task = next(itertools.islice(tasks(shop), step, None))
    if task is None:
        shop.local_search(min(300 + 10 * step, 900), rng)
        return "local_search"
    solver, left, level = task
    if view := shop.view(left):
        list(shop.offer_under(view, solver(shop, view, rng, min(level, 4)), solver.__name__))
    return solver.__name__
