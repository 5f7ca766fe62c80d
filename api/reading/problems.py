"""From a table to a Problem: which columns and rows take part, and a note on each that does not."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from eqsmith.equations.errors import EqsmithError
from eqsmith.equations.numerics.kernel import Array
from eqsmith.equations.problem import Problem
from eqsmith.equations.text.columns import counterpart, split_name
from eqsmith.equations.units import read_unit
from eqsmith.reading.summaries import summary_rows
from eqsmith.reading.tables import NotNumbers, Table

MOST_INPUTS, LEAST_ROWS = 1000, 3
_NEVER_CHANGES = "it never changes"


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
    return Roles.of(data, target, sigma).problem(inputs, descriptions, units)


def _left_out(name: str, why: str) -> str:
    return f"The column {name!r} was left out: {why}."


class Roles:
    """A table with its target and its errors set apart from the `others`."""

    def __init__(self, table: Table, target: Any, sigma: Any = None) -> None:
        self.table, self.notes = table, list(table.notes)
        self.target = self._target(target)
        self.sigma = self._sigma(sigma)
        self.others = [name for name in table.columns if name not in (self.target, self.sigma)]

    @classmethod
    def of(cls, data: Any, target: Any, sigma: Any = None) -> "Roles":
        if isinstance(target, list | tuple) and all(isinstance(name, str) for name in target):
            target = target[0] if len(target) == 1 else _names_or_values(data, target)
        return cls(Table(data, target if isinstance(target, str) else ""), target, sigma)

    def _target(self, given: Any) -> str:
        if given is None:
            raise EqsmithError("Name the target column.")
        if isinstance(given, str | int | np.integer):
            return self.table.find(given)
        if np.ndim(given) == 2 and np.shape(given)[1] > 1:
            raise _several_targets([str(name) for name in getattr(given, "columns", ())])
        if np.ndim(given) == 2:
            given = given.iloc[:, 0] if hasattr(given, "iloc") else np.ravel(given)
        name = getattr(given, "name", None)
        if name in self.table.columns:
            column = self.table.columns[name]
            same = given.equals(column) if hasattr(column, "equals") else False
            return name if same or np.array_equal(given, column) else self._added("y", given)
        return self._added(name if isinstance(name, str) else "y", given)

    def _sigma(self, given: Any) -> str | None:
        if given is None or isinstance(given, str):
            return given and self.table.find(given)
        if hasattr(given, "m_as"):
            given = given.m_as(self.table.all_units({}).get(self.target, given.units))
        return self._added("sigma", given)

    def _added(self, name: str, values: Any) -> str:
        table = self.table
        while name in table.columns:
            name += "_"
        table.put(name, np.full(table.length, values) if np.ndim(values) == 0 else values)
        if (count := len(table.columns[name])) != table.length:
            raise EqsmithError(f"{name} has {count} values for {table.length} rows.")
        return name

    def problem(
        self,
        inputs: Sequence[str] | None = None,
        descriptions: Mapping[str, str] | None = None,
        units: Mapping[str, Any] | None = None,
        as_given: bool = False,
    ) -> Problem:
        """`as_given` accepts a single row or a constant column, which a search could not use."""
        table = self.table
        all_units = table.all_units(units or {})
        needed = {n: table.numbers(n, all_units.get(n)) for n in (self.target, self.sigma) if n}
        y, errors = needed[self.target], needed[self.sigma] if self.sigma else None
        measured = self._without_summaries(y)
        usable = measured & _complete(needed)
        if inputs is None:
            values = self._usable_inputs(usable, all_units)
        else:
            names = [*map(table.find, [inputs] if isinstance(inputs, str) else inputs)]
            if self.target in names:
                raise EqsmithError(f"The target {self.target!r} cannot also be an input.")
            values = {name: table.numbers(name, all_units.get(name)) for name in names}
        rows = np.flatnonzero(usable & _complete(values))
        if dropped := int(measured.sum()) - len(rows):
            self.notes.append(f"{dropped} row(s) with gaps were dropped.")
        if len(rows) < (least := 1 if as_given else LEAST_ROWS):
            raise EqsmithError(
                f"The table has {len(rows)} complete row(s), and at least {least} are needed."
            )
        if len(rows) < table.length:
            values = {name: x[rows] for name, x in values.items()}
            y, errors = y[rows], None if errors is None else errors[rows]
        if errors is not None and (errors <= 0).any():
            raise EqsmithError(f"sigma must be positive, and is {errors.min():g} on some row.")
        fixed = {n: float(x[0]) for n, x in values.items() if not as_given and x.min() == x.max()}
        self.notes += [_left_out(name, _NEVER_CHANGES) for name in fixed]
        varying = {name: x for name, x in values.items() if name not in fixed}
        self._check_count(len(varying), as_given or y.min() == y.max())
        kept = {self.target, *values}
        described = {table.find(name): str(text) for name, text in (descriptions or {}).items()}
        return Problem(
            target=self.target,
            inputs=tuple(varying),
            X=np.array(list(varying.values())).reshape(len(varying), len(y)),
            y=y,
            sigma=errors,
            descriptions={name: text for name, text in described.items() if name in kept},
            units={name: unit for name, unit in all_units.items() if name in kept},
            notes=self.notes,
            labels=rows,
            sigma_is_absolute=errors is not None,
            fixed=fixed,
            table_rows=table.length,
        )

    def _check_count(self, inputs: int, may_be_none: bool) -> None:
        if not inputs and not may_be_none:
            raise EqsmithError(
                " ".join(["There is no numeric input column that varies.", *self.notes])
            )
        if inputs > MOST_INPUTS:
            raise EqsmithError(
                f"{inputs} inputs are over the limit of {MOST_INPUTS}. Choose some with `inputs`."
            )

    def _without_summaries(self, y: Array) -> Array:
        labels, measured = self.table.labels, np.ones(len(y), bool)
        if rows := summary_rows(labels, y) if labels else []:
            measured[rows] = False
            kinds = ", ".join(list(dict.fromkeys(repr(labels[row]) for row in rows))[:5])
            self.notes.append(f"{len(rows)} row(s) that sum up others were left out: {kinds}.")
        return measured

    def _usable_inputs(self, rows: Array, units: Mapping[str, str]) -> dict[str, Array]:
        """All columns of numbers. One that nobody asked for must not cost rows for nothing."""
        values = {}
        for name in self.others:
            try:
                values[name] = self.table.numbers(name, units.get(name))
            except NotNumbers as error:
                self.notes.append(_left_out(name, f"it {error.cause}"))
            if name in values and name in self.table.levels:
                del values[name]
                self.notes.append(_left_out(name, "it is the index. Name it in `inputs` to use it"))
        gaps = {name: int(np.isnan(x[rows]).sum()) for name, x in values.items()}
        missing = sum(np.isnan(values[name]).astype(int) for name in gaps if gaps[name])
        for name in sorted(filter(gaps.get, gaps), key=lambda name: -gaps[name]):
            complete = rows & (missing == 0)
            x = values[name][complete]
            if len(values) > 1 and (2 * complete.sum() < rows.sum() or x.min() == x.max()):
                missing = missing - np.isnan(values.pop(name))
                why = f"it is empty on {gaps[name]} row(s). Name it in `inputs` to use it"
                self.notes.append(_left_out(name, why))
        return values


def _complete(columns: Mapping[str, Array]) -> Any:
    return ~np.any([np.isnan(x) for x in columns.values()], axis=0)


def _names_or_values(data: Any, texts: Sequence[str]) -> Sequence[str]:
    """A list of texts is the target's values only if it is as long as the table."""
    table = Table(data, texts[0] if texts else "")
    if len(texts) == table.length and not set(texts) <= set(table.columns):
        return texts
    raise _several_targets(list(texts))


