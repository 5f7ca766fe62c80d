"""Where the solvers share their rows, libraries and findings."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

import numpy as np

from eqsmith.equations import tree as t
from eqsmith.equations.evidence.behaviour import implausibility, poles
from eqsmith.equations.evidence.judge import Judge
from eqsmith.equations.evidence.scales import from_origin
from eqsmith.equations.tree import Node
from eqsmith.tools.solvers import groups
from eqsmith.tools.solvers.edits import Editor
from eqsmith.tools.solvers.effort import Effort
from eqsmith.tools.solvers.library import Grammar, Library, joined, listed
from eqsmith.tools.solvers.pool import Entry, Pool
from eqsmith.tools.solvers.simplify import rounded_exponents, simplify
from eqsmith.tools.solvers.subsets import SubsetSearch
from eqsmith.tools.solvers.views import View, view_of

T = TypeVar("T")
MOST_CACHED = 7
MOST_HINTS = 40
LEADERS, MOST_EXAMINED = 6, 100
MOST_LISTED = 14  # columns in a library, which grows as their square
_NODE_LISTS = ("pooled", "hints", "noticed")
EDITED = " + local_search"


def _rounded(node: Node) -> Node:
    if node.op == "constant" and 0.4 < abs(node.value) < 2.2:
        nearest = round(2 * node.value) / 2
        return t.number(nearest) if abs(node.value / nearest - 1) < 0.05 else node
    return node


def _recurring(nodes: Iterable[Node], most: int = 3) -> list[Node]:
    votes: Counter[str] = Counter()
    parts: dict[str, Node] = {}
    for node in nodes:
        inner = [n for _, n in t.walk(node) if n.args and n.op not in "*^" and n.free < 2]
        plain = [t.transform(part, _rounded) for part in inner]
        found = {part.key: part for part in plain if part.columns and not part.free}
        votes.update(list(found))
        parts |= found
    return [parts[key] for key, _ in votes.most_common(most)]


class Workshop:
    """Libraries are rebuilt from `names` and `hints` alone, so a resumed run sees the same ones."""

    def __init__(self, judge: Judge, effort: Effort) -> None:
        self.judge, self.effort = judge, effort
        self.target = judge.problem.target
        self.pool = Pool()
        self.names = list(judge.problem.inputs)  # the columns that libraries are built over
        if len(self.names) > MOST_LISTED:
            self.names = groups.relevant(judge.fitting, self.names, MOST_LISTED)
        self.pooled: list[Node] = []  # terms of the proposals so far
        self.hints: list[Node] = []  # those of them that the libraries hold
        self.noticed: list[Node] = []  # the best under each view, however they fit the target
        self.exact: Entry | None = None  # the shortest exact equation so far
        self.step = 0  # the place in the schedule
        self._cache: dict[Any, Any] = {}

    def snapshot(self) -> dict[str, Any]:
        saved = {name: [*map(t.to_json, getattr(self, name))] for name in _NODE_LISTS}
        exact = self.exact and self.exact.to_json()
        counters = {"names": self.names, "step": self.step, "spent": self.effort.spent}
        return {"pool": self.pool.snapshot(), "exact": exact, **counters, **saved}

    def restore(self, saved: dict[str, Any]) -> None:
        columns = self.judge.problem.names
        self.pool.restore(saved["pool"], columns)
        self.exact = saved["exact"] and Entry.from_json(saved["exact"], columns)
        self.names, self.step, self.effort.spent = saved["names"], saved["step"], saved["spent"]
        for name in _NODE_LISTS:
            setattr(self, name, [t.from_json(node, columns) for node in saved[name]])

    def cached(self, key: Any, build: Callable[[], T]) -> T:
        key = (key, *self.names)
        if key not in self._cache:
            spent, self._cache[key] = self.effort.spent, build()
            self.effort.spent = spent  # a cache that a resumed run lacks must not change its course
            if len(self._cache) > MOST_CACHED:
                del self._cache[next(iter(self._cache))]
            self.effort.spend(0)
        self._cache[key] = self._cache.pop(key)
        return self._cache[key]

    def refresh(self) -> None:
        """Refit everything, after the judge's weights have changed."""
        entries, self.pool, self.exact = self.pool.entries(), Pool(), None
        self._cache.clear()
        for entry in entries:
            self.offer(entry.node, entry.origin, entry.source)

    def pool_terms(self, node: Node) -> None:
        parts = [t.split_coefficient(term)[1] for term in t.terms(node)]
        parts += [part for _, part in t.walk(node) if part.args and part.op != "*"]
        kept = {
            part.key: part for part in (*self.pooled, *parts) if part.columns and part.size <= 15
        }
        self.pooled = list(kept.values())[-MOST_HINTS:]

    def view(self, left: Node) -> View | None:
        return view_of(left, self.target, self.judge.search, self.names)

    def grammar(self, view: View) -> Grammar:
        extra = groups.with_unit(self.judge.problem.units, view.columns, most=12)
        extra += groups.from_curvature(view.rows, view.names)
        counted = (from_origin(x, view.rows.values(x)) for x in view.columns)
        extra += [inner for inner in counted if inner.args]
        return Grammar(view.rows, view.names, self.judge.constraints.functions, extra)

    def features(self) -> list[Node]:
        """The constant-free parts that recur in good forms: candidates for new variables."""
        leaders = [e.node for _, tier in sorted(self.pool.tiers.items()) for e in tier[:3]]
        found = {part.key: part for nodes in (leaders, self.noticed) for part in _recurring(nodes)}
        return list(found.values())

    def library(self, view: View, kind: str, most: int, fitted: bool) -> Library:
        """All transforms of the target share one."""

        implicit = self.target in view.names

        def build() -> Library:
            return getattr(self.grammar(view if implicit else self.plain), kind)(most, fitted)

        return self.cached((kind, most, fitted, implicit and view.left.key), build)

    @property
    def plain(self) -> View:
        view = self.view(self.judge.problem.column(self.target))
        assert view is not None
        return view

    def terms(self, view: View, most: int, fitted: bool, more: Sequence[Node] = ()) -> SubsetSearch:
        like = groups.with_unit(self.judge.problem.units, view.columns, view.left, 60)
        hints = [hint for hint in (*more, *self.hints) if hint.columns <= set(view.names)]
        extra = listed(view.rows, [*like, *hints])
        extra.costs = np.minimum(extra.costs, 5.0)
        library = joined([extra.distinct(len(extra)), self.library(view, "terms", most, fitted)])
        return SubsetSearch(library, view.rows.w, self.effort)

    @property
    def editor(self) -> Editor:
        def build() -> Editor:
            view, grammar = self.plain, self.grammar(self.plain)
            hinted = listed(view.rows, self.hints)
            small = [grammar.monomials(120), grammar.plain_atoms(2).distinct(200), hinted]
            fitted = grammar.fitted_atoms(0, False)
            terms = joined([*small, fitted]).distinct(500)
            factors = joined([*small[1:], fitted]).logarithms().distinct(500, centred=True)
            sums = self.terms(view, 5000 if len(self.names) <= 3 else 3000, True)
            return Editor(self.judge.search, sums, terms, factors, self.effort)

        return self.cached(("editor", *(hint.key for hint in self.hints)), build)

    def length(self, entry: Entry) -> float:
        return self.judge.rough_score(entry.node, entry.loss)

    def best(self) -> Entry | None:
        return self.exact or min(self.pool.front(), key=self.length, default=None)

    def _likeliest(self, entries: list[Entry]) -> list[Entry]:
        """The best fits may all be implausible, so the few that lead despite that come too."""
        ranked, scores = sorted(entries, key=self.length), dict[Entry, float]()
        for entry in ranked[:MOST_EXAMINED] if not self.exact else ():
            if len(scores) >= LEADERS and self.length(entry) > sorted(scores.values())[2]:
                break
            scores[entry] = self.length(entry) + implausibility(entry.node, self.judge.search)
        plausible = sorted(scores, key=scores.__getitem__)[:3]
        return list(dict.fromkeys([*plausible, *ranked[:LEADERS]]))

    def findings(self) -> list[Entry]:
        """What is worth judging on all the rows: the front, and the runners-up to the best."""
        usable = [e for e in self.pool.entries() if not self.judge.constraints.objection(e.node)]
        leaders = self._likeliest(usable)
        if self.exact:
            leaders = [self.exact, *(e for e in leaders if e.node.cost <= self.exact.node.cost + 3)]
        else:
            leaders += [
                self.shorten(e)
                for e in leaders[:3]
                if self.pool.worth_trying(t.call("abs", e.node), 1)
            ]
        front = [
            e
            for e in self.pool.front()
            if leaders and e.node.cost < leaders[0].node.cost + 12 * (not self.exact)
        ]
        return list({entry.node.key: entry for entry in (*leaders, *front)}.values())

    def offer(
        self,
        node: Node,
        origin: str,
        source: int | None = None,
        rng: np.random.Generator | None = None,
    ) -> Entry | None:
        """Fit a form and keep it if it is good for its size. With `rng`, also draw new starts."""
        node = self.judge.searchable(self.judge.constraints.shaped(node))
        if not self.judge.constraints.may_grow(node):
            return None
        rows = self.judge.search
        if rng is not None or any(math.isnan(leaf.value) for leaf in t.constants(node)):
            found = self.effort.fit(node, rows, rng or np.random.default_rng(0), 1)
        else:
            found = self.effort.polish(node, rows, 12, 1e-3)
            if node.free > node.linear and self.pool.is_contender(node.cost, found.loss):
                found = self.effort.polish(found.node, rows, 40, 1e-4)
        entry = Entry(*found, origin, source)
        if self.judge.guide.wide and self.pool.is_contender(node.cost, found.loss):
            entry.loss *= 1 + 0.1 * sum(bool(part.free) for part in poles(found.node, rows))
        self.pool.add(entry)
        if found.loss < 1e-7:
            self._check_exact(entry)
        return entry

    def _check_exact(self, entry: Entry) -> None:
        if self.exact and entry.node.cost > self.exact.node.cost + 30:
            return
        self.effort.spend(0.3)
        if self.judge.in_rounding_errors(entry.node) and self.pool.worth_trying(
            t.call("abs", entry.node), 1
        ):
            short = self.shorten(entry)
            if not self.exact or t.description_length(short.node) < t.description_length(
                self.exact.node
            ):
                self.effort.spend(4)
                judged, rival = self.judge.assess(short.node), self.best()
                accident = rival and self.judge.assess(rival.node).score < judged.score - 1
                if (
                    judged.exact
                    and not accident
                    and not self.judge.constraints.objection(short.node)
                ):
                    self.exact = short

    def shorten(self, entry: Entry) -> Entry:
        node = simplify(entry.node, self.judge, self.effort)
        short = Entry(node, self.judge.search.loss(node), entry.origin, entry.source)
        self.pool.add(short)
        return short

    def offer_under(self, view: View, rights: Iterable[Node], origin: str) -> list[Entry]:
        """Fit each right-hand side, solve it for the target, and offer the best branch."""
        rows, offered = self.judge.search, []
        for right in rights:
            right, loss = self.effort.polish(right, view.rows)
            for tolerance in (0.003, 0.06):
                rounded = rounded_exponents(right, tolerance)
                if rounded.free < right.free:
                    found = self.effort.polish(rounded, view.rows)
                    right, loss = found if found.loss < 1.5 * loss + 1e-12 else (right, loss)
            branches = view.solutions(right) if loss < math.inf else []
            self.effort.spend(0.2 * len(branches))
            if branches:
                solved = min(branches, key=rows.loss)
                offered.append(self.offer(solved, origin))
                if view.left.op == "^" and self.target in view.left.columns and solved.op == "^":
                    loose = t.power(solved.args[0], t.constant(solved.args[1].value))
                    offered.append(self.offer(loose, origin))
        return [entry for entry in offered if entry]

    def edit(self, entry: Entry, rng: np.random.Generator) -> list[Entry]:
        if not np.ptp(self.judge.search.y):  # nothing is left to explain
            return []
        made, origin = [], entry.origin.removesuffix(EDITED) + EDITED
        for node, promise, fresh in self.editor.edits(entry.node, entry.loss, rng):
            self.effort.spend(0.08)
            node = self.judge.searchable(node)
            if node.key != entry.node.key and self.pool.worth_trying(node, promise):
                made.append(self.offer(node, origin, entry.source, rng if fresh else None))
        return [child for child in made if child]

    def local_search(self, units: float, rng: np.random.Generator) -> None:
        stop, exact = self.effort.spent + units, self.exact
        while self.effort.spent < stop and self.exact is exact:
            best = self.best()
            reach = best.node.cost if best else math.inf
            # On rough data the answer may be long, and the tiers around it deserve the work.
            entry = self.pool.next_to_edit(
                reach + (4 if exact else 16), reach if self.judge.guide.wide else 36
            )
            if entry is None:
                return
            self.effort.spend(0.5)
            self.edit(entry, rng)
