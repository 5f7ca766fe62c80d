"""The saved form of a run: a folder of JSON and one array file. It holds no pickle and no key."""

import json
import os
import zipfile
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from eqsmith import migration
from eqsmith.agent.archive import Candidate
from eqsmith.agent.chat import Usage
from eqsmith.equations.errors import EqsmithError
from eqsmith.equations.problem import Problem
from eqsmith.graphs.outcome import Outcome
from eqsmith.graphs.trace import Record, Trace
from eqsmith.run import Run

FORMAT = 2
HEADER, DATA, CANDIDATES, TRACE = "run.json", "data.npz", "candidates.jsonl", "trace.jsonl"
_ARRAYS = ("X", "y", "sigma", "labels")


def encoded(value: Any) -> bytes:
    """One line of JSON. What a user's node notes may be anything, and is then kept as text."""
    return (
        json.dumps(value, default=lambda v: v.tolist() if hasattr(v, "tolist") else str(v)).encode()
        + b"\n"
    )


def write_whole(path: Path, content: bytes) -> None:
    """A reader, or a crash, finds the old file or the new one."""
    draft = path.with_suffix(".part")
    with draft.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
    draft.replace(path)


def lines(items: Iterable[Candidate | Record]) -> bytes:
    return b"".join(encoded(item.to_json()) for item in items)


def write_data(folder: Path, problem: Problem) -> None:
    arrays = {
        name: getattr(problem, name) for name in _ARRAYS if getattr(problem, name) is not None
    }
    with (folder / DATA).with_suffix(".part").open("wb") as file:
        np.savez(file, **arrays)
    (folder / DATA).with_suffix(".part").replace(folder / DATA)


def write_header(
    folder: Path, problem: Problem, options: dict[str, Any], run: Run | None = None
) -> None:
    described = {f: getattr(problem, f) for f in problem.__dataclass_fields__ if f not in _ARRAYS}
    header = {
        "format": FORMAT,
        "fingerprint": problem.fingerprint,
        "problem": described,
        "options": options,
    }
    if run:
        header |= {"outcome": run.outcome.to_json(), "usage": vars(run.usage), "edges": run.edges}
    write_whole(folder / HEADER, encoded(header))


@contextmanager
def writing(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise EqsmithError(f"Cannot write to {folder}: {error.strerror}.") from None


def save_run(run: Run, folder: Path) -> None:
    with writing(folder):
        if (folder / HEADER).exists() and read_header(folder).get("outcome") == json.loads(
            encoded(run.outcome.to_json())
        ):
            return
        if folder.exists() and (folder.is_file() or any(folder.iterdir())):
            raise EqsmithError(f"{folder} is not empty. Save to a new folder.")
        folder.mkdir(parents=True, exist_ok=True)
        write_data(folder, run.problem)
        write_whole(folder / CANDIDATES, lines(run.candidates))
        write_whole(folder / TRACE, lines(run.trace))
        write_header(folder, run.problem, run.options, run)


@contextmanager
def reading(folder: Path) -> Iterator[None]:
    try:
        yield
    except EqsmithError:
        raise
    except (
        OSError,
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


def read_logs(folder: Path) -> tuple[list[Candidate], list[Record]]:
    with reading(folder):
        candidates, records = (
            (folder / name).read_bytes().splitlines() for name in (CANDIDATES, TRACE)
        )
        return [Candidate.from_json(migration.candidate(json.loads(c))) for c in candidates], [
            Record.from_json(json.loads(r)) for r in records
        ]


def load_run(path: Any) -> Run:
    problem, header = read_setup(path)
    folder = Path(path).expanduser()
    if "outcome" not in header:
        raise EqsmithError(
            f"The run in {folder} has not finished. Continue it with `eqsmith resume`."
        )
    candidates, records = read_logs(folder)
    with reading(folder):
        usage = Usage(**header["usage"] | {"failures": Counter(header["usage"]["failures"])})
        outcome = Outcome.from_json(header["outcome"], problem)
        edges = [(a, b, bool(conditional)) for a, b, conditional in header["edges"]]
        return Run(problem, header["options"], outcome, candidates, Trace(records), usage, edges)
