"""A table in a workbook: which sheet holds it, and its cells as they are shown."""

import contextlib
import itertools
import re
import warnings
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from eqsmith.equations.errors import EqsmithError
from eqsmith.reading.cells import Percent
from eqsmith.reading.layout import PEEK, Layout, filled, footer_notes, mentions

MOST_SHEET_BYTES = 1 << 28  # of a workbook, unpacked
_LITERAL = re.compile(r'"[^"]*"|\\.')  # in a number format


def read_workbook(path: Path, target: str) -> tuple[pd.DataFrame, Layout, list[str]]:
    """The rows of data, indexed by line, with the layout above them and notes."""
    import openpyxl

    with zipfile.ZipFile(path) as archive:
        if sum(entry.file_size for entry in archive.infolist()) > MOST_SHEET_BYTES:
            raise EqsmithError(f"{path} is too large a workbook. Save it as CSV or Parquet.")
    with (
        warnings.catch_warnings(action="ignore"),  # of styles and extensions that it skips
        contextlib.closing(openpyxl.load_workbook(path, read_only=True, data_only=True)) as book,
    ):
        sheet, layout = _choose([s for s in book.worksheets if s.sheet_state == "visible"], target)
        rows = list(_rows(sheet))[layout.skipped :]
    while rows and not filled(rows[-1]):
        rows.pop()
    end = len(rows) - layout.shape.footer(rows[-PEEK:])
    table = pd.DataFrame(dict(enumerate(itertools.zip_longest(*rows[:end]))), dtype=object)
    table.index = pd.RangeIndex(layout.skipped + 1, layout.skipped + 1 + end, name="line")
    return table, layout, footer_notes(rows[end:], layout.skipped + end + 1)


def _choose(sheets: list[Any], target: str) -> tuple[Any, Layout]:
    """The one that has numbers under the target's name, or else the first with numbers."""
    layouts = {s: Layout.of(list(itertools.islice(_rows(s), PEEK)), target) for s in sheets}
    tables = [sheet for sheet in sheets if layouts[sheet].shape.numeric]
    naming = [sheet for sheet in tables if mentions(layouts[sheet].names or [], target)]
    if len(naming) > 1:
        raise EqsmithError(
            f"The sheets {[sheet.title for sheet in naming]} all have {target!r}. "
            "Pass the one you mean as a DataFrame."
        )
    if not tables:
        raise EqsmithError("No visible sheet of the workbook holds numbers.")
    sheet = (naming or tables)[0]
    return sheet, layouts[sheet]


def _rows(sheet: Any) -> Iterator[list[Any]]:
    sheet.reset_dimensions()  # some programs write wrong ones
    for row in sheet.iter_rows():
        yield [Percent(cell.value) if _shows_percent(cell) else cell.value for cell in row]


def _shows_percent(cell: Any) -> bool:
    shown = cell.number_format if cell.data_type == "n" and cell.value is not None else ""
    return "%" in shown and "%" in _LITERAL.sub("", shown)
