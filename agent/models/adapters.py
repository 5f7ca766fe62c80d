"""Models that are no server of ours: a LangChain chat model, and a run's recorded replies."""

from collections.abc import Iterable
from typing import Any

from eqsmith.agent.chat import Call, Reply, Request
from eqsmith.agent.replies import split_reasoning
from eqsmith.agent.settings import Settings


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
