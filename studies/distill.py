"""`eqsmith distill`: chat-format training data, in exactly the prompts that a run uses."""

import json
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

import eqsmith
from eqsmith.agent.archive import Candidate
from eqsmith.agent.chat import Messages
from eqsmith.agent.models.adapters import Recording
from eqsmith.agent.replies import read_code, read_equation, read_tool_calls, split_reasoning
from eqsmith.agent.settings import Settings, check_count
from eqsmith.batches import run_batch
from eqsmith.equations import tree as t
from eqsmith.equations.errors import EqsmithError
from eqsmith.equations.text.printing import quoted, skeleton
from eqsmith.equations.tree import Node
from eqsmith.graphs import prompting
from eqsmith.graphs.methods import default
from eqsmith.graphs.nodes import dialogue, evolution
from eqsmith.graphs.search import Draft, Proposal, Search
from eqsmith.prompts import render
from eqsmith.saving.storage import encoded, writing
from eqsmith.studies.laws import generated_tasks
from eqsmith.studies.metrics import true_law
from eqsmith.studies.problems import Task, read_tasks
from eqsmith.tools.sandbox import Sandbox

CODE_TRIES = 10
SOLVER_SAMPLES = 16  # a few seconds of the solvers' work
ASKED_SHARE = 0.5  # of the tool calls; from the rest a student learns to call one unasked
_EDITS = ("mutate", "refine")
_OPERATORS = {"search_near": _EDITS, "answer": _EDITS, "first-answer": ("regenerate",)}
Example = dict[str, Any]
Lesson = tuple[str, Messages, str]  # kind, prompt, reply


