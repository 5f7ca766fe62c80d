"""Reading numbers out of cells, of which some are text in either decimal convention."""

from __future__ import annotations

import re
from collections.abc import Callable
from numbers import Number
from typing import TYPE_CHECKING

import numpy as np

from eqsmith.equations.errors import EqsmithError
from eqsmith.equations.numerics.kernel import Array

if TYPE_CHECKING:
    import pandas as pd

TEXT = "string[pyarrow]"
GAP = re.compile(r"-{0,2}|[—–?.]|n/?a|n\.a\.|nan|null|none|<na>|#n/a|#[a-z/0]+[!?]")
MOST_UNITS = 5  # different ones in a column; more are labels
_DITTO = ('"', "''", "”", "“", "〃")
_TRUTHS = {"true": "1", "yes": "1", "false": "0", "no": "0"}
_PLAIN = {"[−–]": "-", "[\xa0\u202f’]": " ", "[$€£]": ""}


def _pattern(point: str, comma: str) -> str:
    whole = rf"(?:\d+|[1-9]\d{{0,2}}(?:[{comma} ']\d{{3}})+)"
    return rf"[-+]?(?:(?:{whole}(?:[{point}]\d*)?|[{point}]\d+)(?:[ed][-+]?\d+)? ?%?|inf|infinity)"


_PATTERNS = {".": _pattern(".", ","), ",": _pattern(",", ".")}


class Percent(float):
    """A workbook's number that is shown as a percentage: 0.1 for 10%."""

    def __str__(self) -> str:
        return f"{100 * self:.15g}%"


def place(column: pd.Series, position: int) -> str:
    return f"{column.name!r} at {column.index.name or 'row'} {column.index[position]}"


def is_text(column: pd.Series | Array) -> bool:
    """Whether any of its cells may be."""
    return column.dtype.kind == "O"


def without_units(column: pd.Series, bare: bool) -> tuple[pd.Series, list[str]]:
    """Cells such as 5 mM as 5, and the few things that followed their numbers.

    5A is more likely a label, unless the unit may be `bare`.
    """
    unit = r"(?: +|(?=[°µ]|\D\D))" if not bare else " *"
    pattern = re.compile(rf"([-+−]?[\d.,]*\d(?:[eE][-+]?\d+)?){unit}([^\d\s.,%+:/-].*|1/.+)")
    first = [pattern.fullmatch(str(cell).strip()) for cell in column.head(20).dropna()]
    if 2 * sum(map(bool, first)) <= len(first):
        return column, []
    parts = column.astype(str).astype(object).str.strip().str.extract(f"^{pattern.pattern}$")
    found = parts[1].dropna().unique().tolist()
    numbers = column.astype(object).mask(parts[0].notna().to_numpy(), parts[0].to_numpy())
    return (numbers, found) if len(found) <= MOST_UNITS else (column, [])


def _is_number(cell: object) -> bool:
    return isinstance(cell, Number | np.bool_) and not isinstance(cell, complex)


class Cells:
    """One column. `fits[mark]` says which of its texts are numbers, if `mark` is the decimal mark.

    A cell that is a number already stays that number, whatever the texts are like.
    """

    def __init__(self, column: pd.Series) -> None:
        self.column, self.typed = column, np.zeros(len(column), bool)
        if (dittos := column.isin(_DITTO).to_numpy()).any():
            above = np.maximum.accumulate(np.where(dittos, 0, np.arange(len(column))))
            self.column = column = column.iloc[above].set_axis(column.index)
        if column.dtype == object:
            self.typed = np.fromiter(map(_is_number, column), bool, len(column))
        text = column.mask(self.typed).astype(TEXT).fillna("")
        for odd, plain in _PLAIN.items():
            text = text.str.replace(odd, plain, regex=True)
        text = text.str.strip().str.lstrip("'").str.lower()
        text = text.str.replace(r"^\((.*\d)\)$", r"-\1", regex=True)
        self.gaps = text.str.fullmatch(f"(?:{GAP.pattern})").to_numpy(bool)
        self.text = text.replace(_TRUTHS) if text[~self.gaps].isin(_TRUTHS).all() else text
        self.fits = {m: self.text.str.fullmatch(p).to_numpy(bool) for m, p in _PATTERNS.items()}
        self.words = ~(self.gaps | self.fits["."] | self.fits[","])

    @property
    def numeric(self) -> bool:
        numbers = (self.fits["."] | self.fits[","]).sum() + self.column[self.typed].notna().sum()
        return int(numbers) >= max(int(self.words.sum()), 1)

    def proven_marks(self) -> set[str]:
        return {mark for mark, other in (".,", ",.") if (self.fits[mark] & ~self.fits[other]).any()}

    def numbers(self, table_marks: Callable[[], set[str]], in_percent: bool) -> Array:
        """10% is 10 in a column that is `in_percent`, and 0.1 in any other."""
        if self.words.any():
            raise self._fault(self.words, "is not a number. Correct it, or leave the cell empty")
        mark = self._mark(table_marks)
        digits = self.text.str.replace(f"[{',.'.replace(mark, '')} '%]", "", regex=True)
        digits = digits.str.replace(",", ".").str.replace("d", "e").mask(self.gaps, "nan")
        values = np.array(digits.tolist(), dtype=float)
        percent = self.text.str.endswith("%").to_numpy(bool, copy=True)
        values[percent] /= 1 if in_percent else 100
        typed = self.column[self.typed].tolist()
        percent[self.typed] = [isinstance(cell, Percent) for cell in typed]
        values[self.typed] = [
            float(str(cell)[:-1] if in_percent and isinstance(cell, Percent) else cell)
            for cell in typed
        ]
        plain = ~percent & (np.abs(values) > 0)
        if percent.any() and plain.any() and not in_percent:
            raise self._fault(
                min(percent, plain, key=np.sum),
                "is unlike the rest of its column. Write % in every cell, or (%) in the header",
            )
        return values

    def _mark(self, table_marks: Callable[[], set[str]]) -> str:
        """What the column itself proves, or else the rest of the table."""
        marks = self.proven_marks()
        if len(marks) > 1:
            only = (self.fits["."] & ~self.fits[","], self.fits[","] & ~self.fits["."])
            raise self._fault(
                min(only, key=np.sum), "has another decimal mark than the rest of its column"
            )
        if not marks and self.text.str.contains("[.,]").to_numpy(bool)[~self.gaps].any():
            marks = table_marks()
        commas = self.text.str.contains(",", regex=False).to_numpy(bool)
        if len(marks) != 1 and commas.any():
            raise self._fault(
                commas, "may have a decimal comma or a thousands separator. Write it without one"
            )
        return "," if marks == {","} else "."

    def _fault(self, where: Array, problem: str) -> EqsmithError:
        position = int(where.argmax())
        return EqsmithError(
            f"{str(self.column.iloc[position])[:40]!r} in {place(self.column, position)} {problem}."
        )
