"""One search from start to end: its model, its folder, its graph, and interrupts."""

import contextlib
import contextvars
import dataclasses
import threading
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from threadpoolctl import threadpool_limits

from eqsmith.agent.clock import Clock
from eqsmith.agent.knowledge import Knowledge
from eqsmith.agent.models import Borrowed, open_model, resolve
from eqsmith.agent.settings import Settings, check_count, check_positive
from eqsmith.equations import tree as t
from eqsmith.equations.errors import EqsmithError, not_among
from eqsmith.equations.fitting import warm_up
from eqsmith.equations.problem import Problem
from eqsmith.graphs.methods import method_for
from eqsmith.graphs.search import Search
from eqsmith.graphs.wiring import NodeFunction, build_graph, drawn, traced
from eqsmith.run import Run
from eqsmith.saving.fingerprints import fingerprint
from eqsmith.saving.journal import Journal
from eqsmith.showing.progress import display_for
from eqsmith.tools.catalogue.reading import Law, read_laws
from eqsmith.tools.definition import as_tool

STEPS_A_ROUND = 64  # at most, with room for users' nodes
FINAL_SECONDS, FINAL_SECONDS_A_ROW = 0.25, 1e-6  # what the last fit and the verdict take
_OBJECT = "<Python object>"


@dataclass
class Options:
    model: Any
    method: str | None
    tools: list[Any]
    knowledge: Any
    settings: Any
    time_limit: float | None
    max_samples: int | None
    seed: int
    earlier: Sequence[Any] = ()  # the trees, as JSON, that the run being extended had chosen

    def __post_init__(self) -> None:
        self.model, self.method = resolve(self.model), self.method or "default"
        self.knowledge, self.settings = self.knowledge or Knowledge(), self.settings or Settings()
        if not isinstance(self.knowledge, Knowledge) or not isinstance(self.settings, Settings):
            raise EqsmithError(
                "Pass `knowledge` as an eqsmith.Knowledge, and `settings` as an eqsmith.Settings."
            )
        self.tools = [*map(as_tool, self.tools)]
        check_positive("time_limit", self.time_limit)
        check_count("max_samples", self.max_samples)
        check_count("seed", -1 if self.seed is None else self.seed, least=0)
        self.seed, self.max_samples = int(self.seed), self.max_samples and int(self.max_samples)

    def to_json(self) -> dict[str, Any]:
        """Functions and other objects are only marked: they are never saved."""

        def plain(value: Any) -> Any:
            if dataclasses.is_dataclass(value) and isinstance(value, Knowledge | Settings):
                return plain(vars(value))
            if isinstance(value, Mapping):
                return {key: plain(entry) for key, entry in value.items()}
            if isinstance(value, list | tuple):
                return [*map(plain, value)]
            if isinstance(value, Borrowed):
                return value.spec
            if hasattr(value, "item"):
                return value.item()
            return value if isinstance(value, str | int | float | None) else _OBJECT

        return plain(vars(self))

    def marks(self, own_laws: Sequence[Law]) -> dict[str, Any]:
        """What tells this run's unsaved parts from others of the same kind."""
        knowledge = self.knowledge
        functions = [*filter(callable, [*(knowledge.functions or ()), *knowledge.extra_functions])]
        unsaved = {
            "predicate": knowledge.predicate,
            "functions": functions,
            "guesses": [t.to_json(g.node) for g in knowledge.guesses if not isinstance(g, str)],
            "catalogue": repr(own_laws) if own_laws else None,
        }
        return {
            "fingerprints": {name: fingerprint(v) if v else None for name, v in unsaved.items()},
            "tool_names": [tool.name for tool in self.tools],
        }

    @classmethod
    def from_json(cls, saved: Mapping[str, Any], changes: Mapping[str, Any]) -> "Options":
        values = {field.name: saved[field.name] for field in dataclasses.fields(cls)}
        for name in changes:
            if name not in values:
                raise EqsmithError(not_among("option", name, values))
        for name, value in values.items():
            if name not in changes and _OBJECT in repr(value):
                raise EqsmithError(
                    f"This run's {name} cannot be saved. Pass {name}= again, from Python."
                )
        values |= {
            "knowledge": Knowledge(**values["knowledge"]),
            "settings": Settings(**values["settings"]),
        }
        return cls(**values | dict(changes))


