"""A run's folder while it runs: the lock, the checkpoints, and resuming from them.

LangGraph's SQLite saver keeps the graph's state. At the end of each generation the `checkpoint`
node appends the new candidates and trace records, and writes a snapshot of the rest. Two snapshots
alternate, so that one always matches a checkpoint, wherever the process is killed.
"""

import json
import os
import sqlite3
from pathlib import Path
from typing import Any

import filelock

from eqsmith import migration, storage
from eqsmith.equations.errors import EqsmithError
from eqsmith.equations.problem import Problem
from eqsmith.graphs import solving
from eqsmith.graphs.search import Search, State
from eqsmith.run import Run

LOCK, CHECKPOINTS = ".lock", "checkpoints.sqlite"
_IDENTITY = ("method", "seed", "knowledge", "settings")
_BUDGETS = ("max_calls", "max_tokens", "request_timeout")  # settings that a resumed run may change
_UNFINISHED = ("interrupted", "model-failed")


class Journal:
    def __init__(self, out: Any, problem: Problem, options: dict[str, Any]) -> None:
        self.folder, self.problem = Path(out).expanduser(), problem
        self.finished: Run | None = None
        self._written = {storage.CANDIDATES: 0, storage.TRACE: 0}
        self._options = json.loads(storage.encoded(options))
        with storage.writing(self.folder):
            self.folder.mkdir(parents=True, exist_ok=True)
            present = {path.name for path in self.folder.iterdir()}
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
                self._check(storage.read_header(self.folder))
        except BaseException:
            self._lock.release()
            raise
        self.saver = (
            None
            if self.finished
            else SqliteSaver(sqlite3.connect(self.folder / CHECKPOINTS, check_same_thread=False))
        )
        return self

    def __exit__(self, *_: object) -> None:
        if self.saver:
            self.saver.conn.close()
        self._lock.release()

    def _check(self, header: dict[str, Any]) -> None:
        def identity(options: dict[str, Any], name: str) -> Any:
            return options[name] | dict.fromkeys(_BUDGETS) if name == "settings" else options[name]

        saved, now = header["options"], self._options
        different = [name for name in _IDENTITY if identity(saved, name) != identity(now, name)]
        different += ["model"] * ((saved["model"] is None) != (now["model"] is None))
        if header["fingerprint"] != self.problem.fingerprint or different:
            what = different[0] if header["fingerprint"] == self.problem.fingerprint else "data"
            raise EqsmithError(f"{self.folder} holds a run with other {what}. Choose a new folder.")
        if "outcome" in header:
            same = all(
                saved[name] == now[name] for name in ("time_limit", "max_samples", "settings")
            )
            if same and header["outcome"]["stopped"] not in _UNFINISHED:
                self.finished = storage.load_run(self.folder)
            elif not (self.folder / CHECKPOINTS).exists():
                raise EqsmithError(
                    f"{self.folder} was written by run.save, and cannot be continued."
                )

    def begin(
        self, graph: Any, config: Any, search: Search, options: dict[str, Any]
    ) -> tuple[State | None, Any]:
        """The input and the config with which `graph` starts, or goes on."""
        config = config | {"configurable": {"thread_id": "run"}}
        with storage.writing(self.folder):
            if (
                not (self.folder / storage.DATA).exists()
                or not (self.folder / storage.HEADER).exists()
            ):
                storage.write_data(self.folder, self.problem)
            storage.write_header(self.folder, self.problem, options)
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
                candidates, records = storage.read_logs(self.folder)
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
            storage.write_whole(self.folder / f"snapshot-{turn}.json", storage.encoded(snapshot))
        return {"saved": mark, "kept": turn}

    def finish(self, run: Run) -> None:
        with storage.writing(self.folder):
            self._append(run.candidates, run.trace.records)
            storage.write_header(self.folder, run.problem, run.options, run)
