"""The sandbox's server. It runs as a script, imports nothing of eqsmith and runs no given code
itself: each call gets a fresh child, which is confined before the code is compiled."""

import contextlib
import inspect
import json
import os
import resource
import runpy
import select
import signal
import sys
import sysconfig
import tempfile
import time
import traceback
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

RESULT = 3  # the child's file descriptor for its answer


def plain(value: Any) -> Any:
    """Short, and free of NumPy's reprs."""
    if isinstance(value, dict):
        return {str(key): plain(entry) for key, entry in list(value.items())[:60]}
    if hasattr(value, "tolist"):
        value = value.ravel()[:13].tolist() if value.ndim and value.size > 12 else value.tolist()
    if isinstance(value, list | tuple):
        return [*map(plain, value[:12]), *["..."] * (len(value) > 12)]
    return float(f"{value:.4g}") if isinstance(value, float) else value


def analyse(code: str, columns: dict[str, Any]) -> tuple[bool, str]:
    scope: dict[str, Any] = {"np": sys.modules["numpy"], "scipy": sys.modules["scipy"]}
    try:
        exec(compile(code, "analysis", "exec"), scope)
        if "extract_dataset_info" not in scope:
            return False, "The code does not define extract_dataset_info."
        function = scope["extract_dataset_info"]
        names = list(inspect.signature(function).parameters)
        by_name = set(names) <= set(columns)
        result = function(*([columns[name] for name in names] if by_name else columns.values()))
        return True, "" if result is None else str(plain(result))
    except BaseException as error:
        lines = [
            f.lineno for f in traceback.extract_tb(error.__traceback__) if f.filename == "analysis"
        ]
        return False, f"{type(error).__name__}: {error}" + (f" (line {lines[-1]})" if lines else "")


def child(
    code: str, columns: dict[str, Any], pipes: list[int], confine: Callable[[], None]
) -> None:
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    printed, result = (os.dup(pipe) for pipe in pipes)
    for source, descriptor in (
        (os.open(os.devnull, os.O_RDONLY), 0),
        (printed, 1),
        (printed, 2),
        (result, RESULT),
    ):
        os.dup2(source, descriptor)
    os.closerange(RESULT + 1, 256)
    try:
        confine()
    except OSError as error:
        answer = False, f"isolation is unavailable ({error})"
    else:
        answer = analyse(code, columns)
    sys.stdout.flush()
    with os.fdopen(RESULT, "w") as out:
        json.dump([answer[0], answer[1][:4000]], out)


def disk_use(folder: str) -> int:
    total = 0
    for root, folders, files in os.walk(folder):
        for name in (*folders, *files):
            with contextlib.suppress(OSError):
                total += 4096 + Path(root, name).lstat().st_size
    return total


def watch(
    pipes: list[int], scratch: str, seconds: float, limits: dict[str, Any]
) -> tuple[bool, str]:
    received = {pipe: b"" for pipe in pipes}  # noqa: C420
    open_pipes, deadline = list(pipes), time.monotonic() + seconds
    while open_pipes:
        if time.monotonic() > deadline:
            return False, f"Stopped: it ran for over {seconds:.3g} seconds."
        if disk_use(scratch) > limits["scratch"]:
            return False, "Stopped: it wrote too much to disk."
        ready = select.select([0, *open_pipes], [], [], 0.05)[0]
        if 0 in ready:  # nothing is sent during a call, so the run has gone
            raise SystemExit
        for pipe in ready:
            chunk = os.read(pipe, 1 << 16)
            received[pipe] += chunk
            if len(received[pipe]) > limits["output"]:
                return False, "Stopped: it printed too much."
            if not chunk:
                open_pipes.remove(pipe)
    try:
        ok, text = json.loads(received[pipes[1]])
    except (ValueError, TypeError, RecursionError):
        return False, "Stopped: it ended without a result."
    printed = received[pipes[0]].decode(errors="replace").strip()
    return bool(ok), "\n".join(filter(None, [str(text), printed]))


def set_limits(limits: dict[str, Any], seconds: float) -> None:
    caps = {
        resource.RLIMIT_FSIZE: limits["scratch"],
        resource.RLIMIT_CORE: 0,
        resource.RLIMIT_NOFILE: 64,
    }
    caps[resource.RLIMIT_CPU] = int(seconds) + 2
    for kind, cap in caps.items():
        resource.setrlimit(kind, (cap, cap))


def serve() -> None:
    sys.path.append(sys.argv[1])
    sys.dont_write_bytecode = True
    warnings.simplefilter("ignore")
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    import numpy as np
    import scipy.optimize
    import scipy.signal
    import scipy.stats

    isolate = runpy.run_path(str(Path(__file__).with_name("isolation.py")))["isolate"]
    readable = [*map(sysconfig.get_path, ("stdlib", "platstdlib")), f"{sys.base_prefix}/lib"]
    readable += [str(Path(module.__file__ or "").parents[1]) for module in (np, scipy)]
    limits = json.loads(sys.stdin.buffer.readline())
    table = np.frombuffer(bytearray(sys.stdin.buffer.read(limits["bytes"])))
    columns = dict(zip(limits["names"], table.reshape(len(limits["names"]), -1), strict=True))
    print(json.dumps([True, ""]), flush=True)

    def call(code: str, seconds: float, scratch: str) -> tuple[bool, str]:
        def confine() -> None:
            os.chdir(scratch)
            tempfile.tempdir = scratch
            np.random.seed(0)
            set_limits(limits, seconds)
            isolate(readable, scratch, limits["memory"])

        reads, writes = map(list, zip(os.pipe(), os.pipe(), strict=True))
        if not (pid := os.fork()):
            try:
                child(code, columns, writes, confine)
            finally:
                os._exit(0)
        try:
            for pipe in writes:
                os.close(pipe)
            return watch(reads, scratch, seconds, limits)
        finally:
            os.kill(pid, signal.SIGKILL)
            os.waitpid(pid, 0)
            for pipe in reads:
                os.close(pipe)

    for line in sys.stdin.buffer:
        with tempfile.TemporaryDirectory(prefix="eqsmith-") as scratch:
            answer = call(**json.loads(line), scratch=scratch)
        print(json.dumps(answer), flush=True)


if __name__ == "__main__":
    serve()
