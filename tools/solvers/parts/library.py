"""Terms and factors generated from a grammar, evaluated once on the search rows.

    inner = x | x**p | |x| | log x | x*z | x/z | x ± z | a dimensionless group | ...
    atom  = shape(inner) | shape(k*inner) | inner**k, for k on a grid from the data's scales
    term  = monomial | atom | monomial*atom

An entry with a constant k also has a slope, its derivative by log k, so that a search can move k
off the grid.
"""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, partial

import numpy as np

from eqsmith.equations import tree as t
from eqsmith.equations.functions import BUILT_IN
from eqsmith.equations.kernel import Array
from eqsmith.equations.parsing import parse
from eqsmith.equations.program import Program, Rows
from eqsmith.equations.starts import frequencies
from eqsmith.equations.tree import Node
from eqsmith.tools.solvers.parts.variables import monomial

Builder = Callable[[float], Node]  # takes the factor by which k moves
_WAVES = ("sin(u)", "cos(u)")
_COMMON = ("exp(-u)", "exp(u)", "1/(1 + u)", "log(1 + u)", "1 - exp(-u)", "tanh(u)")
_RARE = (
    "sqrt(1 + u)",
    "1/(1 + exp(u))",
    "1/(exp(u) - 1)",
    "atan(u)",
    "sinh(u)",
    "cosh(u)",
    "log(u)",
    "asin(u)",
    "acos(u)",
    "atanh(u)",
    "erf(u)",
    "tan(u)",
)
_CENTRED = ("1/(1 + exp(-u))", "exp(-u**2)", "1/(1 + u**2)")
_EXPONENTS = np.array([0.15, 0.35, 0.7, 1.4, 2.5, 4.5, 9.0, -0.3, -0.7, -1.5, -3.0, -6.0])


@dataclass(eq=False)
class Library:
    values: Array
    slopes: Array
    costs: Array
    families: Array  # entries that differ only in k share one
    builders: Sequence[Builder]

    def __len__(self) -> int:
        return len(self.values)

    @cached_property
    def squares(self) -> Array:
        return self.values**2

    def take(self, index: Array) -> "Library":
        builders = [self.builders[i] for i in index.tolist()]
        values, slopes = self.values[index], self.slopes[index]
        return Library(values, slopes, self.costs[index], self.families[index], builders)

    def distinct(self, most: int, *, centred: bool = False) -> "Library":
        """The cheapest finite entries, less those that are multiples of a cheaper one."""
        values = self.values - self.values.mean(axis=1, keepdims=True) if centred else self.values
        lengths = np.sqrt(np.einsum("ij,ij->i", values, values))
        probe = np.random.default_rng(0).standard_normal(values.shape[1])
        marks = np.round(np.abs(values @ probe) / lengths, 9) + 100 * self.slopes.any(axis=1)
        fine = np.isfinite(marks + self.slopes.sum(axis=1)) & (
            lengths > (1e-9 if centred else 1e-140)
        )
        order = np.flatnonzero(fine & (lengths < 1e140))
        order = order[np.argsort(self.costs[order], kind="stable")]
        return self.take(order[np.sort(np.unique(marks[order], return_index=True)[1])[:most]])

    def exponentials(self) -> "Library":
        """The logarithms of exp(entry)."""
        builders = [partial(_exponential, builder) for builder in self.builders]
        return Library(
            self.values, self.slopes, self.costs + t.FUNCTION_COST, self.families, builders
        )

    def logarithms(self) -> "Library":
        values, slopes = np.log(np.abs(self.values)), self.slopes / self.values
        # The log of exp(k*x) is linear in k: the exponent does what its slope would.
        slopes[np.abs(slopes - values).max(axis=1) < 1e-9] = 0
        return Library(values, slopes, self.costs, self.families, self.builders)


def joined(parts: Sequence[Library]) -> Library:
    offsets = np.cumsum([0, *(part.families.max(initial=0) + 1 for part in parts)])
    return Library(
        np.concatenate([part.values for part in parts]),
        np.concatenate([part.slopes for part in parts]),
        np.concatenate([part.costs for part in parts]),
        np.concatenate(
            [part.families + shift for part, shift in zip(parts, offsets, strict=False)]
        ),
        [builder for part in parts for builder in part.builders],
    )


def _exponential(builder: Builder, move: float) -> Node:
    return t.call("exp", builder(move))


