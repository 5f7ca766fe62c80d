"""Running a batch's tasks on this process and on helpers, with the results in the tasks' order.

This process always works too, so nothing waits for a helper to start.
"""

import contextlib
import dataclasses
import functools
import pickle
import threading
import time
import uuid
from collections import deque
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import Future, wait
from typing import Any

from threadpoolctl import threadpool_limits

from eqsmith.equations.fitting import warm_up
from eqsmith.equations.functions import BUILT_IN
from eqsmith.tools.solvers import processes
from eqsmith.tools.solvers.effort import Deadline
from eqsmith.tools.solvers.tasks import Result, Task, run_task
from eqsmith.tools.solvers.workshop import Workshop

ALONE = 900.0  # units of work, within which most easy laws are found, and before any helper starts
POLL = 0.02  # seconds
GRACE = 0.1  # seconds past the deadline, for helpers to hand in what they have


class Workers:
    def __init__(self, count: int | None, deadline: Deadline) -> None:
        """`count` includes this process. None is all cores that no other search is using."""
        self._helpers, self._deadline = processes.Helpers(count), deadline
        self._run, self._spent = uuid.uuid4().hex, 0.0
        self._ready: list[Future[None]] = []

    def run(
        self, tasks: Sequence[Task], snapshot: Workshop, expired: Callable[[], bool]
    ) -> Generator[Result]:
        """If it is closed early, the remaining tasks are dropped."""
        results: list[Future[Result]] = [Future() for _ in tasks]
        unclaimed = deque(range(len(tasks)))
        if self._spent > ALONE and _can_travel(snapshot) and len(tasks) > 1:
            first = unclaimed.popleft()  # ours, before a helper can claim it
            self._share(tasks, snapshot, unclaimed, results)
            results[first].set_result(run_task(tasks[first], snapshot, expired))
        try:
            for index, result in enumerate(results):
                while not result.done():
                    if (own := _claim(unclaimed)) is not None:
                        results[own].set_result(run_task(tasks[own], snapshot, expired))
                    elif not wait([result], GRACE if expired() else POLL).done and expired():
                        return
                # If a helper was lost, its task is simply done again.
                lost = result.exception() is not None
                found = run_task(tasks[index], snapshot, expired) if lost else result.result()
                self._spent += found.spent
                yield found
        finally:
            unclaimed.clear()

    def _share(
        self,
        tasks: Sequence[Task],
        snapshot: Workshop,
        unclaimed: deque[int],
        results: list[Future[Result]],
    ) -> None:
        count = self._helpers.available()
        self._ready += [self._helpers.submit(_get_ready) for _ in range(count - len(self._ready))]
        packed = _packed(snapshot) if count else b""

        def hand_out(before: Future[Any]) -> None:
            if not before.cancelled() and not before.exception():
                if (index := _claim(unclaimed)) is None:
                    return
                job = (self._run, packed, tasks[index], self._deadline.remaining)
                sent = self._helpers.submit(_run_there, *job)
                sent.add_done_callback(functools.partial(_pass_on, results[index]))
                sent.add_done_callback(hand_out)

        for ready in self._ready[:count]:
            ready.add_done_callback(hand_out)

    def close(self) -> None:
        self._helpers.close()


def _claim(unclaimed: deque[int]) -> int | None:
    with contextlib.suppress(IndexError):
        return unclaimed.popleft()
    return None


def _pass_on(result: Future[Result], sent: Future[Result]) -> None:
    try:
        result.set_result(sent.result())
    except BaseException as error:
        result.set_exception(RuntimeError(repr(error)))


def _can_travel(snapshot: Workshop) -> bool:
    """A user's own functions run only in the user's process."""
    constraints = snapshot.judge.constraints
    return constraints.predicate is None and set(constraints.functions) <= set(BUILT_IN)


def _packed(snapshot: Workshop) -> bytes:
    judge = snapshot.judge.portable()
    return pickle.dumps(dataclasses.replace(snapshot, judge=judge, libraries={}))


_kept = threading.local()  # on a helper: the latest run's libraries, and its latest snapshot


def _get_ready() -> None:
    threadpool_limits(1, "blas")  # as in the run's own process, or the rounding would differ
    warm_up()


def _run_there(run: str, packed: bytes, task: Task, seconds: float) -> Result:
    end = time.monotonic() + seconds
    if getattr(_kept, "run", None) != run:
        _get_ready()
        _kept.run, _kept.packed, _kept.libraries = run, b"", {}
    if _kept.packed != packed:
        _kept.packed, _kept.snapshot = packed, pickle.loads(packed)
        _kept.snapshot.libraries = _kept.libraries
    return run_task(task, _kept.snapshot, lambda: time.monotonic() > end)