def _several_targets(names: list[str]) -> EqsmithError:
    listed = repr(names[:5]) if names else "targets"
    return EqsmithError(
        "An equation has one target. Make a call for each, and name the inputs so that no target "
        f"explains another: [eqsmith.discover(data, name, inputs=...) for name in {listed}]."
    )


def extended(old: Problem, data: Any, sigma: Any) -> Problem:
    """With further rows. A column that never changed becomes an input if it now does."""
    table = Table(data, split_name(old.target)[0])
    own, given = [*old.names, *old.fixed], list(table.columns)

    def called(name: str, needed: bool = True) -> str:
        return counterpart(name, own, given, old.units.get(name, ""), needed)

    theirs = {name: called(name) for name in old.names}
    theirs |= {name: found for name in old.fixed if (found := called(name, needed=False))}
    inputs = [name for name in theirs if name != old.target]
    for name, unit in table.all_units({}).items():
        before = next((old.units.get(ours) for ours in theirs if theirs[ours] == name), None)
        if before and read_unit(before) != read_unit(unit):
            raise EqsmithError(f"{name!r} was in {before}, but the new rows are in {unit}.")
    # The units settle what a % in a cell means.
    units = {theirs[name]: unit for name, unit in old.units.items() if name in theirs}
    roles = Roles(table, theirs[old.target], sigma)
    new = roles.problem([theirs[name] for name in inputs], units=units, as_given=True)
    if (old.sigma is None) != (new.sigma is None):
        raise EqsmithError("Give sigma for the new rows if, and only if, the first run had it.")
    before_rows = old.columns | {name: np.full(len(old), v) for name, v in old.fixed.items()}
    both = {name: np.append(before_rows[name], new.columns[theirs[name]]) for name in inputs}
    varying = {name: x for name, x in both.items() if x.min() < x.max()}
    outdated = {_left_out(name, _NEVER_CHANGES) for name in varying}
    unused = [name for name in roles.others if name not in (*theirs.values(), *old.screened_from)]
    notes = [*new.notes, *(_left_out(name, "the first run did not use it") for name in unused)]
    labels = np.arange(len(old)) if old.labels is None else old.labels
    offset = old.table_rows or int(labels.max()) + 1
    assert new.labels is not None
    return dataclasses.replace(
        old,
        inputs=tuple(varying),
        X=np.array(list(varying.values())).reshape(len(varying), len(old) + len(new)),
        y=np.append(old.y, new.y),
        sigma=None if old.sigma is None or new.sigma is None else np.append(old.sigma, new.sigma),
        notes=[*(n for n in old.notes if n not in outdated), *(f"New rows: {n}" for n in notes)],
        labels=np.append(labels, offset + new.labels),
        fixed={name: value for name, value in old.fixed.items() if name not in varying},
        table_rows=offset + new.table_rows,
    )
