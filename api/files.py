"""Finding the table in a file as people save it: its delimiter, its header and its cells."""

import csv
import io
import re
import zipfile
from collections import Counter
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from eqsmith.cells import is_text
from eqsmith.equations.errors import EqsmithError
from eqsmith.equations.units import is_unit

MOST_BYTES = 1 << 30
MOST_SHEET_BYTES = 1 << 28  # of a workbook, unpacked
PEEK = 200  # lines that decide the layout
_NUMERIC = re.compile(
    r"""['"]?[-+−–(]?\s*[$€£]?[\d.,][\d.,' \xa0\u202f]*([eEdD][-+−]?\d+)?\s*[%)$€£]?['"]?"""
)


class Contents(NamedTuple):
    frame: pd.DataFrame  # indexed by line number; cells that need care are left as text
    units: dict[str, str]
    notes: list[str]


def read_file(path: Path, target: str) -> Contents:
    try:
        if path.stat().st_size > MOST_BYTES:
            raise EqsmithError(f"{path} is over the limit of {MOST_BYTES >> 30} GB.")
        if path.suffix.lower() in (".parquet", ".pq"):
            return Contents(pd.read_parquet(path), {}, [])
        if path.suffix.lower() in (".xlsx", ".xlsm"):
            return _tidied(_read_workbook(path, target))
        return _tidied(_read_text(path, target))
    except EqsmithError:
        raise
    except OSError as error:
        raise EqsmithError(f"Cannot read {path}: {error.strerror or error}.") from None
    except (ValueError, KeyError, csv.Error, zipfile.BadZipFile) as error:
        raise EqsmithError(f"Cannot read {path} as a table: {str(error).strip()}") from None


def _tidied(frame: pd.DataFrame) -> Contents:
    """Without blank rows, repeats of the header, a row of units or columns with no name."""
    text = [i for i in range(frame.shape[1]) if is_text(frame.iloc[:, i])]
    blank, repeat = frame.isna().to_numpy(copy=True), np.zeros(frame.shape, bool)
    for i in text:
        cells = frame.iloc[:, i].astype("str").str.strip()
        blank[:, i] |= (cells == "").to_numpy(bool)
        repeat[:, i] = (cells == frame.columns[i]).to_numpy(bool)
    nameless = np.asarray(frame.columns == "")
    notes = ["A column without a name was left out."] * bool((nameless & ~blank.all(axis=0)).any())
    frame = frame.loc[~(blank | repeat).all(axis=1), ~nameless]
    units = _units_in(frame.iloc[0]) if len(frame) and text else {}
    return Contents(frame.iloc[1:] if units else frame, units, notes)


def _units_in(row: pd.Series) -> dict[str, str]:
    """By column, if the row holds nothing else."""
    cells = [(name, str(cell).strip(" ()[]")) for name, cell in row.fillna("").items()]
    filled = {str(name): cell for name, cell in cells if cell not in ("", "-")}
    numeric = any(re.fullmatch(r"[-+.,\d]*\d.*", cell) for cell in filled.values())
    return filled if not numeric and all(map(is_unit, filled.values())) else {}


def _is_numeric(cell: Any) -> bool:
    return (
        bool(_NUMERIC.fullmatch(cell.strip()))
        if isinstance(cell, str)
        else isinstance(cell, int | float) and cell == cell
    )


def _filled(row: list[Any]) -> list[str]:
    return [str(cell).strip() for cell in row if not pd.isna(cell) and str(cell).strip()]


def _header_row(rows: list[list[Any]], target: str) -> int | None:
    """The row that names the target, or else the last row of words above the numbers."""
    first = next(
        (
            i
            for i, row in enumerate(rows)
            if 2 * sum(map(_is_numeric, row)) >= len(_filled(row)) > 1
            and not _mentions(row, target)
        ),
        len(rows),
    )
    above = [
        i
        for i in range(first)
        if _filled(rows[i]) and (len(_filled(rows[i])) > 1 or first == len(rows))
    ]
    naming = [i for i in above if _mentions(rows[i], target)]
    return (naming or (above if first < len(rows) else above[:1]) or [None])[-1]  # type: ignore[list-item]


def _mentions(row: list[Any], target: str) -> bool:
    pattern = rf"[#%\s]*{re.escape(target)}(\s*[(\[].*)?"
    return bool(target) and any(re.fullmatch(pattern, cell) for cell in _filled(row))


def _named(table: pd.DataFrame, header: list[Any] | None) -> pd.DataFrame:
    if header is None:
        return table.set_axis([f"x{i}" for i in range(table.shape[1])], axis=1)
    names = ["" if pd.isna(cell) else str(cell).strip() for cell in header]
    names += [""] * (table.shape[1] - len(names))
    return table.set_axis(names[: table.shape[1]], axis=1)


