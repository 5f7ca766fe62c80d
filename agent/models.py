"""From a `model` argument to something that replies."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urlsplit

from eqsmith.agent.chat import Call, Model, ModelError, Reply, Request
from eqsmith.agent.clock import Clock
from eqsmith.agent.replies import split_reasoning
from eqsmith.agent.settings import Settings

DEFAULT_LOCAL = "HuggingFaceTB/SmolLM2-1.7B-Instruct"
DEFAULT = "default"  # stands for EQSMITH_MODEL, or else "local"


@dataclass(frozen=True)
class Borrowed:
    """A server that a batch started, for each of its runs to use."""

    spec: str
    name: str
    address: str
    embedded: bool
    key: str = field(repr=False)


def resolve(spec: Any) -> Any:
    if isinstance(spec, str) and spec == DEFAULT:
        spec = os.environ.get("EQSMITH_MODEL") or "local"
    return None if isinstance(spec, str) and spec.lower() == "none" else spec


def open_model(spec: Any, clock: Clock) -> Model:
    if isinstance(spec, Recording):
        return spec
    if isinstance(spec, Borrowed):
        from eqsmith.agent.server import Server

        server = Server(spec.address, spec.key, "", clock)
        server.name, server.embedded = spec.name, spec.embedded
        return server
    if hasattr(spec, "invoke"):
        return LangChainModel(spec)
    scheme, _, name = spec.partition(":") if isinstance(spec, str) else ("", "", "")
    if scheme not in ("local", "http", "https") and not (scheme in ("openai", "vllm") and name):
        raise ModelError(
            f"Cannot use {spec!r} as a model. Give 'local', 'local:<hub id or path>', a server's "
            "address, 'openai:<name>', 'vllm:<hub id>', a LangChain chat model, or None."
        )
    from eqsmith.agent import launch

    if scheme == "local":
        return launch.embedded(name or DEFAULT_LOCAL, clock)
    if scheme == "vllm":
        return launch.vllm(name, clock)
    from eqsmith.agent.server import OPENAI, Server

    if scheme == "openai":
        if not (key := os.environ.get("OPENAI_API_KEY")):
            raise ModelError(f"Set OPENAI_API_KEY to use {spec}.")
        return Server(OPENAI, key, name, clock)
    address, _, name = spec.partition("#")
    parts = urlsplit(address)
    if parts.username or parts.query:  # it would be saved with the run
        raise ModelError("Put the key in EQSMITH_API_KEY, not in the address.")
    address = address.rstrip("/") + "/v1" * (not parts.path.strip("/"))
    return Server(address, os.environ.get("EQSMITH_API_KEY", ""), name, clock)


def read_message(message: Any) -> Reply:
    """A LangChain message as a reply."""
    if isinstance(message, str):
        return Reply(message, split_reasoning(message)[0])
    text, extra = str(message.text), message.additional_kwargs
    blocks = [
        b.get("reasoning", "") for b in message.content_blocks if b.get("type") == "reasoning"
    ]
    reasoning = extra.get("reasoning_content") or "".join(blocks) or split_reasoning(text)[0]
    tokens = (message.usage_metadata or {}).get("total_tokens", 0)
    return Reply(
        text, reasoning, tokens, message.response_metadata.get("finish_reason") == "length"
    )


class LangChainModel:
    """Used as it is: its own temperature and caps hold."""

    small = embedded = False

    def __init__(self, chat: Any) -> None:
        self.chat, self.name = chat, str(getattr(chat, "model_name", None) or type(chat).__name__)
        # A model that is bound to options, or wrapped in retries, holds the keys itself.
        fields = getattr(getattr(chat, "bound", chat), "__dict__", {}).values()
        self.secrets = [f.get_secret_value() for f in fields if hasattr(f, "get_secret_value")]

    def reply(self, request: Request, settings: Settings) -> Reply:
        return read_message(self.chat.invoke(request.messages))

    def close(self) -> None:
        pass


class Recording:
    """Gives the replies of a saved run again."""

    def __init__(
        self, name: str, calls: Iterable[Call] = (), small: bool = False, embedded: bool = False
    ) -> None:
        self.name, self.small, self.embedded, self.secrets = name, small, embedded, ()
        # A retry changes the top bits of a seed.
        self._calls = {call.seed % (1 << 28): call for call in calls}

    def reply(self, request: Request, settings: Settings) -> Reply:
        call = self._calls.get(request.seed % (1 << 28))
        return Reply(call.reply, call.reasoning, call.tokens) if call else Reply("")

    def close(self) -> None:
        pass
