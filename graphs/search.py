"""What lives beside the graph's state: data, candidates, population, memory and the trace."""

import contextvars
import dataclasses
import math
import zlib
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple, TypedDict

import numpy as np

from eqsmith.agent.archive import Archive, Candidate
from eqsmith.agent.chat import Chat, Messages, Model, Usage
from eqsmith.agent.clock import Clock
from eqsmith.agent.knowledge import Knowledge
from eqsmith.agent.memory import Memory
from eqsmith.agent.policy import Policy
from eqsmith.agent.population import Population
from eqsmith.agent.replies import ToolCall
from eqsmith.agent.settings import Settings
from eqsmith.equations import tree as t
from eqsmith.equations.constraints import Constraints
from eqsmith.equations.evidence.judge import Guide, Judge
from eqsmith.equations.evidence.noise import Noise
from eqsmith.equations.evidence.prior import Claim
from eqsmith.equations.problem import Problem
from eqsmith.equations.tree import Node
from eqsmith.graphs.methods import Method
from eqsmith.graphs.trace import Record, Trace
from eqsmith.tools.catalogue.reading import Law
from eqsmith.tools.definition import Tool
from eqsmith.tools.diagnostics import DIAGNOSTICS
from eqsmith.tools.sandbox import Sandbox, run_analysis
from eqsmith.tools.solvers.calls import SOLVERS
from eqsmith.tools.solvers.effort import Effort
from eqsmith.tools.solvers.workshop import Workshop

TURNS = 4  # a sample's replies: up to three tool calls, then its answer
visiting: contextvars.ContextVar[Record] = contextvars.ContextVar("visiting")


class State(TypedDict, total=False):
    """Ids and counters only. The lists have one entry for each sample of the generation."""

    round: int
    samples: int
    islands: list[int]
    parents: list[list[int]]
    operators: list[str]
    turn: int
    children: list[int | None]
    found: list[int]  # the generation's candidates from tools, solvers and mining
    saved: str  # names the snapshot that goes with this checkpoint
    kept: int  # which of the two snapshot files that is


class Proposal(NamedTuple):
    node: Node
    proposer: str
    step: str
    parents: tuple[int, ...] = ()
    claim: Claim | None = None  # if it was stated before any fit


@dataclass
class Draft:
    """One sample's conversation."""

    messages: Messages
    must_call: bool = False
    recalling: bool = False  # asked only what it knows of the subject
    blind: bool = False  # it has been shown no fit
    reply: str | None = None
    calls: list[ToolCall] = field(default_factory=list)
    found: list[Candidate] = field(default_factory=list)  # by the tools that it called
    done: bool = False
    sent: bool = False


@dataclass
class Progress:
    """The counters that a resumed run needs."""

    best_losses: list[float] = field(default_factory=list)  # of the latest generations
    stagnant: bool = False
    best_score: float = math.inf
    improved_at: float = 0.0  # the solvers' work when the best last improved
    improved_in: int = 0  # and the round
    noise_checked: int = -1  # the best candidate when outliers were last sought
    noise_changes: int = 0  # of the solvers' weights
    judged: dict[str, float] = field(default_factory=dict)  # the solvers' forms, and their losses
    tried: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


