"""Notable numbers: small fractions, their roots and multiples of π, with the cost of naming one."""

import bisect
import math
from fractions import Fraction
from functools import cache
from typing import NamedTuple

CONSTANT_COST = 5.5  # nats for a fitted constant; a notable number is always cheaper
PLAIN_COST = 3.2  # up to here a number is plain enough to be guessed from noisy data


class Notable(NamedTuple):
    """(ratio * π**pi) ** (1 / root)"""

    value: float
    cost: float
    ratio: Fraction
    pi: int
    root: int


@cache
def _table() -> tuple[list[float], list[Notable]]:
    found: dict[float, Notable] = {}
    for root, powers, most in ((1, (0, 1, -1, 2, -2), 16), (2, (0, 1, -1), 8), (3, (0, 1, -1), 4)):
        for pi in powers:
            plain = root == 1 and pi == 0
            for top in range(1, (100 if plain else most) + 1):
                for bottom in range(1, (most if top <= most else 1) + 1):
                    if math.gcd(top, bottom) == 1:
                        value = (top * math.pi**pi / bottom) ** (1 / root)
                        rarity = math.log(top * bottom)
                        cost = (
                            0.4 + 1.5 * rarity if plain else 3.6 + 0.2 * (rarity + abs(pi) + root)
                        )
                        entry = Notable(value, min(cost, 5.0), Fraction(top, bottom), pi, root)
                        found.setdefault(round(value, 12), entry)
    entries = sorted(found.values())
    return [entry.value for entry in entries], entries


def near(value: float, tolerance: float) -> list[Notable]:
    """The notable numbers within `tolerance` of |value|, the cheapest first."""
    values, entries = _table()
    low = bisect.bisect_left(values, abs(value) - tolerance)
    high = bisect.bisect_right(values, abs(value) + tolerance)
    return sorted(entries[low:high], key=lambda entry: entry.cost)


def notable(value: float) -> Notable | None:
    return next(iter(near(value, 2e-15 * abs(value))), None) if math.isfinite(value) else None


def number_cost(value: float) -> float:
    entry = notable(value)
    return entry.cost if entry else CONSTANT_COST if value else 0.5
