"""Runs that were saved in format 1, brought to today's format as they are read."""

import math
from typing import Any

Saved = dict[str, Any]
_ABSOLUTE: Saved = {"floor": None, "outliers": []}


def header(saved: Saved) -> Saved:
    if saved["format"] > 1:
        return saved
    options = saved["options"]
    options |= {"earlier": [], "settings": options["settings"] | {"catalogue": True}}
    if outcome := saved.get("outcome"):
        equations = outcome["equations"]
        # It kept only the plain error, over the target's spread, and no odds.
        outcome |= {
            "errors": {id: math.sqrt(equation["nmse"]) for id, equation in equations.items()},
            "measure": "normalised",
            "log_odds": dict.fromkeys(equations, math.nan),
            "named": None,
        }
    return saved


def candidate(saved: Saved) -> Saved:
    return {"noise": _ABSOLUTE, "claim": None} | saved


def snapshot(saved: Saved, candidates: int) -> Saved:
    """Its scores are on another scale, so its candidates retire, to be weighed again."""
    if "guide" in saved:
        return saved
    guide = {"noise": saved["noise"] | {"outliers": []}, "wide": saved["wide"]}
    progress = saved["progress"] | {"best_score": math.inf, "noise_checked": -1}
    islands: list[list] = [[] for _ in saved["population"]]
    changes = {"since": candidates, "population": islands, "progress": progress}
    return saved | changes | {"guide": guide, "suspects": []}
