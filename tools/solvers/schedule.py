"""The solvers' own schedule: cheapest first, then ever wider, between spells of local search."""

import itertools
from collections.abc import Callable, Iterator

import numpy as np

from eqsmith.equations import tree as t
from eqsmith.equations.printing import infix
from eqsmith.equations.tree import Node
from eqsmith.tools.solvers import components, forms, groups
from eqsmith.tools.solvers.effort import OutOfTime
from eqsmith.tools.solvers.groups import MOST_COLUMNS
from eqsmith.tools.solvers.library import Grammar, joined, listed, products
from eqsmith.tools.solvers.pool import Entry
from eqsmith.tools.solvers.subsets import SubsetSearch
from eqsmith.tools.solvers.views import View, transforms
from eqsmith.tools.solvers.workshop import Workshop

Solver = Callable[[Workshop, View, np.random.Generator, int], Iterator[Node]]


def factor_products(
    shop: Workshop, view: View, _: np.random.Generator, level: int
) -> Iterator[Node]:
    library = shop.library(view, "factors", 12_000 if level else 5000, level > 0)
    return forms.products(view.rows, view.names, library, 4 + 8 * level, shop.effort)


def sparse_sums(shop: Workshop, view: View, rng: np.random.Generator, level: int) -> Iterator[Node]:
    fitted = level > 0 and len(view.names) <= 4
    search = shop.terms(view, 5000 if level else 2000, fitted)
    fixed: list[Node] = []
    if level > 1:  # terms that come free hide no other: the needless ones are pruned later
        simple = [t.ONE, *(t.power(x, p) for p in (1, 2, 3) for x in view.columns)]
        fixed = [term for term in simple[:9] if rng.random() < 0.4]
    evidence = float(rng.choice([8, 16, 40, 100])) if level > 1 else 24.0
    return forms.sums(view.rows, search, fixed, 4 + (level > 0), min(8 + 16 * level, 48), evidence)


def paired_sums(shop: Workshop, view: View, rng: np.random.Generator, level: int) -> Iterator[Node]:
    """Sparse sums that start from the best partner of each of many simple terms."""
    fixed = [
        t.power(x, p) for x in view.columns for p in (1, 2) if rng.random() < 0.2 * (level > 1)
    ]
    return forms.sums(view.rows, shop.terms(view, 5000, True), fixed, 4, 32, 12, rng)


def feature_sums(
    shop: Workshop, view: View, rng: np.random.Generator, level: int
) -> Iterator[Node]:
    """Sparse sums, with the parts that recur in the best forms as further variables."""
    features = [part for part in shop.features() if part.columns <= set(view.names)]
    grammar = Grammar(view.rows, view.names, shop.judge.constraints.functions)
    carriers = joined(
        [grammar.monomials(500, (1, 2, -1, -2)), grammar.monomials(200, (1, 0.5, -0.5))]
    )
    carriers = carriers.distinct(700)
    powers = [t.power(part, p) for part in features for p in (1, 2, -1)]
    angles = [
        t.split_coefficient(part.args[0])[1] for part in features if part.op in ("sin", "cos")
    ]
    angles += [part for part in features if part.op == "+"]
    waves = [t.call(name, angle) for angle in angles for name in ("cos", "sin")]
    powers += filter(grammar.allowed, waves)
    mixed = products(carriers, listed(view.rows, powers), 2400 * min(level, 1))
    library = joined([carriers, mixed]).distinct(3000)
    shop.effort.spend(15)
    return forms.sums(view.rows, SubsetSearch(library, view.rows.w, shop.effort), [], 6, 24, 60)


def located_parts(
    shop: Workshop, view: View, rng: np.random.Generator, level: int
) -> Iterator[Node]:
    """At first on plain backgrounds, with parts of one shape. Later on the best form so far."""
    grammar, best = Grammar(view.rows, view.names, shop.judge.constraints.functions), shop.best()
    for x in view.columns:
        families = grammar.located(x)
        starts = (
            [best.node] if level and best else filter(grammar.allowed, components.backgrounds(x))
        )
        fitted = [shop.effort.fit(start, view.rows, rng, 1) for start in starts]
        for library in [*families * (not level), joined(families)] if families else ():
            parts = SubsetSearch(library, view.rows.w, shop.effort)
            for start in fitted:
                yield from components.added_in_turn(start, view.rows, parts, shop.effort)


def small_forms(shop: Workshop, view: View, rng: np.random.Generator, level: int) -> Iterator[Node]:
    for _ in range(60):
        form = forms.small_form(view.columns, rng)
        if form.free <= 6 and shop.pool.worth_trying(form, 1.0 / level):
            shop.offer(form, "small_forms", rng=rng)
    return iter(())


