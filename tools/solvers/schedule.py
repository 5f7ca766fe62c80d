"""Which proposer runs when: three tables, and a run's place in them.

The tasks of one batch see the same snapshot, so they can run side by side.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from eqsmith.equations import tree as t
from eqsmith.equations.tree import Node
from eqsmith.tools.solvers.parts import views
from eqsmith.tools.solvers.tasks import Task
from eqsmith.tools.solvers.workshop import Workshop

Sides = Literal["target", "logarithm", "usual", "turn", "usual in turn", "inputs"]
USUAL = 4  # left-hand sides: the target, its reciprocal, its square and the reciprocal of that
IN_TURN = 3  # further left-hand sides a batch
TOP_LEVEL = 4
MANY = 1000  # columns


@dataclass(frozen=True)
class Row:
    """`sides` are the left-hand sides that the proposer is given, one a task.

    target: the target itself. usual: with its usual transforms. turn: the next few of all
    transforms and inputs, of which "usual in turn" and "inputs" take only those.
    """

    proposer: str
    sides: Sides = "target"
    level: int = 0  # in ROUTINE, above the lap's number
    columns: tuple[int, int] = (1, MANY)  # the fewest and the most
    every: int = 1  # batches


OPENING: tuple[tuple[Row, ...], ...] = (
    (
        Row("factor_products"),
        Row("sparse_sums"),
        Row("power_sums"),
    ),
    (
        Row("power_sums", "usual"),
        Row("sparse_sums", "usual"),
        Row("polynomials", "usual"),
        Row("short_curves", columns=(1, 1)),
    ),
    (
        Row("factor_products", level=1),
        Row("sparse_sums", level=1),
        Row("waves"),
        Row("wave_products", columns=(1, 3)),
    ),
    (
        Row("feature_sums", "usual", columns=(3, MANY)),
        Row("located_parts", columns=(1, 1)),
        Row("ridges", columns=(2, MANY)),
        Row("jumps"),
        Row("additive", columns=(3, MANY)),
    ),
)

ROUTINE: tuple[Row, ...] = (
    Row("local_search"),
    Row("sparse_sums", "turn"),
    Row("feature_sums", "usual in turn", columns=(2, MANY)),
    Row("feature_sums", "inputs"),
    Row("factor_products", "inputs", level=-1),
    Row("paired_sums", level=1, columns=(1, 3), every=2),
    Row("sparse_sums", level=1),
    Row("power_sums"),
    Row("small_forms"),
    Row("located_parts", columns=(1, 3), every=5),
    Row("factor_products", level=1, every=5),
    Row("feature_sums", every=5),
    Row("evolution", columns=(3, MANY), every=4),
)

# Where no law is in sight, this takes the routine's place in all batches but one in LAW_EVERY.
APPROXIMATING: tuple[Row, ...] = (
    Row("local_search"),
    Row("evolution"),
    Row("evolution"),
    Row("additive"),
    Row("additive", "logarithm"),
)
LAW_EVERY = 6


@dataclass
class Schedule:
    """A lap gives each left-hand side one turn. They are listed as it begins, so that none is
    skipped or repeated if the columns narrow."""

    seed: int
    batches: int = 0
    opened: int = 0  # batches of the opening that are done. It is repeated if the weights change.
    lap: int = 0
    waiting: list[Node] = field(default_factory=list)  # the sides that are left in this lap

    @property
    def is_opening(self) -> bool:
        return self.opened < len(OPENING)

    def next_batch(self, shop: Workshop) -> list[Task]:
        target, *others = views.transforms(
            shop.judge.problem.column(shop.target), shop.judge.search.y
        )
        usual, turn = [target, *others[: USUAL - 1]], list[Node]()
        if opening := self.is_opening:
            rows: Sequence[Row] = OPENING[self.opened]
            self.opened += 1
        else:
            count = self.batches + 1 - len(OPENING)
            approximating = shop.judge.guide.lawless and count % LAW_EVERY
            table = APPROXIMATING if approximating else ROUTINE
            rows = [row for row in table if count % row.every == 0]
            turn = [] if approximating else self._next_turn(shop, others)
        sides: dict[Sides, Callable[[], list[Node]]] = {
            "target": lambda: [target],
            "logarithm": lambda: [left for left in others if left.op == "log"][:1],
            "usual": lambda: usual,
            "turn": lambda: turn,
            "usual in turn": lambda: [left for left in turn if left.key in {u.key for u in usual}],
            "inputs": lambda: [left for left in turn if shop.target not in left.columns],
        }
        self.batches, lap = self.batches + 1, 0 if opening else max(self.lap, 1)
        wanted = [
            (row.proposer, left, min(lap + row.level, TOP_LEVEL))
            for row in rows
            if row.columns[0] <= len(shop.names) <= row.columns[1]
            for left in sides[row.sides]()
        ]
        return [Task(*task, (self.seed, self.batches, i)) for i, task in enumerate(wanted)]

    def _next_turn(self, shop: Workshop, transforms: list[Node]) -> list[Node]:
        if not self.waiting:
            columns = [*map(shop.judge.problem.column, shop.names)]
            inputs = [t.power(x, power) for x in columns for power in (1, 2)]
            self.lap += 1
            self.waiting = [*transforms[:USUAL], *inputs, *transforms[USUAL:]]
        turn, self.waiting = self.waiting[:IN_TURN], self.waiting[IN_TURN:]
        return turn

    def to_json(self) -> dict[str, Any]:
        return vars(self) | {"waiting": [*map(t.to_json, self.waiting)]}

    @classmethod
    def from_json(cls, saved: dict[str, Any], names: Sequence[str]) -> "Schedule":
        waiting = [t.from_json(left, names) for left in saved["waiting"]]
        return cls(saved["seed"], saved["batches"], saved["opened"], saved["lap"], waiting)
