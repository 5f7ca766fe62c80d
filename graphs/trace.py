"""One record for each visit of a node."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, overload

from eqsmith.agent.chat import Call


@dataclass
class ToolUse:
    name: str
    arguments: dict[str, Any]
    result: str
    ok: bool
    seconds: float
    caller: str = "model"  # or "schedule", for what a node runs unasked


@dataclass
class Record:
    node: str
    round: int
    inputs: dict[str, Any] = field(default_factory=dict)  # the graph's state on arrival
    outputs: dict[str, Any] = field(default_factory=dict)  # its update, and what the node noted
    seconds: float = 0.0
    calls: list[Call] = field(default_factory=list)
    tools: list[ToolUse] = field(default_factory=list)

    @property
    def tokens(self) -> int:
        return sum(call.tokens for call in self.calls)

    def to_json(self) -> dict[str, Any]:
        return vars(self) | {"calls": [*map(vars, self.calls)], "tools": [*map(vars, self.tools)]}

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> "Record":
        calls, tools = [Call(**c) for c in saved["calls"]], [ToolUse(**u) for u in saved["tools"]]
        return replace(cls(**saved), calls=calls, tools=tools)

    def __str__(self) -> str:
        lines = [f"round {self.round}, {self.node}: {self.seconds:.3f} s, {self.tokens} tokens"]
        lines += [f"  {name}: {value}" for name, value in self.outputs.items()]
        for call in self.calls:
            lines += [f"  [{message['role']}] {message['content']}" for message in call.prompt]
            lines += [f"  [reasoning] {call.reasoning}"] * bool(call.reasoning)
            lines.append(f"  [reply] {call.reply or call.error}")
        lines += [f"  [tool] {use.name}({use.arguments}) -> {use.result}" for use in self.tools]
        return "\n".join(lines)


class Trace(Sequence[Record]):
    def __init__(self, records: Sequence[Record] = ()) -> None:
        self.records = list(records)

    def __len__(self) -> int:
        return len(self.records)

    def __iter__(self) -> Iterator[Record]:
        return iter(self.records)

    @overload
    def __getitem__(self, index: int) -> Record: ...
    @overload
    def __getitem__(self, index: slice) -> "Trace": ...
    def __getitem__(self, index: int | slice) -> "Record | Trace":
        return Trace(self.records[index]) if isinstance(index, slice) else self.records[index]

    def filter(self, node: str | None = None, round: int | None = None) -> "Trace":
        return Trace([r for r in self if node in (None, r.node) and round in (None, r.round)])

    @property
    def calls(self) -> list[Call]:
        return [call for record in self for call in record.calls]

    @property
    def tools(self) -> list[ToolUse]:
        return [use for record in self for use in record.tools]

    def to_frame(self) -> Any:
        import pandas as pd

        names = ["round", "node", "seconds", "tokens", "inputs", "outputs", "calls", "tools"]
        return pd.DataFrame(
            [[getattr(record, name) for name in names] for record in self], columns=names
        )

    def __repr__(self) -> str:
        return f"<Trace of {len(self)} node visits>"

    def _repr_html_(self) -> str:
        table = self.to_frame().drop(columns="inputs")
        table[["calls", "tools"]] = table[["calls", "tools"]].map(len)
        return table.to_html(max_rows=20, classes="tex2jax_ignore mathjax_ignore", border=0)
