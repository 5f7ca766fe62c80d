"""Rows that sum up other rows, such as a total or a mean, and are no measurements."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from eqsmith.equations.numerics.kernel import Array
from eqsmith.reading.cells import TEXT

if TYPE_CHECKING:
    import pandas as pd

_PLAIN = "(?:sub-?|grand )?total[se]?|sum|summe|somme|suma|gesamt|all|overall"
_PLAIN += "|mean|average|avg|median|mittelwert|moyenne"
# Alone, these may be a state, a country or a person.
_FURTHER = r"s\.?d|s\.?e\.?m?|std?\.? ?(?:dev|err)?|standard (?:deviation|error)|min|max|n|count|cv"
_LABEL = rf"(?:{_PLAIN}|{_FURTHER})\.?(?: ?\(.*\))? ?:?"
ROUNDED = 0.01  # how closely a printed sum or mean agrees with its rows


def summary_labels(column: pd.Series) -> dict[int, str]:
    """The cells that read like the label of such a row, by position."""
    text = column.astype(TEXT).fillna("").str.strip().str.lower()
    positions = np.flatnonzero(text.str.fullmatch(_LABEL).to_numpy(bool))
    return dict(zip(positions.tolist(), text.iloc[positions], strict=True))


def summary_rows(labels: dict[int, str], y: Array) -> list[int]:
    """A label may also be a category. So the rows must end the table, or their sums must hold."""
    others = np.delete(y, list(labels))
    if np.isnan(others).all():
        return []
    blocks, whole, counts = list(_blocks(sorted(labels))), _sums(others), Counter(labels.values())
    holding: Counter[str] = Counter()
    for start, block in blocks:
        expected = np.append(whole, _sums(y[start : block[0]]))
        for row in block:
            holding[labels[row]] += bool((abs(expected - y[row]) <= ROUNDED * abs(y[row])).any())

    def is_summary(row: int, block: list[int]) -> bool:
        label = labels[row]
        last = block[-1] == len(y) - 1 and counts[label] == 1
        return bool(re.match(_PLAIN, label)) and (last or 2 * holding[label] > counts[label])

    return [row for _, b in blocks if any(is_summary(row, b) for row in b) for row in b]


def _sums(values: Array) -> Array:
    values = values[~np.isnan(values)]
    return np.array([values.sum(), values.mean()] if len(values) > 1 else [])


def _blocks(rows: list[int]) -> Iterator[tuple[int, list[int]]]:
    """Runs of consecutive rows, each with where the rows above it begin."""
    start, block = 0, list[int]()
    for row in rows:
        if block and row > block[-1] + 1:
            yield start, block
            start, block = block[-1] + 1, []
        block.append(row)
    yield from [(start, block)] if block else ()
