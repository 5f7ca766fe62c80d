"""Deliberate Evolution's equations, against values worked out by hand from the paper."""

import numpy as np
import pytest

from eqsmith.agent import memory, policy, population
from eqsmith.agent.archive import Archive, Candidate
from eqsmith.equations.evidence.noise import ABSOLUTE
from eqsmith.equations.text.parsing import parse


def test_7_the_search_state():
    cases = [(0.3, 3), (0.31, 3), (0.0, 2), (0.9, 0)]
    assert [policy.search_state(*case) for case in cases] == [(1, 1), (0, 1), (1, 0), (0, 0)]


def test_9_the_reward_is_clipped_and_invalid_replies_are_penalised():
    rewards = [policy.reward(4.0, child) for child in (1.0, 5.0, 100.0, 0.0, None, np.inf)]
    assert rewards == pytest.approx([0.75, -0.25, -0.5, 1.0, -0.5, -0.5])


def test_8_10_25_26_27_updates_and_the_floor():
    bandit = policy.Policy()
    bandit.update((1, 0), "refine", 1.0)  # x 1.3
    bandit.update((1, 0), "mutate", -0.5)  # x 0.85, so the weights sum to 4.15
    expected = [0.300602, 0.213855, 0.242771, 0.242771]  # 0.8 w / 4.15 + 0.05
    assert list(bandit.probabilities((1, 0)).values()) == pytest.approx(expected, abs=1e-6)
    assert set(bandit.probabilities((0, 0)).values()) == {0.25}
    bandit.update((0, 1), "refine", 9.0)  # the step is capped at 2: x 1.6
    bandit.update((0, 1), "mutate", -9.0)  # the decay stops at 0.1, so they sum to 3.7
    assert list(bandit.probabilities((0, 1)).values())[:2] == pytest.approx(
        [0.395946, 0.071622], abs=1e-6
    )
    for _ in range(500):
        bandit.update((1, 1), "refine", 1.0)
    assert list(bandit.probabilities((1, 1)).values()) == pytest.approx([0.85, 0.05, 0.05, 0.05])


def test_11_stagnation_needs_a_whole_window_without_gain():
    assert policy.is_stagnant([9.0] + [1.0] * 9)
    assert not policy.is_stagnant([9.0] + [1.0] * 8)
    assert not policy.is_stagnant([1.0] * 8)
    assert policy.is_stagnant([0.995**k for k in range(9)])
    chances = policy.Policy().probabilities((0, 0), stagnant=True)
    assert list(chances.values()) == pytest.approx([0.15, 0.35, 0.15, 0.35])


def test_13_the_memory_triggers():
    assert memory.trigger(24, 1.0, 1.0) == "periodic"
    assert memory.trigger(5, 1.0, 0.89) == "breakthrough"
    assert memory.trigger(5, 1.0, 0.91) is None
    assert memory.trigger(5, 1.0, 1.0, newly_stagnant=True) == "stagnation"


def test_15_memory_drops_repeats_and_stays_bounded():
    kept = memory.Memory()
    kept.absorb(["Try a power law in x.", "Avoid logarithms."])
    kept.absorb(["Try a power law in x!"])
    assert kept.insights == ["Avoid logarithms.", "Try a power law in x!"]
    for letter in "abcdefghijkl":
        kept.absorb([letter * 20])
    assert kept.insights == [letter * 20 for letter in "defghijkl"]


def test_19_to_23_the_composite_fitness():
    values = np.array([[0, 2], [0, 5], [1.0, 4.0], [2.0, 1.0], [30, 15]])
    rank, visits, loss, best_child, size = values
    # 0.7 + 0.2 (0.5 + 0) + 0.1/e, and 0.7/e + 0.2 (0.5/e + 0.5 * 0.75) + 0.1/sqrt(e)
    scores = population.fitness(rank, 10, visits, loss, best_child, size)
    assert scores == pytest.approx([0.836788, 0.429957], abs=1e-6)


def test_24_boltzmann_selection_and_its_annealing():
    assert population.boltzmann(np.array([1.0, 0.5, 0.0]), 0.5) == pytest.approx(
        [0.665241, 0.244728, 0.090031], abs=1e-6
    )
    assert population.temperature_at(10, False) == pytest.approx(0.299368, abs=1e-6)
    assert population.temperature_at(10, True) == 2.0


def test_islands_deduplicate_migrate_and_reset():
    archive = Archive(by_length=False)
    islands, rng = population.Population(4, archive), np.random.default_rng(0)

    def add(text, loss, island):
        judged = (parse(text, ["x"]), loss, loss, loss, False, ABSOLUTE)
        archive.append(Candidate(len(archive), *judged, 0, 0, "model", ""))
        return islands.add(archive[-1], island)

    def ids():
        return [[member.id for member in members] for members in islands.islands]

    assert all(add(f"x**{island + 2}", island + 1.0, island) for island in range(4))
    assert not add("x*x", 5.0, 0) and add("x*x", 0.5, 0)
    assert ids() == [[5], [1], [2], [3]]
    assert islands.tend(10, rng) == "migration"
    assert ids() == [[5, 3], [5, 1], [1, 2], [2, 3]]
    assert islands.tend(50, rng) == "reset"
    assert ids() == [[5, 3], [5, 1], [5], [5]]
