"""A run's time limit, which an interrupt can bring forward."""

import math
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager


class Clock:
    def __init__(self, limit: float | None = None, started: float | None = None) -> None:
        self.limit = limit or math.inf
        self.started = started or time.monotonic()
        self.reserve = 0.0  # seconds kept back for the final fit
        self.interrupted = threading.Event()

    def keep_back(self, seconds: float) -> None:
        """But never most of what is left: a search that is skipped is worse than a late answer."""
        self.reserve = min(seconds, max(self.limit - self.elapsed, 0.0) / 3)

    @property
    def elapsed(self) -> float:
        return time.monotonic() - self.started

    @property
    def remaining(self) -> float:
        return 0.0 if self.interrupted.is_set() else self.limit - self.reserve - self.elapsed

    def expired(self) -> bool:
        return self.remaining <= 0

    def sleep(self, seconds: float) -> None:
        self.interrupted.wait(max(0.0, min(seconds, self.remaining)))

    @contextmanager
    def paused(self) -> Iterator[None]:
        before = time.monotonic()
        try:
            yield
        finally:
            self.started += time.monotonic() - before
