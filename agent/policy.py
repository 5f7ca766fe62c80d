"""The four-state bandit that picks operators, and the stagnation test (sections 3.1 and C.2)."""

import itertools
import math
from collections.abc import Sequence

from eqsmith.agent.population import EPSILON
from eqsmith.agent.settings import OPERATORS

GOOD_RANK, MATURE_VISITS = 0.3, 3
LEAST_REWARD, MOST_REWARD, INVALID_REWARD = -0.5, 1.0, -0.5
LEARNING_RATE, LEAST_FACTOR, MOST_STEP, FLOOR = 0.3, 0.1, 2.0, 0.05
WINDOW, STAGNANT_GAIN = 8, 0.01
EXPLORING, EXPLORATION_BOOST = ("mutate", "regenerate"), 3.0


def search_state(rank: float, visits: int) -> tuple[int, int]:
    """Equation 7: (is it good, is it well explored)."""
    return int(rank <= GOOD_RANK), int(visits >= MATURE_VISITS)


def gain(before: float, after: float) -> float:
    return (before - after) / (before + EPSILON)


def reward(parent_loss: float, child_loss: float | None) -> float:
    """Equation 9. None is a reply that gave no usable equation."""
    if child_loss is None or not math.isfinite(child_loss):
        return INVALID_REWARD
    return min(max(gain(parent_loss, child_loss), LEAST_REWARD), MOST_REWARD)


def is_stagnant(best_losses: Sequence[float]) -> bool:
    """Equation 11."""
    recent = best_losses[-WINDOW - 1 :]
    return (
        len(recent) > WINDOW
        and max(itertools.starmap(gain, itertools.pairwise(recent))) < STAGNANT_GAIN
    )


class Policy:
    def __init__(self, mode: str = "adaptive") -> None:
        self.mode = mode
        self.weights = [dict.fromkeys(OPERATORS, 1 / len(OPERATORS)) for _ in range(4)]

    def probabilities(self, state: Sequence[int], stagnant: bool = False) -> dict[str, float]:
        """Equations 8 and 27."""
        if self.mode in OPERATORS:
            return {name: float(name == self.mode) for name in OPERATORS}
        weights = dict(self.weights[2 * state[0] + state[1]])
        for name in EXPLORING if stagnant and self.mode == "adaptive" else ():
            weights[name] *= EXPLORATION_BOOST
        mix, total = min(1.0, len(OPERATORS) * FLOOR), sum(weights.values())
        return {name: (1 - mix) * w / total + mix / len(OPERATORS) for name, w in weights.items()}

    def update(self, state: Sequence[int], operator: str, reward: float) -> None:
        """Equations 10, 25 and 26."""
        if self.mode == "adaptive":
            weights = self.weights[2 * state[0] + state[1]]
            weights[operator] *= max(LEAST_FACTOR, 1 + LEARNING_RATE * min(reward, MOST_STEP))
            total = sum(weights.values())
            weights.update({name: weight / total for name, weight in weights.items()})
