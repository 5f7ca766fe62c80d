"""Reading numbers out of cells of text, in either decimal convention."""

import re
from collections.abc import Iterable

import numpy as np
import pandas as pd

from eqsmith.equations.errors import EqsmithError
from eqsmith.equations.kernel import Array

_GAPS = (
    "",
    "-",
    "--",
    "—",
    "–",
    "?",
    ".",
    "na",
    "n/a",
    "n.a.",
    "nan",
    "null",
    "none",
    "#n/a",
    "<na>",
)
_PLAIN = str.maketrans(
    {"−": "-", "–": "-", "\xa0": " ", "\u202f": " ", "’": " "} | dict.fromkeys("$€£")
)


def _pattern(point: str, comma: str) -> str:
    whole = rf"(?:\d+|[1-9]\d{{0,2}}(?:[{comma} ']\d{{3}})+)"
    return rf"[-+]?(?:(?:{whole}(?:[{point}]\d*)?|[{point}]\d+)(?:[ed][-+]?\d+)? ?%?|inf|infinity)"


_PATTERNS = {".": _pattern(".", ","), ",": _pattern(",", ".")}


def place(column: pd.Series, position: int) -> str:
    return f"{column.name!r} at {column.index.name or 'row'} {column.index[position]}"


def is_text(column: pd.Series) -> bool:
    return column.dtype.kind == "O" and not isinstance(column.dtype, pd.CategoricalDtype)


class Cells:
    """One column. `fits[mark]` says which cells are numbers if `mark` is the decimal mark."""

    def __init__(self, column: pd.Series) -> None:
        self.column = column
        text = column.astype("str").fillna("").str.translate(_PLAIN).str.strip().str.lstrip("'")
        self.text = text.str.lower().str.replace(r"^\((.*\d)\)$", r"-\1", regex=True)
        self.gaps = self.text.isin(_GAPS).to_numpy()
        self.fits = {
            mark: self.text.str.fullmatch(p).to_numpy(bool) for mark, p in _PATTERNS.items()
        }
        self.words = ~(self.gaps | self.fits["."] | self.fits[","])

    @property
    def numeric(self) -> bool:
        return int((~self.gaps & ~self.words).sum()) >= max(int(self.words.sum()), 1)

    def proven_marks(self) -> set[str]:
        return {mark for mark, other in (".,", ",.") if (self.fits[mark] & ~self.fits[other]).any()}

    def numbers(self, table_marks: set[str]) -> Array:
        if self.words.any():
            raise self._fault(self.words, "is not a number. Correct it, or leave the cell empty")
        marks = self.proven_marks() or table_marks
        if len(self.proven_marks()) > 1:
            rarer = min(
                self.fits["."] & ~self.fits[","], self.fits[","] & ~self.fits["."], key=np.sum
            )
            raise self._fault(rarer, "has another decimal mark than the rest of its column")
        commas = self.text.str.contains(",", regex=False).to_numpy(bool)
        if len(marks) != 1 and commas.any():
            raise self._fault(
                commas, "may have a decimal comma or a thousands separator. Write it without one"
            )
        mark = "," if marks == {","} else "."
        digits = self.text.str.replace(f"[{re.escape(',.'.replace(mark, ''))} '%]", "", regex=True)
        digits = digits.str.replace(",", ".").str.replace("d", "e").mask(self.gaps, "nan")
        percent = self.text.str.endswith("%").to_numpy(bool)
        return np.array(digits.tolist(), dtype=float) / np.where(percent, 100, 1)

    def _fault(self, where: Array, problem: str) -> EqsmithError:
        position = int(where.argmax())
        return EqsmithError(
            f"{str(self.column.iloc[position])[:40]!r} in {place(self.column, position)} {problem}."
        )


def marks_of(columns: Iterable[Cells]) -> set[str]:
    return {mark for cells in columns if cells.numeric for mark in cells.proven_marks()}