class Session:
    """A search that is set up but not yet run. Use it in a `with` block.

    `graph` is the uncompiled StateGraph. A node is a function of the state, and of `search` too if
    it takes a second argument.
    """

    def __init__(
        self,
        problem: Problem,
        options: Options,
        out: Any = None,
        progress: bool | str | None = None,
        callbacks: Sequence[Any] | None = None,
        started: float | None = None,
    ) -> None:
        method = method_for(options.method, options.settings, options.model is not None)
        # Read first: a mistake in it should not wait for a download.
        constraints = options.knowledge.constraints(problem)
        catalogue = method.schedule and options.settings.catalogue
        laws = read_laws(None if catalogue is True else catalogue) if catalogue else ()
        self._options, self._progress = options.to_json(), progress
        self._options |= options.marks(laws if catalogue is not True else ())
        clock = Clock(options.time_limit, started)
        clock.keep_back(FINAL_SECONDS + FINAL_SECONDS_A_ROW * len(problem))
        with contextlib.ExitStack() as stack:
            self._journal = (
                stack.enter_context(Journal(out, problem, self._options))
                if out is not None
                else None
            )
            self._finished = self._journal.finished if self._journal else None
            self._warm_up(clock)
            model = None
            if options.model is not None and not self._finished:
                model = stack.enter_context(contextlib.closing(open_model(options.model, clock)))
            self._options |= {
                "model_name": model and model.name,
                "small": bool(model and model.small),
                "embedded": bool(model and model.embedded),
            }
            self.search = Search(
                problem, method, model, options.settings, options.knowledge, constraints,
                options.tools, clock, options.max_samples, options.seed, laws,
                [t.from_json(form, problem.names) for form in options.earlier],
            )  # fmt: skip
            stack.callback(self.search.close)
            self.graph = build_graph(
                self.search, self._journal.checkpoint if self._journal else None
            )
            self._stack = stack.pop_all()
        rounds = min(self.search.max_samples, 10**7)
        self.config: Any = {
            "recursion_limit": int(STEPS_A_ROUND * (rounds + 1)),
            "run_name": "eqsmith",
        }
        self.config |= {"callbacks": list(callbacks)} if callbacks else {}

    @staticmethod
    def _warm_up(clock: Clock) -> None:
        """The kernel is compiled once an installation. A short limit could not pay for that."""
        before = clock.elapsed
        warm_up()
        if (compiling := clock.elapsed - before) > max(2.0, clock.limit / 2):
            clock.started += compiling

    def __enter__(self) -> "Session":
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def add_node(self, name: str, function: NodeFunction, after: str) -> None:
        """Put a traced node on the plain edges that leave `after`."""
        leaving = {edge for edge in self.graph.edges if edge[0] == after}
        if not leaving:
            raise EqsmithError(
                not_among(
                    "node with a plain edge called", after, sorted({a for a, _ in self.graph.edges})
                )
            )
        self.graph.add_node(name, traced(name, function, self.search))  # type: ignore[call-overload]
        self.graph.edges -= leaving
        for first, second in [(after, name), *((name, end) for _, end in leaving)]:
            self.graph.add_edge(first, second)

    def replace_node(self, name: str, function: NodeFunction) -> None:
        if self.graph.nodes.pop(name, None) is None:
            raise EqsmithError(not_among("node", name, self.graph.nodes))
        self.graph.add_node(name, traced(name, function, self.search))  # type: ignore[call-overload]

    def stream(self, stream_mode: Any = "updates") -> Iterator[Any]:
        """Compile the graph and stream it, from the folder's last checkpoint if there is one."""
        if self._finished:
            return
        journal = self._journal
        compiled = self.graph.compile(journal.saver if journal else None)
        # BLAS threads gain nothing on matrices this small, and would change the rounding.
        with threadpool_limits(1, "blas"):
            if journal:
                yield from journal.stream(
                    compiled, self.config, self.search, self._options, stream_mode
                )
            else:
                yield from compiled.stream({}, self.config, stream_mode=stream_mode)

    def run(self) -> Run:
        """Run to the end. An interrupt ends the search early and returns the best so far."""
        failures: list[BaseException] = []
        done = threading.Event()

        def work() -> None:
            try:
                for _ in self.stream():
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
                    done.wait(0.25)
                    display.refresh()
                except KeyboardInterrupt:
                    if self.search.clock.interrupted.is_set():
                        raise
                    self.search.clock.interrupted.set()
        if failures:
            raise failures[0]
        return self.result()

    def result(self) -> Run:
        search = self.search
        if self._finished:
            return self._finished
        if search.outcome is None:
            raise EqsmithError("The graph has not reached its finish node.")
        edges = drawn(self.graph)
        self._finished = Run(
            search.problem,
            self._options,
            search.outcome,
            search.archive.candidates,
            search.trace,
            search.usage,
            edges,
        )
        if self._journal:
            self._journal.finish(self._finished)
        return self._finished
