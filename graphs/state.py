"""What flows along the graph's edges. Candidates are named by id, and kept beside it."""

from typing import Annotated, TypedDict


def gathered(so_far: list[int] | None, more: list[int] | None) -> list[int]:
    """None starts the list afresh."""
    return [] if more is None else [*(so_far or ()), *more]


class State(TypedDict, total=False):
    """Subclass it to add keys of your own."""

    round: int
    samples: int  # drawn so far
    # These lists have an entry for each sample of the generation.
    islands: list[int]
    parents: list[list[int]]
    operators: list[str]
    temperatures: list[float]
    replies: list[str | None]  # the latest; None for a sample that was never sent
    children: list[int | None]

    turn: int  # of the conversations
    calling: list[int]  # the samples whose latest reply calls a tool
    analysis: str  # what the model's analysis code returned
    found: Annotated[list[int] | None, gathered]  # the generation's other candidates
    leader: int | None  # the best candidate so far
    stagnant: bool
    lessons: list[str]
    answer: int
    stopped: str
    saved: str  # names the snapshot that goes with this checkpoint
    kept: int  # which of the two snapshot files that is


TEXTS = ("replies", "analysis", "lessons")  # the trace has them once, where they were made
