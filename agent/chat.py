"""Sending a generation's requests side by side, with bounded retries, within the budgets."""

import contextvars
import email.utils
import math
import re
import threading
import time
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from eqsmith.agent.clock import Clock
from eqsmith.agent.settings import Settings
from eqsmith.equations.errors import EqsmithError

Messages = list[dict[str, str]]
ATTEMPTS = 5
FIRST_PAUSE, LONGEST_PAUSE = 0.25, 120.0  # seconds
LEAST_REPLY = 16  # tokens
SHORTEST_KEY = 5  # a shorter one is a placeholder, and may be part of any formula
_OVERFLOW = re.compile(
    r"context[ _](length|size|window)|too long|too many tokens|max_model_len", re.I
)


class ModelError(EqsmithError):
    """The model cannot be reached or used at all."""


@dataclass(frozen=True)
class Request:
    purpose: str  # "propose", "analyse" or "reflect"
    messages: Messages
    seed: int  # distinct within a run, so it also names the request in a replay
    reply_tokens: int
    grammar: str | None = None
    temperature: float | None = None  # in place of the setting


@dataclass
class Call:
    """One request as the trace keeps it. `failures` has an entry for each attempt that failed."""

    purpose: str
    seed: int
    prompt: Messages
    reply: str = ""
    reasoning: str = ""
    tokens: int = 0
    seconds: float = 0.0
    attempts: int = 0
    failures: list[str] = field(default_factory=list)
    error: str = ""


@dataclass(frozen=True)
class Reply:
    text: str
    reasoning: str = ""
    tokens: int = 0
    cut_off: bool = False


class Model(Protocol):
    name: str
    small: bool  # it needs the compact prompts
    embedded: bool  # it shares this machine's cores with the solvers

    @property
    def secrets(self) -> Sequence[str]:
        """Its keys, which a server may echo."""

    def reply(self, request: Request, settings: Settings) -> Reply: ...
    def close(self) -> None: ...


@dataclass
class Usage:
    calls: int = 0
    tokens: int = 0
    samples: int = 0
    valid: int = 0  # samples that gave a usable equation
    tool_calls: int = 0
    failures: Counter[str] = field(default_factory=Counter)


def failure_kind(error: Exception) -> str:
    status = getattr(error, "status_code", None)
    if (
        status in (401, 402, 403, 404)
        or isinstance(error, ModelError)
        or "insufficient_quota" in str(error)
    ):
        return "refused"
    if status == 413 or (status != 429 and _OVERFLOW.search(str(error))):
        return "context-overflow"
    if status:
        return {429: "rate-limit", 408: "timeout"}.get(
            status, "server-error" if status >= 500 else "bad-request"
        )
    names = " ".join(kind.__name__ for kind in type(error).__mro__)
    if "ParameterRefused" in names:
        return "parameter-refused"
    return (
        "timeout"
        if "Timeout" in names
        else "connection"
        if "Connection" in names
        else "server-error"
    )


def retry_after(error: Exception) -> float:
    header = getattr(getattr(error, "response", None), "headers", {}).get("retry-after", "0")
    date = email.utils.parsedate_tz(header)
    seconds = re.fullmatch(r"\d+(\.\d+)?", header.strip())
    return (
        email.utils.mktime_tz(date) - time.time() if date else float(seconds[0]) if seconds else 0.0
    )


def halved(messages: Messages) -> Messages:
    """Cut the middle out of the longest message: the task stands at its two ends."""
    longest = max(messages, key=lambda message: len(message["content"]))
    text, quarter = longest["content"], len(longest["content"]) // 4
    short = {**longest, "content": f"{text[:quarter]}\n[...]\n{text[len(text) - quarter :]}"}
    return [short if message is longest else message for message in messages]


def fit_to_keep(text: str, secrets: Sequence[str]) -> str:
    """A server's text without our keys, and without the half characters that no file can hold."""
    for secret in secrets:
        if len(secret) >= SHORTEST_KEY:
            text = text.replace(secret, "[key]")
    return text.encode(errors="replace").decode()


