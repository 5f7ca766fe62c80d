"""Where helpers come from: this machine's free cores, or joblib's Dask cluster."""

import contextlib
import multiprocessing
import os
import signal
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from pathlib import Path
from typing import Any

IDLE_SECONDS = 120  # a helper waits this long for the next search, and then ends
MOST_HELPERS = 15  # a batch has no more tasks
WATCH_SECONDS = 0.2


class Helpers:
    """Each long search holds a lock, by which others on the machine know to share the cores."""

    def __init__(self, workers: int | None) -> None:
        self._most = MOST_HELPERS if workers is None else workers - 1
        self._polite = workers is None
        self._cluster = _cluster() if self._most else None
        if multiprocessing.parent_process() or _is_nested():  # it is itself one of many
            self._most = 0
        self._locks: list[Any] = []
        self._count = 0

    def available(self) -> int:
        """How many may work now. The answer holds until the next call."""
        self._count = self._most
        if self._most and self._cluster:
            self._count = min(self._most, sum(self._cluster.nthreads().values()))
        elif self._most and self._polite:
            self._count = min(self._most, self._take_cores() - 1)
        return self._count

    def _take_cores(self) -> int:
        """This search's fair share of them: at least one."""
        import filelock
        import joblib

        self._release()
        cores = joblib.cpu_count()
        # Where affinity is set, searches on other cores do not count.
        label = f"{min(os.sched_getaffinity(0))}-" if hasattr(os, "sched_getaffinity") else ""
        with contextlib.suppress(OSError):
            folder = Path(tempfile.gettempdir()) / f"eqsmith-cores-{_user()}"
            folder.mkdir(mode=0o700, exist_ok=True)
            # A search takes the first free place, and counts the others' places.
            others = 0
            for place in range(cores):
                lock = filelock.FileLock(folder / f"{label}{place}", thread_local=False)
                try:
                    lock.acquire(timeout=0)
                except filelock.Timeout:
                    others += 1
                    continue
                lock.release() if self._locks else self._locks.append(lock)
            return max(cores // (others + 1), 1)
        return cores

    def _release(self) -> None:
        while self._locks:
            self._locks.pop().release()

    def submit(self, function: Callable[..., Any], *args: Any) -> Future[Any]:
        """A failure to send it shows as the future's."""
        future: Future[Any]
        try:
            if self._cluster:
                future = self._cluster.get_executor(pure=False).submit(function, *args)
            else:
                future = _local_pool(self._count).submit(function, *args)
        except Exception as error:
            future = Future()
            future.set_exception(error)
        return future

    def close(self) -> None:
        self._most = 0
        self._release()


def _user() -> str:
    return str(os.getuid()) if hasattr(os, "getuid") else ""


def _backend() -> Any:
    """If joblib is not imported, nobody can have chosen one."""
    joblib = sys.modules.get("joblib")
    return joblib and joblib.parallel.get_active_backend()[0]


def _cluster() -> Any:
    return getattr(_backend(), "client", None)


def _is_nested() -> bool:
    return bool(getattr(_backend(), "nesting_level", 0))


_pool: Any = None
_pool_lock = threading.Lock()


def _local_pool(count: int) -> Any:
    """One for all searches of this process, with room for at least `count` helpers."""
    global _pool
    from joblib.externals import loky

    with _pool_lock:
        if _pool is None or _pool._flags.broken or _pool._max_workers < count:
            if _pool:
                _pool.shutdown(wait=False)
            _pool = loky.ProcessPoolExecutor(
                max(count, 1),
                timeout=IDLE_SECONDS,
                initializer=_follow,
                initargs=(os.getpid(),),
                env=dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1"),
            )
            # It runs before the pool's own handler, which would wait for unwanted tasks.
            threading._register_atexit(_pool.shutdown, kill_workers=True)  # type: ignore[attr-defined]
        return _pool


def _follow(parent: int) -> None:
    """In a helper: leave interrupts to the search, and end with it however it ends."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(WATCH_SECONDS)
        os._exit(0)

    from joblib.externals.loky import process_executor

    process_executor._MAX_MEMORY_LEAK_SIZE = 1 << 40  # it would take our libraries for a leak
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()
