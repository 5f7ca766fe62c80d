"""One search from start to end: its model, its folder, its graph, and interrupts."""

import contextlib
import contextvars
import threading
import uuid
from collections.abc import Iterator, Sequence
from typing import Any, Generic, TypeVar

from langgraph.types import Command
from threadpoolctl import threadpool_limits

from eqsmith.agent.clock import Clock
from eqsmith.agent.models import open_model
from eqsmith.equations import tree as t
from eqsmith.equations.errors import EqsmithError
from eqsmith.equations.numerics.fitting import warm_up
from eqsmith.equations.problem import Problem
from eqsmith.graphs.methods import method_for
from eqsmith.graphs.search import Brief, Search
from eqsmith.graphs.state import State
from eqsmith.graphs.wiring import Graph, NodeFunction
from eqsmith.options import Options
from eqsmith.results import Results
from eqsmith.saving.journal import Journal
from eqsmith.showing.progress import display_for
from eqsmith.tools.catalogue.reading import read_laws

R = TypeVar("R", bound=Results)
STEPS_A_ROUND = 64  # at most, with room for users' nodes
MOST_ROUNDS = 10**7
FINAL_SECONDS, FINAL_SECONDS_A_ROW = 0.25, 1e-6  # what the last fit and the verdict take
REFRESH_SECONDS = 0.25
_START = object()


def _brief(problem: Problem, options: Options) -> Brief:
    settings = options.settings
    method = method_for(options.method, settings, options.model is not None)
    if options.proposers and not method.by_evidence:
        raise EqsmithError(f"Proposers run in the default method, and not in {method.name}.")
    catalogue = method.by_evidence and settings.solvers and settings.catalogue
    return Brief(
        problem,
        method,
        settings,
        options.knowledge,
        options.knowledge.constraints(problem),
        tools=options.tools,
        proposers=options.proposers,
        laws=read_laws(None if catalogue is True else catalogue) if catalogue else (),
        earlier=[t.from_json(form, problem.names) for form in options.earlier],
        max_samples=options.max_samples,
        seed=options.seed,
    )


class Session(Generic[R]):
    """A search that is set up but not yet run. Use it in a `with` block.

    `graph` is the uncompiled StateGraph, and `config` what it needs to run.
    """

    def __init__(
        self,
        kind: type[R],
        problem: Problem,
        options: Options,
        out: Any = None,
        progress: bool | str | None = None,
        callbacks: Sequence[Any] | None = None,
        started: float | None = None,
        state: type = State,
        checkpointer: Any = None,
    ) -> None:
        """`kind` is the class of its result."""
        if out is not None and checkpointer is not None:
            raise EqsmithError("`out` brings its own checkpointer. Give only one of the two.")
        brief = _brief(problem, options)  # first: a mistake in it should not wait for a download
        own_laws = brief.laws if options.settings.catalogue is not True else ()
        self._options = options.to_json() | options.marks(own_laws)
        self._kind, self._progress, self._checkpointer = kind, progress, checkpointer
        self._finished: R | None = None
        self._journal: Journal | None = None
        clock = Clock(options.time_limit, started)
        clock.keep_back(FINAL_SECONDS + FINAL_SECONDS_A_ROW * len(problem))
        with contextlib.ExitStack() as stack:
            if out is not None:
                self._journal = journal = stack.enter_context(Journal(out, problem, self._options))
                self._finished = kind(**vars(journal.finished)) if journal.finished else None
                self._checkpointer = journal.saver
            self._warm_up(clock)
            model = None
            if options.model is not None and not self._finished:
                model = stack.enter_context(contextlib.closing(open_model(options.model, clock)))
            self._options |= {
                "model_name": model and model.name,
                "small": bool(model and model.small),
                "embedded": bool(model and model.embedded),
            }
            self.search = search = Search(brief, model, clock)
            stack.callback(search.close)
            remote = bool(model and not model.embedded)
            self.graph = Graph(lambda _: search, options.settings, remote, state)
            brief.method.build(self.graph)
            if self._journal:
                self._journal.join(self.graph)
            self._stack = stack.pop_all()
        self.config: Any = {
            "recursion_limit": int(STEPS_A_ROUND * (min(search.max_samples, MOST_ROUNDS) + 1)),
            "run_name": "eqsmith",
            "configurable": {"thread_id": "run" if self._journal else uuid.uuid4().hex},
        }
        self.config |= {"callbacks": list(callbacks)} if callbacks else {}

    @staticmethod
    def _warm_up(clock: Clock) -> None:
        """The kernel is compiled once an installation. A short limit could not pay for that."""
        before = clock.elapsed
        warm_up()
        if (compiling := clock.elapsed - before) > max(2.0, clock.limit / 2):
            clock.started += compiling

    def __enter__(self) -> "Session[R]":
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def add_node(self, name: str, function: NodeFunction, after: str) -> None:
        """Put a traced node between `after` and whatever follows it."""
        self.graph.add_after(after, name, function)

    def replace_node(self, name: str, function: NodeFunction) -> None:
        self.graph.replace(name, function)

    @property
    def waiting(self) -> list[Any]:
        """What the nodes that called `interrupt()` have asked."""
        if not self._checkpointer or self._finished:
            return []
        paused = self.graph.compile(self._checkpointer).get_state(self.config)
        return [interrupt.value for interrupt in paused.interrupts]

    def stream(self, stream_mode: Any = "updates", resume: Any = _START) -> Iterator[Any]:
        """Compile the graph and stream it, from the folder's last checkpoint if there is one.

        `resume` answers an `interrupt()`.
        """
        if self._finished:
            return
        if resume is not _START and not self.waiting:
            raise EqsmithError("No node is waiting. An interrupt() needs `checkpointer` or `out`.")
        compiled, journal = self.graph.compile(self._checkpointer), self._journal
        start: Any = {} if resume is _START else Command(resume=resume)
        # BLAS threads gain nothing on matrices this small, and would change the rounding.
        with threadpool_limits(1, "blas"):
            if not journal:
                yield from compiled.stream(start, self.config, stream_mode=stream_mode)
                return
            if resume is _START:
                start = journal.begin(compiled, self.config, self.search, self._options)
            with journal.guarded():
                yield from compiled.stream(
                    start, self.config, stream_mode=stream_mode, durability="sync"
                )

    def run(self, resume: Any = _START) -> R:
        """Run to the end. Ctrl-C ends the search early and returns the best so far."""
        failures: list[BaseException] = []
        done = threading.Event()

        def work() -> None:
            try:
                for _ in self.stream(resume=resume):
                    pass
            except BaseException as error:
                failures.append(error)
            finally:
                done.set()

        with display_for(self.search, False if self._finished else self._progress) as display:
            threading.Thread(
                target=contextvars.copy_context().run, args=[work], daemon=True
            ).start()
            while not done.is_set():
                try:
                    done.wait(REFRESH_SECONDS)
                    display.refresh()
                except KeyboardInterrupt:
                    if self.search.clock.interrupted.is_set():
                        raise
                    self.search.clock.interrupted.set()
        if failures:
            raise failures[0]
        return self.result()

    def result(self) -> R:
        search = self.search
        if self._finished:
            return self._finished
        if search.outcome is None:
            raise EqsmithError(
                "The graph has not reached its finish node. If a node called interrupt(), answer "
                "it with `resume=`. That needs `checkpointer` or `out`."
            )
        self._finished = self._kind(
            search.problem,
            self._options,
            search.outcome,
            search.archive.candidates,
            search.trace,
            search.usage,
            self.graph.drawn(),
        )
        if self._journal:
            self._journal.finish(self._finished)
        return self._finished