def short_curves(shop: Workshop, view: View, rng: np.random.Generator, _: int) -> Iterator[Node]:
    """In noise no form stands out as an exact one would, so the short ones are all tried."""
    x = view.columns[0]
    for form in forms.short_curves(x, bool(view.rows.values(x).min() >= 0)):
        if form.free < len(view.rows):
            shop.offer(form, "short_curves", rng=rng)
    return iter(())


def power_sums(shop: Workshop, view: View, rng: np.random.Generator, level: int) -> Iterator[Node]:
    columns = view.columns
    signed = [x for x in columns if view.rows.values(x).min() < 0]
    waves = [
        t.call(f, x)
        for x in columns
        for f in ("cos", "sin")
        if 1 < np.ptp(view.rows.values(x)) < 13
    ]
    for _ in range(1 + level):
        signs = [
            t.multiply(*[x for x in signed if rng.random() < 0.5])
            for _ in range(2 + (rng.random() < 0.3 * level))
        ]
        if waves and level and rng.random() < 0.4:
            signs[0] = t.multiply(signs[0], waves[rng.integers(len(waves))])
        yield from forms.power_sums(view.rows, view.names, signs, 5, rng, shop.effort)


def tasks(shop: Workshop) -> Iterator[tuple[Solver, Node, int] | None]:
    """(solver, left-hand side, level), without end. None stands for a spell of local search."""
    y, *others = transforms(shop.judge.problem.column(shop.target), shop.judge.search.y)
    columns = [*map(shop.judge.problem.column, shop.names)]
    implicit = [t.power(x, p) for p in (1, 2) for x in columns]
    yield from ((factor_products, y, 0), (sparse_sums, y, 0))
    for left in (y, *others[:3]):
        yield from ((power_sums, left, 0), (sparse_sums, left, 0))
    yield from [(short_curves, y, 0)] * (len(columns) == 1)
    yield from ((factor_products, y, 1), (sparse_sums, y, 1))
    yield from [*((feature_sums, left, 0) for left in (y, *others[:3]) if len(columns) > 2), None]
    yield from [(located_parts, y, 0)] * (len(columns) == 1)
    for level in itertools.count(1):
        for index, left in enumerate([*others, *implicit]):
            if level == 1 and left in columns:
                yield factor_products, left, 0
            yield sparse_sums, left, level - (level == 1 and index > 3)
            yield feature_sums if left in implicit else power_sums, left, level
            if index < 3 and len(columns) > 1:
                yield feature_sums, left, level
            if index % 6 == 0 and len(columns) <= 3:
                yield paired_sums, y, level + index // 6
            if index % 3 == 2:
                yield from (
                    (sparse_sums, y, level + 1),
                    (power_sums, y, level),
                    (small_forms, y, level),
                    None,
                )
        yield from [(located_parts, y, level)] * (len(columns) <= 3)
        yield from ((factor_products, y, min(level + 1, 4)), (feature_sums, y, level), None)


def run_task(shop: Workshop, seed: int) -> str:
    """Do the next task of the schedule, and say what it was."""
    step, shop.step = shop.step, shop.step + 1
    rng = np.random.default_rng([seed, step])
    task = next(itertools.islice(tasks(shop), step, None))
    if task is None:
        shop.local_search(min(300 + 10 * step, 900) * (1 + shop.judge.guide.wide), rng)
        _narrow_columns(shop, step)
        return "local_search"
    solver, left, level = task
    if view := shop.view(left):
        rights = []
        for right in solver(shop, view, rng, min(level, 4)):
            rights.append(right)
            shop.offer_under(view, [right], solver.__name__)
        if solver is factor_products:  # near a pole, a right factor may not yet help the target
            shop.noticed = [*shop.noticed, *rights[1:3], *rights[-3:]][-40:]
    return f"{solver.__name__}({infix(left)})"


def _narrow_columns(shop: Workshop, step: int) -> None:
    """In a wide table, go on with the columns that the best forms use, or that predict best."""
    inputs, best = shop.judge.problem.inputs, shop.best()
    if len(inputs) > MOST_COLUMNS and best:
        used = best.node.columns if best.loss < 0.01 or step % 2 else set()
        likely = (
            groups.relevant(shop.judge.fitting, inputs, 3 + step % 4) if best.loss > 1e-3 else []
        )
        shop.names = [name for name in inputs if name in used or name in likely] or shop.names


def work(shop: Workshop, units: float, seed: int) -> tuple[list[str], list[Entry]]:
    """Follow the schedule for about `units`, or until something exact is found."""
    done, stop, exact = [], shop.effort.spent + units, shop.exact
    with np.errstate(all="ignore"):
        while shop.effort.spent < stop and shop.exact is exact:
            try:
                shop.effort.spend(2)
                done.append(run_task(shop, seed))
            except OutOfTime:
                break
            except (ArithmeticError, np.linalg.LinAlgError) as error:  # at the limits of floats
                done.append(f"failed: {error}")
        with shop.effort.overtime():
            return done, shop.findings()
