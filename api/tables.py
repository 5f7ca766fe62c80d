"""From data as people have it to a Problem."""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from eqsmith.cells import Cells, is_text, marks_of, place
from eqsmith.equations.errors import EqsmithError, not_among
from eqsmith.equations.kernel import Array
from eqsmith.equations.problem import Problem
from eqsmith.equations.units import is_unit, read_unit
from eqsmith.files import read_file

MOST_ROWS, MOST_INPUTS, LEAST_ROWS = 5_000_000, 50, 3
LARGEST = 1e150  # squares must not overflow
_WITH_UNIT = re.compile(r"(.+?)\s*[(\[](.+)[)\]]")
Columns = dict[str, Any]  # by name: a NumPy array of floats, or a Series that is still to be read


def read_problem(
    data: Any,
    target: Any,
    inputs: Sequence[str] | None = None,
    sigma: Any = None,
    descriptions: Mapping[str, str] | None = None,
    units: Mapping[str, Any] | None = None,
) -> Problem:
    if isinstance(data, Problem):
        return data
    return Table(data, target, sigma).problem(inputs, descriptions, units)


class Table:
    """Named columns, of which only those that a problem uses are read as numbers."""

    def __init__(self, data: Any, target: Any, sigma: Any = None) -> None:
        self.notes: list[str] = []
        self.units: dict[str, str] = {}
        self.columns: Columns = {}
        named = isinstance(target, str | int | np.integer)
        if isinstance(data, str | os.PathLike):
            hint = str(target) if named else ""
            data, self.units, self.notes = read_file(Path(data).expanduser(), hint)
        elif not hasattr(data, "items"):
            data = _from_array(data)
        for name, column in data.items():
            self._put(str(name).strip(), column)
        lengths = {len(column) for column in self.columns.values()}
        if len(lengths) > 1:
            raise EqsmithError(
                f"The columns differ in length: { {n: len(c) for n, c in self.columns.items()} }."
            )
        if not lengths or lengths == {0}:
            raise EqsmithError("The table is empty.")
        self.positions = np.arange(max(lengths))
        self.target = self._add("y", target)
        self.sigma = None if sigma is None else self._add("sigma", sigma)
        self.others = [name for name in self.columns if name not in (self.target, self.sigma)]

    def problem(
        self,
        inputs: Sequence[str] | None = None,
        descriptions: Mapping[str, str] | None = None,
        units: Mapping[str, Any] | None = None,
        as_given: bool = False,
    ) -> Problem:
        """`as_given` accepts a single row or a constant column, which a search could not use."""
        listed = [inputs] if isinstance(inputs, str) else inputs
        chosen = self.others if listed is None else [*map(self.find, listed)]
        if self.target in chosen:
            raise EqsmithError(f"The target {self.target!r} cannot also be an input.")
        values = self._numbers(
            [self.target, *chosen, *filter(None, [self.sigma])],
            optional=chosen if inputs is None else [],
        )
        complete = ~np.isnan(np.array(list(values.values()))).any(axis=0)
        if dropped := len(complete) - int(complete.sum()):
            self.notes.append(f"{dropped} row(s) with gaps were dropped.")
            values = {name: column[complete] for name, column in values.items()}
        if complete.sum() < (1 if as_given else LEAST_ROWS):
            raise EqsmithError(
                f"The table has {complete.sum()} complete row(s), "
                f"and at least {LEAST_ROWS} are needed."
            )
        y, errors = values.pop(self.target), values.pop(self.sigma) if self.sigma else None
        if errors is not None and (errors <= 0).any():
            raise EqsmithError(f"sigma must be positive, and is {errors.min():g} on some row.")
        for name in [name for name, x in values.items() if not as_given and x.min() == x.max()]:
            self.notes.append(f"The column {name!r} was left out: it never changes.")
            del values[name]
        if not values and not as_given and y.min() != y.max():
            raise EqsmithError(
                " ".join(["There is no numeric input column that varies.", *self.notes])
            )
        if len(values) > MOST_INPUTS:
            raise EqsmithError(
                f"{len(values)} inputs are over the limit of {MOST_INPUTS}. "
                "Choose some with `inputs`."
            )
        kept = {self.target, *values}
        described = {self.find(name): str(text) for name, text in (descriptions or {}).items()}
        return Problem(
            self.target,
            tuple(values),
            np.array(list(values.values())).reshape(len(values), len(y)),
            y,
            errors,
            {name: text for name, text in described.items() if name in kept},
            {name: unit for name, unit in self._all_units(units or {}).items() if name in kept},
            self.notes,
            self.positions[complete],
            errors is not None,
        )

    def _put(self, name: str, column: Any) -> None:
        if name in self.columns:
            raise EqsmithError(f"Two columns are both called {name!r}. Rename one.")
        if hasattr(column, "magnitude"):
            self.units[name], column = f"{column.units:D}", column.magnitude
        if np.ndim(column) != 1:
            raise EqsmithError(f"The column {name!r} must be one value a row.")
        if len(column) > MOST_ROWS:
            raise EqsmithError(
                f"{len(column):,} rows are over the limit of {MOST_ROWS:,}. Pass a sample."
            )
        plain = type(column) is np.ndarray and column.dtype.kind in "fiub"
        self.columns[name] = column if plain else pd.Series(column, name=name)

    def find(self, name: Any) -> str:
        """A column by its name, by its name without the unit, or by its position."""
        names, wanted = list(self.columns), str(name).strip()
        bare = [n for n in names if (parts := _WITH_UNIT.fullmatch(n)) and parts[1] == wanted]
        if wanted in self.columns or len(bare) == 1:
            return wanted if wanted in self.columns else bare[0]
        if isinstance(name, int | np.integer) and -len(names) <= name < len(names):
            return names[name]
        raise EqsmithError(not_among("column", name, names[:60]))

    def _add(self, name: str, given: Any) -> str:
        """The name of a column that is given by name, or that is added from its values."""
        if isinstance(given, str) or (name == "y" and isinstance(given, int | np.integer)):
            return self.find(given)
        if given is None:
            raise EqsmithError("Name the target column.")
        if hasattr(given, "m_as") and name == "sigma":
            given = given.m_as(self.units.get(self.target, given.units))
        elif (
            name == "y"
            and isinstance(getattr(given, "name", None), str)
            and given.name not in self.columns
        ):
            name = given.name
        elif (
            name == "y"
            and getattr(given, "name", None) in self.columns
            and np.array_equal(given, self.columns[given.name])
        ):
            return given.name
        while name in self.columns:
            name += "_"
        self._put(name, np.full(len(self.positions), given) if np.ndim(given) == 0 else given)
        if len(self.columns[name]) != len(self.positions):
            raise EqsmithError(
                f"{name} has {len(self.columns[name])} values for {len(self.positions)} rows."
            )
        return name

    def _numbers(self, names: list[str], optional: Sequence[str]) -> dict[str, Array]:
        """Gaps become NaN. An `optional` column that holds no numbers is left out, with a note."""
        series = {n: c for n, c in self.columns.items() if isinstance(c, pd.Series)}
        cells = {n: Cells(c) for n, c in series.items() if is_text(c) and n in names}
        marks, result = marks_of(cells.values()), {}
        for name in names:
            column = self.columns[name]
            if name in cells and cells[name].numeric:
                values = cells[name].numbers(marks)
            elif column.dtype.kind in "fiub":
                values = (
                    column.to_numpy(float, na_value=np.nan)
                    if name in series
                    else column.astype(float)
                )
            else:
                values = np.full(len(column), np.nan)
            if (huge := np.abs(values) > LARGEST).any():
                where = place(pd.Series(column, name=name), int(huge.argmax()))
                kind = "infinite" if np.isinf(values[huge][0]) else f"beyond ±{LARGEST:g}"
                raise EqsmithError(
                    f"The value in {where} is {kind}. Correct it, or leave the cell empty."
                )
            if not np.isnan(values).all():
                result[name] = values
            elif name in optional:
                self.notes.append(f"The column {name!r} was left out: it holds no numbers.")
            else:
                raise EqsmithError(f"The column {name!r} holds no numbers.")
        return result

    def _all_units(self, given: Mapping[str, Any]) -> dict[str, str]:
        found = {name: _WITH_UNIT.fullmatch(name) for name in self.columns}
        units = {name: parts[2] for name, parts in found.items() if parts and is_unit(parts[2])}
        units |= self.units
        for name, unit in given.items():
            name, text = self.find(name), str(unit).strip() or "dimensionless"
            try:
                stated = read_unit(text)
            except EqsmithError as error:
                raise EqsmithError(f"In the unit of {name!r}: {error}") from None
            if name in self.units and read_unit(self.units[name]) != stated:
                raise EqsmithError(
                    f"The column {name!r} is in {self.units[name]}, but `units` says {text}."
                )
            units[name] = text
        return units


def _from_array(data: Any) -> Columns:
    try:
        array = np.asarray(data)
    except ValueError:
        raise EqsmithError("The rows differ in length.") from None
    if array.dtype.names:
        return {name: array[name] for name in array.dtype.names}
    if array.ndim not in (1, 2):
        raise EqsmithError(
            "The data must be a DataFrame, a dict of arrays, a 2-D array or a file's path."
        )
    return {f"x{i}": column for i, column in enumerate(np.atleast_2d(array.T))}