class Search:
    def __init__(
        self,
        problem: Problem,
        method: Method,
        model: Model | None,
        settings: Settings,
        knowledge: Knowledge,
        constraints: Constraints,
        tools: Sequence[Tool],
        clock: Clock,
        max_samples: int | None,
        seed: int,
        laws: Sequence[Law] = (),
        earlier: Sequence[Node] = (),
    ) -> None:
        """`earlier` are the forms that another search chose, on some of these rows."""
        self.laws, self.earlier = laws, earlier
        self.problem, self.method = problem, method
        self.settings, self.knowledge = settings, knowledge
        self.clock, self.seed, self.own_tools = clock, seed, list(tools)
        limits = (
            max_samples,
            settings.max_calls if model else None,
            settings.max_tokens if model else None,
        )
        self.counted_budget = any(limits)
        self.max_samples = max_samples or (
            math.inf if any(limits) or clock.limit < math.inf else method.samples
        )
        self.judge = Judge(problem, constraints, seed, not method.solvers, beside_laws=bool(laws))
        self.archive = Archive(by_length=method.solvers)
        self.population = Population(method.islands, self.archive)
        self.policy, self.memory, self.progress = Policy(settings.operators), Memory(), Progress()
        self.workshop = Workshop(self.judge, Effort(clock.expired))
        self.usage, self.trace = Usage(), Trace()
        self.chat = Chat(model, settings, clock, self.usage) if model else None
        self.compact = settings.prompt_style == "compact" or (
            settings.prompt_style == "auto" and bool(model and model.small)
        )
        self.watchers: list[Callable[[Any], None]] = []  # given each Record and each Call
        self.informed = method.solvers and bool(problem.descriptions or knowledge.context)
        self.profile: str | None = None  # the data as prompts describe it
        self.reports: dict[int, str] = {}  # on recent parents, by id
        self.patience: dict[int, float] = {}  # the solvers', by the best candidate's id
        self.outcome: Any = None
        self.new_generation()

    def new_generation(self) -> None:
        self.drafts: list[Draft] = []
        self.findings: list[Proposal] = []
        self.analysis = ""
        self.workshop.hints = self.workshop.pooled

    def rng(self, purpose: str, *counters: int) -> np.random.Generator:
        """Randomness is derived afresh, so there is none to save and none shared among threads."""
        return np.random.default_rng([self.seed, zlib.crc32(purpose.encode()), *counters])

    def note(self, **outputs: Any) -> None:
        """Add to the trace record of the node that is running."""
        self.record.outputs.update(outputs)

    @property
    def record(self) -> Record:
        return visiting.get(None) or Record("", 0)

    def warn(self, text: str) -> None:
        if text not in self.progress.notes:
            self.progress.notes.append(text)

    def announce(self, event: Any) -> None:
        for watcher in self.watchers:
            watcher(event)

    @cached_property
    def visible(self) -> Problem:
        """The rows that tools and prompts may see: all but those held out for scoring."""
        keep = np.ones(len(self.problem), bool)
        keep[self.judge.data.index[: self.judge.data.held_out]] = False
        return self.problem.take(keep)

    @cached_property
    def sandbox(self) -> Sandbox:
        return Sandbox(self.visible.columns, lambda: self.clock.remaining)

    @cached_property
    def tools(self) -> dict[str, Tool]:
        method = self.method
        offered = [*DIAGNOSTICS, *SOLVERS * method.solvers] if method.tools else []
        offered += [run_analysis] * (method.tools and method.solvers and not self.compact)
        return {tool.name: tool for tool in (*offered, *self.own_tools * self.settings.tools)}

    def admit(self, proposal: Proposal, round: int, effort: int = 3) -> Candidate | str:
        """Fit, check and archive a candidate from any source, or say why it was turned away."""
        constraints = self.judge.constraints
        node = proposal.node
        if proposal.proposer != "solver":
            node = t.for_table(node, self.problem.names)
            node = node if proposal.claim else t.anonymous(node, constraints.kept_names)
            node = constraints.shaped(node)
        if not constraints.may_grow(node):
            return "too-large" if node.size > constraints.max_size else "not-allowed"
        with np.errstate(all="ignore"):
            judged = self.judge.assess(
                node, self.rng("fit", len(self.archive)), effort, proposal.claim
            )
        if judged.loss == math.inf:
            return "undefined"
        if objection := constraints.objection(judged.node):
            return objection
        candidate = Candidate(len(self.archive), *judged, round, self.usage.samples, *proposal[1:])
        self.archive.append(candidate)
        return candidate

    def snapshot(self) -> dict[str, Any]:
        return {
            "elapsed": self.clock.elapsed,
            "since": self.archive.since,
            "guide": dataclasses.asdict(self.judge.guide),
            "suspects": self.judge.objective.suspects,
            "population": self.population.snapshot(),
            "policy": self.policy.weights,
            "memory": vars(self.memory),
            "progress": vars(self.progress),
            "usage": vars(self.usage),
            "workshop": self.workshop.snapshot(),
        }

    def restore(
        self, saved: dict[str, Any], candidates: list[Candidate], records: list[Record]
    ) -> None:
        self.clock.started -= saved["elapsed"]
        self.judge.objective.suspects = tuple(saved["suspects"])
        noise = Noise.from_json(saved["guide"]["noise"])
        self.judge.follow(Guide(**saved["guide"] | {"noise": noise}))
        self.archive.candidates, self.trace.records = candidates, records
        self.archive.restart(saved["since"])
        self.population.restore(saved["population"])
        self.workshop.restore(saved["workshop"])
        self.policy.weights = saved["policy"]
        self.memory, self.progress = Memory(**saved["memory"]), Progress(**saved["progress"])
        vars(self.usage).update(saved["usage"], failures=Counter(saved["usage"]["failures"]))

    def close(self) -> None:
        if "sandbox" in vars(self):
            self.sandbox.close()
