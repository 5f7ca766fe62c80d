"""A run's folder while it runs: the lock, the checkpoints, and resuming from them.

LangGraph's SQLite saver keeps the graph's state. At the end of each generation the `checkpoint`
node appends the new candidates and trace records, and writes a snapshot of the rest. Two snapshots
alternate, so that one always matches a checkpoint, wherever the process is killed.
"""

import json
import os
import re
import sqlite3
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import filelock

from eqsmith.equations.errors import EqsmithError
from eqsmith.equations.problem import Problem
from eqsmith.graphs import solving
from eqsmith.graphs.search import Search, State
from eqsmith.run import Run
from eqsmith.saving import migration, storage

LOCK, CHECKPOINTS = ".lock", "checkpoints.sqlite"
_BUDGETS = ("max_calls", "max_tokens", "request_timeout")  # settings that a resumed run may change
_UNFINISHED = ("interrupted", "model-failed")


class Journal:
    def __init__(self, out: Any, problem: Problem, options: dict[str, Any]) -> None:
        self.folder, self.problem = Path(out).expanduser(), problem
        self.finished: Run | None = None
        self._header: dict[str, Any] = {}  # as it was found
        self._written = {storage.CANDIDATES: 0, storage.TRACE: 0}
        self._options = json.loads(storage.encoded(options))
        with storage.writing(self.folder):
            self.folder.mkdir(parents=True, exist_ok=True)
            present = storage.names_in(self.folder)
        if present and LOCK not in present and storage.HEADER not in present:
            raise EqsmithError(f"{self.folder} holds other files. Choose a new or empty folder.")
        self._lock = filelock.FileLock(self.folder / LOCK, thread_local=False)

    def __enter__(self) -> "Journal":
        from langgraph.checkpoint.sqlite import SqliteSaver

        try:
            self._lock.acquire(timeout=0)
        except OSError as error:
            cause = (
                "Another run is writing" if isinstance(error, filelock.Timeout) else "Cannot write"
            )
            raise EqsmithError(f"{cause} to {self.folder}.") from None
        try:
            if (self.folder / storage.HEADER).exists():
                self._header = storage.read_header(self.folder)
                self._check(self._header)
            self.saver = None
            if not self.finished:
                with storage.writing(self.folder):
                    database = sqlite3.connect(self.folder / CHECKPOINTS, check_same_thread=False)
                self.saver = SqliteSaver(database)
        except BaseException:
            self._lock.release()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        if self.saver:
            self.saver.conn.close()
        self._lock.release()

    def _check(self, header: dict[str, Any]) -> None:
        saved, now = header["options"], self._options
        self._compare({"data": header["fingerprint"]}, {"data": self.problem.fingerprint})
        self._compare(
            _identity(header["problem"], saved), _identity(vars(self.problem), self._options)
        )
        if "outcome" not in header:
            return
        same = all(saved[name] == now[name] for name in ("time_limit", "max_samples", "settings"))
        if same and header["outcome"]["stopped"] not in _UNFINISHED:
            self._compare(_proposers(saved), _proposers(now))
            self.finished = storage.load_run(self.folder)
        elif not (self.folder / CHECKPOINTS).exists():
            raise EqsmithError(f"{self.folder} was written by run.save, and cannot be continued.")

    def _compare(self, saved: dict[str, Any], now: dict[str, Any]) -> None:
        for name in saved:
            if saved[name] != now[name]:
                raise EqsmithError(
                    f"{self.folder} holds a run with other {name}. Choose a new folder."
                )

    def stream(
        self, graph: Any, config: Any, search: Search, options: dict[str, Any], mode: Any
    ) -> Iterator[Any]:
        with storage.writing(self.folder):
            start, config = self._begin(graph, config, search, options)
        try:
            yield from graph.stream(start, config, stream_mode=mode, durability="sync")
        except sqlite3.Error as error:
            raise storage.cannot_write(self.folder, error) from None

    def _begin(
        self, graph: Any, config: Any, search: Search, options: dict[str, Any]
    ) -> tuple[State | None, Any]:
        """The input and the config with which `graph` starts, or goes on."""
        config = config | {"configurable": {"thread_id": "run"}}
        if "outcome" in self._header:
            storage.set_aside(self.folder, self._header, options)
        else:
            data = {} if self._header else {storage.DATA: storage.data_of(self.problem)}
            header = storage.header_of(self.problem, options)
            storage.write_whole(self.folder, {**data, storage.HEADER: header})
        with storage.reading(self.folder):
            snapshots = [
                json.loads(path.read_bytes()) for path in self.folder.glob("snapshot-?.json")
            ]
        by_mark = {snapshot["mark"]: snapshot for snapshot in snapshots}
        for past in graph.get_state_history(config, limit=200) if by_mark else ():
            if (
                past.next in (("select_parent",), ("finish",))
                and past.values.get("saved") in by_mark
            ):
                snapshot = by_mark[past.values["saved"]]
                self._truncate(snapshot["bytes"])
                candidates, records = storage.read_logs(self.folder, self.problem)
                saved = migration.snapshot(snapshot["search"], len(candidates))
                search.restore(saved, candidates, records)
                self._written = {
                    storage.CANDIDATES: len(search.archive),
                    storage.TRACE: len(search.trace),
                }
                if search.archive.best is None:
                    solving.revive(search, past.values["round"])
                graph.update_state(past.config, {}, as_node="checkpoint")
                return None, config
        assert self.saver
        self.saver.delete_thread("run")
        self._truncate(dict.fromkeys(self._written, 0))
        return {}, config

    def _truncate(self, sizes: dict[str, int]) -> None:
        for name in self._written:
            with (self.folder / name).open("ab") as file:
                file.truncate(sizes[name])

    def _append(self, candidates: list[Any], records: list[Any]) -> dict[str, int]:
        sizes = {}
        for name, items in zip(self._written, (candidates, records), strict=True):
            with (self.folder / name).open("ab") as file:
                file.write(storage.lines(items[self._written[name] :]))
                file.flush()
                os.fsync(file.fileno())
                self._written[name], sizes[name] = len(items), file.tell()
        return sizes

    def checkpoint(self, state: State, search: Search) -> State:
        """Save the generation, unless it was cut short: a resumed run then does it again, whole."""
        if search.clock.interrupted.is_set() or (search.chat and search.chat.troubled):
            return {"saved": ""}
        turn = 1 - int(state.get("kept", 0))
        mark = f"{state['round']}:{len(search.archive)}:{search.clock.elapsed}"
        with storage.writing(self.folder):
            sizes = self._append(search.archive.candidates, search.trace.records)
            snapshot = {"mark": mark, "bytes": sizes, "search": search.snapshot()}
            storage.write_whole(self.folder, {f"snapshot-{turn}.json": storage.encoded(snapshot)})
        return {"saved": mark, "kept": turn}

    def finish(self, run: Run) -> None:
        with storage.writing(self.folder):
            self._append(run.candidates, run.trace.records)
            header = storage.header_of(run.problem, run.options, run)
            storage.write_whole(self.folder, {storage.HEADER: header})
            for log in storage.LOGS:
                (self.folder / storage.finished(log)).unlink(missing_ok=True)


def _identity(problem: dict[str, Any], options: dict[str, Any]) -> dict[str, Any]:
    """What a run must keep from its start to its end. Older runs have no fingerprints."""
    names = [problem["target"], *problem["inputs"]]
    return {
        **{kind: [*map(problem[kind].get, names)] for kind in ("units", "descriptions")},
        "sigma": problem["sigma_is_absolute"],
        **{name: options[name] for name in ("method", "seed", "knowledge")},
        "settings": options["settings"] | dict.fromkeys(_BUDGETS),
        "model": options["model"] is None,
        **options.get("fingerprints", {}),
    }


def _proposers(options: dict[str, Any]) -> dict[str, Any]:
    """A run may go on with others, but a finished one must not pass for their work."""
    model = re.sub(r"^https?://[^#]*", "", options["model"] or "")  # a server may move
    return {"model": model} | ({"tools": options["tool_names"]} if "tool_names" in options else {})
