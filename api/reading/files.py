"""From a file of any supported kind to named columns."""

import csv
import zipfile
import zlib
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from eqsmith.equations.errors import EqsmithError
from eqsmith.reading.cells import TEXT, is_text
from eqsmith.reading.layout import Layout
from eqsmith.reading.text import read_text
from eqsmith.reading.workbook import read_workbook

MOST_BYTES = 1 << 30
_DAMAGED = (ValueError, KeyError, SyntaxError, csv.Error, zipfile.BadZipFile, zlib.error)


class Contents(NamedTuple):
    frame: pd.DataFrame  # cells that need care are left as text
    units: dict[str, str]  # as they are written
    notes: list[str]


def read_file(path: Path, target: str) -> Contents:
    """The `target`'s name, if it has one, helps to find the header."""
    try:
        if path.stat().st_size > MOST_BYTES:
            raise EqsmithError(f"{path} is over the limit of {MOST_BYTES >> 30} GB.")
        if path.suffix.lower() in (".parquet", ".pq"):
            return Contents(_read_parquet(path), {}, [])
        read = read_workbook if path.suffix.lower() in (".xlsx", ".xlsm") else read_text
        return _named(*read(path, target))
    except EqsmithError:
        raise
    except OSError as error:
        raise EqsmithError(f"Cannot read {path}: {error.strerror or error}.") from None
    except _DAMAGED as error:
        raise EqsmithError(f"Cannot read {path} as a table: {str(error).strip()}") from None


def _read_parquet(path: Path) -> pd.DataFrame:
    frame = pd.read_parquet(path)
    levels = [name for name in frame.index.names if name is not None and name not in frame]
    return frame.reset_index(levels) if levels else frame


def _named(table: pd.DataFrame, layout: Layout, notes: list[str]) -> Contents:
    """Without blank rows, repeats of the header or columns with no name."""
    width = table.shape[1]
    names = [f"x{i}" for i in range(width)] if layout.names is None else layout.names
    names = [*names, *[""] * width][:width]
    blank, repeat = table.isna().to_numpy(copy=True), np.zeros(table.shape, bool)
    for i in filter(lambda i: is_text(table[i]), range(width)):
        cells = table[i].astype(TEXT).fillna("").str.strip()
        blank[:, i] |= (cells == "").to_numpy(bool)
        repeat[:, i] = (cells == names[i]).to_numpy(bool)
    nameless = np.array([not name for name in names], bool)
    if (nameless & ~blank.all(axis=0)).any():
        notes.append("A column without a name was left out.")
    frame = table.set_axis(names, axis=1).loc[~(blank | repeat).all(axis=1), ~nameless]
    units = {names[i]: unit for i, unit in layout.units.items() if names[i]}
    return Contents(frame, units, notes)