def _unchanged(node: Node, _: float) -> Node:
    return node


def listed(rows: Rows, nodes: Sequence[Node]) -> Library:
    values = np.array([rows.values(node) for node in nodes]).reshape(len(nodes), len(rows))
    costs = np.array([node.cost for node in nodes])
    builders = [partial(_unchanged, node) for node in nodes]
    return Library(values, np.zeros_like(values), costs, np.arange(len(nodes)), builders)


def _times(left: Builder, right: Builder, move: float) -> Node:
    return t.multiply(left(1.0), right(move))


def products(carriers: Library, atoms: Library, most: int) -> Library:
    costs = np.add.outer(carriers.costs, atoms.costs + t.OPERATOR_COST)
    i, j = np.unravel_index(np.argsort(costs, axis=None, kind="stable")[:most], costs.shape)
    builders = [
        partial(_times, carriers.builders[a], atoms.builders[b])
        for a, b in zip(i.tolist(), j.tolist(), strict=True)
    ]
    scale, families = carriers.values[i], atoms.families[j] * len(carriers) + i
    return Library(
        scale * atoms.values[j], scale * atoms.slopes[j], costs[i, j], families, builders
    )


@cache
def shape(text: str) -> Node:
    return parse(text, ["u"])


def applied(form: Node, argument: Node) -> Node:
    return t.transform(form, lambda node: argument if node.op == "column" else node)


def _atom(form: Node, inner: Node, k: float, fitted: bool, move: float) -> Node:
    return applied(form, t.multiply(t.constant(k * move) if fitted else t.number(k), inner))


def _power(inner: Node, exponent: float, move: float) -> Node:
    return t.power(inner, t.constant(exponent * move))


