"""Where the table lies among the rows of a file or a sheet: its header, its units and its end.

The columns that hold numbers define the table. A row of data has numbers there, and no words.
"""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from eqsmith.equations.text.columns import columns_called
from eqsmith.equations.units import unit_of
from eqsmith.reading.cells import GAP

Row = Sequence[Any]
PEEK = 200  # rows at either end, which decide the layout
_NUMERIC = re.compile(
    r"""['"]?[-+−–(]?\s*[$€£]?[\d.,][\d.,' \xa0\u202f]*([eEdD][-+−]?\d+)?\s*[%)$€£]?['"]?"""
)


def text_of(cell: Any) -> str:
    """On one line."""
    return "" if cell is None else re.sub(r"\s*[\r\n]\s*", " ", str(cell).strip())


def filled(row: Row) -> list[str]:
    return [*filter(None, map(text_of, row))]


def is_numeric(cell: Any) -> bool:
    return isinstance(cell, int | float) or bool(_NUMERIC.fullmatch(text_of(cell)))


def _is_word(cell: Any) -> bool:
    return not is_numeric(cell) and not GAP.fullmatch(text_of(cell).lower())


def mentions(row: Row, target: str) -> bool:
    return bool(target and columns_called(target, filled(row)))


@dataclass(frozen=True)
class Shape:
    numeric: tuple[int, ...]  # the columns that hold numbers

    @classmethod
    def of(cls, rows: Sequence[Row]) -> "Shape":
        """From the rows that have numbers, or from their later half if a preamble is long."""
        places = [[i for i, cell in enumerate(row) if is_numeric(cell)] for row in rows]
        places, numeric = [*filter(None, places)], set[int]()
        for part in (places, places[len(places) // 2 :]):
            counts = Counter(place for row in part for place in row)
            numeric |= {place for place, count in counts.items() if 2 * count >= len(part)}
        return cls(tuple(sorted(numeric)))

    def _cells(self, row: Row) -> list[Any]:
        return [row[i] for i in self.numeric if i < len(row)]

    def words(self, row: Row) -> int:
        return sum(map(_is_word, self._cells(row)))

    def numbers(self, row: Row) -> int:
        return sum(map(is_numeric, self._cells(row)))

    def is_data(self, row: Row) -> bool:
        return self.numbers(row) >= min(2, len(self.numeric) or 1) and not self.words(row)

    def units(self, row: Row) -> dict[int, str]:
        """By column, if it is a row of units: at least half of its words are, and no number."""
        if self.numbers(row) or not self.words(row):
            return {}
        words = {i: text_of(row[i]) for i in self.numeric if i < len(row) and _is_word(row[i])}
        bare = {i: re.sub(r"^[(\[](.*)[)\]]$", r"\1", word) for i, word in words.items()}
        likely = [i for i in words if bare[i] != words[i] or unit_of("T", bare[i])]
        return bare if 2 * len(likely) >= len(words) else {}

    def footer(self, last_rows: Sequence[Row]) -> int:
        """How many of these are remarks below the table."""
        end = max((i for i, row in enumerate(last_rows) if self.is_data(row)), default=None)
        for index in range(end + 1, len(last_rows)) if end is not None else ():
            row = last_rows[index]
            first = next(iter(filled(row)), "")
            if _is_word(first) and (not self.numbers(row) or re.search(r"\w\w[: ]", first)):
                return len(last_rows) - index
        return 0


@dataclass(frozen=True)
class Layout:
    names: list[str] | None  # None if there is no header
    units: dict[int, str]  # by column
    skipped: int  # the rows above the data
    shape: Shape

    @classmethod
    def of(cls, rows: Sequence[Row], target: str) -> "Layout":
        header = _header(rows, target)
        if header is None:
            shape = Shape.of(rows)
            return cls(
                None, {}, next((i for i, r in enumerate(rows) if shape.numbers(r)), 0), shape
            )
        names, shape = [*map(text_of, rows[header])], Shape.of(rows[header + 1 :])
        below = next((i for i in range(header + 1, len(rows)) if filled(rows[i])), header)
        units = shape.units(rows[below]) if below > header else {}
        return cls(names, units, (below if units else header) + 1, shape)


def _header(rows: Sequence[Row], target: str) -> int | None:
    """The last of the rows above the data that name the target and have the most names."""
    shape = Shape.of(rows)
    wide = any(len(filled(row)) > 1 for row in rows)
    merits = {
        index: (mentions(row, target), shape.words(row))
        for index, row in enumerate(rows)
        if len(filled(row)) > wide
    }
    naming = max((i for i in merits if merits[i][0]), key=merits.__getitem__, default=-1)
    first = next((i for i in merits if i > naming and shape.is_data(rows[i])), None)
    if first is None:
        return naming if naming >= 0 else next(iter(merits), None)
    above = [i for i in merits if i < first and (merits[i][0] or not shape.numbers(rows[i]))]
    best = [i for i in above if merits[i] == max(map(merits.__getitem__, above))]
    if len(best) > 1 and best[-2] == best[-1] - 1 and _is_all_units(rows[best[-1]], shape):
        return best[-2]
    return best[-1] if best else None


def _is_all_units(row: Row, shape: Shape) -> bool:
    return all(unit_of("T", unit) for unit in shape.units(row).values() or [""])


def footer_notes(rows: Sequence[Row], first_line: int) -> list[str]:
    if not rows:
        return []
    text = " ".join(filled(rows[0]))[:40]
    return [f"The remarks below the table were left out, from line {first_line}: {text!r}."]
