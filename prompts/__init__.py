"""Prompt templates and their loader. Values are only ever inserted as text."""

import re
from functools import cache
from pathlib import Path
from typing import Any

_ROLE = "\x00"


@cache
def _templates() -> Any:
    import jinja2

    return jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        undefined=jinja2.StrictUndefined,
        finalize=_as_text,
        trim_blocks=True,
        lstrip_blocks=True,
    )


def _as_text(value: Any) -> Any:
    """A value can open no new message, neither ours nor through a chat template's own tokens."""
    return value if isinstance(value, _Role) else str(value).replace(_ROLE, "").replace("<|", "< |")


class _Role(str):
    pass


def render(name: str, **values: Any) -> list[dict[str, str]]:
    """A template's messages. {{ system }}, {{ user }} and {{ assistant }} each open one."""
    roles = {role: _Role(f"{_ROLE}{role}{_ROLE}") for role in ("system", "user", "assistant")}
    parts = _templates().get_template(f"{name}.jinja").render(**values, **roles).split(_ROLE)[1:]
    return [
        {"role": role, "content": re.sub(r"\n{3,}", "\n\n", text).strip()}
        for role, text in zip(parts[::2], parts[1::2], strict=True)
    ]