def _read_workbook(path: Path, target: str) -> pd.DataFrame:
    with zipfile.ZipFile(path) as archive:
        if sum(entry.file_size for entry in archive.infolist()) > MOST_SHEET_BYTES:
            raise EqsmithError(f"{path} is too large a workbook. Save it as CSV or Parquet.")
    sheets = pd.read_excel(path, sheet_name=None, header=None, dtype=object, keep_default_na=False)
    peeks = {name: sheet.head(PEEK).to_numpy().tolist() for name, sheet in sheets.items()}
    naming = [name for name, rows in peeks.items() if any(_mentions(row, target) for row in rows)]
    if len(naming) > 1:
        raise EqsmithError(
            f"The sheets {naming} all have {target!r}. Pass the one you mean as a DataFrame."
        )
    name = (naming or list(sheets))[0]
    header, sheet = (
        _header_row(peeks[name], target),
        sheets[name].rename(index=lambda row: row + 1).rename_axis("line"),
    )
    return _named(
        sheet if header is None else sheet.iloc[header + 1 :],
        None if header is None else peeks[name][header],
    )


def _split(lines: list[str], delimiter: str) -> list[list[str]]:
    if delimiter == " ":
        lines = [line.replace("\t", " ").strip().lstrip("#% ") for line in lines]
    return [
        next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), []) for line in lines
    ]


def _plausibility(rows: list[list[str]], target: str) -> tuple[float, ...]:
    """Whether this delimiter gives rows of one width, under a header of that width, of numbers."""
    widths = Counter(len(row) for row in rows if any(map(_is_numeric, row)))
    width = widths.most_common(1)[0][0] if widths else max(map(len, rows), default=0)
    cells = [cell for row in rows if len(row) == width for cell in _filled(row)]
    named = any(_mentions(row, target) and len(row) > 1 for row in rows)
    return width > 1, named, sum(map(_is_numeric, cells)) / (len(cells) or 1)


def _read_text(path: Path, target: str) -> pd.DataFrame:
    from bs4 import UnicodeDammit

    decoded = UnicodeDammit(path.read_bytes(), user_encodings=["utf-8", "windows-1252"])
    text = (decoded.unicode_markup or "").rstrip("\x1a")
    if "\x00" in text:
        raise EqsmithError(f"{path} is not a text table. Save it as CSV (UTF-8), xlsx or Parquet.")
    if not text or text.isspace():
        raise EqsmithError(f"{path} is empty.")
    text = text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text
    lines = text[: 1 << 22].split("\n", PEEK)[:PEEK]
    delimiter = max("\t;,| ", key=lambda option: _plausibility(_split(lines, option), target))
    rows = _split(lines, delimiter)
    header = _header_row(rows, target)
    skipped = 0 if header is None else header + 1
    names = None if header is None else [rows[header][0].lstrip("# "), *rows[header][1:]]
    if names and delimiter == " ":  # a unit in brackets belongs to the name before it
        names = re.sub(r"\0(?=[(\[])", " ", "\0".join(names)).split("\0")
    body = text[sum(len(line) + 1 for line in lines[:skipped]) :]
    if "#" in body:  # comment lines, but not a spreadsheet's #N/A or #DIV/0!
        body = re.sub(r"(?m)^[ \t]*#(?![A-Z]+[/!?]).*$", "", body)
    data = [
        row
        for row, line in zip(rows[skipped:], lines[skipped:], strict=True)
        if not line.startswith("#")
    ]
    width = max(len(names or ()), *map(len, data), 1)
    if not body or body.isspace():
        raise EqsmithError(f"{path} has no rows below its header.")
    commas = re.search(r'"[^"\n]*\d,\d' if delimiter == "," else r",(?<=\d,)\d", body)
    # Unless the commas are plainly decimal, even 1.234 may be a thousand: `cells` then decides.
    plain_commas = (
        bool(commas)
        and "." not in body
        and bool(re.search(r",(?!\d{3}\b)(?<=\d,)\d", body))
        and delimiter != ","
    )
    table = pd.read_csv(
        io.BytesIO(body.encode()),
        sep=r"\s+" if delimiter == " " else delimiter,
        header=None,
        names=range(width),
        skip_blank_lines=False,
        skipinitialspace=True,
        dtype=str if commas and not plain_commas else None,
        decimal="," if plain_commas else ".",
        low_memory=False,
    )
    table.index = pd.RangeIndex(skipped + 1, skipped + 1 + len(table), name="line")
    if names:
        _check_widths(table, len(names), delimiter)
    return _named(table, names)


def _check_widths(table: pd.DataFrame, named: int, delimiter: str) -> None:
    if delimiter == " " and (short := table[named - 1].isna() & table[0].notna()).any():
        # Between spaces, a missing cell shifts the rest of its row, so none of it can be used.
        table.loc[short, 1:] = None
    if (extra := table.iloc[:, named:].notna().any(axis=1)).any():
        advice = " If commas are also the decimal marks, save with semicolons." * (delimiter == ",")
        raise EqsmithError(
            f"Line {extra.idxmax()} has more cells than the header has names.{advice}"
        )