def distill(
    out: str, teacher: Any = "solvers", source: str | None = None, count: int = 200,
    style: str = "compact", seed: int = 0, jobs: int = 1,
) -> str:  # fmt: skip
    """Write one {"messages": [...]} a line. The last message is the reply to learn."""
    path = Path(out).expanduser()
    check_count("count", count)
    check_count("seed", seed, least=0)
    if path.exists():
        raise EqsmithError(f"{path} exists. Choose a new file.")
    tasks = (
        [task for task in read_tasks(source) if task.law][:count]
        if source
        else generated_tasks(count, seed)
    )
    settings = Settings(prompt_style=style, solvers=False, grammar=False)  # type: ignore[arg-type]
    model = None if teacher == "solvers" else teacher
    planned = [
        {"task": task, "model": model, "settings": settings, "seed": seed + i}
        for i, task in enumerate(tasks)
    ]
    written = 0
    # Each problem's examples are kept at once: a teacher may cost money, and may fail midway.
    for taught in filter(None, run_batch(_teach, planned, jobs, lazily=True)):
        with writing(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("ab") as file:
                file.write(b"".join(map(encoded, taught)))
        written += len(taught)
    if not written:
        raise EqsmithError(
            "No reply of the teacher led to an equation that fits, so nothing was written."
        )
    return f"Wrote {written} examples from {len(planned)} problems to {path}."


def _teach(task: Task, model: Any, **options: Any) -> list[Example]:
    train = task.splits()["train"]
    # Teaching from the solvers builds a student's prompts, and never sends them.
    student = {"model": Recording("student"), "method": "default"}
    chosen = student if model is None else {"model": model, "method": "proaug"}
    with (
        eqsmith.prepare(**task.arguments(train), **chosen, **options) as session,
        np.errstate(all="ignore"),
    ):
        search, law = session.search, true_law(task, train)
        (default if model is None else evolution).survey({}, search)
        if law is None:
            return []
        bar = max(10 * search.judge.assess(law).nmse, 1e-10)
        lessons = (
            _from_solvers(search, task, train, bar)
            if model is None
            else _from_model(search, law, bar)
        )
        return [
            {
                "messages": [*prompt, {"role": "assistant", "content": reply}],
                "kind": kind,
                "problem": task.name,
            }
            for kind, prompt, reply in lessons
        ]


def _fits(search: Search, reply: str, bar: float) -> bool:
    """Whether the reply, handled as a run would handle it, leads to an equation that fits."""
    search.drafts = [Draft([], reply=reply, calls=read_tool_calls(reply))]
    if search.drafts[0].calls:
        dialogue.call_tool({"parents": [[]], "calling": [0], "round": 1, "turn": 1}, search)
        return any(found.nmse <= bar for found in search.drafts[0].found)
    try:
        node = read_equation(reply, search.problem.inputs, search.problem.target)
    except EqsmithError:
        return False
    outcome = search.admit(Proposal(node, "model", "propose"), 1)
    return isinstance(outcome, Candidate) and outcome.nmse <= bar


def _call(tool: str, **arguments: Any) -> str:
    spelt = ", ".join(
        f"{name}={json.dumps(v, ensure_ascii=False)}" for name, v in arguments.items()
    )
    return f"<tool>{tool}({spelt})</tool>"


def _unsnapped(node: Node) -> Node:
    """With constants for the coefficients that only the data could tell."""
    exponents = {(*path, 1) for path, part in t.walk(node) if part.op == "^"}
    numbers = [(path, n) for path, n in t.walk(node) if n.op == "number" and abs(n.value) != 1]
    opened = {path: t.constant(n.value) for path, n in numbers if path not in exponents}
    return t.replace_all(node, opened)


def _ways_to(winner: Node, parent: Node, target: str) -> Iterator[tuple[str, str]]:
    """(kind, reply) for each action that may reach the winner, the least knowing first."""
    body, left = t.split_coefficient(winner)[1], quoted(target)
    base, exponent = t.split_power(body)
    if base.op == "+" and exponent.value in (-1, 0.5):
        body, left = base, f"1/{left}" if exponent.value < 0 else f"{left}**2"
    yield "search_near", _call("search_near", expression=skeleton(parent))
    yield "solve_under", _call("solve_under", target=left)
    if body.op == "+":
        terms = [skeleton(t.split_coefficient(term)[1]) for term in body.args if term.columns]
        yield "fit_terms", _call("fit_terms", terms=terms, target=left)
    else:
        yield "fit_factors", _call("fit_factors", factors=[*map(skeleton, t.factors(body))])
    for kind in ("answer", "first-answer"):
        yield kind, f"<answer>{skeleton(winner)}</answer>"


def _from_solvers(search: Search, task: Task, train: np.ndarray, bar: float) -> Iterator[Lesson]:
    """The parent in a prompt is a step that the solvers passed on the way to their winner."""
    run = eqsmith.discover(
        **task.arguments(train),
        model=None,
        max_samples=SOLVER_SAMPLES,
        settings=Settings(catalogue=False),  # a student learns forms, without a law's own names
        progress=False,
    )
    winner, rng = run.candidates[run.outcome.best], search.rng("teach")
    if winner.nmse > bar or winner.node.size > prompting.COMPACT_SIZE:
        return
    stones = [run.candidates[id].node for id in run.outcome.front if id != winner.id]
    admitted = [search.admit(Proposal(node, "seed", "front"), 0) for node in stones if node.columns]
    steps = [c for c in (search.archive[0], *admitted) if isinstance(c, Candidate) and c.nmse > bar]
    if not steps:
        return
    parent, lessons = steps[rng.integers(len(steps))], []
    # The prompts are made first: trying a reply puts the answer on the front that they show.
    for kind, reply in _ways_to(_unsnapped(winner.node), parent.node, task.target):
        operator = str(rng.choice(_OPERATORS.get(kind, ("mutate", "refine", "regenerate"))))
        asked = "<tool>" in reply and (operator == "regenerate" or rng.random() < ASKED_SHARE)
        draft = prompting.first_draft(search, [parent], operator, search.compact and asked)
        lessons.append((kind, draft.messages, reply))
    yield from (lesson for lesson in lessons if _fits(search, lesson[2], bar))


def _from_model(search: Search, law: Node, bar: float) -> Iterator[Lesson]:
    """ProAug's two stages. The hint goes only into the teacher's copy of a prompt."""

    def ask(purpose: str, prompt: Messages, turn: int) -> str:
        (hint,) = render("teacher", law=skeleton(law), purpose=purpose)
        hinted = [
            *prompt[:-1],
            {**prompt[-1], "content": f"{prompt[-1]['content']}\n\n{hint['content']}"},
        ]
        request = prompting.request(search, purpose, hinted, (1, 0, turn))
        (call,) = dialogue.ask(
            search, [replace(request, reply_tokens=max(request.reply_tokens, 1024))]
        )
        reply = split_reasoning(call.reply)[1].strip()
        return (
            "" if "for you alone" in reply.lower() or "the true law has" in reply.lower() else reply
        )

    if search.sandbox.fault:
        raise EqsmithError(
            f"A model can teach only where analysis code runs: {search.sandbox.fault}."
        )
    parents, failures, lessons = [search.archive[0]], list[tuple[str, str]](), []
    analysis = ""
    without_analysis = prompting.first_draft(search, parents, "", False).messages
    for turn in range(CODE_TRIES):
        prompt = prompting.analysis_messages(search, parents, failures[-1:])
        reply = ask("analyse", prompt, turn)
        ok, text = search.sandbox.run(read_code(reply))
        if ok and _tells_the_law(search, read_code(reply), text, law):
            return
        if ok:
            analysis = text
            # Not the retry's prompt: it quotes failed code, into which the hint may have leaked.
            lessons = [("analysis", prompting.analysis_messages(search, parents, []), reply)]
            break
        failures.append((read_code(reply), text))
    with_analysis = prompting.first_draft(search, parents, "", False, analysis).messages
    stages = [("answer", with_analysis)] * bool(lessons)
    stages += [("answer-after-failure", without_analysis)] * bool(failures)
    for turn, (kind, prompt) in enumerate(stages):
        if _fits(search, reply := ask("propose", prompt, turn), bar):
            yield from [*(lessons if kind == "answer" else []), (kind, prompt, reply)]


def _tells_the_law(search: Search, code: str, result: str, law: Node) -> bool:
    """Whether the code or its result spells the law out, or the result ignores the data."""
    spelt = skeleton(law).replace(" ", "")
    written = f"{code}\n{result}".replace(" ", "").replace("^", "**").replace("np.", "")
    if law.size > 4 and spelt in written:
        return True
    rng, columns = search.rng("scramble"), search.visible.columns
    other = Sandbox(
        {name: rng.permutation(x) * rng.uniform(1, 2, len(x)) for name, x in columns.items()}
    )
    try:
        return other.run(code).text == result
    finally:
        other.close()
