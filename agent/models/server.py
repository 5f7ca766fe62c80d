"""Any OpenAI-compatible server, through langchain-openai."""

import urllib.request
from typing import Any
from urllib.parse import urlsplit

import openai
from langchain_openai import ChatOpenAI
from pydantic import SecretStr

from eqsmith.agent.chat import ModelError, Reply, Request, fit_to_keep, most_tokens
from eqsmith.agent.clock import Clock
from eqsmith.agent.models.adapters import read_message
from eqsmith.agent.settings import Settings
from eqsmith.equations.errors import not_among

OPENAI = "https://api.openai.com/v1"
SMALL_MODEL = 3e9  # parameters
_PLAIN_HEADERS = ("host", "accept", "content-", "user-agent", "connection", "x-stainless-")
_OPTIONAL = ("temperature", "seed", "max_tokens", "max_completion_tokens")


class _KeepsReasoning(ChatOpenAI):
    def _create_chat_result(self, response: Any, generation_info: Any = None) -> Any:
        result = super()._create_chat_result(response, generation_info)
        message = response.choices[0].message
        reasoning = getattr(message, "reasoning", None) or getattr(
            message, "reasoning_content", None
        )
        if isinstance(reasoning, str):
            result.generations[0].message.additional_kwargs["reasoning_content"] = reasoning
        return result


def _count(card: dict[str, Any], name: str) -> int | None:
    """A number that a model's entry may state, or its `meta`."""
    meta = card.get("meta")
    value = card.get(name) or (isinstance(meta, dict) and meta.get(name))
    return int(value) if value and isinstance(value, int | float) else None


class Server:
    embedded = False

    def __init__(self, address: str, key: str, name: str, clock: Clock) -> None:
        self.address, self._key, self.secrets = address, key, (key,)
        # A proxy from the environment must not carry requests for this machine elsewhere.
        local = urlsplit(address).hostname in ("localhost", "127.0.0.1", "::1")
        hooks = {"request": [] if address == OPENAI else [self._own_headers_only]}
        self._http = openai.DefaultHttpxClient(
            trust_env=not local, event_hooks=hooks, follow_redirects=False
        )
        self._chat = _KeepsReasoning(
            base_url=address,
            api_key=SecretStr(key or "none"),
            model=name or "default",
            max_retries=0,
            http_client=self._http,
            openai_proxy=None,
            use_responses_api=False,
            disable_streaming=True,
        )
        card = self._find(name, min(10.0, max(clock.remaining, 1.0)))
        self._chat.model_name, self.name = card["id"], fit_to_keep(card["id"], self.secrets)
        self.owner = card.get("owned_by")
        self.small = (_count(card, "n_params") or SMALL_MODEL) < SMALL_MODEL
        self.context = _count(card, "max_model_len") or _count(card, "n_ctx")
        self._refused = {"max_tokens"} if address == OPENAI else set()

    def _own_headers_only(self, request: Any) -> None:
        """The OpenAI client adds organisation, project and custom headers from the environment."""
        for header in list(request.headers):
            if not header.lower().startswith(_PLAIN_HEADERS):
                del request.headers[header]
        if self._key:
            request.headers["authorization"] = f"Bearer {self._key}"

    def _find(self, name: str, timeout: float) -> dict[str, Any]:
        try:
            cards = [
                card.model_dump(warnings=False)
                for card in self._chat.root_client.models.list(timeout=timeout).data
            ]
        except openai.APIConnectionError as error:
            raise ModelError(f"Cannot reach {self.address}: {error.__cause__ or error}") from None
        except (openai.AuthenticationError, openai.PermissionDeniedError):
            variable = "OPENAI_API_KEY" if self.address == OPENAI else "EQSMITH_API_KEY"
            raise ModelError(f"{self.address} refused the key. Check {variable}.") from None
        except (openai.APIError, AttributeError, TypeError, ValueError):
            return {"id": name or "default"}  # it lists no models; the first request will tell
        cards = [card for card in cards if isinstance(card.get("id"), str)]
        found = [
            card for card in cards if name in ("", card["id"], card["id"].removesuffix(":latest"))
        ]
        if (
            len(found) == 1
            or not cards
            or (len(cards) == 1 and cards[0].get("owned_by") == "llamacpp")
        ):
            return (found or cards or [{"id": name or "default"}])[0]
        names = [fit_to_keep(card["id"], self.secrets) for card in cards[:40]]
        if name:
            raise ModelError(not_among(f"model at {self.address} called", name, names))
        raise ModelError(
            f"{self.address} serves several models. Append #<name>: {', '.join(names)}."
        )

    def reply(self, request: Request, settings: Settings) -> Reply:
        cap = request.reply_tokens
        if self.context:
            cap = min(cap, max(self.context - most_tokens(request.messages), 64))
        # Servers differ in which of the two caps they read.
        temperature = settings.temperature if request.temperature is None else request.temperature
        wanted = dict(zip(_OPTIONAL, (temperature, request.seed, cap, cap), strict=True))
        body: dict[str, Any] = {
            key: value for key, value in wanted.items() if key not in self._refused
        }
        if request.grammar and self.owner == "llamacpp":
            body["grammar"] = request.grammar
        elif request.grammar and self.owner == "vllm":
            body["structured_outputs"] = {"grammar": request.grammar}
        try:
            message = self._chat.invoke(
                request.messages, extra_body=body, timeout=settings.request_timeout
            )
        except openai.APIStatusError as error:
            refused = [key for key in _OPTIONAL if key in body and key in str(error)]
            unsupported = any(
                word in str(error).lower()
                for word in ("support", "unknown", "unrecognized", "permitted", "both")
            )
            if error.status_code not in (400, 422) or not refused or not unsupported:
                raise
            self._refused.add(error.param if error.param in refused else refused[0])
            raise ParameterRefused(str(error)) from None
        return read_message(message)

    def close(self) -> None:
        self._http.close()


class ParameterRefused(Exception):
    """A reasoning model refused a sampling parameter. It is left out from now on."""


def is_healthy(address: str) -> bool:
    """Whether a llama.cpp or vLLM server on this machine has loaded its model."""
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        with direct.open(address.removesuffix("/v1") + "/health", timeout=1):
            return True
    except OSError:
        return False
