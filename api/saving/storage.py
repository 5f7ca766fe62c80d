"""The saved form of a run: a folder of JSON and one array file. It holds no pickle and no key."""

import json
import os
import shutil
import sqlite3
import zipfile
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np

from eqsmith.agent.archive import Candidate
from eqsmith.agent.chat import Usage
from eqsmith.equations.errors import EqsmithError
from eqsmith.equations.problem import Problem
from eqsmith.graphs.outcome import Outcome
from eqsmith.graphs.trace import Record, Trace
from eqsmith.results import Results
from eqsmith.saving import migration

FORMAT = 2
HEADER, DATA, CANDIDATES, TRACE = "run.json", "data.npz", "candidates.jsonl", "trace.jsonl"
LOGS = (CANDIDATES, TRACE)
DRAFT = ".eqsmith-draft"  # ends the name of a file that is still being written
Content = bytes | Callable[[IO[bytes]], object]
_ARRAYS = ("X", "y", "sigma", "labels")


def encoded(value: Any) -> bytes:
    """One line of JSON. What a user's node notes may be anything, and is then kept as text."""
    return (
        json.dumps(value, default=lambda v: v.tolist() if hasattr(v, "tolist") else str(v)).encode()
        + b"\n"
    )


def write_whole(folder: Path, contents: Mapping[str, Content]) -> None:
    """A reader, or a crash, finds the old files or the new ones. A failure leaves nothing."""
    drafts = {name: folder / f"{name}{DRAFT}" for name in contents}
    try:
        for name, content in contents.items():
            with drafts[name].open("wb") as file:
                content(file) if callable(content) else file.write(content)
                file.flush()
                os.fsync(file.fileno())
        for name, draft in drafts.items():
            draft.replace(folder / name)
    finally:
        for draft in drafts.values():
            draft.unlink(missing_ok=True)


def names_in(folder: Path) -> set[str]:
    """Without the drafts that a killed process may have left."""
    return {path.name for path in folder.iterdir() if path.suffix != DRAFT}


def lines(items: Iterable[Candidate | Record]) -> bytes:
    return b"".join(encoded(item.to_json()) for item in items)


def data_of(problem: Problem) -> Content:
    arrays = {name: getattr(problem, name) for name in _ARRAYS}
    return lambda file: np.savez(file, **{n: a for n, a in arrays.items() if a is not None})


def header_of(problem: Problem, options: dict[str, Any], run: Results | None = None) -> bytes:
    described = {f: getattr(problem, f) for f in problem.__dataclass_fields__ if f not in _ARRAYS}
    header = {
        "format": FORMAT,
        "fingerprint": problem.fingerprint,
        "problem": described,
        "options": options,
    }
    if run:
        header |= {"outcome": run.outcome.to_json(), "usage": vars(run.usage), "edges": run.edges}
    return encoded(header)


def set_aside(folder: Path, header: dict[str, Any], options: dict[str, Any]) -> None:
    """Keep a finished result whole while its search goes on with these `options`."""

    def copy(name: str) -> Content:
        def write(file: IO[bytes]) -> None:
            with (folder / name).open("rb") as source:
                shutil.copyfileobj(source, file)

        return write

    copies = {} if "continued" in header else {finished(name): copy(name) for name in LOGS}
    marked = header | {"format": FORMAT, "continued": options}
    write_whole(folder, copies | {HEADER: encoded(marked)})


def finished(log: str) -> str:
    """The name under which `set_aside` keeps it."""
    return f"finished-{log}"


def cannot_write(folder: Path, error: Exception) -> EqsmithError:
    return EqsmithError(f"Cannot write to {folder}: {getattr(error, 'strerror', None) or error}.")


@contextmanager
def writing(folder: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, sqlite3.Error) as error:
        raise cannot_write(folder, error) from None


def save_run(run: Results, folder: Path) -> None:
    with writing(folder):
        if (folder / HEADER).exists() and read_header(folder).get("outcome") == json.loads(
            encoded(run.outcome.to_json())
        ):
            return
        if folder.exists() and (folder.is_file() or names_in(folder)):
            raise EqsmithError(f"{folder} is not empty. Save to a new folder.")
        folder.mkdir(parents=True, exist_ok=True)
        logs = {CANDIDATES: lines(run.candidates), TRACE: lines(run.trace)}
        header = header_of(run.problem, run.options, run)
        write_whole(folder, {DATA: data_of(run.problem), **logs, HEADER: header})


@contextmanager
def reading(folder: Path) -> Iterator[None]:
    try:
        yield
    except EqsmithError:
        raise
    except (
        OSError,
        sqlite3.Error,
        ValueError,
        KeyError,
        TypeError,
        IndexError,
        EOFError,
        zipfile.BadZipFile,
    ) as error:
        raise EqsmithError(
            f"The run in {folder} is damaged: {type(error).__name__}: {error}"
        ) from None


def read_header(folder: Path) -> dict[str, Any]:
    if not (folder / HEADER).is_file():
        raise EqsmithError(f"{folder} holds no saved run.")
    with reading(folder):
        header = json.loads((folder / HEADER).read_bytes())
        if header["format"] > FORMAT:
            raise EqsmithError(
                f"{folder} was saved by a newer eqsmith (format {header['format']}). Upgrade."
            )
        return migration.header(header)


def read_setup(path: Any) -> tuple[Problem, dict[str, Any]]:
    folder = Path(path).expanduser()
    header = read_header(folder)
    with reading(folder), np.load(folder / DATA, allow_pickle=False) as arrays:
        described = header["problem"] | {"inputs": tuple(header["problem"]["inputs"])}
        return Problem(**described, **arrays), header


def read_logs(
    folder: Path, problem: Problem, logs: Iterable[str] = LOGS
) -> tuple[list[Candidate], list[Record]]:
    with reading(folder):
        candidates, records = (
            map(json.loads, (folder / name).read_bytes().splitlines()) for name in logs
        )
        return (
            [Candidate.from_json(migration.candidate(c), problem.names) for c in candidates],
            [*map(Record.from_json, records)],
        )


def load_run(path: Any) -> Results:
    problem, header = read_setup(path)
    folder = Path(path).expanduser()
    if "outcome" not in header:
        raise EqsmithError(
            f"The run in {folder} has not finished. Continue it with `eqsmith resume`."
        )
    logs = map(finished, LOGS) if "continued" in header else LOGS
    candidates, records = read_logs(folder, problem, logs)
    with reading(folder):
        usage = Usage(**header["usage"] | {"failures": Counter(header["usage"]["failures"])})
        outcome = Outcome.from_json(header["outcome"], problem)
        edges = [(a, b, bool(conditional)) for a, b, conditional in header["edges"]]
        return Results(
            problem, header["options"], outcome, candidates, Trace(records), usage, edges
        )