class Grammar:
    """`extra` are further inner expressions: groups, and the parts of proposals."""

    def __init__(
        self, rows: Rows, names: Sequence[str], functions: Sequence[str], extra: Sequence[Node] = ()
    ) -> None:
        self.rows, self.names, self.functions, self.extra = rows, list(names), functions, extra
        self.columns = [*map(rows.column, names)]

    def allowed(self, node: Node) -> bool:
        return self.functions == BUILT_IN or t.functions_in(node) <= set(self.functions)

    def signed(self, node: Node) -> bool:
        return bool((self.rows.values(node) < 0).any())

    def monomials(
        self, most: int, exponents: Sequence[float] = (1, 2, -1, 3, -2, 0.5, 4, -0.5)
    ) -> Library:
        """The simplest products of powers."""
        table = np.zeros((1, 0))
        costs = np.zeros(1)
        options = np.array([0, *exponents])
        prices = [0, *(t.power(t.column("x", 0), p).cost + t.OPERATOR_COST for p in exponents)]
        for _ in self.names:
            table = np.column_stack([table.repeat(len(options), 0), np.tile(options, len(table))])
            costs = np.add.outer(costs, prices).ravel()
            keep = np.argsort(costs, kind="stable")[:most]
            table, costs = table[keep], costs[keep]
        values = np.ones((len(table), len(self.rows)))
        for name, powers in zip(self.names, table.T, strict=True):
            used, index = np.unique(powers, return_inverse=True)
            values *= (self.rows.X[self.rows.names.index(name)] ** used[:, None])[index]
        builders = [partial(lambda row, _: monomial(self.columns, row), row) for row in table]
        costs = np.maximum(costs - t.OPERATOR_COST, 0)
        return Library(values, np.zeros_like(values), costs, np.arange(len(table)), builders)

    def inners(self, depth: int) -> Iterator[Node]:
        """Depth 0 is the columns, 1 adds changes of one, 2 pairs and 3 triples."""
        yield from (*self.columns, *self.extra)
        for x in self.columns if depth >= 1 else ():
            size = t.call("abs", x) if self.signed(x) else x
            yield from (
                size,
                t.power(size, 0.5),
                *(t.power(x, p) for p in (2, -1, 3, 4)[: 6 - min(len(self.names), 4)]),
            )
            yield from (t.call("log", x), t.call("log", t.add(t.ONE, size)))
        for x, z in itertools.combinations(self.columns, 2) if depth >= 2 else ():
            yield from (
                t.multiply(x, z),
                t.divide(x, z),
                t.divide(z, x),
                t.subtract(x, z),
                t.add(x, z),
            )
        for x, z, w in itertools.permutations(self.columns[:7], 3) if depth >= 3 else ():
            if z.key < w.key:
                pair = t.multiply(z, w)
                yield from (t.multiply(x, t.subtract(z, w)), t.divide(pair, x), t.divide(x, pair))

    def _inner_library(self, depth: int) -> tuple[list[Node], Array]:
        unique = {node.key: node for node in self.inners(depth) if self.allowed(node)}
        library = listed(self.rows, list(unique.values()))
        good = np.isfinite(library.values).all(axis=1) & (np.ptp(library.values, axis=1) > 0)
        return list(itertools.compress(unique.values(), good)), library.values[good]

    def _shaped(self, text: str, entries: list[tuple[Node, Array, Array]], fitted: bool) -> Library:
        """`entries` are (inner, its values, the values of k)."""
        form = shape(text)
        entries = entries if self.allowed(form) else []
        arguments = np.concatenate(
            [np.empty((0, len(self.rows))), *(np.outer(ks, u) for _, u, ks in entries)]
        )
        program = Program(form, ["u"])
        registers, derivatives = program.sweep(arguments.reshape(1, -1))
        slopes = program.input_slopes(derivatives).reshape(arguments.shape) * arguments * fitted
        counts = [len(ks) for _, _, ks in entries]
        base = form.cost - t.COLUMN_COST + (t.constant().cost + t.OPERATOR_COST) * fitted
        costs = [
            base + inner.cost + 2 * (not fitted and k != 1) for inner, _, ks in entries for k in ks
        ]
        return Library(
            registers[-1].reshape(arguments.shape).copy(),
            slopes,
            np.array(costs),
            np.repeat(np.arange(len(entries)), counts) if fitted else np.arange(sum(counts)),
            [
                partial(_atom, form, inner, k, fitted)
                for inner, _, ks in entries
                for k in ks.tolist()
            ],
        )

    @staticmethod
    def _scales(u: Array) -> Array:
        """Values of k that take k*u through 1, somewhere in the data or just outside it."""
        sizes = np.abs(u[u != 0])
        high = sizes.max()
        low = max(float(np.quantile(sizes, 0.05)), 1e-4 * high)
        steps = int(min(math.log(6 * high / low) / math.log(2.6), 6)) + 2
        return np.geomspace(0.35 / high, 2.5 / low, steps)

    def _wave_scales(self, inner: Node, u: Array) -> Array:
        slow = np.array([0.8, 1.8, 3.2, 4.8, 6.5]) / np.ptp(u)
        if inner.op != "column":
            return slow
        return np.concatenate(
            [slow, np.arange(8, 60, 1.7) / np.ptp(u), frequencies(self.rows, inner)[:2]]
        )

    def plain_atoms(self, depth: int) -> Library:
        """Atoms with no constant inside."""
        inners, values = self._inner_library(depth)
        pairs = [(node, u) for node, u in zip(inners, values, strict=True) if np.ptp(u) > 0.05]
        once = [(node, u, np.ones(1)) for node, u in pairs if np.abs(u).min() < 10]
        waves = [(node, u, np.array([1, 2, 0.5])) for node, u in pairs if np.ptp(u) < 300]
        parts = [listed(self.rows, inners), *(self._shaped(s, waves, False) for s in _WAVES)]
        parts.append(self._shaped("sin(u)/u", waves if depth > 2 else [], False))
        others = (*_COMMON, *_RARE, *self._own()) if depth < 3 else ()
        return joined([*parts, *(self._shaped(text, once, False) for text in others)])

    def _own(self) -> list[str]:
        return [f"{name}(u)" for name in self.functions if name not in BUILT_IN]

    def fitted_atoms(self, depth: int, rare: bool) -> Library:
        """Atoms with a rate, a frequency, an exponent or a centre."""
        pairs = list(zip(*self._inner_library(depth), strict=True))
        scaled = [(node, u, self._scales(u)) for node, u in pairs]
        waves = [(node, u, self._wave_scales(node, u)) for node, u in pairs]
        parts = [self._shaped(text, waves, True) for text in (*_WAVES, *self._own())]
        parts += [
            self._shaped(text, scaled, True) for text in (*_COMMON, *_RARE * rare, *self._own())
        ]
        gaps = np.array([0.03, 0.12, 0.4, 1.3])
        poles = [
            (n, u, 1 / np.append(u.min() - gaps * np.ptp(u), u.max() + gaps * np.ptp(u)))
            for n, u in pairs
        ]
        parts.append(self._shaped("1/(1 - u)", poles, True))
        centred = []
        for node, u in pairs:
            if node.op != "^" and u.min() >= 0:
                powers = u ** _EXPONENTS[:, None]
                slopes = np.nan_to_num(powers * np.log(u) * _EXPONENTS[:, None])
                cost = np.full(len(powers), _power(node, 1, 1).cost)
                builders = [partial(_power, node, p) for p in _EXPONENTS.tolist()]
                parts.append(Library(powers, slopes, cost, np.zeros(len(powers), int), builders))
            if node.op == "column":
                for centre in np.linspace(u.min(), u.max(), 9).tolist():
                    ks = np.array([2.0, 6.0, 18.0, 60.0]) / np.ptp(u)
                    centred.append((t.add(node, t.constant(-centre)), u - centre, ks))
        return joined([*parts, *(self._shaped(text, centred, True) for text in _CENTRED)])

    def located(self, x: Node) -> list[Library]:
        """Steps, peaks and kinks along `x`, closely spaced, in each width that rows resolve."""
        u, entries = self.rows.values(x), []
        for count in (c for c in (3, 6, 12, 24, 48, 96) if c <= len(u)):
            for centre in np.linspace(u.min(), u.max(), count + 1).tolist():
                k = np.array([0.8 * count / np.ptp(u)])
                entries.append((t.add(x, t.constant(-centre)), u - centre, k))
        corners = np.quantile(u, np.linspace(0.05, 0.95, 25)).tolist()
        kinks = [t.call(name, x, t.constant(c)) for name in ("min", "max") for c in corners]
        families = [self._shaped(text, entries, True) for text in _CENTRED]
        families.append(listed(self.rows, [*filter(self.allowed, kinks)]))
        return [kept for family in families if len(kept := family.distinct(len(family)))]

    def terms(self, most: int, fitted: bool) -> Library:
        few = len(self.names) <= 3
        atoms = self.plain_atoms(2).distinct(most // 2)
        if fitted:
            atoms = joined([atoms, self.fitted_atoms(1 if few else 0, False)]).distinct(most)
        carriers = self.monomials(40, (1, 2, -1)).distinct(40)
        # Entries with a constant stand for a whole family, so they get room despite their cost.
        bonus = 5.0 * atoms.slopes.any(axis=1)
        atoms.costs = atoms.costs - bonus
        powers = (
            [self.monomials(most // 8)]
            if fitted
            else [self.monomials(most // 4), self.monomials(most, (1, 2, -1, -2))]
        )
        mixed = joined(
            [*powers, products(carriers, atoms, most if fitted else most // 2)]
        ).distinct(2 * most)
        mixed.costs = mixed.costs + 5.0 * mixed.slopes.any(axis=1)
        return mixed

    def factors(self, most: int, fitted: bool) -> Library:
        """The logarithms of atoms, and of sums of two monomials."""
        parts = [self.plain_atoms(2).distinct(most // 2), self._binomials(most // 2)]
        if not fitted:
            return joined(parts).logarithms().distinct(most, centred=True)
        parts += [self.plain_atoms(3), self.fitted_atoms(2 if len(self.names) <= 3 else 0, True)]
        exponents = [self.fitted_atoms(0, False), self.monomials(most // 20, (1, -1, 2, -2))]
        exponentials = joined(
            exponents if "exp" in self.functions else exponents[:1]
        ).exponentials()
        return joined([joined(parts).logarithms(), exponentials]).distinct(2 * most, centred=True)

    def _binomials(self, most: int) -> Library:
        ratios = self.monomials(most // 2, (1, -1, 2, -2))
        parts = []
        for sign in (1, -1):
            builders = [partial(_one_plus, sign, builder) for builder in ratios.builders]
            parts.append(
                Library(
                    1 + sign * ratios.values,
                    ratios.slopes,
                    ratios.costs + 2,
                    ratios.families,
                    builders,
                )
            )
        return joined(parts)


def _one_plus(sign: int, builder: Builder, move: float) -> Node:
    return t.add(t.ONE, t.multiply(t.number(sign), builder(move)))
