"""The libraries that proposers draw on, built once in each process and kept for a while."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from eqsmith.equations import tree as t
from eqsmith.equations.evidence.judge import Judge
from eqsmith.equations.evidence.scales import from_origin
from eqsmith.equations.tree import Node
from eqsmith.tools.solvers.effort import Effort
from eqsmith.tools.solvers.parts import variables
from eqsmith.tools.solvers.parts.edits import Editor
from eqsmith.tools.solvers.parts.grammar import Grammar
from eqsmith.tools.solvers.parts.library import Library, joined, listed
from eqsmith.tools.solvers.parts.subsets import SubsetSearch
from eqsmith.tools.solvers.parts.views import View, view_of

T = TypeVar("T")
MOST_KEPT = 7
MOST_GROUPS = 12  # dimensionless ones, as inner expressions
MOST_LIKE = 60  # monomials with the unit of the left-hand side, as terms
HINT_COST = 5.0  # nats, at most: such a term was named for a reason
FEW_COLUMNS = 3
# How many entries the editor screens at each node, and how many it may add as new terms.
EDIT_MONOMIALS, EDIT_ATOMS, EDIT_ENTRIES = 120, 200, 500
EDIT_TERMS, EDIT_TERMS_OF_FEW = 3000, 5000


@dataclass(frozen=True, eq=False)
class Shelves:
    """What is built depends only on the judge's guide, the `names` and the `hints`.

    Building is not counted as work: a process that lacks a library must take the same course.
    """

    judge: Judge
    names: Sequence[str]  # the columns that libraries are built over
    hints: Sequence[Node]  # terms of other proposers' forms
    kept: dict[Any, Any]

    def view(self, left: Node) -> View | None:
        return view_of(left, self.judge.problem.target, self.judge.search, list(self.names))

    @property
    def plain(self) -> View:
        view = self.view(self.judge.problem.column(self.judge.problem.target))
        assert view is not None
        return view

    def _cached(self, key: tuple[Any, ...], build: Callable[[], T]) -> T:
        key = (*key, self.judge.guide, *self.names)
        self.kept[key] = self.kept.pop(key) if key in self.kept else build()
        if len(self.kept) > MOST_KEPT:
            del self.kept[next(iter(self.kept))]
        return self.kept[key]

    def grammar(self, view: View) -> Grammar:
        extra = variables.with_unit(self.judge.problem.units, view.columns, most=MOST_GROUPS)
        extra += variables.from_curvature(view.rows, view.names)
        counted = (from_origin(x, view.rows.values(x)) for x in view.columns)
        extra += [inner for inner in counted if inner.args]
        return Grammar(view.rows, view.names, self.judge.constraints.functions, extra)

    def library(self, view: View, kind: str, most: int, fitted: bool) -> Library:
        """All transforms of the target share one."""
        implicit = view.target in view.names

        def build() -> Library:
            return getattr(self.grammar(view if implicit else self.plain), kind)(most, fitted)

        return self._cached((kind, most, fitted, implicit and view.left.key), build)

    def terms(self, view: View, most: int, fitted: bool, effort: Effort) -> SubsetSearch:
        like = variables.with_unit(self.judge.problem.units, view.columns, view.left, MOST_LIKE)
        hints = [hint for hint in self.hints if hint.columns <= set(view.names)]
        extra = listed(view.rows, [*like, *hints])
        extra.costs = np.minimum(extra.costs, HINT_COST)
        library = joined([extra.distinct(len(extra)), self.library(view, "terms", most, fitted)])
        return SubsetSearch(library, view.rows.w, effort)

    def editor(self, effort: Effort) -> Editor:
        key = ("editor", repr([*map(t.to_json, self.hints)]))
        sums, terms, factors = self._cached(key, self._for_editor)
        sums = copy.copy(sums)
        sums.effort = effort
        return Editor(self.judge.search, sums, terms, factors, effort)

    def _for_editor(self) -> tuple[SubsetSearch, Library, Library]:
        view = self.plain
        grammar, hinted = self.grammar(view), listed(view.rows, self.hints)
        atoms = [
            grammar.plain_atoms(2).distinct(EDIT_ATOMS),
            hinted,
            grammar.fitted_atoms(0, False),
        ]
        terms = joined([grammar.monomials(EDIT_MONOMIALS), *atoms]).distinct(EDIT_ENTRIES)
        factors = joined(atoms).logarithms().distinct(EDIT_ENTRIES, centred=True)
        most = EDIT_TERMS_OF_FEW if len(self.names) <= FEW_COLUMNS else EDIT_TERMS
        return self.terms(view, most, True, Effort()), terms, factors