def most_tokens(messages: Messages) -> int:
    """A safe estimate: formulas and digits take about two bytes a token, and prose four."""
    return sum(len(message["content"].encode()) // 2 + 8 for message in messages) + 8


class Chat:
    def __init__(self, model: Model, settings: Settings, clock: Clock, usage: Usage) -> None:
        self.model, self.settings, self.clock, self.usage = model, settings, clock, usage
        self.fault: str | None = None  # set once the server has failed for good
        self.spent = False  # set once the budget cannot pay for another request
        self._dead_batches = 0
        self._lock = threading.Lock()

    @property
    def troubled(self) -> bool:
        """Whether the latest requests all failed."""
        return bool(self.fault or self._dead_batches)

    def ask(
        self, requests: Sequence[Request], on_reply: Callable[[Call], None] | None = None
    ) -> list[Call]:
        """One call a request, in their order. Those that the budgets cut off have no attempts."""
        calls = [Call(r.purpose, r.seed, r.messages) for r in requests]
        self._calls_left = (self.settings.max_calls or math.inf) - self.usage.calls
        self._tokens_left = (self.settings.max_tokens or math.inf) - self.usage.tokens
        threads = []
        for request, call in zip(requests, calls, strict=True):
            # Reserved in order, so that a budget cuts a run off at the same place each time.
            if not self.clock.expired() and not self.fault and (granted := self._reserve(request)):
                work = (self._send, granted, call, on_reply)
                threads.append(
                    threading.Thread(target=contextvars.copy_context().run, args=work, daemon=True)
                )
                threads[-1].start()
        for thread in threads:
            while thread.is_alive() and not self.clock.expired():
                thread.join(0.05)
        return self._account(
            [Call(**{**vars(call), "failures": list(call.failures)}) for call in calls]
        )

    def _reserve(self, request: Request) -> Request | None:
        with self._lock:
            cap = min(request.reply_tokens, self._tokens_left - most_tokens(request.messages))
            if self._calls_left < 1 or cap < min(LEAST_REPLY, request.reply_tokens):
                return None
            self._calls_left -= 1
            self._tokens_left -= cap + most_tokens(request.messages)
        return Request(**{**vars(request), "reply_tokens": int(cap)})

    def _clean(self, text: str) -> str:
        return fit_to_keep(text, self.model.secrets)

    def _send(self, request: Request, call: Call, on_reply: Callable[[Call], None] | None) -> None:
        started = time.monotonic()
        while True:
            call.attempts, call.prompt, pause = call.attempts + 1, request.messages, 0.0
            try:
                reply = self.model.reply(request, self.settings)
                call.tokens += reply.tokens
                call.reply, call.reasoning = map(self._clean, (reply.text, reply.reasoning))
                kind = "cut-off" if reply.cut_off else None if reply.text.strip() else "empty"
            except Exception as error:  # any chat model may be behind this, with errors of its own
                kind = failure_kind(error)
                call.error = self._clean(f"{type(error).__name__}: {error}")[:400]
                pause = max(retry_after(error), FIRST_PAUSE * 3 ** (call.attempts - 1))
            call.seconds = time.monotonic() - started
            if kind is None:
                break
            call.failures.append(kind)
            changes: dict[str, Any] = {}
            if kind == "context-overflow":
                pause, changes = (
                    0,
                    {"reply_tokens": max(request.reply_tokens // 2, min(request.reply_tokens, 64))},
                )
                changes["messages"] = halved(request.messages)
            elif kind in ("empty", "cut-off"):
                changes = {"seed": request.seed ^ (call.attempts << 28)}
            # A reply that ran into its cap may still be usable, and another would cost as much.
            usable = kind == "cut-off" and (
                self.model.small or "</" in call.reply or kind in call.failures[:-1]
            )
            if usable or kind in ("refused", "bad-request") or call.attempts == ATTEMPTS:
                break
            self.clock.sleep(min(pause, LONGEST_PAUSE))
            again = (
                None if self.clock.expired() else self._reserve(Request(**vars(request) | changes))
            )
            if again is None:
                break
            request = again
        if on_reply and not self.clock.expired():
            on_reply(call)

    def _account(self, calls: list[Call]) -> list[Call]:
        sent = [call for call in calls if call.attempts]
        had_replies = self.usage.tokens or self.usage.valid or any(call.reply for call in sent)
        for call in sent:
            self.usage.calls += call.attempts
            self.usage.tokens += call.tokens
            self.usage.failures.update(call.failures)
        self.spent = bool(calls) and not sent and not self.clock.expired() and not self.fault
        refused = [call for call in sent if "refused" in call.failures]
        if refused and not had_replies:
            raise ModelError(f"{self.model.name} refused the request. {refused[0].error}")
        if sent and not self.clock.expired():
            dead = all(call.error and not call.reply for call in sent)
            self._dead_batches = self._dead_batches + 1 if dead else 0
            if refused or self._dead_batches > 1:
                self.fault = f"{self.model.name} failed. {(refused or sent)[0].error}"
        return calls
